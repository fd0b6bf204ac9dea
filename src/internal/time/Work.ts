import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { Timeout } from "../../Errors.ts"
import { Alarm } from "../collections/AlarmHeap.ts"
import { adoptChanges } from "../model/scopedContext.ts"
import { type Bounds, CurrentEnclosing, Enclosing, type WorkState } from "./Enclosing.ts"
import { asDefects, failWithUnseen, logDefects, NO_REASONS, troubleIn } from "./reasons.ts"
import { Stopping } from "./Stopping.ts"
import type { Timer } from "./Timer.ts"
import { WorkScope } from "./WorkScope.ts"

/** Told once, when the caller may go on. An object, since a closure for each attempt would cost more. */
export interface Waiter<W> {
  workIsOver(work: W): void
}

/** What is going on: a fiber, or a promise. */
export type Running = Pick<Fiber.Fiber<unknown, unknown>, "interruptUnsafe">

/**
 * One run of the user's code, under a time limit that is this alarm. Its result is decided when the code ends, its time
 * runs out or it is cancelled. It is finished once the code, any work that was abandoned inside it and its clean-up have
 * all ended. The caller waits for that, but only until `abandonAt`.
 */
export abstract class Work<A, E> extends Alarm implements Bounds {
  abstract readonly deadlineAt: number
  abstract readonly expiresAt: number
  abstract readonly blamesStartsBy: number
  state: WorkState = "waiting"
  hasExpired = false
  /** What the caller gets. Set once the result is decided. */
  exit: Exit.Exit<A, E | Timeout> | undefined = undefined
  readonly timer: Timer
  readonly enclosing: Enclosing
  /** What the code runs with. */
  context: Context.Context<never>
  waiter: Waiter<never> | undefined = undefined
  /** What the code sees in place of its caller's scope. */
  ownScope: WorkScope | undefined = undefined
  protected running: Running | undefined = undefined
  protected stopping: Stopping | undefined = undefined
  private link: Enclosing | undefined = undefined
  /** The code or its clean-up counts as one, and so does each piece of work that was abandoned inside them. */
  private holds = 1
  /** The context as the work's own fiber left it, if that is not how it began. */
  private changedContext: Context.Context<never> | undefined = undefined
  /** Errors and defects of the code and its clean-up, for a caller who is interrupted and gets no `exit`. */
  private reasons = NO_REASONS

  constructor(timer: Timer, enclosing: Enclosing, context: Context.Context<never>) {
    super()
    this.timer = timer
    this.enclosing = enclosing
    this.context = context
  }

  /** The caller's error, now that time has run out. */
  protected abstract timeoutError(): Timeout

  /** When a caller who begins to wait for the clean-up now stops waiting. */
  abstract abandonAt(now: number): number

  /** The result is decided. Returns the exit that the caller is to get. */
  protected settle(exit: Exit.Exit<A, E | Timeout>): Exit.Exit<A, E | Timeout> {
    return exit
  }

  /** True while the work goes on after its effect has ended, as a stream does. It must then `close` itself. */
  get isOpen(): boolean {
    return false
  }

  /** What is left to run once nothing of the work is running. */
  protected cleanUp(): Effect.Effect<void> | undefined {
    return undefined
  }

  countLingering(_change: number): void {}

  /** Nothing of the work is left. */
  protected finish(): void {}

  /** Lets the code inside see this work. `attempt` is the number that it sees. With the caller's `scope`, it gets its own. */
  enclose(attempt: number, scope: Scope.Scope | undefined): void {
    this.link = new Enclosing(this.enclosing, this, attempt)
    this.context = Context.addUnsafe(this.context, CurrentEnclosing.key, this.link)
    if (scope === undefined) return
    this.ownScope = new WorkScope(scope)
    this.context = Context.addUnsafe(this.context, Scope.Scope.key, this.ownScope)
  }

  /** Runs the effect on a fiber of its own. If it has a scope, it may change its context for as long as that lasts. */
  fork(effect: Effect.Effect<A, E>): void {
    const fiber = Effect.runForkWith(this.context)(this.ownScope === undefined ? effect : this.watchingContext(effect))
    const exit = fiber.pollUnsafe()
    if (exit !== undefined) return this.end(exit)
    fiber.addObserver(this.end.bind(this))
    this.watch(fiber)
  }

  /** The code has started, and has not ended. */
  watch(running: Running): void {
    this.running = running
    if (this.state === "running") this.timer.set(this, this.expiresAt)
    else this.interrupt(NO_REASONS)
  }

  /** The code has ended. */
  end(exit: Exit.Exit<A, E>): void {
    this.running = undefined
    if (this.state === "running") this.decide(exit)
    else this.endLate(exit)
    if (this.isOpen) this.resumeCaller()
    else this.close()
  }

  ring(): void {
    this.expire()
  }

  expire(): void {
    this.hasExpired = true
    this.decide(Exit.fail(this.timeoutError()))
    this.interrupt(NO_REASONS)
  }

  /** Interrupts the work if it is running, for the caller's own reasons. */
  cancel(cause: Cause.Cause<unknown>): void {
    if (this.state !== "running") return
    const interrupts = cause.reasons.filter(Cause.isInterruptReason)
    this.decide(Exit.failCause(Cause.fromReasons<never>(interrupts)))
    this.interrupt(interrupts)
  }

  /** For the caller's fiber, once it has been resumed. */
  result(): Effect.Effect<A, E | Timeout> {
    const { changedContext, exit } = this
    return changedContext === undefined ? exit! : Effect.andThen(adoptChanges(this.context, changedContext), exit!)
  }

  /** Waits until the work is finished or abandoned. Returns nothing if there is nothing to wait for. */
  untilStopped(): Effect.Effect<void> | undefined {
    if (!this.isAwaited || this.isOpen) return undefined
    return Effect.callback((resume) => {
      if (this.isAwaited) this.waiter = { workIsOver: () => resume(Effect.void) }
      else resume(Effect.void)
    })
  }

  /** For a caller's exit handler: stops the work, and fails with any of its errors and defects that the caller lacks. */
  stop(
    callers: Exit.Exit<unknown, unknown>,
    misleads?: (error: unknown) => boolean
  ): Effect.Effect<void, E> | undefined {
    if (callers._tag === "Failure") this.cancel(callers.cause)
    const stopped = this.untilStopped()
    if (stopped === undefined && (callers === this.exit || this.reasons.length === 0)) return undefined
    const unseen = (): Effect.Effect<void, unknown> => failWithUnseen(this.reasons, callers, misleads)
    return Effect.flatMap(stopped ?? Effect.void, unseen) as Effect.Effect<void, E>
  }

  /** The caller waits no longer. */
  abandon(): void {
    if (this.state !== "finished") this.beginStopping().ring()
  }

  /** `abandon` has taken effect. */
  leftBehind(): void {
    if (this.running !== undefined) this.ownScope?.detach()
    this.resumeCaller()
  }

  hold(): void {
    this.holds++
  }

  letGo(): void {
    if (--this.holds > 0) return
    const cleanUp = this.cleanUp()
    if (cleanUp !== undefined) return this.runCleanUp(cleanUp)
    this.state = "finished"
    this.link?.forgetWork()
    if (this.stopping === undefined) this.finish()
    else this.stopping.end(this.finish.bind(this))
    this.resumeCaller()
  }

  resumeCaller(): void {
    const waiter = this.waiter as Waiter<this> | undefined
    this.waiter = undefined
    waiter?.workIsOver(this)
  }

  /** Nobody will hear of the work's defects, so they go to the log. */
  logDefects(): void {
    logDefects(this.reasons, this.context)
  }

  /** The code, the stream that it opened, or its clean-up is over. */
  protected close(): void {
    const hasAbandonedInside = this.holds > 1
    this.letGo()
    // What is still running inside has been abandoned already, and is not waited for a second time.
    if (hasAbandonedInside) this.abandon()
  }

  protected noteContext({ context }: Fiber.Fiber<unknown, unknown>): void {
    if (context !== this.context) this.changedContext = context
  }

  private get isAwaited(): boolean {
    return this.state !== "finished" && this.stopping?.isAbandoned !== true
  }

  private decide(exit: Exit.Exit<A, E | Timeout>): void {
    this.state = "decided"
    this.timer.clear(this)
    this.exit = this.settle(exit)
    if (!this.hasExpired) this.reasons = troubleIn(this.exit)
  }

  /** A fiber drops its context once its observers have run. An exit handler would see it too, but takes two more steps. */
  private watchingContext(effect: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.withFiber((fiber) => {
      fiber.addObserver(() => this.noteContext(fiber))
      return effect
    })
  }

  private interrupt(interrupts: ReadonlyArray<Cause.Reason<unknown>>): void {
    const { running } = this
    if (running === undefined) return
    this.beginStopping().setLingering(true)
    if (interrupts.length === 0) running.interruptUnsafe()
    for (const reason of interrupts) {
      if (Cause.isInterruptReason(reason)) running.interruptUnsafe(reason.fiberId, Cause.reasonAnnotations(reason))
    }
  }

  private beginStopping(): Stopping {
    return (this.stopping ??= new Stopping(this))
  }

  /** A finalizer can make protected calls too, and abandon their work, so the clean-up is held as the code was. */
  private runCleanUp(cleanUp: Effect.Effect<void>): void {
    this.hold()
    this.beginStopping()
    Effect.runForkWith(this.context)(cleanUp, { uninterruptible: true }).addObserver((exit) => {
      this.addLate(exit)
      this.close()
    })
  }

  private endLate(exit: Exit.Exit<A, E>): void {
    this.addLate(exit)
    const release = this.ownScope?.rejoin()
    if (release !== undefined) this.runCleanUp(release)
  }

  /** A finalizer that dies while the work is being stopped is still a bug that somebody should hear of. */
  private addLate(exit: Exit.Exit<unknown, unknown>): void {
    const late = troubleIn(exit)
    if (late.length === 0) return
    if (this.stopping?.isAbandoned) return logDefects(late, this.context)
    this.reasons = [...this.reasons, ...late]
    if (late.some(Cause.isDieReason)) this.exit = Exit.failCause(asDefects(this.reasons))
  }
}
