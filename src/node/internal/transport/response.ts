/**
 * What the transport changes about a response. It is changed in place, since `HttpClient.followRedirects` finds the
 * connection to release by the response's identity.
 */
import * as Effect from "effect/Effect"
import type { HttpClientError } from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Stream from "effect/Stream"
import { Timeout } from "../../../Errors.ts"
import { transportError } from "../../../http/internal/client/clientErrors.ts"
import { Streamed } from "../../../http/internal/client/Reply.ts"
import { decodedHeaders, decodersFor, decompress } from "./decompress.ts"

const WHOLE_READERS = ["arrayBuffer", "text", "json", "urlParamsBody", "formData"] as const

/** Effect calls any failure in mid-body a `DecodeError`, and gives a timeout no description. */
export const explained = (error: HttpClientError): HttpClientError =>
  error.cause instanceof Timeout ? transportError(error.request, error.cause) : error

const explaining = (key: string, mapError: (body: never) => unknown): [string, PropertyDescriptor] => [
  key,
  {
    get(this: HttpClientResponse) {
      return mapError(Reflect.get(Object.getPrototypeOf(this), key, this) as never)
    }
  }
]

const EXPLAINING_READERS = Object.fromEntries([
  ...WHOLE_READERS.map((key) => explaining(key, Effect.mapError(explained))),
  explaining("stream", Stream.mapError(explained))
])

export const asReceived = (response: HttpClientResponse): HttpClientResponse =>
  Object.defineProperties(response, EXPLAINING_READERS)

export const decompressed = (response: HttpClientResponse, maxBodySize: number): HttpClientResponse => {
  const decoders = decodersFor(response)
  if (decoders === undefined) return asReceived(response)
  const body = decoders.reduce(
    (encoded, decoder) => decompress(response, encoded, decoder),
    Stream.mapError(response.stream, explained)
  )
  const decoded = new Streamed(response, { stream: body }, maxBodySize)
  return Object.defineProperties(response, {
    ...Object.fromEntries(WHOLE_READERS.map((key) => [key, { get: () => decoded[key] }])),
    stream: { value: body },
    headers: { value: decodedHeaders(response) }
  })
}
