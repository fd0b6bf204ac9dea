import type * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"

type State = Scope.Scope["state"]

/** Never used. It lends its brand and its empty state. */
const UNUSED = Scope.makeUnsafe()

/**
 * The scope of an attempt that may be thrown away: a fork of the caller's, which exists only while it holds something.
 * A fork for every attempt would stay in a long-lived scope for good. So this one forks when its state is first set,
 * however late that is.
 */
export class AttemptScope {
  private readonly callers: Scope.Scope
  private fork: Scope.Closeable | undefined = undefined
  private closedWith: Exit.Exit<unknown, unknown> | undefined = undefined

  static {
    Object.setPrototypeOf(this.prototype, UNUSED)
  }

  constructor(callers: Scope.Scope) {
    this.callers = callers
  }

  get strategy(): Scope.Scope["strategy"] {
    return this.callers.strategy
  }

  get state(): State {
    const { callers, closedWith, fork } = this
    if (fork !== undefined) return fork.state
    if (callers.state._tag === "Closed") return callers.state
    return closedWith === undefined ? UNUSED.state : { _tag: "Closed", exit: closedWith }
  }

  set state(state: State) {
    const fork = this.fork ?? Scope.forkUnsafe(this.callers, this.strategy)
    fork.state = state
    this.fork = state._tag === "Empty" ? undefined : fork
    // Closing the empty fork takes it out of the caller's scope.
    if (this.fork === undefined) void Scope.closeUnsafe(fork, Exit.void)
  }

  /** Returns nothing if there was nothing to release. */
  close(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> | undefined {
    this.closedWith ??= exit
    return this.fork && Scope.closeUnsafe(this.fork, exit)
  }
}
