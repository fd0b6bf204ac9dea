import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { causeOf, DEEPEST_CAUSE, fieldOf } from "./findCause.ts"

const LONGEST_TAG = 100

/** `instanceof` throws for a proxy that has been revoked. */
const isError = (value: unknown): boolean =>
  Result.getOrElse(
    Result.try(() => value instanceof Error),
    () => false
  )

/** What kind of failure this is, for a log or a trace. Never its message, which may hold anything. */
const errorTagOf = (failure: unknown): string | undefined => {
  const tag = fieldOf(failure, "_tag") ?? (isError(failure) ? fieldOf(failure, "name") : undefined)
  const status = fieldOf(failure, "status") ?? fieldOf(fieldOf(failure, "response"), "status")
  const name = Predicate.isString(tag) ? tag.slice(0, LONGEST_TAG) : undefined
  return Predicate.isNumber(status) ? `${name ?? "status"} ${status}` : name
}

const SYSTEM_CODE = /^[A-Z][A-Z\d_]{2,63}$/

/** Such as `ECONNRESET`. A tagged error is the program's own, and its `code` could be a customer's. */
const systemCodeOf = (error: unknown): string | undefined => {
  const code = fieldOf(error, "code")
  const isPlainError = isError(error) && fieldOf(error, "_tag") === undefined
  return isPlainError && Predicate.isString(code) && SYSTEM_CODE.test(code) ? code : undefined
}

/**
 * The failure's tag and what is behind it, as in `SqlError: ECONNREFUSED`. One wrapper stands for many troubles, so its
 * tag alone does not tell an operator where to look.
 */
export const describeError = (failure: unknown): string | undefined => {
  const tag = errorTagOf(failure)
  let root = systemCodeOf(failure)
  let cause = causeOf(failure)
  for (let depth = 1; depth < DEEPEST_CAUSE && cause !== undefined; depth++) {
    const found = systemCodeOf(cause) ?? errorTagOf(cause)
    // A bare "Error" says nothing.
    if (found !== undefined && found !== "Error") root = found
    cause = causeOf(cause)
  }
  return tag === undefined || root === undefined || root === tag ? (tag ?? root) : `${tag}: ${root}`
}
