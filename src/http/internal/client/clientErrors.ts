import { DecodeError, EncodeError, HttpClientError, TransportError } from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"

export const bodyError = (response: HttpClientResponse, cause: unknown): HttpClientError =>
  new HttpClientError({ reason: new DecodeError({ request: response.request, response, ...because(cause) }) })

export const transportError = (request: HttpClientRequest, cause: unknown): HttpClientError =>
  new HttpClientError({ reason: new TransportError({ request, ...because(cause) }) })

export const encodeError = (request: HttpClientRequest, cause: unknown): HttpClientError =>
  new HttpClientError({ reason: new EncodeError({ request, ...because(cause) }) })

/** The codes and messages with which Node's `fetch` declines a request. It reports them as it reports an outage. */
const DECLINED = /^(UND_ERR_(INVALID_ARG|NOT_SUPPORTED|REQ_CONTENT_LENGTH_MISMATCH)|bad port|unknown scheme)$/

/** Whether the request itself is at fault, and its failure says nothing about the server. */
export const isUnsendable = ({ reason }: HttpClientError): boolean => {
  const cause = reason._tag === "TransportError" && reason.cause instanceof TypeError ? reason.cause.cause : undefined
  return cause instanceof Error && DECLINED.test(String(Reflect.get(cause, "code") ?? cause.message))
}

const because = (cause: unknown): { cause: unknown; description: string } => ({
  cause,
  description: cause instanceof Error ? cause.message : String(cause)
})
