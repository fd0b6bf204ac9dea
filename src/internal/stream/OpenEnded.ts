import type * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type { Attempt } from "../runner/Attempt.ts"
import { type Body, effectBody } from "../runner/bodies.ts"
import type { Call } from "../runner/Call.ts"
import { type Beginning, StreamAttempt } from "./StreamAttempt.ts"

/**
 * The `body` of one call whose work gives a `Beginning`, and which must not be hedged. An HTTP client, which learns only from
 * the answer whether it has a value or a stream, uses it as it is: an effect costs far less than a stream.
 */
export class OpenEnded implements Body {
  readonly isEffect = true
  readonly abandonAfter = effectBody.abandonAfter
  /** The latest to start, and so the only one that can be running or open. */
  attempt: StreamAttempt | undefined = undefined

  newAttempt<A, E>(call: Call<A, E>, mayWait: boolean): Attempt<A, E> {
    return new StreamAttempt(call as object as Call<Beginning, unknown>, mayWait) as object as Attempt<A, E>
  }

  start(attempt: object, work: unknown, prelude: Effect.Effect<void> | undefined): void {
    effectBody.start((this.attempt = attempt as StreamAttempt), work as Effect.Effect<Beginning>, prelude)
  }

  /** Ends the call, if it has stayed open. */
  close(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> | undefined {
    return this.attempt?.endCall(exit)
  }
}
