import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type * as Tracer from "effect/Tracer"
import type { Timeout } from "../../Errors.ts"
import type { Ending } from "../model/Ending.ts"
import { timeout } from "../model/errors.ts"
import { isRefusal } from "../model/guards.ts"
import type { QuotaNews } from "../model/QuotaNews.ts"
import { noteRefusalInside, refusedBy } from "../model/refusals.ts"
import { failureOf, findCause, timeoutIn } from "../model/verdict/causes.ts"
import { judge } from "../model/verdict/judge.ts"
import { CANCELLED, DEFECT, isTrouble, type Judgement, TIMED_OUT } from "../model/verdict/Judgement.ts"
import { quotaNewsIn } from "../model/verdict/quota.ts"
import { expireOverdue, isBlamed } from "../time/Enclosing.ts"
import type { PlatformRequest } from "../time/PlatformRequest.ts"
import { ailmentOf } from "../sql/drivers.ts"
import { InTransaction } from "../sql/InTransaction.ts"
import type { LostTime } from "../time/Stalls.ts"
import { abandonTime } from "../time/Stopping.ts"
import { ROUNDING } from "../time/Timer.ts"
import { Work } from "../time/Work.ts"
import type { Call } from "./Call.ts"
import { type Applicant, Blocked, type Gate, type Route, type Score } from "./Gate.ts"
import { ShareWait } from "./ShareWait.ts"

/** An enclosing policy's time ran out. Whether to try again is that policy's decision. */
const CUT_OFF: Judgement = { ...TIMED_OUT, retry: false }

/**
 * One try at the work. It asks the gates, runs, is judged and scored by `settle`, and gives its permit back in `finish`.
 * The permit is noted in the same synchronous step that takes it, so that is right wherever an interruption lands.
 */
export class Attempt<A, E> extends Work<A, E> implements Applicant, Score {
  readonly call: Call<A, E>
  readonly number: number
  readonly mayWait: boolean
  /** The caller's, as the attempt began. */
  callersContext: Context.Context<never>
  startedAt = 0
  /** Meaningless until the result is decided. */
  judgement = CANCELLED
  ending: Ending = "cancelled"
  latency = 0
  /** The value, element or error that was judged last. */
  answer: unknown = undefined
  actualCost: number | undefined = undefined
  /** What its scope is closed with, once it is to be closed. */
  protected closeWith: Exit.Exit<unknown, unknown> | undefined = undefined
  protected stalls: LostTime | undefined = undefined
  private stalledBefore = 0
  private shareWait: ShareWait | undefined = undefined
  private readonly gate: Gate | undefined
  private permit: unknown = undefined

  constructor(call: Call<A, E>, mayWait: boolean) {
    super(call.host.timer, call.enclosing, call.caller.context)
    this.call = call
    this.number = call.attempts + 1
    this.mayWait = mayWait
    this.callersContext = this.context
    // An extra attempt is worth nothing unless it starts at once, so it does not stand in line.
    this.gate = mayWait ? call.gate : call.gate && call.plan.gate
    call.request?.onGone(this.vanish.bind(this))
  }

  get rank(): number {
    return this.call.rank
  }

  get cost(): number {
    return this.call.cost
  }

  get waits(): boolean {
    return this.mayWait && this.call.waits
  }

  /** Trials go round the waiting calls, so that a few bad messages cannot take them all. */
  get goesFirst(): boolean {
    return this.call.series?.wasTrial === false
  }

  get host(): object {
    return this.call.host
  }

  get span(): Tracer.AnySpan | undefined {
    return this.call.span
  }

  get request(): PlatformRequest | undefined {
    return this.call.request
  }

  get route(): Route | undefined {
    return this.call.place.route
  }

  get stage(): Score["stage"] {
    return "whole"
  }

  get deadlineAt(): number {
    return this.call.deadlineAt
  }

  get expiresAt(): number {
    return Math.min(this.timesOutAt, this.call.deadlineAt)
  }

  /** A call inside that is cut off is at fault only if it had at least half of the limit. */
  get blamesStartsBy(): number {
    const { deadline, deadlineAt, timeout } = this.call
    return this.meetsDeadlineFirst ? deadlineAt - deadline / 2 : this.startedAt + timeout / 2
  }

  get timeLimit(): number {
    return Math.min(this.call.timeout, this.call.deadline)
  }

  /** An attempt is scored as soon as it is judged, so the policy's latest error is its own. */
  get errorTag(): string | undefined {
    return this.call.host.reporter.lastError
  }

  /** Whether it gave no final answer, and may have taken effect all the same. */
  get isInDoubt(): boolean {
    const { applied, ending, retry } = this.judgement
    return applied === "unknown" && (retry || isTrouble(ending))
  }

  /** Whether its result reads as "nothing happened". An error can, even one that is no sign of trouble. */
  get seemsUnapplied(): boolean {
    const { applied, ending } = this.judgement
    return applied !== "unknown" && (ending !== "success" || this.exit!._tag === "Failure")
  }

  /** True too for an attempt that failed, which keeps nothing. */
  get isDiscarded(): boolean {
    return this.closeWith !== undefined
  }

  unpaidUntil(now: number): number | undefined {
    return this.call.series?.unpaidUntil(now)
  }

  waitsForShare(now: number): void {
    if (!this.waits) this.shareWait ??= ShareWait.begin(this.call.host.reporter, now)
  }

  quotaNews(): QuotaNews | undefined {
    const { answer, call, judgement, stage } = this
    if (call.options?.isLocal || (stage === "closed" && judgement.ending === "success")) return undefined
    if (judgement.ending === "refused" || call.excuses(answer)) return undefined
    return quotaNewsIn(answer, judgement.retryAfter, call.clock)
  }

  /**
   * Returns nothing if the attempt is through, and must start now. After a wait, ask again: the deadline may have
   * passed or the circuit opened meanwhile. An attempt that is turned away holds nothing.
   */
  ask(now: number): Blocked<unknown> | undefined {
    const { call, gate } = this
    if (call.deadlineAt - now <= ROUNDING) return this.outOfTime("deadline", call.deadline)
    if (call.timeout <= 0) return this.outOfTime("attempt", 0)
    // Expiry interrupts this fiber, unless it is a finalizer or detached, and those are then free to go on.
    if (expireOverdue(this.enclosing, this.timer, now)) return Blocked.until(Effect.yieldNow)
    if (gate !== undefined) {
      const answer = gate.admit(this, this.permit, now) as Blocked<unknown>
      if (answer.isBlocked) return this.heldUp(answer)
      this.permit = answer
      gate.start?.(answer, this, now)
    }
    this.state = "running"
    this.startedAt = now
    this.stalls = call.stalls
    if (this.stalls !== undefined) this.stalledBefore = this.stalls.watch(now)
    call.attemptStarted(now)
    return undefined
  }

  /** It will not start. `error` is what turned it away, if anything did. */
  withdraw(error: unknown): void {
    this.state = "finished"
    if (this.permit !== undefined) this.gate!.withdraw?.(this.permit, this, error, this.timer.now())
    this.release()
  }

  /** Gives the work a context in which it sees this attempt, and a scope of its own if it needs one. */
  enter(): void {
    const { call, number } = this
    this.enclose((call.repeats && call.isIdempotent) || number > 1 ? number : this.enclosing.attempt, call.scope)
  }

  override result(): Effect.Effect<A, E | Timeout> {
    // What it changed in the context was to last only as long as its scope.
    return this.isDiscarded && this.call.repeats ? this.exit! : super.result()
  }

  /** Releases what the attempt acquired for a value that will not be returned. The result must be run. */
  discard(): Effect.Effect<void> | undefined {
    if (this.isDiscarded) return undefined
    this.closeWith = Exit.interrupt()
    return this.state === "finished" ? this.cleanUp() : undefined
  }

  /** `discard`, begun at once. Gives the wait for it, or for the work to stop, which lasts until `abandonAt` at most. */
  throwAway(): Effect.Effect<void> | undefined {
    this.judgement.drop?.()
    const cleanUp = this.discard()
    if (cleanUp === undefined) return this.untilStopped()
    const abandonAt = this.abandonAt(this.timer.now())
    const fiber = Effect.runForkWith(this.call.caller.context)(cleanUp, { uninterruptible: true })
    return Effect.suspend(() => Effect.asVoid(Effect.timeoutOption(Fiber.join(fiber), abandonAt - this.timer.now())))
  }

  abandonAt(now: number): number {
    const { body, deadlineAt, forks, plan } = this.call
    return forks ? abandonTime(now, body.abandonAfter(plan.config.timeout, this.running), deadlineAt) : Infinity
  }

  override countLingering(change: number): void {
    this.call.host.reporter.addLingering(change)
  }

  override ring(): void {
    const { delay } = this.call.options ?? {}
    if (delay === undefined && this.shareWait === undefined) return this.expire()
    const now = this.timer.now()
    if (delay !== undefined) this.startedAt = Math.max(this.startedAt, delay.until(now))
    if (this.expiresAt - now > ROUNDING) this.timer.set(this, this.expiresAt)
    else this.expire()
  }

  protected timeoutError(): Timeout {
    const { call } = this
    const error = this.meetsDeadlineFirst
      ? timeout(call.host.name, "deadline", call.deadline)
      : timeout(call.host.name, "attempt", call.timeout)
    call.report({ _tag: "TimedOut", error })
    return error
  }

  protected override settle(exit: Exit.Exit<A, E | Timeout>): Exit.Exit<A, E | Timeout> {
    try {
      this.judge(exit)
    } catch (defect) {
      exit = Exit.die(defect)
    }
    // An attempt that the deadline left little time did nothing wrong, though its caller still gets a `Timeout`.
    if (this.hasExpired && this.startedAt > this.blamesStartsBy) this.ending = "cancelled"
    if (exit._tag === "Failure") this.closeWith = exit
    else this.succeeded(exit.value)

    const now = this.timer.now()
    const stalled = (this.stalls?.unwatch(now) ?? 0) - this.stalledBefore
    const latency = (this.latency = Math.max(0, now - this.startedAt - stalled))
    // If this process was stalled for most of the time allowed, nobody can say that the dependency was late.
    if (stalled > latency && (this.ending === "timeout" || this.ending === "cancelled")) this.ending = "ownFault"
    this.call.host.reporter.attemptDecided(latency, now)
    this.score(now)
    return exit
  }

  /** Throws if the user's `classify` does. That bug says nothing about the dependency. */
  protected judge(exit: Exit.Exit<unknown, unknown>): void {
    const { call } = this
    this.judgement = DEFECT
    this.ending = "ownFault"
    const judgement = judge(exit, call)
    const isCutOff = judgement.ending === "cancelled" && isBlamed(this.enclosing, this.startedAt)
    this.judgement = isCutOff ? CUT_OFF : judgement
    this.ending = this.judgement.ending
    this.answer = failureOf(exit)
    if (judgement.retryAfter > 0) call.holdBackUntil(this.timer.now() + judgement.retryAfter)
    if (exit._tag === "Failure") this.noteFailure(exit)
    if (this.ending !== "success") call.host.reporter.noteEnding(this.ending, exit)
  }

  protected succeeded(value: A): void {
    if (this.ending === "success") this.actualCost = this.call.actualCostOf(value)
  }

  protected score(now: number): void {
    if (this.permit !== undefined) this.gate!.score?.(this.permit, this, this, now)
  }

  protected override cleanUp(): Effect.Effect<void> | undefined {
    // What a call's only attempt acquired lasts as long as the caller's scope, as it would with no policy.
    return this.closeWith && this.call.repeats ? this.ownScope?.close(this.closeWith) : undefined
  }

  protected override finish(): void {
    this.call.host.reporter.unfinished--
    this.release()
    this.call.letGo()
  }

  private get meetsDeadlineFirst(): boolean {
    return this.call.deadlineAt <= this.timesOutAt
  }

  private get timesOutAt(): number {
    const { call, shareWait, startedAt } = this
    return startedAt + (shareWait === undefined ? call.timeout : shareWait.timeoutLeft(call.timeout, startedAt))
  }

  private noteFailure(exit: Exit.Exit<unknown, unknown>): void {
    const { call } = this
    // A transaction, which has a judge of its own, looks after its connection itself.
    const ailment = call.usual === undefined ? ailmentOf(this.answer) : undefined
    if (ailment !== undefined && InTransaction.of(call.caller) === undefined) call.host.sqlAilment = ailment
    const refusal = findCause(this.answer, isRefusal)
    if (refusal !== undefined) noteRefusalInside(call.host.identity, refusal)
    const error = this.ending === "timeout" ? timeoutIn(exit) : undefined
    // A transport has no policy of its own to report to.
    if (error !== undefined && error.phase !== "attempt" && error.phase !== "deadline") {
      call.report({ _tag: "TimedOut", error })
    }
  }

  private heldUp(answer: Blocked<unknown>): Blocked<unknown> {
    const { error } = answer
    this.permit = answer.permit ?? this.permit
    if (answer.wait !== undefined) return answer
    if (isRefusal(error)) {
      refusedBy(this.call.host.identity, error)
      // No caller is turned away when an extra attempt finds no room.
      if (this.mayWait) this.call.report({ _tag: "Refused", error })
    }
    this.withdraw(error)
    return answer
  }

  private outOfTime(phase: "deadline" | "attempt", limit: number): Blocked {
    const error = timeout(this.call.host.name, phase, limit)
    if (this.mayWait) this.call.report({ _tag: "TimedOut", error })
    this.withdraw(undefined)
    return Blocked.refuse(error)
  }

  private release(): void {
    const { permit } = this
    if (permit === undefined) return
    this.permit = undefined
    this.gate!.release?.(permit, this)
  }

  /** The platform has ended its request, and none of its code will run again. */
  private vanish(): void {
    this.stopping?.setLingering(false)
    if (this.state === "waiting") return this.withdraw(undefined)
    if (this.state !== "finished") this.call.host.reporter.unfinished--
    this.release()
  }
}
