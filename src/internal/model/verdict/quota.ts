/** What an attempt's result says about the provider's quota. */
import * as Predicate from "effect/Predicate"
import { isRefusal } from "../guards.ts"
import type { QuotaNews } from "../QuotaNews.ts"
import { fieldOf, findCause } from "./causes.ts"
import type { Facts } from "./Facts.ts"
import { factsOf, headersOf } from "./factsOf.ts"
import type { WallClock } from "./Judgement.ts"
import { readingsIn } from "./readings.ts"
import { judgeFacts } from "./rules.ts"

/**
 * `result` is an attempt's value or error: anything with a `status` and `headers`, or with a `response` that has them, or
 * an error that is understood. `retryAfter` is the wait in the attempt's verdict.
 */
export const quotaNewsIn = (result: unknown, retryAfter: number, clock: WallClock): QuotaNews | undefined => {
  try {
    if (typeof result !== "object" || result === null) return undefined
    // Most results are plain data, and this tells so several times faster than the search below.
    const { cause, reason, response, status, statusCode } = result as Record<string, unknown>
    const isPlain = (status ?? statusCode ?? response ?? reason ?? cause) === undefined && !(result instanceof Error)
    if ((isPlain && retryAfter === 0) || isOwnResponse(result) || isRefusal(result)) return undefined
    const facts = factsIn(result)
    const judgement = (facts.status ?? 400) < 400 ? undefined : judgeFacts(facts, clock)
    const isTooMany = judgement?.status === 429 || findCause(result, saysTooMany) !== undefined
    if (!isTooMany && facts.headers === undefined) return undefined
    return {
      wait: isTooMany ? retryAfter || (judgement?.retryAfter ?? 0) : 0,
      readings: readingsIn(facts.headers ?? {}, clock)
    }
  } catch {
    // It is the user's own object, which may have getters that throw.
    return undefined
  }
}

/** A handler's answer to its own caller. Its 429 is for that caller, and must not hold back all the others. */
const isOwnResponse = (value: object): boolean =>
  "~effect/http/HttpServerResponse" in value || ("bodyUsed" in value && fieldOf(value, "url") === "")

/** An error of the user's own that has the status, and whose wait is in a `retryAfter` or a verdict. */
const saysTooMany = (error: unknown): error is object => fieldOf(error, "status") === 429

const factsIn = (result: object): Facts => {
  const told = result instanceof Error ? factsOf(result) : {}
  const response =
    told.headers === undefined ? (findCause(result, isResponse) ?? fieldOf(result, "response")) : undefined
  return isResponse(response)
    ? { status: response.status ?? response.statusCode, headers: headersOf(response.headers) }
    : told
}

const isResponse = (value: unknown): value is { status?: number; statusCode?: number; headers: object } =>
  Predicate.isNumber(fieldOf(value, "status") ?? fieldOf(value, "statusCode")) &&
  Predicate.isObject(fieldOf(value, "headers"))
