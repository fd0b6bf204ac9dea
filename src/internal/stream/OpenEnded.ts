/**
 * For an adapter that learns only from the answer whether it has a value or a stream, as an HTTP client does. It is run
 * as an effect, which costs far less than a stream, and an attempt stays open only if its work asks for that.
 */
import type * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type { Attempt } from "../runner/Attempt.ts"
import { type Body, effectBody } from "../runner/bodies.ts"
import type { Call } from "../runner/Call.ts"
import { StreamAttempt } from "./StreamAttempt.ts"

/** What the work succeeds with. The attempt is judged by `head`, and stays open if there is a `rest`. */
export interface Beginning<Head = unknown, Rest = unknown> {
  readonly head: Head
  readonly rest?: Rest
}

export class OpenEndedAttempt extends StreamAttempt<Beginning, unknown> {
  protected override succeeded(value: Beginning): void {
    if (value.rest !== undefined) super.succeeded(value)
    else if (this.ending === "success") this.actualCost = this.call.actualCostOf(value.head)
  }
}

/** The `body` of one call, which must not be hedged. */
export class OpenEnded implements Body {
  readonly isEffect = true
  readonly abandonAfter = effectBody.abandonAfter
  /** The latest to start, and so the only one that can be running or open. */
  attempt: OpenEndedAttempt | undefined = undefined

  newAttempt<A, E>(call: Call<A, E>, mayWait: boolean): Attempt<A, E> {
    return new OpenEndedAttempt(call as object as Call<Beginning, unknown>, mayWait) as object as Attempt<A, E>
  }

  start(attempt: object, work: Effect.Effect<Beginning>, prelude: Effect.Effect<void> | undefined): void {
    effectBody.start((this.attempt = attempt as OpenEndedAttempt), work, prelude)
  }

  /** Ends the call, if it has stayed open. */
  close(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> | undefined {
    return this.attempt?.endCall(exit)
  }
}
