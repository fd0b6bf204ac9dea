/** A function that gives a promise, as the work of a call. Following a promise takes no fiber. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { constVoid } from "effect/Function"
import type { PromiseOptions } from "../../Policy.ts"
import { unknownError } from "../model/errors.ts"
import type { Running } from "../time/Work.ts"
import type { Attempt } from "./Attempt.ts"
import type { Body } from "./bodies.ts"

const UNSTOPPABLE: Running = { interruptUnsafe: constVoid }

/** Throws unless it is a function, or has one as its `try`. */
export const checkedPromise = <Work extends object>(work: Work): Work => {
  if (typeof work === "function" || typeof (work as { readonly try?: unknown } | undefined)?.try === "function")
    return work
  throw new TypeError("tryPromise: expected a function that returns a promise, or { try, catch }")
}

export const promiseBody: Body = {
  isEffect: false,
  /** The attempt is ended when the promise has settled, and no sooner. */
  start<A, E>(attempt: Attempt<A, E>, work: PromiseOptions<A, E>, prelude: Effect.Effect<void> | undefined): void {
    // Promises have no scopes, so this has nothing to wait for.
    if (prelude !== undefined) Effect.runFork(prelude)
    const start = typeof work === "function" ? work : work.try
    // A signal is costly to make, so as in Effect only a function with a parameter gets one.
    const controller = start.length > 0 ? new AbortController() : undefined
    // A rejection after the signal is the promise's way of stopping, and no error of the call's.
    const fail = (error: unknown): void =>
      attempt.end(attempt.state === "running" ? failure(work, error) : Exit.interrupt())
    try {
      Promise.resolve(start(controller?.signal as AbortSignal)).then((value) => attempt.end(Exit.succeed(value)), fail)
    } catch (error) {
      return fail(error)
    }
    attempt.watch(controller === undefined ? UNSTOPPABLE : { interruptUnsafe: () => controller.abort() })
  },
  // A promise that takes no signal has not been told to stop, so there is nothing to wait for.
  abandonAfter: ({ abandonPromiseAfter }, running) => (running === UNSTOPPABLE ? 0 : abandonPromiseAfter)
}

const failure = <E>(work: PromiseOptions<unknown, E>, error: unknown): Exit.Exit<never, E> => {
  const toError = typeof work === "function" ? undefined : work.catch
  try {
    return Exit.fail(toError ? toError(error) : (unknownError(error) as E))
  } catch (defect) {
    return Exit.die(defect)
  }
}
