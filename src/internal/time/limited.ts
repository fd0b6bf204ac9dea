import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { Timeout } from "../../Errors.ts"
import type { Enclosing } from "./Enclosing.ts"
import { OptionalScope } from "../model/scopedContext.ts"
import type { Timer } from "./Timer.ts"
import { Work } from "./Work.ts"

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
}

/** Runs an effect under a time limit. `caller` is the fiber that will run the result. */
export const limited = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  caller: Fiber.Fiber<unknown, unknown>,
  options: LimitOptions
): Effect.Effect<A, E | Timeout, R> => {
  const work = new Limited<A, E>(caller.context, options)
  // The effect's requirements are in the caller's context.
  const provided = effect as Effect.Effect<A, E>
  const hasScope = caller.getRef(OptionalScope) !== undefined
  let isRunning = false
  const run = Effect.callback<A, E | Timeout>((resume) => {
    isRunning = true
    const watched = hasScope ? work.watchingContext(provided) : provided
    work.fork(options.keepsChildren ? work.outlastedByFiber(watched, caller) : watched, {
      workIsOver: () => resume(work.result())
    })
  })
  return Effect.onExitPrimitive(run, (exit) => (isRunning && exit !== work.exit ? work.stop(exit) : undefined))
}

class Limited<A, E> extends Work<A, E> {
  readonly expiresAt: number
  readonly deadlineAt: number
  readonly blamesStartsBy: number
  private readonly options: LimitOptions

  constructor(context: Context.Context<never>, options: LimitOptions) {
    const { duration, enclosing, kind, timer } = options
    const isDeadline = kind === "deadline"
    super(timer, enclosing, context, { isDeadline, isLimit: true, isHolder: false }, enclosing.attempt)
    this.options = options
    this.expiresAt = timer.now() + duration
    this.deadlineAt = isDeadline ? this.expiresAt : Infinity
    this.blamesStartsBy = isDeadline ? -Infinity : this.expiresAt - duration / 2
  }

  /** Ends the work when the effect ends, but keeps its fiber, and so its children, until the caller's fiber ends. */
  outlastedByFiber(effect: Effect.Effect<A, E>, caller: Fiber.Fiber<unknown, unknown>): Effect.Effect<A, E> {
    return Effect.flatMap(Effect.exit(effect), (exit) => {
      this.end(exit)
      return caller.pollUnsafe() === undefined ? Effect.andThen(Fiber.await(caller), exit) : exit
    })
  }

  override end(exit: Exit.Exit<A, E>): void {
    if (!this.inside.hasEnded) super.end(exit)
  }

  protected expired(): Timeout {
    return this.options.onExpiry()
  }

  protected abandonAt(now: number): number {
    return now + this.options.abandonAfter
  }
}
