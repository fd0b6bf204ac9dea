/**
 * What Effect's own errors mean. They are known by their tags, so that the core loads none of their modules. Nothing
 * here says that an attempt provably had no effect, since the work may have done other things before it failed.
 */
import type { AiError } from "effect/ai/AiError"
import * as Duration from "effect/Duration"
import type { HttpClientError } from "effect/http/HttpClientError"
import * as Predicate from "effect/Predicate"
import type { RpcClientError } from "effect/rpc/RpcClientError"
import type { SqlError } from "effect/sql/SqlError"
import { isRefusal, isTimeout, isUnavailable } from "../../../Errors.ts"
import { DEEPEST_CAUSE } from "../findCause.ts"
import { fieldOf, findCause } from "./causes.ts"
import { endingOfStatus, judgeHttpError } from "./http.ts"
import { FAILURE, IGNORED, judged, type Judgement, REFUSED, TIMED_OUT, type WallClock } from "./Judgement.ts"
import { cannotHeal, lostConnection, neverConnected } from "./network.ts"
import { isServerRefusal, isServerUnavailable, judgeRpcError } from "./rpc.ts"
import { judgeApiError, judgeFrameworkError, judgeSdkError } from "./sdk.ts"
import { judgeSqlError } from "./sql.ts"

/** Returns nothing for an error that does not say what it means. `depth` counts the errors that are wrapped around it. */
export const recognize = (error: unknown, clock: WallClock, depth = 0): Judgement | undefined => {
  if (!Predicate.isObject(error) || depth === DEEPEST_CAUSE) return undefined
  const usual =
    findCause(error, isRefusal) === undefined
      ? (byTag(error, clock) ?? judgeSdkError(error, clock) ?? byFields(error, clock, depth))
      : REFUSED
  const retryAfter = Math.max(ownWait(error), ownWait(fieldOf(error, "reason")))
  return retryAfter > (usual?.retryAfter ?? 0) ? { ...(usual ?? FAILURE), retryAfter } : usual
}

const ownWait = (error: unknown): number => {
  const wait = fieldOf(error, "retryAfter")
  return Duration.isDuration(wait) ? Duration.toMillis(wait) : 0
}

const byTag = (error: object, clock: WallClock): Judgement | undefined => {
  const reason = fieldOf(error, "reason")
  const tag = fieldOf(error, "_tag")
  if (tag === "NoSuchElementError" || tag === "SchemaError") return IGNORED
  if (tag === "TimeoutError" || isTimeout(error)) return TIMED_OUT
  // A refusal that was decoded is another service's, which may have done other things first.
  if (isUnavailable(error)) return judgeRemoteRefusal(tag)
  if (isServerRefusal(error)) return judgeRemoteRefusal(error.reason)
  if (isServerUnavailable(error)) return judged("failure", { retry: !error.retried })
  // A user's own error may have one of these tags, but hardly a tagged `reason` as well.
  if (fieldOf(reason, "_tag") === undefined) return undefined
  switch (tag) {
    case "HttpClientError":
      return judgeHttpError(error as HttpClientError, clock)
    case "SqlError":
      return judgeSqlError(error as SqlError)
    case "AiError":
      return judgeAiError(error as AiError)
    case "RpcClientError":
    case "SocketError":
      return judgeRpcError(error as RpcClientError, clock)
    // Effect's limiter is on our own side, so running into it is neither trouble nor a sign that the dependency is alive.
    case "RateLimiterError":
      return Predicate.isTagged(reason, "RateLimitExceeded") ? { ...REFUSED, retry: true } : FAILURE
    default:
      return undefined
  }
}

/** An error that wraps another, as those of `tryPromise` and `mapError` do, means what its `cause` means. */
const byFields = (error: object, clock: WallClock, depth: number): Judgement | undefined => {
  const usual =
    byNetwork(error) ??
    recognize(fieldOf(error, "cause"), clock, depth + 1) ??
    judgeApiError(error, clock) ??
    judgeFrameworkError(error, clock)
  const isRetryable = fieldOf(error, "isRetryable")
  if (typeof isRetryable !== "boolean") return usual
  return { ...(usual ?? (isRetryable ? FAILURE : IGNORED)), retry: isRetryable && !cannotHeal(error) }
}

const byNetwork = (error: object): Judgement | undefined => {
  if (neverConnected(error))
    return judged("failure", { applied: "seemsNone", isDependencysFault: true, retry: !cannotHeal(error) })
  return lostConnection(error) || findCause(error, isTimeout) ? FAILURE : undefined
}

const judgeRemoteRefusal = (tag: unknown): Judgement =>
  judged(tag === "CircuitOpen" ? "failure" : "overload", { applied: "seemsNone" })

const judgeAiError = ({ reason }: AiError): Judgement => {
  const status = fieldOf(fieldOf(fieldOf(reason, "http"), "response"), "status")
  const byStatus = typeof status === "number" && status >= 400 ? endingOfStatus(status) : undefined
  switch (reason._tag) {
    case "RateLimitError":
      return judged("overload", { applied: "seemsNone" })
    // The provider is of no use until somebody pays, and another try will not change that.
    case "QuotaExhaustedError":
      return judged("failure", { retry: false, applied: "seemsNone" })
    case "InternalProviderError":
      return byStatus === "overload" ? judged(byStatus) : FAILURE
    case "NetworkError":
      return reason.isRetryable ? (byNetwork(reason) ?? FAILURE) : IGNORED
    case "UnknownError":
      return byStatus === undefined ? judged("failure", { retry: false }) : judged(byStatus)
    // The rest are about the request or the model's output. A provider that is well can give a bad one.
    default:
      return judged("ignored", { retry: reason.isRetryable })
  }
}
