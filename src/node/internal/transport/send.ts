import { validateHeaderName, validateHeaderValue } from "node:http"
import { urlToHttpOptions } from "node:url"
import * as Effect from "effect/Effect"
import type * as HttpClient from "effect/http/HttpClient"
import type { HttpClientError } from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import { encodeError, transportError } from "../../../http/internal/client/clientErrors.ts"
import { CurrentOverrides } from "../../../http/internal/client/clientOptions.ts"
import { Delivery } from "../../../http/internal/client/delivery.ts"
import { FirstRequest, withOwnHost } from "../../../http/internal/client/endpoints.ts"
import { repeatsOf } from "../../../http/internal/client/idempotence.ts"
import { isRead, neverConnected } from "../../../internal/kit.ts"
import type { ConnectionPool } from "./ConnectionPool.ts"
import { ACCEPTED_ENCODINGS, mayAskForCompression } from "./decompress.ts"
import { sendable } from "./requestBody.ts"
import { asReceived, decompressed, explained } from "./response.ts"

type Request = HttpClientRequest.HttpClientRequest
type Answer = Effect.Effect<HttpClientResponse, HttpClientError>

/** The second try gets a new connection, unless the pool is so busy that it is handed another old one. */
const MOST_SENDS = 4

/** Most URLs, which need no closer look: HTTP or HTTPS, with no password. */
const PLAIN_URL = /^https?:\/\/[^@]*$/

export const sendThrough = (
  client: HttpClient.HttpClient,
  pool: ConnectionPool,
  maxBodySize: number
): ((request: Request) => Answer) => {
  /** A read that met a connection which the server had closed is sent again. A write may have arrived, and is not. */
  const send = (request: Request, delivery: Delivery | undefined, sends: number): Answer =>
    Effect.catch(client.postprocess(Effect.succeed(sendable(request))), (failure) =>
      Effect.flatMap(CurrentOverrides, (overrides) => {
        // The client asks what became of a request only if it must not be repeated.
        const mayRepeat = delivery === undefined && isRead(request) && repeatsOf(request, overrides) === "always"
        if (mayRepeat && sends < MOST_SENDS && pool.isStale(failure.cause)) return send(request, delivery, sends + 1)
        const error = explained(failure)
        if (neverConnected(error)) delivery?.foundNoConnection(error)
        return Effect.fail(error)
      })
    )

  const exchange = (request: Request, delivery: Delivery | undefined): Answer => {
    if (!mayAskForCompression(request)) return Effect.map(send(request, delivery, 1), asReceived)
    const asking = HttpClientRequest.setHeader(request, "accept-encoding", ACCEPTED_ENCODINGS)
    return Effect.map(send(asking, delivery, 1), (response) => decompressed(response, maxBodySize))
  }

  return (request) => {
    if (pool.closed) return Effect.fail(transportError(request, pool.closed))
    try {
      checkSendable(request)
    } catch (cause) {
      return Effect.fail(encodeError(request, cause))
    }
    const delivery = Delivery.begin(request)
    if (request.headers.host === undefined) return exchange(request, delivery)
    return Effect.flatMap(FirstRequest, (first) => exchange(withOwnHost(request, first), delivery))
  }
}

/** Throws what Node would as it built the request, where Effect would take bad input for a defect. */
const checkSendable = ({ headers, method, url }: Request): void => {
  // A method is a token, as a header's name is.
  validateHeaderName(method)
  for (const name of Object.keys(headers)) {
    validateHeaderName(name)
    validateHeaderValue(name, headers[name]!)
  }
  if (PLAIN_URL.test(url) || !URL.canParse(url)) return
  const { protocol } = urlToHttpOptions(new URL(url))
  if (protocol !== "http:" && protocol !== "https:") throw new TypeError(`expected http: or https:, got ${protocol}`)
}
