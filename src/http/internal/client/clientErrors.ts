import { DecodeError, EncodeError, HttpClientError, TransportError } from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"

export const bodyError = (response: HttpClientResponse, cause: unknown): HttpClientError =>
  new HttpClientError({ reason: new DecodeError({ request: response.request, response, ...because(cause) }) })

export const transportError = (request: HttpClientRequest, cause: unknown): HttpClientError =>
  new HttpClientError({ reason: new TransportError({ request, ...because(cause) }) })

export const encodeError = (request: HttpClientRequest, cause: unknown): HttpClientError =>
  new HttpClientError({ reason: new EncodeError({ request, ...because(cause) }) })

const because = (cause: unknown): { cause: unknown; description: string } => ({
  cause,
  description: cause instanceof Error ? cause.message : String(cause)
})
