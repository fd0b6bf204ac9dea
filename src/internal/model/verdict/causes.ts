import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import type { Timeout } from "../../../Errors.ts"
import { fieldOf, findCause } from "../findCause.ts"
import { isTimeout } from "../guards.ts"

export { fieldOf, findCause }

/** What went wrong in an attempt that counts as a failure: its error, or its bad value. */
export const failureOf = (exit: Exit.Exit<unknown, unknown>): unknown =>
  Exit.isSuccess(exit) ? exit.value : exit.cause.reasons.find(Cause.isFailReason)?.error

/** A timeout from inside the work, bare or as the cause of a transport error. */
export const timeoutIn = (exit: Exit.Exit<unknown, unknown>): Timeout | undefined =>
  findCause(failureOf(exit), isTimeout)
