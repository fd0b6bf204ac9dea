import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { OpenEnded } from "../../../../internal/kit.ts"

let endedFiber: Fiber.Fiber<void> | undefined

/** A span or a scope keeps the result that it ended with, as a fiber does. */
export const withoutResults: (context: Context.Context<never>) => Context.Context<never> = (context) =>
  Context.omit(Scope.Scope, Tracer.ParentSpan)(context)

/**
 * The work of a call whose response may still be coming when it returns. That response keeps the call, and the fiber that
 * sent the request. If either kept the caller's fiber, and so its result, the response could never be seen to be dropped.
 */
export class Outliving extends OpenEnded {
  readonly needsOwnFiber = true

  /** For when the call has returned. */
  forgetCaller(): void {
    const attempt = this.attempt!
    const { call } = attempt
    call.caller = endedFiber ??= Effect.runFork(Effect.void)
    call.resume = call.scope = attempt.ownScope = undefined
    call.context = attempt.callersContext = withoutResults(attempt.callersContext)
    attempt.context = withoutResults(attempt.context)
    call.holdSpanWeakly()
  }

  /** A fallback knows what `classify` said by the very response or error, so the caller's copy must take that over. */
  passingFor<A>(judged: unknown, copy: A): A {
    const told = this.attempt?.call.told
    const ending = told?.endingOf(judged)
    if (ending !== undefined) told!.note(copy as object, ending)
    return copy
  }
}
