/** The errors that a policy adds to a call, and the guards that know them. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { fieldOf, findCause } from "./internal/model/findCause.ts"

/** The guards look for this brand, since `instanceof` would miss an error from another copy of the package. */
const TypeId = "~effect-resilience/Unavailable"

/** The circuit is open. The call was never started. */
export class CircuitOpen extends Schema.TaggedError<CircuitOpen>("effect-resilience/CircuitOpen")("CircuitOpen", {
  policy: Schema.String,
  retryAfter: Schema.Duration,
  /** An operator holds it open. It is false in an error that was encoded without it. */
  forced: Schema.Boolean.pipe(
    Schema.withDecodingDefaultKey(Effect.succeed(false)),
    Schema.withConstructorDefault(Effect.succeed(false))
  )
}) {
  /** @internal */
  constructor(
    fields: Pick<CircuitOpen, "policy" | "retryAfter"> & { readonly forced?: boolean },
    options?: Schema.MakeOptions
  ) {
    super(fields, options)
    noteOrigin(this, options)
  }

  /** @internal */
  get [TypeId](): true {
    return true
  }

  override get message(): string {
    const state = this.forced ? "forced open" : "open"
    return `The circuit of ${quote(this.policy)} is ${state}; try again in ${Duration.format(this.retryAfter)}`
  }
}

/** The bulkhead had no room, or a balancer has no endpoints. The call was never started. */
export class BulkheadFull extends Schema.TaggedError<BulkheadFull>("effect-resilience/BulkheadFull")("BulkheadFull", {
  policy: Schema.String,
  /** The concurrency limit in force, or for `"tooManyKeys"` the number of keys allowed. */
  limit: Schema.Number,
  reason: Schema.Literals(["queueFull", "waitExpired", "tooManyKeys", "noEndpoints"])
}) {
  /** @internal */
  constructor(fields: Pick<BulkheadFull, "policy" | "limit" | "reason">, options?: Schema.MakeOptions) {
    super(fields, options)
    noteOrigin(this, options)
  }

  /** @internal */
  get [TypeId](): true {
    return true
  }

  override get message(): string {
    if (this.reason === "noEndpoints") return `${quote(this.policy)} has no endpoint to send the call to`
    const why = {
      queueFull: `its limit is ${this.limit} at once, and there is no room to wait`,
      waitExpired: `its limit is ${this.limit} at once, and no slot came free in time`,
      tooManyKeys: `all ${this.limit} of its keys are in use`
    }
    return `${quote(this.policy)} is full: ${why[this.reason]}`
  }
}

/** The rate limit is used up. The call was never started. */
export class RateLimited extends Schema.TaggedError<RateLimited>("effect-resilience/RateLimited")("RateLimited", {
  policy: Schema.String,
  retryAfter: Schema.Duration
}) {
  /** @internal */
  constructor(fields: Pick<RateLimited, "policy" | "retryAfter">, options?: Schema.MakeOptions) {
    super(fields, options)
    noteOrigin(this, options)
  }

  /** @internal */
  get [TypeId](): true {
    return true
  }

  override get message(): string {
    return `${quote(this.policy)} is over its rate limit; try again in ${Duration.format(this.retryAfter)}`
  }
}

/** Time ran out. The call may have run, and was interrupted. */
export class Timeout extends Schema.TaggedError<Timeout>("effect-resilience/Timeout")("Timeout", {
  policy: Schema.String,
  phase: Schema.Literals(["attempt", "deadline", "connect", "write", "read"]),
  limit: Schema.Duration
}) {
  /** @internal */
  get [TypeId](): true {
    return true
  }

  override get message(): string {
    return `${quote(this.policy)} timed out after ${Duration.format(this.limit)} (${this.phase})`
  }
}

/** A policy's options are not valid. `problems` lists all of them. */
export class InvalidOptions extends Schema.TaggedError<InvalidOptions>("effect-resilience/InvalidOptions")(
  "InvalidOptions",
  {
    policy: Schema.String,
    problems: Schema.Array(Schema.Struct({ path: Schema.Array(Schema.String), message: Schema.String }))
  }
) {
  override get message(): string {
    const lines = this.problems.map(({ path, message }) => `\n  ${path.join(".") || "options"}: ${message}`)
    return `Invalid options for policy ${quote(this.policy)}:${lines.join("")}`
  }
}

/** An error that promises that the call was never started. */
export type Refusal = CircuitOpen | BulkheadFull | RateLimited

/** Any error that a policy adds to a call. */
export type Unavailable = Refusal | Timeout

/**
 * Whether a value is a `CircuitOpen`, `BulkheadFull` or `RateLimited` of this process. One that was decoded is another
 * service's, and promises nothing about the call that you made.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Bulkhead, isRefusal } from "effect-resilience"
 *
 * class Mail extends Bulkhead.Service<Mail>()("mail", { maxConcurrent: 5 }) {}
 *
 * const send = Mail.protect(Effect.succeed("sent")).pipe(Effect.catchIf(isRefusal, () => Effect.succeed("not sent")))
 * await Effect.runPromise(Effect.provide(send, Mail.layer))
 * ```
 */
export const isRefusal = (error: unknown): error is Refusal =>
  isOurs(error) && error._tag !== "Timeout" && error[TypeId] === true

/** Whether a value is this package's `Timeout`. */
export const isTimeout = (error: unknown): error is Timeout => isOurs(error) && error._tag === "Timeout"

/** Whether a value is a refusal or a `Timeout`. */
export const isUnavailable = (error: unknown): error is Unavailable => isOurs(error)

/**
 * The refusal that an error is, or has in its chain of `cause`s, as those of an SDK or of
 * `ResilientClient.layerHttpClient` do.
 */
export const findRefusal = (error: unknown): Option.Option<Refusal> =>
  Option.fromUndefinedOr(findCause(error, isRefusal))

/** The refusal or `Timeout` that an error is, or has in its chain of `cause`s. */
export const findUnavailable = (error: unknown): Option.Option<Unavailable> =>
  Option.fromUndefinedOr(findCause(error, isUnavailable))

const isOurs = (error: unknown): error is Unavailable => fieldOf(error, TypeId) !== undefined

/** Schema builds an error with options of its own, when it decodes and in `make`. A user's `new` has only the public ones. */
const noteOrigin = (refusal: Refusal, options: Schema.MakeOptions = {}): void => {
  const isSchemas = Object.keys(options).some((name) => name !== "parseOptions" && name !== "disableChecks")
  if (isSchemas) Object.defineProperty(refusal, TypeId, { value: "decoded", configurable: true })
}

const asOwn = <E>(refusal: E): E => {
  Reflect.deleteProperty(refusal as object, TypeId)
  return refusal
}

// What `make` and its like build was not decoded, though the constructor cannot tell.
for (const refusal of [CircuitOpen, BulkheadFull, RateLimited] as ReadonlyArray<Schema.Top>) {
  const base: Schema.Top = Object.getPrototypeOf(refusal)
  Object.assign(refusal, {
    make(this: Schema.Top, ...fields: Parameters<Schema.Top["make"]>): unknown {
      return asOwn(base.make.apply(this, fields))
    },
    makeOption(this: Schema.Top, ...fields: Parameters<Schema.Top["make"]>): unknown {
      return Option.map(base.makeOption.apply(this, fields), asOwn)
    },
    makeEffect(this: Schema.Top, ...fields: Parameters<Schema.Top["make"]>): unknown {
      return Effect.map(base.makeEffect.apply(this, fields), asOwn)
    }
  })
}

const quote = (name: string): string => JSON.stringify(name)
