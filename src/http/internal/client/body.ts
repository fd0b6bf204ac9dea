import * as Effect from "effect/Effect"
import type { HttpClientError } from "effect/http/HttpClientError"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { BodyTooLarge } from "../../BodyTooLarge.ts"
import { bodyError } from "./clientErrors.ts"

type Response = HttpClientResponse.HttpClientResponse
type Bytes = Response["arrayBuffer"]

export const SWITCHING_PROTOCOLS = 101

/** These have none, whatever their `Content-Length` says. */
const hasBody = ({ request, status }: Response): boolean =>
  request.method !== "HEAD" && status !== 204 && status !== 304

export const isStreamable = (response: Response): boolean =>
  hasBody(response) && response.headers["content-length"] !== "0" && !isUsed(response)

/** NaN if it is not known. The length of a compressed body says nothing about what it expands to. */
export const declaredLength = ({ headers }: Response): number =>
  headers["content-encoding"] === undefined ? Number(headers["content-length"]) : NaN

/** Reads the whole body, and stops as soon as it is known to be above `limit`. */
export const readBody = (response: Response, limit: number): Bytes => {
  if (response.status === SWITCHING_PROTOCOLS) return Effect.succeed(new ArrayBuffer(0))
  // Node keeps a connection for reuse only once its response has been read, even an empty one.
  if (!hasBody(response)) return response.arrayBuffer
  const length = declaredLength(response)
  if (length > limit) return tooLarge(response, limit)
  if (length <= limit || isUsed(response)) return within(response, response.arrayBuffer, limit)
  return collect(response, streamOf(response), limit)
}

/** If the wrapped client has read the body, to log it say, only its cached copy is left. */
export const streamOf = (response: Response): Response["stream"] =>
  Stream.orElseIfEmpty(response.stream, () =>
    Stream.fromEffect(response.arrayBuffer).pipe(
      Stream.map((bytes) => new Uint8Array(bytes)),
      Stream.filter(({ length }) => length > 0),
      Stream.ignore
    )
  )

export const collect = (response: Response, body: Response["stream"], limit: number): Bytes =>
  Effect.suspend(() => {
    let size = 0
    return Stream.mkArrayBuffer(
      Stream.mapArrayEffect(body, (chunks) => {
        for (const chunk of chunks) size += chunk.length
        return size > limit ? tooLarge(response, limit) : Effect.succeed(chunks)
      })
    )
  })

const within = (response: Response, read: Bytes, limit: number): Bytes =>
  Effect.flatMap(read, (bytes) => (bytes.byteLength > limit ? tooLarge(response, limit) : Effect.succeed(bytes)))

/** A fetch response with nothing left to stream. */
const isUsed = (response: Response): boolean =>
  Option.exists(HttpClientResponse.toWeb(response), (web) => web.bodyUsed || web.body === null)

const tooLarge = (response: Response, limit: number): Effect.Effect<never, HttpClientError> =>
  Effect.fail(bodyError(response, new BodyTooLarge({ limit })))
