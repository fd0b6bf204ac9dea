/** Answers for when a call fails. Every use is counted under its name, and none catches a defect or an interruption. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Filter from "effect/Filter"
import { dual } from "effect/Function"
import * as Option from "effect/Option"
import type { Refusal, Unavailable } from "./Errors.ts"
import { findRefusal, findUnavailable } from "./internal/model/guards.ts"
import { countFallback } from "./internal/telemetry/metrics/fallbacks.ts"
import { refuserOf } from "./internal/model/refusals.ts"
import { isPolicy } from "./internal/model/source.ts"
import { failingIfDown, isBadResponse, listeningTo, meaningOfError } from "./internal/model/verdict/outage.ts"
import { stateOf } from "./internal/policy/handle.ts"
import type { Any, AnyService } from "./Policy.ts"

/** A policy, or a policy's service class. */
export type Named = Any | AnyService<unknown>

/** `select` gives what to hand to `f`, or nothing to let the error pass. */
const recover = <A, E, R>(
  self: Effect.Effect<A, E, R>,
  name: string,
  select: (error: E) => Option.Option<unknown>,
  f: Handler
): Effect.Effect<unknown, E, R> =>
  Effect.andThen(
    countFallback(name, 0),
    Effect.catchFilter(self, Filter.fromPredicateOption(select), (error) =>
      Effect.andThen(countFallback(name, 1), () => f(error))
    )
  )

type Handler = (error: unknown) => Effect.Effect<unknown>

/**
 * Handles refusals and `Timeout`, also as the `cause` of another error, and removes them from the error channel. A call
 * that timed out may have run, so for a write use `whenRefused`.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Deadline, Fallback } from "effect-resilience"
 *
 * const suggestions = Effect.succeed(["a book"]).pipe(
 *   Deadline.within("200 millis"),
 *   Fallback.whenUnavailable("no suggestions", () => Effect.succeed([]))
 * )
 * await Effect.runPromise(suggestions)
 * ```
 */
export const whenUnavailable: {
  <B, E2, R2>(
    name: string,
    f: (error: Unavailable) => Effect.Effect<B, E2, R2>
  ): <A, E, R>(self: Effect.Effect<A, E, R>) => Effect.Effect<A | B, Exclude<E, Unavailable> | E2, R | R2>
  <A, E, R, B, E2, R2>(
    self: Effect.Effect<A, E, R>,
    name: string,
    f: (error: Unavailable) => Effect.Effect<B, E2, R2>
  ): Effect.Effect<A | B, Exclude<E, Unavailable> | E2, R | R2>
} = dual(3, (self: Effect.Effect<unknown>, name: string, f: Handler) => recover(self, name, findUnavailable, f))

/**
 * Handles only this policy's refusals, which promise that the call never started, and counts under the policy's
 * name. The error channel keeps the refusals, since a nested policy's have the same types.
 */
export const whenRefused: {
  <B, E2, R2>(
    policy: Named,
    f: (error: Refusal) => Effect.Effect<B, E2, R2>
  ): <A, E, R>(self: Effect.Effect<A, E, R>) => Effect.Effect<A | B, E | E2, R | R2>
  <A, E, R, B, E2, R2>(
    self: Effect.Effect<A, E, R>,
    policy: Named,
    f: (error: Refusal) => Effect.Effect<B, E2, R2>
  ): Effect.Effect<A | B, E | E2, R | R2>
} = dual(3, (self: Effect.Effect<unknown, unknown>, policy: Named, f: Handler) =>
  Effect.contextWith((context: Context.Context<never>) =>
    recover(
      self,
      isPolicy(policy) ? policy.name : policy.policyName,
      (error) => Option.filter(findRefusal(error), (refusal) => isRefusedBy(refusal, policy, context)),
      f
    )
  )
)

const isRefusedBy = (refusal: Refusal, named: Named, context: Context.Context<never>): boolean => {
  const refuser = refuserOf(refusal)
  if (refuser === undefined) return false
  if (isPolicy(named)) return refuser === stateOf(named).identity
  // A service's layer may have been provided further in, or may hold a policy that was built elsewhere.
  const provided = Context.getOrUndefined(context, named)
  return refuser.serviceKey === named.key || (isPolicy(provided) && refuser === stateOf(provided).identity)
}

/** What `whenDown` can be given in place of an error. */
type ResponseIn<A> = Extract<
  A,
  { readonly headers: object } & ({ readonly status: number } | { readonly statusCode: number })
>

/**
 * Handles whatever says that the dependency is down: refusals, timeouts, lost connections, a 503, an SQL outage, or
 * what a policy's `classify` called a failure. An answer such as "forbidden" passes, so the error channel is unchanged.
 * If the effect gives a 503 as its value, as `fetch` does, `f` gets that response with its body cancelled.
 */
export const whenDown: {
  <E, B, E2, R2, Value = unknown>(
    name: string,
    f: (error: NoInfer<E | ResponseIn<Value>>) => Effect.Effect<B, E2, R2>
  ): <A, R>(
    self: Effect.Effect<A, E, R> & Effect.Effect<Value, unknown, unknown>
  ) => Effect.Effect<A | B, E | E2, R | R2>
  <A, E, R, B, E2, R2>(
    self: Effect.Effect<A, E, R>,
    name: string,
    f: (error: E | ResponseIn<A>) => Effect.Effect<B, E2, R2>
  ): Effect.Effect<A | B, E | E2, R | R2>
} = dual(3, (self: Effect.Effect<unknown>, name: string, f: Handler) =>
  listeningTo(self, (effect, told) =>
    recover(
      failingIfDown(effect, told),
      name,
      Option.liftPredicate((error) => meaningOfError(error, told) === "outage" || isBadResponse(error, told)),
      f
    )
  )
)

/** Handles every typed failure. */
export const orElse: {
  <E, B, E2, R2>(
    name: string,
    f: (error: NoInfer<E>) => Effect.Effect<B, E2, R2>
  ): <A, R>(self: Effect.Effect<A, E, R>) => Effect.Effect<A | B, E2, R | R2>
  <A, E, R, B, E2, R2>(
    self: Effect.Effect<A, E, R>,
    name: string,
    f: (error: E) => Effect.Effect<B, E2, R2>
  ): Effect.Effect<A | B, E2, R | R2>
} = dual(3, (self: Effect.Effect<unknown>, name: string, f: Handler) => recover(self, name, Option.some, f))
