/**
 * Makes the package's errors. Their public classes are schemas, and would put all of `Schema` in every bundle. So nothing
 * here imports them: the errors have plain classes until a program loads the public ones, and only then can it tell.
 */
import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Duration from "effect/Duration"
import type { Mutable } from "effect/Types"
import type { BulkheadFull, CircuitOpen, InvalidOptions, RateLimited, Timeout, Unavailable } from "../../Errors.ts"
import { fieldOf } from "./findCause.ts"
import { TypeId } from "./guards.ts"

type Ours = Unavailable | InvalidOptions
type Class = new (fields: never) => object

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

export const messageOf = (error: Ours): string => {
  const policy = JSON.stringify(error.policy)
  switch (error._tag) {
    case "CircuitOpen": {
      const state = error.forced ? "forced open" : "open"
      return `The circuit of ${policy} is ${state}; try again in ${Duration.format(error.retryAfter)}`
    }
    case "BulkheadFull": {
      if (error.reason === "noEndpoints") return `${policy} has no endpoint to send the call to`
      const why = {
        queueFull: `its limit is ${error.limit} at once, and there is no room to wait`,
        waitExpired: `its limit is ${error.limit} at once, and no slot came free in time`,
        tooManyKeys: `all ${error.limit} of its keys are in use`
      }
      return `${policy} is full: ${why[error.reason]}`
    }
    case "RateLimited":
      return `${policy} is over its rate limit; try again in ${Duration.format(error.retryAfter)}`
    case "Timeout":
      return `${policy} timed out after ${Duration.format(error.limit)} (${error.phase})`
    case "InvalidOptions": {
      const lines = error.problems.map(({ path, message }) => `\n  ${path.join(".") || "options"}: ${message}`)
      return `Invalid options for policy ${policy}:${lines.join("")}`
    }
  }
}

/** A class with the name and the message of the public one. */
const standIn = (tag: Ours["_tag"]): Class => {
  const Plain = class extends Data.Error {
    override get message(): string {
      return messageOf(this as object as Ours)
    }
  }
  Object.defineProperty(Plain.prototype, "name", { value: `effect-resilience/${tag}`, writable: true })
  return Object.defineProperty(Plain, "name", { value: tag })
}

const prototypes = new Map<Unavailable["_tag"], object>()
let Invalid = standIn("InvalidOptions")

/** From now on the errors, those already made included, are instances of these. */
export const adoptClasses = (classes: Readonly<Record<Ours["_tag"], Class>>): void => {
  Invalid = classes.InvalidOptions
  for (const [tag, prototype] of prototypes) Object.setPrototypeOf(prototype, classes[tag].prototype)
}

/**
 * Makes instances without their constructor. In an incident these errors are made by the thousand, and
 * capturing a stack trace, which would only show the policy, costs several times the whole refusal.
 */
const blanks = <E extends Unavailable>(tag: E["_tag"]): ((policy: string) => Mutable<E>) => {
  const marks = { [TypeId]: { value: true }, [GIVEN_UP]: { value: false } }
  const prototype: object = Object.create(standIn(tag).prototype, { ...LIKE_A_NATIVE_ERROR, ...marks })
  prototypes.set(tag, prototype)
  return (policy) => {
    const error = Object.create(prototype) as Mutable<E>
    error._tag = tag
    error.policy = policy
    return error
  }
}

const blankCircuitOpen = blanks<CircuitOpen>("CircuitOpen")
const blankRateLimited = blanks<RateLimited>("RateLimited")
const blankBulkheadFull = blanks<BulkheadFull>("BulkheadFull")
const blankTimeout = blanks<Timeout>("Timeout")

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

export const invalidOptions = (policy: string, problems: InvalidOptions["problems"]): InvalidOptions =>
  new Invalid({ _tag: "InvalidOptions", policy, problems } as never) as InvalidOptions

/** Wraps a promise's rejection. Its cause has the stack trace that matters, and a second would cost more than a retry. */
export const unknownError = (cause: unknown): Cause.UnknownError => {
  const limit: unknown = Reflect.get(Error, "stackTraceLimit")
  Reflect.set(Error, "stackTraceLimit", 0)
  const error = new Cause.UnknownError(cause, "A protected promise failed")
  Reflect.set(Error, "stackTraceLimit", limit)
  return error
}
