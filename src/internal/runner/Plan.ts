/** What a policy's sections ask of each call. The runner knows the sections only through this file and `Gate.ts`. */
import type * as Cause from "effect/Cause"
import type * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { Unavailable } from "../../Errors.ts"
import type { CallConfig } from "../model/CallConfig.ts"
import type { Bounds } from "../time/Enclosing.ts"
import type { Waiter } from "../time/Work.ts"
import type { Attempt } from "./Attempt.ts"
import type { Call } from "./Call.ts"
import type { Gate } from "./Gate.ts"

export type Result<A, E> = Effect.Effect<A, E | Unavailable>

/** It is made anew when the settings change. A call keeps the one that it began with. */
export interface Plan {
  readonly config: CallConfig
  /** All the policy's gates as one. */
  readonly gate: Gate | undefined
  /** The same for a call with `wait: true`, which it never refuses. */
  readonly waitingGate: WaitingGate
  /** Makes a call's `Series`, once one of its rounds has ended in a way that is worth another. */
  readonly series: (<A, E>(call: Call<A, E>) => Series<A, E>) | undefined
  readonly parallel: (<A, E>(call: Call<A, E>) => Parallel<A, E>) | undefined
  readonly budget: RepeatBudget | undefined
}

export interface WaitingGate extends Gate {
  /** An open stream is not being read, and `reader` may make calls before it reads again. Unset, that is over. */
  setIdle(stream: Bounds, reader: Fiber.Fiber<unknown, unknown> | undefined): void
}

/** What pays for the attempts after a call's first. */
export interface RepeatBudget {
  /** A call's first attempt has started. */
  deposit(now: number): void
  available(now: number): number
}

/** Rounds that follow one another. */
export interface Series<A, E> {
  /** The attempt whose result was put aside for an earlier one's. It may still hold something. */
  readonly passedOver: Attempt<A, E> | undefined
  /** Whether it stopped because the dependency has been asked enough, though it made no second attempt. */
  readonly isOutOfBudget: boolean
  /** Whether the latest round left the circuit open. */
  readonly wasTrial: boolean
  /** A round is over. Gives the caller's result, or a pause that ends in the call's `nextRound`. */
  after(attempt: Attempt<A, E>): Result<A, E>
  /** For a waiting call's next round: when it should ask again, if it cannot be paid for now. */
  unpaidUntil(now: number): number | undefined
  /** The gates have turned the next round away. Gives the caller's result. */
  turnedAway(error: unknown): Result<A, E>
  /** The next round is through the gates. Gives what its work must run first. */
  starting(attempt: Attempt<A, E>): Effect.Effect<void> | undefined
}

/** Attempts that run side by side in one round. */
export interface Parallel<A, E> extends Waiter<Attempt<A, E>> {
  readonly attempts: ReadonlyArray<Attempt<A, E>>
  /** Runs a round, and resumes the caller with the call's `afterRound` for its winner. */
  run(first: Attempt<A, E>, resume: (next: Result<A, E>) => void, prelude: Effect.Effect<void> | undefined): void
  /** Interrupts every attempt that is still running. */
  cancel(cause: Cause.Cause<unknown>): void
}
