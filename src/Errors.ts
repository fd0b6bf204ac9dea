/** The errors that a policy adds to a call, and the guards that know them. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { adoptClasses, messageOf } from "./internal/model/errors.ts"
import { TypeId } from "./internal/model/guards.ts"

export { findRefusal, findUnavailable, isRefusal, isTimeout, isUnavailable } from "./internal/model/guards.ts"

type Makers = Pick<Schema.Top, "make" | "makeOption" | "makeEffect">
type Fields = Parameters<Makers["make"]>

/** Marks the refusals that are decoded, and so are another service's. */
const notingOrigin = <Class>(Base: Class): Class =>
  class extends (Base as Makers & (new (...fields: Fields) => object)) {
    /** Schema builds an error with options of its own, when it decodes and in `make`. A user's `new` has only the public ones. */
    constructor(...[fields, options = {}]: Fields) {
      super(fields, options)
      const isSchemas = Object.keys(options).some((name) => name !== "parseOptions" && name !== "disableChecks")
      if (isSchemas) Object.defineProperty(this, TypeId, { value: "decoded", configurable: true })
    }

    // What `make` and its like build was not decoded, though the constructor cannot tell.
    static override make(...fields: Fields): unknown {
      return asOwn(super.make(...fields))
    }

    static override makeOption(...fields: Fields): ReturnType<Makers["makeOption"]> {
      return Option.map(super.makeOption(...fields), asOwn)
    }

    static override makeEffect(...fields: Fields): ReturnType<Makers["makeEffect"]> {
      return Effect.map(super.makeEffect(...fields), asOwn)
    }
  } as Class

const asOwn = <E>(refusal: E): E => {
  Reflect.deleteProperty(refusal as object, TypeId)
  return refusal
}

/**
 * The circuit is open. The call was never started.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { CircuitBreaker } from "effect-resilience"
 *
 * class Mail extends CircuitBreaker.Service<Mail>()("mail", {}) {}
 *
 * const send = Mail.protect(Effect.succeed("sent")).pipe(
 *   Effect.catchTag("CircuitOpen", ({ retryAfter }) => Effect.succeed(`not sent, try in ${retryAfter}`))
 * )
 * await Effect.runPromise(Effect.provide(send, Mail.layer))
 * ```
 */
export class CircuitOpen extends notingOrigin(
  Schema.TaggedError<CircuitOpen>("effect-resilience/CircuitOpen")("CircuitOpen", {
    policy: Schema.String,
    retryAfter: Schema.Duration,
    /** An operator holds it open. It is false in an error that was encoded without it. */
    forced: Schema.Boolean.pipe(
      Schema.withDecodingDefaultKey(Effect.succeed(false)),
      Schema.withConstructorDefault(Effect.succeed(false))
    )
  })
) {
  override get message(): string {
    return messageOf(this)
  }
}

/** The bulkhead had no room, or a balancer has no endpoints. The call was never started. */
export class BulkheadFull extends notingOrigin(
  Schema.TaggedError<BulkheadFull>("effect-resilience/BulkheadFull")("BulkheadFull", {
    policy: Schema.String,
    /** The concurrency limit in force, or for `"tooManyKeys"` the number of keys allowed. */
    limit: Schema.Number,
    reason: Schema.Literals(["queueFull", "waitExpired", "tooManyKeys", "noEndpoints"])
  })
) {
  override get message(): string {
    return messageOf(this)
  }
}

/** The rate limit is used up. The call was never started. */
export class RateLimited extends notingOrigin(
  Schema.TaggedError<RateLimited>("effect-resilience/RateLimited")("RateLimited", {
    policy: Schema.String,
    retryAfter: Schema.Duration
  })
) {
  override get message(): string {
    return messageOf(this)
  }
}

/** Time ran out. The call may have run, and was interrupted. */
export class Timeout extends Schema.TaggedError<Timeout>("effect-resilience/Timeout")("Timeout", {
  policy: Schema.String,
  phase: Schema.Literals(["attempt", "deadline", "connect", "write", "read"]),
  limit: Schema.Duration
}) {
  override get message(): string {
    return messageOf(this)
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
    return messageOf(this)
  }
}

/** An error that promises that the call was never started. */
export type Refusal = CircuitOpen | BulkheadFull | RateLimited

/** Any error that a policy adds to a call. */
export type Unavailable = Refusal | Timeout

for (const { prototype } of [CircuitOpen, BulkheadFull, RateLimited, Timeout]) {
  Object.defineProperty(prototype, TypeId, { value: true })
}

adoptClasses({ BulkheadFull, CircuitOpen, InvalidOptions, RateLimited, Timeout })
