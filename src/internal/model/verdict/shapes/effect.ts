/**
 * Effect's errors and this package's. They are known by their tags, so that the core loads none of their modules. A user's
 * own error may have one of these tags, but hardly the other fields as well.
 */
import type { DecodeError } from "effect/http/HttpClientError"
import * as Predicate from "effect/Predicate"
import { isTimeout, isUnavailable } from "../../guards.ts"
import type { Codes, Request, Shape, Test } from "../Facts.ts"
import { isServerRefusal, isServerUnavailable } from "../rpc.ts"
import { SQLSTATE } from "./data.ts"

const tagged = (_tag: string | RegExp, reason: Test = { _tag: true }): Test => ({ _tag, reason })

/** A refusal that was decoded is another service's, which may have done other things first. */
const REFUSALS: Codes = { down: /^CircuitOpen$/, full: /^BulkheadFull$/, throttled: /^RateLimited$/ }

const EXCHANGE = { request: "reason.request", status: "reason.response.status", headers: "reason.response.headers" }

/** An error with no cause is `HttpApiClient`'s, for a whole response with a status or a type that was not declared. */
const brokeOff = ({ _tag, cause }: DecodeError): boolean =>
  _tag === "DecodeError" &&
  cause !== undefined &&
  !(cause instanceof SyntaxError) &&
  !Predicate.isTagged(cause, "BodyTooLarge")

const AI_RESPONSE = { status: "reason.http.response.status", headers: "reason.http.response.headers" }
const AI_QUOTA: Codes = { throttled: /^RateLimitError$/, unpaid: /^QuotaExhaustedError$/ }

const SQL: Codes = {
  failed: /^ConnectionError$/,
  timeout: /^StatementTimeoutError$/,
  contention: /^(Deadlock|Serialization|LockTimeout)Error$/,
  // A repeated insert meets the row that the first one wrote. SQLite reports that of a primary key as a `ConstraintError`.
  duplicate: /^(UniqueViolation|ConstraintError)$/,
  unauthorized: /^AuthenticationError$/
}

/** An outage arrives as an `UnknownError`, as a division by zero does, and only the driver's error tells them apart. */
const SQL_ERROR = {
  codes: { "reason.cause.code": SQLSTATE, "reason._tag": SQL },
  means: "answer",
  inside: "reason.cause"
} as const

const RPC_ERROR = /^(RpcClient|Socket)Error$/

export const EFFECT: ReadonlyArray<Shape> = [
  { has: { _tag: /^(NoSuchElement|Schema)Error$/ }, means: "answer", inside: false },
  { has: { _tag: "TimeoutError" }, means: "timeout" },
  { has: (error: unknown) => isTimeout(error) && error.phase === "connect", means: "unreachable" },
  { has: isTimeout, means: "timeout" },
  { has: isUnavailable, codes: { _tag: REFUSALS }, seemsUndone: true },
  { has: isServerRefusal, codes: { reason: REFUSALS }, seemsUndone: true },
  { has: isServerUnavailable, at: { retry: ({ retried }: { retried: boolean }) => !retried }, means: "failed" },
  { has: tagged("RateLimiterError"), codes: { "reason._tag": { heldBack: /^RateLimitExceeded$/ } }, means: "failed" },

  { has: tagged("HttpClientError", { _tag: "TransportError" }), at: EXCHANGE, means: "failed" },
  { has: tagged("HttpClientError", { response: { status: /^(408|429|5..)$/ } }), at: EXCHANGE },
  {
    has: tagged("HttpClientError", brokeOff),
    at: { request: EXCHANGE.request, headers: EXCHANGE.headers },
    means: "failed"
  },
  { has: tagged("HttpClientError"), at: EXCHANGE, means: "answer", inside: false },

  { has: tagged("SqlError", { operation: /^(connect|acquireConnection)$/ }), ...SQL_ERROR, seemsUndone: true },
  // mysql2 marks every error that ends its connection. Some have no code, as when this process closed the socket.
  { has: tagged("SqlError", { cause: { fatal: true } }), ...SQL_ERROR, means: "failed" },
  { has: tagged("SqlError"), ...SQL_ERROR },

  {
    has: tagged("AiError", { http: { response: { status: /^[45]/ } } }),
    codes: { "reason._tag": AI_QUOTA },
    at: AI_RESPONSE
  },
  // The rest are about the request or the model's output. A provider that is well can give a bad one.
  {
    has: tagged("AiError"),
    codes: {
      "reason._tag": { ...AI_QUOTA, failed: /^(InternalProvider|Unknown)Error$/ },
      "reason.reason": { failed: /^TransportError$/ }
    },
    at: { headers: AI_RESPONSE.headers, retry: "reason.isRetryable" },
    means: "answer"
  },

  {
    has: tagged(RPC_ERROR, { _tag: "SocketOpenError" }),
    at: { status: "reason.status" },
    means: "down",
    seemsUndone: true,
    inside: "reason.cause"
  },
  // The cause is the reason of an `HttpClientError`, unless the error has been through a codec.
  {
    has: tagged(RPC_ERROR, { _tag: "HttpError", cause: { request: { headers: true } } }),
    inside: ({ reason }: { reason: { cause: { cause?: unknown; request: Request } } }) => ({
      _tag: "HttpClientError",
      reason: reason.cause,
      cause: reason.cause.cause
    })
  },
  // A reply that cannot be decoded is how a proxy's 503 arrives.
  { has: tagged(RPC_ERROR, { _tag: "RpcClientDefect" }), means: "failed", inside: false },
  {
    has: tagged(RPC_ERROR),
    codes: { "reason.kind": { answer: /^(Encode|InvalidUrl)Error$/ } },
    means: "failed",
    inside: "reason.cause"
  }
]
