/** What is left to do when a caller leaves its call. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Outcome } from "../../Snapshot.ts"
import type { Ending } from "../model/Ending.ts"
import { markGivenUp } from "../model/errors.ts"
import { CurrentGivingUpListener } from "../model/givingUp.ts"
import { isRefusal } from "../model/guards.ts"
import { failureOf, findCause } from "../model/verdict/causes.ts"
import type { Attempt } from "./Attempt.ts"
import type { Call } from "./Call.ts"

const OUTCOMES: Readonly<Record<Ending, Outcome>> = {
  success: "success",
  ignored: "ignored",
  refused: "ignored",
  failure: "failure",
  overload: "failure",
  timeout: "failure",
  ownFault: "failure",
  defect: "failure",
  cancelled: "cancelled"
}

export const outcomeOf = <A, E>({ judgement }: Attempt<A, E>, exit: Exit.Exit<unknown, unknown>): Outcome =>
  exit._tag === "Failure" && Exit.hasInterrupts(exit) ? "cancelled" : OUTCOMES[judgement.ending]

/** Stops the attempts that are running, and releases what the caller will not get. Returns the wait for that, if any. */
export const stopAll = <A, E>(call: Call<A, E>, exit: Exit.Exit<A, unknown>): Effect.Effect<void, E> | undefined => {
  const { attempt, best, parallel, series } = call
  if (exit._tag === "Success") return attempt?.stop(exit)
  parallel?.cancel(exit.cause)
  // A refusal inside one attempt would claim that nothing ran, though another attempt may have.
  const stopping = attempt?.stop(exit, call.attempts > 1 ? hasRefusal : undefined)
  const unwanted = throwAway([best, series?.passedOver, ...(parallel?.attempts ?? [])])
  if (attempt === undefined || parallel === undefined) return stopping ? ensuring(stopping, unwanted) : unwanted
  const logged = Effect.sync(() => logDefectsOfAllBut(attempt, parallel.attempts))
  return ensuring(ensuring(stopping ?? Effect.void, unwanted), logged)
}

/** Releases what attempts acquired for results that nobody will get. Returns the wait for that, if any. */
export const throwAway = <A, E>(
  attempts: ReadonlyArray<Attempt<A, E> | undefined>
): Effect.Effect<void> | undefined => {
  const waits = attempts.map((attempt) => attempt?.throwAway()).filter((wait) => wait !== undefined)
  return waits.length === 0 ? undefined : Effect.all(waits, { discard: true })
}

/** The caller hears of one attempt at most. */
export const logDefectsOfAllBut = <A, E>(heard: Attempt<A, E>, attempts: ReadonlyArray<Attempt<A, E>>): void => {
  for (const attempt of attempts) if (attempt !== heard) attempt.logDefects()
}

/** Retries multiply along a chain of services, unless one that has stopped trying tells its own callers so. */
export const tellIfGivenUp = <A, E>({ call, judgement }: Attempt<A, E>, exit: Exit.Exit<A, unknown>): void => {
  if (call.plan.config.observeOnly) return
  const isFinal = !judgement.retry && (judgement.ending === "failure" || judgement.ending === "overload")
  if (!isFinal && call.attempts === 1 && !call.series?.isOutOfBudget) return
  const failure = failureOf(exit)
  markGivenUp(failure)
  call.caller.getRef(CurrentGivingUpListener)?.gaveUp(failure)
}

const hasRefusal = (error: unknown): boolean => findCause(error, isRefusal) !== undefined

const ensuring = <E>(first: Effect.Effect<void, E>, then: Effect.Effect<void> | undefined): Effect.Effect<void, E> =>
  Effect.onExitPrimitive(first, () => then)
