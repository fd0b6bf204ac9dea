import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { Timeout } from "../../Errors.ts"
import type { Enclosing } from "./Enclosing.ts"
import { OptionalScope } from "../model/scopedContext.ts"
import type { Timer } from "./Timer.ts"
import { type Running, Work } from "./Work.ts"

/** A time limit with no gates around it. Times are in milliseconds. */
interface LimitOptions {
  readonly timer: Timer
  readonly enclosing: Enclosing
  readonly duration: number
  readonly abandonAfter: number
  /** A deadline is the caller's own: the work can read it, and is never blamed for it. A timeout is the opposite. */
  readonly kind: "deadline" | "timeout"
  /** Called when time runs out. Returns the caller's error. */
  readonly onExpiry: () => Timeout
  /** The effect's `forkChild` fibers last as long as the caller's fiber, as they would with no limit. */
  readonly keepsChildren?: boolean
  readonly onStart?: ((deadline: Deadline) => void) | undefined
}

export interface Deadline {
  /** Brings it forward, if it is later than this. Returns whether it did. */
  endWithin(millis: number): boolean
}

/** Runs an effect under a time limit. `caller` is the fiber that will run the result. */
export const limited = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  caller: Fiber.Fiber<unknown, unknown>,
  options: LimitOptions
): Effect.Effect<A, E | Timeout, R> => {
  const work = new Limited<A, E>(caller, options)
  // The effect's requirements are in the caller's context.
  const provided = effect as Effect.Effect<A, E>
  const run = Effect.callback<A, E | Timeout>((resume) => {
    work.state = "running"
    options.onStart?.(work)
    work.waiter = { workIsOver: () => resume(work.result()) }
    if (options.keepsChildren) work.forkUntilEndOf(caller, provided)
    else work.fork(provided)
  })
  return Effect.onExitPrimitive(run, (exit) => (work.state === "waiting" ? undefined : work.stop(exit)))
}

class Limited<A, E> extends Work<A, E> implements Deadline {
  expiresAt: number
  deadlineAt: number
  readonly blamesStartsBy: number
  private readonly options: LimitOptions
  private hasEnded = false

  constructor(caller: Fiber.Fiber<unknown, unknown>, options: LimitOptions) {
    const { duration, enclosing, kind, timer } = options
    const isDeadline = kind === "deadline"
    super(timer, enclosing, caller.context)
    this.options = options
    this.expiresAt = timer.now() + duration
    this.deadlineAt = isDeadline ? this.expiresAt : Infinity
    this.blamesStartsBy = isDeadline ? -Infinity : this.expiresAt - duration / 2
    this.enclose(enclosing.attempt, caller.getRef(OptionalScope))
  }

  /** Ends the work when the effect ends, but keeps its fiber, and so its children, until the caller's fiber ends. */
  forkUntilEndOf(caller: Fiber.Fiber<unknown, unknown>, effect: Effect.Effect<A, E>): void {
    const lasting = Effect.flatMap(Effect.exit(effect), (exit) => {
      if (this.ownScope !== undefined) this.noteContext(Fiber.getCurrent()!)
      this.end(exit)
      return caller.pollUnsafe() === undefined ? Effect.andThen(Fiber.await(caller), exit) : exit
    })
    this.fork(lasting)
  }

  endWithin(millis: number): boolean {
    const at = this.timer.now() + millis
    if (this.state !== "running" || at >= this.expiresAt) return false
    this.timer.set(this, (this.deadlineAt = this.expiresAt = at))
    return true
  }

  override watch(running: Running): void {
    if (!this.hasEnded) super.watch(running)
  }

  override end(exit: Exit.Exit<A, E>): void {
    if (this.hasEnded) return
    this.hasEnded = true
    super.end(exit)
  }

  abandonAt(now: number): number {
    return now + this.options.abandonAfter
  }

  protected override finish(): void {
    this.ownScope?.keep()
  }

  protected timeoutError(): Timeout {
    return this.options.onExpiry()
  }
}
