/** Tells the errors that a policy adds to a call from all others. */
import * as Option from "effect/Option"
import type { Refusal, Timeout, Unavailable } from "../../Errors.ts"
import { fieldOf, findCause } from "./findCause.ts"

/** The guards look for this brand, since `instanceof` would miss an error from another copy of the package. */
export const TypeId = "~effect-resilience/Unavailable"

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
export const isRefusal = (error: unknown): error is Refusal => fieldOf(error, TypeId) === true && !isTimeout(error)

/** Whether a value is this package's `Timeout`. */
export const isTimeout = (error: unknown): error is Timeout => isUnavailable(error) && error._tag === "Timeout"

/** Whether a value is a refusal or a `Timeout`. */
export const isUnavailable = (error: unknown): error is Unavailable => fieldOf(error, TypeId) !== undefined

/**
 * The refusal that an error is, or has in its chain of `cause`s, as those of an SDK or of
 * `ResilientClient.layerHttpClient` do.
 */
export const findRefusal = (error: unknown): Option.Option<Refusal> =>
  Option.fromUndefinedOr(findCause(error, isRefusal))

/** The refusal or `Timeout` that an error is, or has in its chain of `cause`s. */
export const findUnavailable = (error: unknown): Option.Option<Unavailable> =>
  Option.fromUndefinedOr(findCause(error, isUnavailable))
