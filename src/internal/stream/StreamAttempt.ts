import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import { withoutResults } from "../model/scopedContext.ts"
import { Attempt } from "../runner/Attempt.ts"
import type { Score } from "../runner/Gate.ts"
import { outcomeOf } from "../runner/leaving.ts"

/** What the work succeeds with. The attempt is judged by `head`, and stays open if there is a `rest`. */
export interface Beginning<Head = unknown, Rest = unknown> {
  readonly head: Head
  readonly rest?: Rest
}

/** What a policy that only observes adds to a call's options. */
interface Watching {
  readonly real?: { readonly onRead: ((isWaiting: boolean) => void) | undefined }
}

/** An attempt to open a stream. If it succeeds it stays open, with its permit, until the stream is closed. */
export class StreamAttempt extends Attempt<Beginning, unknown> {
  readonly isStream = true
  /** Where the source lives. It is closed once nothing of the attempt is running. */
  readonly sourceScope = Scope.makeUnsafe()
  /** When the read that is waiting for the source began, if it has an idle timeout. */
  waitsSince: number | undefined = undefined
  private progress: "opening" | "opened" | "read" | "unread" = "opening"
  private hasCleanedUp = false

  override get stage(): Score["stage"] {
    return this.progress === "opening" ? "whole" : this.isOpen ? "opened" : "closed"
  }

  override get isOpen(): boolean {
    return this.progress === "opened"
  }

  get silence(): number | undefined {
    const { startedAt, timer, waitsSince } = this
    if (waitsSince === undefined) return undefined
    const silence = timer.now() - waitsSince
    return silence > waitsSince - startedAt ? silence : undefined
  }

  /** The milliseconds for which this process has been stalled, since some earlier time. For an open, timed stream. */
  stalledSoFar(): number {
    return this.stalls?.total(this.timer.now()) ?? 0
  }

  /** `reader` has what it asked for, and is not reading. Unset, a read has begun. */
  setIdle(reader: Fiber.Fiber<unknown, unknown> | undefined): void {
    this.call.plan.waitingGate.setIdle(this, this.isOpen ? reader : undefined)
  }

  /** Must be told when each wait for the source of the open stream begins and ends. */
  setWaiting(isWaiting: boolean): void {
    const { real } = this.call.options as Watching
    real?.onRead?.(isWaiting)
  }

  /** The call has returned, and goes on. From now on nothing of it keeps the caller's fiber, or what that ends with. */
  forgetCaller(): void {
    this.ownScope = undefined
    this.callersContext = withoutResults(this.callersContext)
    this.context = withoutResults(this.context)
    this.call.forgetCaller()
  }

  /** Judges the open stream by a failed read or element. Throws if `classify` does. */
  judgeRead(exit: Exit.Exit<unknown, unknown>, { isOwnFault }: { readonly isOwnFault: boolean }): void {
    super.judge(exit)
    if (isOwnFault) this.ending = "ownFault"
  }

  /** If the stream is open, closes it and ends its call. `exit` is how its consumer ended. */
  endCall(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> | undefined {
    if (!this.isOpen) return undefined
    this.call.end(outcomeOf(this, exit))
    return this.closeAs("read", exit)
  }

  /** Scores the open stream, closes its source, and gives the wait for that. */
  private closeAs(progress: "read" | "unread", exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> {
    this.progress = progress
    this.closeWith = exit
    this.setIdle(undefined)
    const now = this.timer.now()
    if (this.timeLimit !== Infinity) this.stalls?.unwatch(now)
    this.call.host.reporter.streamMillis += now - this.startedAt - this.latency
    this.score(now)
    this.close()
    // All that is left to go wrong is the source's finalizers, and they can only die.
    return (this.stop(exit) as Effect.Effect<void> | undefined) ?? Effect.void
  }

  override throwAway(): Effect.Effect<void> | undefined {
    return this.isOpen ? this.closeAs("unread", Exit.interrupt()) : super.throwAway()
  }

  override abandonAt(now: number): number {
    const { forks, plan } = this.call
    if (this.progress !== "read") return super.abandonAt(now)
    // The deadline ended when the caller got the stream, and a stream that ends well is given all the time that it needs.
    return forks && this.closeWith!._tag === "Failure" ? now + plan.config.timeout.abandonAfter : Infinity
  }

  protected override judge(exit: Exit.Exit<unknown, unknown>): void {
    super.judge(exit._tag === "Success" ? Exit.succeed((exit.value as Beginning).head) : exit)
  }

  protected override succeeded(value: Beginning): void {
    if (value.rest === undefined) return super.succeeded(value.head as never)
    this.progress = "opened"
    if (this.timeLimit !== Infinity) this.stalls?.watch(this.timer.now())
  }

  protected override cleanUp(): Effect.Effect<void> | undefined {
    const { closeWith, sourceScope } = this
    if (closeWith === undefined || this.hasCleanedUp) return undefined
    this.hasCleanedUp = true
    // What a stream that was read acquired in its caller's scope lives on there.
    if (this.progress === "read") return Scope.closeUnsafe(sourceScope, closeWith)
    return Effect.onExitPrimitive(Scope.close(sourceScope, closeWith), () => super.cleanUp())
  }
}
