import type * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"

type State = Scope.Scope["state"]

/** Never used. It lends its brand and its empty state. */
const UNUSED = Scope.makeUnsafe()

/**
 * The scope of work that may be thrown away or abandoned: a fork of the caller's, which exists only while it holds
 * something. A fork for every attempt would stay in a long-lived scope for good. So this one forks when its state is first set,
 * however late that is.
 */
export class WorkScope {
  private callers: Scope.Scope
  /** Stands in for the caller's while the work is abandoned. */
  private apart: Scope.Closeable | undefined = undefined
  private fork: Scope.Closeable | undefined = undefined
  private closedWith: Exit.Exit<unknown, unknown> | undefined = undefined
  private isKept = false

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
    const { closedWith, fork, outer } = this
    if (fork !== undefined) return fork.state
    // Read once, or the reads would double with each level of nesting.
    const { state } = outer
    if (state._tag === "Closed") return state
    return closedWith === undefined ? UNUSED.state : { _tag: "Closed", exit: closedWith }
  }

  set state(state: State) {
    const fork = this.fork ?? Scope.forkUnsafe(this.outer, this.strategy)
    fork.state = state
    this.fork = state._tag === "Empty" ? undefined : fork
    // Closing the empty fork takes it out of the caller's scope.
    if (this.fork === undefined) void Scope.closeUnsafe(fork, Exit.void)
  }

  /** Returns nothing if there was nothing to release. */
  close(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> | undefined {
    this.closedWith ??= exit
    this.callers = UNUSED
    return this.fork && Scope.closeUnsafe(this.fork, exit)
  }

  /**
   * The work is over, and nothing but its caller's scope will close this one. Background work can start more of itself for
   * ever, so it steps past others of which that is true, or they would all stay in memory.
   */
  keep(): void {
    this.isKept = this.closedWith === undefined
    for (let { callers } = this; callers instanceof WorkScope && callers.isKept; callers = this.callers) {
      // A scope that has begun to close takes nothing new, and will come to this one where it is.
      if (this.state._tag === "Open" && callers.callers.state._tag === "Closed") return
      this.move(() => (this.callers = callers.callers))
    }
  }

  /** The caller goes on while the work's fiber runs, and must not release what that is using. */
  detach(): void {
    this.move(() => (this.apart = Scope.makeUnsafe()))
  }

  /** The fiber has ended. If the caller's scope has closed meanwhile, returns what that would have released. */
  rejoin(): Effect.Effect<void> | undefined {
    const { apart, callers } = this
    if (apart === undefined) return undefined
    if (callers.state._tag === "Closed") return Scope.closeUnsafe(apart, callers.state.exit)
    this.move(() => (this.apart = undefined))
    return undefined
  }

  private get outer(): Scope.Scope {
    return this.apart ?? this.callers
  }

  /** Takes what it holds along, while `change` gives it another outer scope. */
  private move(change: () => void): void {
    const { fork } = this
    change()
    if (fork?.state._tag !== "Open") return
    // The new fork comes first. If the old one was all that the new outer scope held, that would lose its own place.
    this.fork = undefined
    this.state = fork.state
    fork.state = UNUSED.state
    void Scope.closeUnsafe(fork, Exit.void)
  }
}
