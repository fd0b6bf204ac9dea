import * as Duration from "effect/Duration"
import * as ProblemDetails from "effect/http/ProblemDetails"
import type { Unavailable } from "../../../Errors.ts"
import { bulkheadFull, endingOfStatus, wasGivenUp } from "../../../internal/kit.ts"
import type { ErrorResponse } from "../../Ingress.ts"

const type = ProblemDetails.blankType

const LONGEST_RETRY_AFTER = 86_400

export const SHOULD_RETRY = "x-should-retry"

export const problems = {
  tooManyRequests: { type, status: 429, title: "Too Many Requests" },
  serviceUnavailable: { type, status: 503, title: "Service Unavailable" },
  gatewayTimeout: { type, status: 504, title: "Gateway Timeout" }
} as const

/** Whose error it is: the tenant's quota's, the server's own policy's, or that of something which the handler called. */
export type Origin = "quota" | "own" | "dependency"

export const describeError = (error: Unavailable, origin: Origin, revealDetails: boolean): ErrorResponse => {
  const problem = problemOf(error, origin)
  const headers: Record<string, string> = { "content-type": "application/problem+json" }
  if (error._tag !== "Timeout") headers["retry-after"] = String(retryAfterSeconds(error))
  // A retry would run the handler as far as the same open circuit. The server's own says nothing of other instances.
  const isKnownDown = error._tag === "CircuitOpen" && origin === "dependency"
  if (isKnownDown || wasGivenUp(error)) headers[SHOULD_RETRY] = "false"
  const body = revealDetails ? { ...problem, detail: error.message, error: error._tag, policy: error.policy } : problem
  return { status: problem.status, headers, body: JSON.stringify(body) }
}

export const reasonOf = (error: Unavailable): string => {
  if (error._tag === "BulkheadFull") return `${error._tag}:${error.reason}`
  return error._tag === "Timeout" ? `${error._tag}:${error.phase}` : error._tag
}

export const invitesRetry = (status: number): boolean => {
  const ending = endingOfStatus(status)
  return ending === "failure" || ending === "overload"
}

const retryAfterSeconds = (error: Exclude<Unavailable, { readonly _tag: "Timeout" }>): number => {
  // A bulkhead cannot know when a slot will come free.
  const seconds = error._tag === "BulkheadFull" ? 1 : Math.ceil(Duration.toSeconds(error.retryAfter))
  // Zero would invite the client straight back, and the header has no way to say "never".
  return Math.min(Math.max(1, seconds), LONGEST_RETRY_AFTER)
}

/** 429 tells the client that it is at fault, which it is not when a dependency's quota has run out. */
const problemOf = (error: Unavailable, origin: Origin): (typeof problems)[keyof typeof problems] => {
  if (error._tag === "Timeout") return problems.gatewayTimeout
  const isOverOwnSlots = error._tag === "BulkheadFull" && origin === "quota" && error.reason !== "tooManyKeys"
  const isOverRate = error._tag === "RateLimited" && origin !== "dependency"
  return isOverOwnSlots || isOverRate ? problems.tooManyRequests : problems.serviceUnavailable
}

/** The answer to a request that is shed for want of CPU. It is made once, since a refusal must cost next to nothing. */
export const overloaded = /* @__PURE__ */ describeError(bulkheadFull("EventLoop", 0, "queueFull"), "own", false)
