/** How an attempt's work is started and stopped. */
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import type { TimeoutConfig } from "../model/CallConfig.ts"
import { restoring } from "../model/scopedContext.ts"
import { sweepingFirst } from "../sql/statements.ts"
import { CurrentEnclosing } from "../time/Enclosing.ts"
import type { Running } from "../time/Work.ts"
import type { Attempt } from "./Attempt.ts"
import type { Call } from "./Call.ts"
import type { Result } from "./Plan.ts"
import type { AnyOptions } from "./RunOptions.ts"
import type { Host } from "./Target.ts"

/** One kind of work: an effect, a promise or a stream. */
export interface Body {
  /** Whether the work runs on a fiber, where it has a context and a scope. */
  readonly isEffect: boolean
  /** Set if the work may not run on its caller's fiber, even with no time limit. */
  readonly needsOwnFiber?: boolean
  /** `prelude` releases what the call's earlier attempts still hold. */
  start<A, E>(attempt: Attempt<A, E>, work: never, prelude: Effect.Effect<void> | undefined): void
  /** How long the caller waits for the work to stop. */
  abandonAfter(config: TimeoutConfig, running: Running | undefined): number
  optionsFor?(host: Host, options: AnyOptions | undefined): AnyOptions
  newAttempt?<A, E>(call: Call<A, E>, mayWait: boolean): Attempt<A, E>
}

export const effectBody = {
  isEffect: true,
  start<A, E>(attempt: Attempt<A, E>, work: Effect.Effect<A, E>, prelude: Effect.Effect<void> | undefined): void {
    const { call } = attempt
    const watched = call.transaction?.watch(work) ?? (call.host.sqlAilment ? sweepingFirst(work, call.host) : work)
    const effect = prelude === undefined ? watched : Effect.andThen(prelude, watched)
    if (!call.forks) return call.resume!(onCallersFiber(attempt, effect))
    attempt.enter()
    attempt.fork(effect)
  },
  abandonAfter: ({ abandonAfter }: TimeoutConfig): number => abandonAfter
} satisfies Body

/** With no round to follow, the work's own result is the caller's, and the call's exit handler ends the attempt. */
const onCallersFiber = <A, E>(attempt: Attempt<A, E>, effect: Effect.Effect<A, E>): Result<A, E> => {
  const { call } = attempt
  // Changing the context costs time, so an attempt with no slot, number or scope of its own stays out of it.
  if (call.inSeries || call.plan.gate?.hasSlots === true) {
    attempt.enter()
    call.caller.setContext(attempt.context)
  }
  return call.inSeries ? untilRoundIsOver(attempt, effect) : effect
}

const untilRoundIsOver = <A, E>(attempt: Attempt<A, E>, effect: Effect.Effect<A, E>): Result<A, E> => {
  // When the caller is interrupted, Effect skips `matchCauseEffect` and drops the errors. An exit handler inside sees them.
  const ended = Effect.onExitPrimitive(effect, (exit) => {
    endOnCallersFiber(attempt, exit)
    return attempt.untilStopped()
  })
  const next = (): Result<A, E> => attempt.call.afterRound(attempt)
  return Effect.matchCauseEffect(ended, { onSuccess: next, onFailure: next })
}

/** Gives the caller its own context back, with whatever the work has changed in it. */
export const endOnCallersFiber = <A, E>(attempt: Attempt<A, E>, exit: Exit.Exit<A, E>): void => {
  const { caller } = attempt.call
  const { context, callersContext } = attempt
  if (context !== callersContext) {
    if (caller.context === context) caller.setContext(callersContext)
    else {
      const ours = attempt.ownScope === undefined ? [CurrentEnclosing] : [CurrentEnclosing, Scope.Scope]
      caller.setContext(restoring(caller.context, callersContext, ours))
    }
  }
  attempt.end(exit)
}
