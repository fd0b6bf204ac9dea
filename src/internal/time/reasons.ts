/** The errors and defects of work that is being stopped. They reach its caller if they can, and the log if not. */
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"

export type Reasons = ReadonlyArray<Cause.Reason<unknown>>

export const NO_REASONS: Reasons = []

export const troubleIn = (exit: Exit.Exit<unknown, unknown>): Reasons =>
  exit._tag === "Success" ? NO_REASONS : exit.cause.reasons.filter(({ _tag }) => _tag !== "Interrupt")

/** Fails with those that the caller's own exit lacks. `misleads` names errors to leave out. */
export const failWithUnseen = (
  reasons: Reasons,
  callers: Exit.Exit<unknown, unknown>,
  misleads: ((error: unknown) => boolean) | undefined
): Effect.Effect<void, unknown> => {
  const seen = troubleIn(callers).map(payloadOf)
  const unseen = reasons.filter(
    (reason) => !seen.includes(payloadOf(reason)) && !(reason._tag === "Fail" && misleads?.(reason.error))
  )
  return unseen.length === 0 ? Effect.void : Effect.failCause(Cause.fromReasons(unseen))
}

/** As Effect does, an error beside a defect becomes one, so that no handler catches it and hides the defect. */
export const asDefects = (reasons: Reasons): Cause.Cause<never> =>
  Cause.fromReasons(reasons.map((reason) => (reason._tag === "Fail" ? Cause.makeDieReason(reason.error) : reason)))

export const logDefects = (reasons: Reasons, context: Context.Context<never>): void => {
  const defects = reasons.filter(Cause.isDieReason)
  if (defects.length === 0) return
  const message = "Work died while it was being stopped, after its caller had moved on"
  Effect.runForkWith(context)(Effect.logError(message, Cause.fromReasons(defects)))
}

const payloadOf = (reason: Cause.Reason<unknown>): unknown =>
  reason._tag === "Fail" ? reason.error : reason._tag === "Die" ? reason.defect : reason
