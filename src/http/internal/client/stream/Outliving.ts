import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { OpenEnded } from "../../../../internal/kit.ts"

let endedFiber: Fiber.Fiber<void> | undefined

/**
 * The work of a call whose response may still be coming when it returns. That response keeps the call, and the fiber that
 * sent the request. If either kept the caller's fiber, and so its result, the response could never be seen to be dropped.
 */
export class Outliving extends OpenEnded {
  readonly needsOwnFiber = true

  /** For when the call has returned. */
  forgetCaller(): void {
    const call = this.attempt?.call
    if (call === undefined) return
    call.caller = endedFiber ??= Effect.runFork(Effect.void)
    call.resume = undefined
  }
}
