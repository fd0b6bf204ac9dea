/** The verdict as a fallback needs it: was the dependency down, or was this its answer? */
import * as Effect from "effect/Effect"
import type { Ending } from "../Ending.ts"
import { updating } from "../scopedContext.ts"
import { findCause } from "./causes.ts"
import { isTrouble } from "./Judgement.ts"
import { NO_CLOCK, recognize } from "./recognize.ts"
import { drop, judgeValue } from "./returned.ts"
import { CurrentTold, Told } from "./Told.ts"

/**
 * - `"outage"`: the dependency was down.
 * - `"denial"`: it answered "no".
 * - `"abort"`: the caller's own, which says nothing of the dependency, or of the answer that it would have given.
 * - `"unknown"`: the error says nothing of itself. A policy counts that as a failure, and loses little if it is wrong. A
 *   fallback that took "forbidden" for an outage would hand out what was denied, so for one it is no outage.
 */
export const meaningOfError = (error: unknown, told: Told): "outage" | "denial" | "abort" | "unknown" => {
  const said = told.endingOf(findCause(error, (each): each is object => told.endingOf(each) !== undefined))
  const { ending, retry = false } = recognize(error, NO_CLOCK) ?? {}
  if (said === undefined && ending === undefined) return "unknown"
  if (said === undefined ? isTrouble(ending!) || ending === "refused" || retry : isTrouble(said)) return "outage"
  return ending === "cancelled" ? "abort" : "denial"
}

/** Gives `use` the effect, and what the policies inside one run of it are told by the user's rules. */
export const listeningTo = <A, E, R, B, E2, R2>(
  effect: Effect.Effect<A, E, R>,
  use: (effect: Effect.Effect<A, E, R>, told: Told) => Effect.Effect<B, E2, R2>
): Effect.Effect<B, E2, R2> =>
  Effect.withFiber((fiber) => {
    const told = new Told(fiber.getRef(CurrentTold))
    return use(
      updating(effect, CurrentTold, () => told),
      told
    )
  })

/** A value is a success, unless `classify` said otherwise or it is an HTTP response with a bad status. */
export const endingOfValue = (value: unknown, told: Told): Ending =>
  told.endingOf(value) ?? judgeValue(value, NO_CLOCK).ending

/** A response that says the dependency is down. No other value is handed to a fallback, whose type would not allow for it. */
export const isBadResponse = (value: unknown, told: Told): boolean => {
  const { ending } = judgeValue(value, NO_CLOCK)
  return ending !== "success" && isTrouble(told.endingOf(value) ?? ending)
}

/** Makes a failure of such a response, for a fallback to catch. Nobody will read its body. */
export const failingIfDown = <A, E, R>(effect: Effect.Effect<A, E, R>, told: Told): Effect.Effect<A, E | A, R> =>
  Effect.flatMap(effect, (value) => {
    if (!isBadResponse(value, told)) return Effect.succeed(value)
    drop(value)
    return Effect.fail(value)
  })
