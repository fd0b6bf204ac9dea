import { OpenEnded } from "../../../../internal/kit.ts"

/**
 * The work of a call whose response may still be coming when it returns. That response keeps the call, and the fiber that
 * sent the request. If either kept the caller's fiber, and so its result, the response could never be seen to be dropped.
 */
export class Outliving extends OpenEnded {
  readonly needsOwnFiber = true

  /** A fallback knows what `classify` said by the very response or error, so the caller's copy must take that over. */
  passingFor<A>(judged: unknown, copy: A): A {
    const told = this.attempt?.call.told
    const ending = told?.endingOf(judged)
    if (ending !== undefined) told!.note(copy as object, ending)
    return copy
  }
}
