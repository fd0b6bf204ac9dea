/** What the JSON of an error body, or of a stream's error event, says beyond the status. */
import * as Predicate from "effect/Predicate"
import type { Codes, Facts } from "./Facts.ts"
import { meaningOfCode, valueAt } from "./factsOf.ts"
import { AWS } from "./shapes/http.ts"

/** These say more than the status that they come with. The last two are Stripe's. */
const WORDS: Codes = {
  unpaid: /^(insufficient_quota|billing_error|\w+_spend_limit_reached)$/,
  throttled: /^rate_limit$/,
  contention: /^lock_timeout$/
}

const CODES = { "details.error_code": WORDS, code: WORDS, type: WORDS, __type: AWS }

/** An event in a stream has no status of its own, so its type stands for one. */
const STATUSES: ReadonlyMap<unknown, number> = new Map([
  ["invalid_request_error", 400],
  ["authentication_error", 401],
  ["permission_error", 403],
  ["rate_limit_error", 429],
  ["rate_limit_exceeded", 429],
  ["api_error", 500],
  ["server_error", 500],
  ["timeout_error", 504],
  ["overloaded_error", 529],
  ["server_is_overloaded", 529]
])

/** GitHub asks for a minute, unless a header says otherwise. */
const SECONDARY_LIMIT: Facts = { meaning: "throttled", wait: 60_000 }

/** Nothing larger is worth parsing for a code. */
const LONGEST_BODY = 65_536

/** `body` is a whole body or event, as text or parsed, or the error object in one. Anything else gives no facts. */
export const factsInBody = (body: unknown): Facts => (valueAt(body, read) as Facts | undefined) ?? {}

/** The fields that providers use. It is somebody else's JSON, so reading one may throw. */
interface Problem {
  readonly error?: Problem
  readonly response?: Problem
  readonly type?: unknown
  readonly code?: unknown
  readonly message?: unknown
  readonly __type?: unknown
  readonly details?: unknown
}

const read = (body: string | Problem): Facts => {
  const [json]: Array<Problem> = [typeof body === "string" ? JSON.parse(body.slice(0, LONGEST_BODY)) : body].flat()
  const inner = json!.error ?? json!.response?.error
  const problem = Predicate.isObject(inner) ? (inner as Problem) : json!
  const { __type, code, details, message, type } = problem
  if (String(message).startsWith("You have exceeded a secondary rate limit")) return SECONDARY_LIMIT
  // Any event may have a `code`, which tells of trouble only in one that says it is an error.
  if (typeof body === "string" && !inner && type !== "error" && !__type) return {}
  const isStatus = Predicate.isNumber(code) && code >= 400 && code < 600
  return {
    meaning: meaningOfCode(problem, CODES),
    status: isStatus ? code : (STATUSES.get(code) ?? STATUSES.get(type)),
    wait: Array.isArray(details) ? retryDelayIn(details) : undefined
  }
}

/** Google's `RetryInfo`, such as `"1.5s"`. */
const retryDelayIn = (details: ReadonlyArray<{ readonly retryDelay?: string }>): number | undefined =>
  details.map(({ retryDelay = "" }) => Number.parseFloat(retryDelay) * 1000).find((wait) => wait > 0)
