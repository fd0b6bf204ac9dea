/** What any error may say: the codes of sockets, name look-ups and signals, as Node, Bun and `fetch` report them. */
import { fieldOf } from "../../findCause.ts"
import type { Shape, Test } from "../Facts.ts"
import { NOT_SENT } from "./http.ts"

/** A handshake that failed over a certificate. */
const BAD_CERTIFICATE =
  /^(CERT_|UNABLE_TO_(GET|VERIFY)_|ERR_TLS_CERT_|(DEPTH_ZERO_)?SELF_SIGNED_CERT|INVALID_(CA|PURPOSE)$|HOSTNAME_MISMATCH$)/

/** The other side does not speak TLS, or does not take our certificate. As `EPROTO`, only the message says so. */
const BAD_TLS =
  /wrong version number|packet length too long|alert (bad certificate|certificate|unknown ca|protocol version)/

/** A header, a value for JSON, a date, or text with half of an emoji in it. */
const CANNOT_BE_ENCODED =
  /^(Headers\.\w+: |Cannot convert argument to a ByteString|(Do not know how to|Cannot) serialize (a )?BigInt|Converting circular structure|Invalid time value$|URI malformed$)/

/** A server that overflows its own stack says the same, but a copy of its error is no `RangeError`. */
const CONTAINS_ITSELF = {
  message: /^(Cyclic object value$|Maximum call stack size exceeded)/,
  constructor: { name: "RangeError" }
} as Test

/** Node's `fetch` reports the last three as it reports an outage. The very last is for a `file:` URL. */
const NOT_A_REQUEST =
  /^(Request (cannot be constructed from a URL|with GET\/HEAD method)|'.*' (is not a valid HTTP method|HTTP method is unsupported)|bad port$|unknown scheme$|not implemented\.\.\. yet)/

const BAD_ARGUMENT =
  /^(ERR_(INVALID_(URL|CHAR|HTTP_TOKEN|ARG_TYPE)|HTTP_INVALID_HEADER_VALUE|UNESCAPED_CHARACTERS|UNSUPPORTED_PROTOCOL|OUT_OF_RANGE)|UND_ERR_(INVALID_ARG|NOT_SUPPORTED|REQ_CONTENT_LENGTH_MISMATCH))$/

/** When a name has several addresses, Node tries each and gives one error for all. */
const noneConnected = (errors: ReadonlyArray<unknown>): boolean =>
  errors.length > 0 && errors.every((each) => fieldOf(each, "syscall") === "connect")

/** `HttpApiClient` decodes a response to the error class that was declared for its status, such as `HttpApiError.NotFound`. */
const DECLARED: Shape = {
  has: { constructor: { ast: { annotations: { httpApiStatus: true } } } } as Test,
  at: { status: "constructor.ast.annotations.httpApiStatus" }
}

/** A web framework's error is an answer to send, not one that came, so it can only say that the request was at fault. */
const REQUESTS_FAULT = /^4(?!08|29)\d\d$/

export const ANY_ERROR: ReadonlyArray<Shape> = [
  { has: { code: BAD_CERTIFICATE }, means: "untrusted" },
  { has: { code: /^(EPROTO$|ERR_SSL_)/, message: BAD_TLS }, means: "misconfigured" },
  { has: { message: /^(redirect count exceeded|unexpected redirect)$/ }, means: "misconfigured" },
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
  { has: { code: BAD_ARGUMENT }, means: "answer" },
  { has: { message: NOT_SENT }, means: "answer" },
  { has: { message: CANNOT_BE_ENCODED }, means: "answer" },
  { has: CONTAINS_ITSELF, means: "answer" },
  { has: { message: NOT_A_REQUEST }, means: "answer" },
  { has: { name: "TypeError", message: /^(fetch failed|terminated|Failed to fetch|Load failed)$/ }, means: "failed" },
  { has: { name: "TimeoutError" }, means: "timeout" },
  { has: { name: "AbortError" }, means: "aborted" },
  DECLARED,
  { has: { message: true, statusCode: REQUESTS_FAULT }, at: { status: "statusCode" } },
  { has: { message: true, status: REQUESTS_FAULT }, at: { status: "status" } }
]
