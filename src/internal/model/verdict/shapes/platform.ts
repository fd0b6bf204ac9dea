/** What any error may say: the codes of sockets, name look-ups and signals, as Node, Bun and `fetch` report them. */
import { isSchema, resolveAnnotations } from "effect/Schema"
import { fieldOf } from "../../findCause.ts"
import type { Shape } from "../Facts.ts"

/** A handshake that failed over a certificate. */
const BAD_CERTIFICATE =
  /^(CERT_|UNABLE_TO_(GET|VERIFY)_|ERR_TLS_CERT_|(DEPTH_ZERO_)?SELF_SIGNED_CERT|INVALID_(CA|PURPOSE)$|HOSTNAME_MISMATCH$)/

/** The other side does not speak TLS, or does not take our certificate. As `EPROTO`, only the message says so. */
const BAD_TLS =
  /wrong version number|packet length too long|alert (bad certificate|certificate|unknown ca|protocol version)/

/** A header, or a value for `JSON.stringify`. */
const CANNOT_BE_ENCODED =
  /^(Headers\.\w+: |Cannot convert argument to a ByteString|Do not know how to serialize a BigInt|Converting circular structure)/

/** When a name has several addresses, Node tries each and gives one error for all. */
const noneConnected = (errors: ReadonlyArray<unknown>): boolean =>
  errors.length > 0 && errors.every((each) => fieldOf(each, "syscall") === "connect")

/** `HttpApiClient` decodes a response to the error class that was declared for its status, such as `HttpApiError.NotFound`. */
const declaredStatus = ({ constructor }: object): unknown =>
  isSchema(constructor) ? resolveAnnotations(constructor)?.httpApiStatus : undefined

/** A web framework's error is an answer to send, not one that came, so it can only say that the request was at fault. */
const REQUESTS_FAULT = /^4(?!08|29)\d\d$/

export const ANY_ERROR: ReadonlyArray<Shape> = [
  { has: { code: BAD_CERTIFICATE }, means: "untrusted" },
  { has: { code: /^(EPROTO$|ERR_SSL_)/, message: BAD_TLS }, means: "misconfigured" },
  {
    has: { message: /^(bad port|unknown scheme|redirect count exceeded|unexpected redirect)$/ },
    means: "misconfigured"
  },
  {
    has: { code: /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|ConnectionRefused)$/ },
    means: "unreachable"
  },
  { has: { syscall: /^(getaddrinfo|connect)$/ }, means: "unreachable" },
  { has: { errors: noneConnected }, means: "unreachable" },
  { has: { code: /^E(HOST|NET)UNREACH$/ }, means: "down" },
  { has: { code: /^(ECONNRESET|ECONNABORTED|EPIPE|UND_ERR_SOCKET|ERR_NETWORK)$/ }, means: "failed" },
  { has: { code: /^(ETIMEDOUT|UND_ERR_(HEADERS|BODY)_TIMEOUT)$/ }, means: "timeout" },
  // Input that the client would not send
  {
    has: { code: /^(ERR_(INVALID_(URL|CHAR|HTTP_TOKEN|ARG_TYPE)|UNESCAPED_CHARACTERS)|UND_ERR_INVALID_ARG)$/ },
    means: "answer"
  },
  { has: { name: "TypeError", message: CANNOT_BE_ENCODED }, means: "answer" },
  { has: { name: "TypeError", message: /^(fetch failed|terminated|Failed to fetch|Load failed)$/ }, means: "failed" },
  { has: { name: "TimeoutError" }, means: "timeout" },
  { has: { name: "AbortError" }, means: "aborted" },
  { has: (error: object) => declaredStatus(error) !== undefined, at: { status: declaredStatus } },
  { has: { message: true, statusCode: REQUESTS_FAULT }, at: { status: "statusCode" } },
  { has: { message: true, status: REQUESTS_FAULT }, at: { status: "status" } }
]
