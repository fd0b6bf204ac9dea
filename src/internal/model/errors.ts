import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import type { Mutable } from "effect/Types"
import { BulkheadFull, CircuitOpen, RateLimited, Timeout, type Unavailable } from "../../Errors.ts"
import { fieldOf } from "./findCause.ts"

const GIVEN_UP = "~effect-resilience/GivenUp"

/** What loggers and test matchers look for. */
const LIKE_A_NATIVE_ERROR: PropertyDescriptorMap = {
  [Symbol.toStringTag]: { value: "Error" },
  stack: {
    get(this: Error) {
      return `${this.name}: ${this.message}`
    },
    set(this: Error, value: unknown) {
      Object.defineProperty(this, "stack", { value, writable: true, configurable: true })
    }
  }
}

/**
 * Makes instances without their constructor. In an incident these errors are made by the thousand, and
 * capturing a stack trace, which would only show the policy, costs several times the whole refusal.
 */
const blanks = <E extends Unavailable>(base: E, tag: E["_tag"]): ((policy: string) => Mutable<E>) => {
  const prototype: object = Object.create(base, { ...LIKE_A_NATIVE_ERROR, [GIVEN_UP]: { value: false } })
  return (policy) => {
    const error = Object.create(prototype) as Mutable<E>
    error._tag = tag
    error.policy = policy
    return error
  }
}

const blankCircuitOpen = blanks(CircuitOpen.prototype, "CircuitOpen")
const blankRateLimited = blanks(RateLimited.prototype, "RateLimited")
const blankBulkheadFull = blanks(BulkheadFull.prototype, "BulkheadFull")
const blankTimeout = blanks(Timeout.prototype, "Timeout")

/**
 * For a server whose handlers are not effects, and which sees nothing of a call but its error. Only an error that a policy
 * made takes the mark: it belongs to one call, where the user's may be a constant that many share.
 */
export const markGivenUp = (error: unknown): void => {
  if (fieldOf(error, GIVEN_UP) === false) Reflect.defineProperty(error as object, GIVEN_UP, { value: true })
}

export const wasGivenUp = (error: unknown): boolean => fieldOf(error, GIVEN_UP) === true

/** Rounded up, so that a caller who waits this long is not early. */
const wait = (millis: number): Duration.Duration => Duration.millis(Math.max(1, Math.ceil(millis - 1e-3)))

export const circuitOpen = (policy: string, retryAfter: number, forced = false): CircuitOpen => {
  const error = blankCircuitOpen(policy)
  error.retryAfter = wait(retryAfter)
  error.forced = forced
  return error
}

export const rateLimited = (policy: string, retryAfter: number): RateLimited => {
  const error = blankRateLimited(policy)
  error.retryAfter = wait(retryAfter)
  return error
}

export const bulkheadFull = (policy: string, limit: number, reason: BulkheadFull["reason"]): BulkheadFull => {
  const error = blankBulkheadFull(policy)
  error.limit = limit
  error.reason = reason
  return error
}

export const timeout = (policy: string, phase: Timeout["phase"], limit: number): Timeout => {
  const error = blankTimeout(policy)
  error.phase = phase
  error.limit = Duration.millis(Math.max(0, limit))
  return error
}

/** Wraps a promise's rejection. Its cause has the stack trace that matters, and a second would cost more than a retry. */
export const unknownError = (cause: unknown): Cause.UnknownError => {
  const limit: unknown = Reflect.get(Error, "stackTraceLimit")
  Reflect.set(Error, "stackTraceLimit", 0)
  const error = new Cause.UnknownError(cause, "A protected promise failed")
  Reflect.set(Error, "stackTraceLimit", limit)
  return error
}
