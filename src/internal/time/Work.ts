import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { Timeout } from "../../Errors.ts"
import { Alarm } from "../collections/AlarmHeap.ts"
import { CurrentEnclosing, type Enclosing, type Holder, withoutEnded } from "./Enclosing.ts"
import { Inside, type Roles } from "./Inside.ts"
import type { Promised, Running } from "./Promised.ts"
import { adoptChanges } from "../model/scopedContext.ts"
import type { Timer } from "./Timer.ts"

type Services = Context.Context<never>
type Reasons = ReadonlyArray<Cause.Reason<unknown>>

/** Told once, when the caller may go on. An object, since a closure for each attempt would cost more. */
export interface Waiter<W> {
  workIsOver(work: W): void
}

const NO_REASONS: Reasons = []

/**
 * One run of a user's effect, from its start until nothing of it is left. It has three stages:
 *
 * 1. Its result is decided: the effect ends, or its time runs out, or it is cancelled.
 * 2. Its fiber ends, and so does any work that was abandoned inside it. Then its clean-up runs.
 * 3. It is finished, and gives back what it held.
 *
 * The caller waits for the third stage, but only until `abandonAt`. The rest then goes on in the background.
 */
export abstract class Work<A, E> extends Alarm {
  readonly timer: Timer
  readonly inside: Inside
  abstract readonly deadlineAt: number
  abstract readonly expiresAt: number
  abstract readonly blamesStartsBy: number
  /** What the caller gets. Set once the result is decided. */
  exit: Exit.Exit<A, E | Timeout> | undefined = undefined
  protected context: Services
  /** The effect or its clean-up counts as one, and so does each piece of work that was abandoned inside them. */
  private holds = 1
  private hasBegunCleanUp = false
  private running: Running | undefined = undefined
  /** The context as the work's own fiber left it, if that is not how it began. */
  private changedContext: Services | undefined = undefined
  /** Errors and defects of the effect and its clean-up, for a caller who is interrupted and gets no `exit`. */
  private reasons = NO_REASONS
  private waiter: Waiter<never> | undefined = undefined
  private isStopping = false
  private isAbandoned = false
  /** The enclosing work that keeps its slot until this abandoned work has finished. */
  private heldOutside: Holder | undefined = undefined

  constructor(timer: Timer, enclosing: Enclosing, context: Services, roles: Roles, attempt: number) {
    super()
    this.timer = timer
    this.inside = new Inside(this, enclosing, roles, attempt)
    const isSeen = roles.isLimit || roles.isHolder
    this.context = isSeen ? Context.addUnsafe(context, CurrentEnclosing.key, this.inside) : context
  }

  /** Time has run out. Returns the caller's error. */
  protected abstract expired(now: number): Timeout

  /** When a caller who begins to wait for the clean-up now stops waiting. */
  protected abstract abandonAt(now: number): number

  /** The effect has ended by itself, or has been cancelled. Returns the exit that the caller is to get. */
  protected decided(exit: Exit.Exit<A, E>): Exit.Exit<A, E> {
    return exit
  }

  /** True if the work goes on after its effect has ended, until `close`. */
  protected staysOpen(): boolean {
    return false
  }

  /** What to run once nothing of the work is running. */
  protected cleanUp(): Effect.Effect<void> | undefined {
    return undefined
  }

  /** The work has been told to stop, or its caller has left, and it is not finished. May be called more than once. */
  protected lingers(): void {}

  protected finished(): void {}

  get isFinished(): boolean {
    return this.inside.isFinished
  }

  /** Runs the effect on a fiber of its own until `expiresAt`. A caller who stops waiting must `stop`. */
  fork(effect: Effect.Effect<A, E>, waiter: Waiter<this>): void {
    this.waiter = waiter
    const fiber = Effect.runForkWith(this.context)(effect)
    const exit = fiber.pollUnsafe()
    if (exit !== undefined) return this.end(exit)
    fiber.addObserver(this.end.bind(this))
    this.watch(fiber)
  }

  /** `fork` for a promise. */
  follow(promised: Promised<A, E>, waiter: Waiter<this>): void {
    this.waiter = waiter
    const running = promised.start(this)
    if (running !== undefined) this.watch(running)
  }

  /** Wraps an effect for `fork`, so that `result` can pass on what it changes in its context. */
  watchingContext(effect: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.onExitPrimitive(effect, (): undefined => {
      const { context } = Fiber.getCurrent()!
      if (context !== this.context) this.changedContext = context
    })
  }

  /** For the caller's fiber, once it has been resumed. */
  result(): Effect.Effect<A, E | Timeout> {
    const { changedContext, exit } = this
    return changedContext === undefined ? exit! : Effect.andThen(adoptChanges(this.context, changedContext), exit!)
  }

  /** The effect has ended. Work that runs on its caller's fiber is told so by the caller. */
  end(exit: Exit.Exit<A, E>): void {
    this.running = undefined
    this.inside.hasEnded = true
    this.inside.binds = false
    if (!this.isStopping) this.timer.clear(this)
    if (this.exit === undefined) this.exit = this.keepReasons(this.decided(exit))
    else this.addLate(exit)
    if (this.staysOpen()) this.resumeCaller()
    else this.close()
  }

  /** The effect, the stream that it opened, or its clean-up is over. */
  close(): void {
    const hasAbandonedInside = this.holds > 1
    this.letGo()
    // What is still running inside has been abandoned already, and is not waited for a second time.
    if (hasAbandonedInside) this.abandon()
  }

  /** Interrupts the work if it is running, for the caller's own reasons. */
  cancel(cause: Cause.Cause<unknown>): void {
    if (this.exit !== undefined) return
    this.inside.binds = false
    const interrupts = cause.reasons.filter(Cause.isInterruptReason)
    this.exit = this.decided(Exit.failCause(Cause.fromReasons<never>(interrupts)))
    this.interrupt(interrupts)
  }

  /** Waits until the work is finished or abandoned. Returns nothing if there is nothing to wait for. */
  untilStopped(): Effect.Effect<void> | undefined {
    if (this.isFinished || this.isAbandoned || this.staysOpen()) return undefined
    return Effect.callback((resume) => {
      if (this.isFinished || this.isAbandoned) resume(Effect.void)
      else this.waiter = { workIsOver: () => resume(Effect.void) }
    })
  }

  /**
   * For a caller's exit handler: stops the work, and fails with any of its errors and defects that the caller lacks.
   * `misleads` names errors to leave out.
   */
  stop(
    callers: Exit.Exit<unknown, unknown>,
    misleads?: (error: unknown) => boolean
  ): Effect.Effect<void, E> | undefined {
    if (callers._tag === "Failure") this.cancel(callers.cause)
    const stopped = this.untilStopped()
    if (stopped === undefined && this.reasons.length === 0) return undefined
    return Effect.flatMap(stopped ?? Effect.void, this.failWithUnseen.bind(this, callers, misleads))
  }

  expire(now: number): void {
    this.inside.binds = false
    this.inside.error = this.expired(now)
    this.exit = Exit.fail(this.inside.error)
    this.interrupt(NO_REASONS)
  }

  /** The one alarm is first the time limit, and then the end of the caller's wait for clean-up. */
  ring(now: number): void {
    if (this.exit === undefined) this.expire(now)
    else this.abandon()
  }

  hold(): void {
    this.holds++
  }

  letGo(): void {
    if (--this.holds > 0) return
    const cleanUp = this.hasBegunCleanUp ? undefined : this.cleanUp()
    if (cleanUp === undefined) return this.finish()
    // A finalizer can make protected calls too, and abandon their work.
    this.hasBegunCleanUp = true
    this.hold()
    this.beginStopping()
    Effect.runForkWith(this.context)(cleanUp, { uninterruptible: true }).addObserver((exit) => {
      this.addLate(exit)
      this.close()
    })
  }

  /** Nobody will hear of the work's defects, so they go to the log. */
  logDefects(): void {
    const defects = this.reasons.filter(Cause.isDieReason)
    if (defects.length === 0) return
    const message = "Work died while it was being stopped, after its caller had moved on"
    Effect.runForkWith(this.context)(Effect.logError(message, Cause.fromReasons(defects)))
  }

  private failWithUnseen(
    callers: Exit.Exit<unknown, unknown>,
    misleads: ((error: unknown) => boolean) | undefined
  ): Effect.Effect<void, E> {
    const seen = callers._tag === "Failure" ? callers.cause.reasons.map(payloadOf) : []
    const unseen = this.reasons.filter(
      (reason) => !seen.includes(payloadOf(reason)) && !(reason._tag === "Fail" && misleads?.(reason.error))
    )
    return unseen.length === 0 ? Effect.void : Effect.failCause(Cause.fromReasons(unseen) as Cause.Cause<E>)
  }

  private watch(running: Running): void {
    this.running = running
    if (this.exit === undefined) this.timer.set(this, this.expiresAt)
    else if (!this.inside.hasEnded) this.interrupt(NO_REASONS)
  }

  private interrupt(interrupts: Reasons): void {
    const { running } = this
    if (running === undefined) return
    this.beginStopping()
    this.lingers()
    if (interrupts.length === 0) running.interruptUnsafe()
    for (const reason of interrupts) {
      if (Cause.isInterruptReason(reason)) running.interruptUnsafe(reason.fiberId, Cause.reasonAnnotations(reason))
    }
  }

  private beginStopping(): void {
    if (this.isStopping || this.isAbandoned) return
    this.isStopping = true
    this.timer.set(this, this.abandonAt(this.timer.now()))
  }

  /** The caller waits no longer. */
  abandon(): void {
    if (this.isFinished || this.isAbandoned) return
    this.isAbandoned = true
    this.timer.clear(this)
    this.lingers()
    this.heldOutside = withoutEnded(this.inside.enclosing).holder
    this.heldOutside?.hold()
    this.resumeCaller()
  }

  private finish(): void {
    if (this.isStopping) this.timer.clear(this)
    this.inside.finish()
    this.finished()
    this.heldOutside?.letGo()
    this.resumeCaller()
  }

  private resumeCaller(): void {
    const waiter = this.waiter as Waiter<this> | undefined
    this.waiter = undefined
    waiter?.workIsOver(this)
  }

  private keepReasons(exit: Exit.Exit<A, E>): Exit.Exit<A, E> {
    if (exit._tag === "Failure") this.reasons = exit.cause.reasons.filter(isNotInterrupt)
    return exit
  }

  /** A finalizer that dies while the work is being stopped is still a bug that somebody should hear of. */
  private addLate(exit: Exit.Exit<unknown, unknown>): void {
    if (exit._tag === "Success") return
    const late = exit.cause.reasons.filter(isNotInterrupt)
    if (late.length === 0) return
    this.reasons = this.isAbandoned ? late : [...this.reasons, ...late]
    if (this.isAbandoned) this.logDefects()
    else if (Cause.hasDies(exit.cause)) this.exit = Exit.failCause(Cause.fromReasons(this.reasons.map(asDefect)))
  }
}

const isNotInterrupt = (reason: Cause.Reason<unknown>): boolean => reason._tag !== "Interrupt"

const payloadOf = (reason: Cause.Reason<unknown>): unknown =>
  reason._tag === "Fail" ? reason.error : reason._tag === "Die" ? reason.defect : reason

/** As Effect does, an error beside a defect becomes one, so that no handler catches it and hides the defect. */
const asDefect = (reason: Cause.Reason<unknown>): Cause.Reason<never> =>
  reason._tag === "Fail" ? Cause.makeDieReason(reason.error) : reason
