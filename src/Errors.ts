/** The errors that a policy adds to a call, and the guards that know them. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { adoptClasses, messageOf } from "./internal/model/errors.ts"
import { TypeId } from "./internal/model/guards.ts"

export { findRefusal, findUnavailable, isRefusal, isTimeout, isUnavailable } from "./internal/model/guards.ts"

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

  override get message(): string {
    return messageOf(this)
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

  override get message(): string {
    return messageOf(this)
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

for (const { prototype } of [CircuitOpen, BulkheadFull, RateLimited, Timeout]) {
  Object.defineProperty(prototype, TypeId, { value: true })
}

adoptClasses({ BulkheadFull, CircuitOpen, InvalidOptions, RateLimited, Timeout })
