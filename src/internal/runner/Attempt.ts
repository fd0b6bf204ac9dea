import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { isRefusal, type Timeout } from "../../Errors.ts"
import type { Score } from "./Gate.ts"
import type { Ending } from "../model/Ending.ts"
import { timeout } from "../model/errors.ts"
import type { QuotaNews } from "../model/QuotaNews.ts"
import { noteRefusalInside } from "../model/refusals.ts"
import { failureOf, findCause, timeoutIn } from "../model/verdict/causes.ts"
import { judge } from "../model/verdict/judge.ts"
import { CANCELLED, DEFECT, isTrouble, type Judgement, TIMED_OUT } from "../model/verdict/Judgement.ts"
import { quotaNewsIn } from "../model/verdict/quota.ts"
import { CurrentEnclosing, isBlamed } from "../time/Enclosing.ts"
import type { Roles } from "../time/Inside.ts"
import { restoring } from "../model/scopedContext.ts"
import type { LostTime } from "../time/Stalls.ts"
import { type Waiter, Work } from "../time/Work.ts"
import type { Admission } from "./Admission.ts"
import { AttemptScope } from "./AttemptScope.ts"
import type { Opened } from "../stream/elements.ts"
import type { Terms } from "./Terms.ts"

/** One try at the work, once it is through the gates. It is judged, scored, and in the end gives its permits back. */
export class Attempt<A, E> extends Work<A, E> implements Score {
  /** From 1. */
  readonly number: number
  readonly startedAt: number
  /** Meaningless until the result is decided. */
  judgement = CANCELLED
  /** For the gates. It differs from the judgement's where the dependency is not to blame. */
  ending: Ending = "cancelled"
  stage: Score["stage"] = "whole"
  latency = 0
  /** The value, element or error that was judged last. */
  answer: unknown = undefined
  actualCost: number | undefined = undefined
  /** For a stream: where its source lives. It is closed once nothing of the attempt is running. */
  readonly sourceScope: Scope.Closeable | undefined
  private readonly terms: Terms
  private readonly admission: Admission
  private readonly callersContext: Context.Context<never>
  private readonly ownScope: AttemptScope | undefined
  /** What its scopes are closed with, once they are to be closed. */
  private closeWith: Exit.Exit<unknown, unknown> | undefined = undefined
  private readonly stalls: LostTime | undefined
  private readonly stalledBefore: number
  private isLingering = false
  private isUnread = false

  constructor(terms: Terms, admission: Admission, number: number, now: number) {
    const { caller, callersScope, enclosing } = terms
    const repeats = terms.retries || terms.hedges
    super(
      terms.host.timer,
      enclosing,
      caller.context,
      rolesUnder(terms),
      (repeats && terms.isIdempotent) || number > 1 ? number : enclosing.attempt
    )
    this.number = number
    this.startedAt = now
    this.sourceScope = terms.extras?.opensStream ? Scope.makeUnsafe() : undefined
    this.terms = terms
    this.admission = admission
    this.callersContext = caller.context
    this.ownScope = repeats && callersScope !== undefined ? new AttemptScope(callersScope) : undefined
    this.stalls = terms.stalls
    this.stalledBefore = this.stalls?.watch(now) ?? 0
    terms.join()
    if (this.ownScope !== undefined)
      this.context = Context.addUnsafe(this.context, Scope.Scope.key, this.ownScope.scope)
  }

  get deadlineAt(): number {
    return this.terms.deadlineAt
  }

  get expiresAt(): number {
    return Math.min(this.startedAt + this.terms.timeout, this.terms.deadlineAt)
  }

  /** A call inside that is cut off is at fault only if it had at least half of the limit. */
  get blamesStartsBy(): number {
    const { config, deadlineAt, timeout } = this.terms
    return this.meetsDeadlineFirst ? deadlineAt - config.deadline / 2 : this.startedAt + timeout / 2
  }

  get timeLimit(): number {
    return Math.min(this.terms.timeout, this.terms.config.deadline)
  }

  /** An attempt is scored as soon as it is judged, so the policy's latest error is its own. */
  get errorTag(): string | undefined {
    return this.terms.host.reporter.lastError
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

  quotaNews(): QuotaNews | undefined {
    const { answer, judgement, stage, terms } = this
    if (terms.isLocal || (stage === "closed" && judgement.ending === "success")) return undefined
    return judgement.ending === "refused" ? undefined : quotaNewsIn(answer, judgement.retryAfter, terms.clock)
  }

  /** Runs the effect on a fiber of its own. */
  start(effect: Effect.Effect<A, E>, waiter: Waiter<Attempt<A, E>>): void {
    this.fork(this.terms.callersScope === undefined ? effect : this.watchingContext(effect), waiter)
  }

  /** The caller is about to run the effect on its own fiber, and must `leaveCaller` when that ends. */
  enterCaller(): void {
    if (this.context !== this.callersContext) this.terms.caller.setContext(this.context)
  }

  leaveCaller(exit: Exit.Exit<A, E>): void {
    const { caller } = this.terms
    const { callersContext } = this
    if (this.context === callersContext) return this.end(exit)
    if (caller.context === this.context) caller.setContext(callersContext)
    else {
      const ours = this.ownScope === undefined ? [CurrentEnclosing] : [CurrentEnclosing, Scope.Scope]
      caller.setContext(restoring(caller.context, callersContext, ours))
    }
    this.end(exit)
  }

  override result(): Effect.Effect<A, E | Timeout> {
    // What it changed in the context was to last only as long as its scope.
    return this.ownScope !== undefined && this.closeWith !== undefined ? this.exit! : super.result()
  }

  /** True too for an attempt that failed, which keeps nothing. */
  get isDiscarded(): boolean {
    return this.closeWith !== undefined
  }

  /** Releases what the attempt acquired for a value that will not be returned. */
  discard(): Effect.Effect<void> | undefined {
    if (this.isDiscarded) return undefined
    this.closeWith = Exit.interrupt()
    return this.isFinished ? this.ownScope?.close(this.closeWith) : undefined
  }

  /** The milliseconds for which this process has been stalled, since some earlier time. For an open, timed stream. */
  stalledSoFar(): number {
    return this.stalls?.total(this.timer.now()) ?? 0
  }

  /** Judges an open stream by a failed read or element. Throws if `classify` does. */
  judgeStream(exit: Exit.Exit<unknown, unknown>, { isOwnFault }: { readonly isOwnFault: boolean }): void {
    // These two stand if `classify` throws.
    this.judgement = DEFECT
    this.ending = "ownFault"
    this.judgement = this.judge(exit)
    this.terms.host.reporter.noteEnding(this.judgement.ending, exit)
    if (!isOwnFault) this.ending = this.judgement.ending
  }

  /** Scores an open stream, closes its source, and gives the wait for that. `exit` is how its consumer ended. */
  closeStream(exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> {
    this.stage = "closed"
    this.closeWith = exit
    const now = this.timer.now()
    if (this.timeLimit !== Infinity) this.stalls?.unwatch(now)
    this.terms.host.reporter.streamMillis += now - this.startedAt - this.latency
    this.admission.score(this, now)
    this.close()
    // All that is left to go wrong is the source's finalizers, and they can only die.
    return (this.stop(exit) as Effect.Effect<void> | undefined) ?? Effect.void
  }

  /**
   * `closeStream` for a stream that the caller will not get, and nothing for any other attempt. Even one that began with
   * a failed element stays open until that is certain.
   */
  closeUnread(): Effect.Effect<void> | undefined {
    if (this.stage !== "opened") return undefined
    this.isUnread = true
    return this.closeStream(Exit.interrupt())
  }

  protected expired(now: number): Timeout {
    const { terms } = this
    const error = this.meetsDeadlineFirst
      ? timeout(terms.host.name, "deadline", terms.config.deadline)
      : timeout(terms.host.name, "attempt", terms.timeout)
    this.closeWith = Exit.fail(error)
    terms.report({ _tag: "TimedOut", error })
    this.judgement = TIMED_OUT
    this.answer = error
    // An attempt that the deadline left little time did nothing wrong, though its caller still gets a `Timeout`.
    this.score(this.startedAt <= this.blamesStartsBy ? "timeout" : "cancelled", now)
    return error
  }

  protected override decided(exit: Exit.Exit<A, E>): Exit.Exit<A, E> {
    try {
      const hasOpened = this.sourceScope !== undefined && exit._tag === "Success"
      this.judgement = this.judge(hasOpened ? Exit.succeed((exit.value as Opened<unknown, E>).head) : exit)
    } catch (defect) {
      // The bug is in the caller's `classify`, and says nothing about the dependency.
      this.closeWith = Exit.die(defect)
      this.judgement = DEFECT
      this.score("ownFault", this.timer.now())
      return Exit.die(defect)
    }
    if (this.judgement.ending !== "success") this.terms.host.reporter.noteEnding(this.judgement.ending, exit)
    if (exit._tag === "Failure") this.closeWith = exit
    else if (this.sourceScope !== undefined) this.openStream()
    else if (this.judgement.ending === "success") this.actualCost = this.terms.actualCostOf(exit.value)
    this.score(this.judgement.ending, this.timer.now())
    return exit
  }

  protected override staysOpen(): boolean {
    return this.stage === "opened"
  }

  protected abandonAt(now: number): number {
    if (!this.hasBeenRead) return this.terms.abandonAt(now)
    // The deadline ended when the caller got the stream, and a stream that ends well is given all the time that it needs.
    return this.terms.forks && this.closeWith!._tag === "Failure"
      ? now + this.terms.config.timeout.abandonAfter
      : Infinity
  }

  protected override cleanUp(): Effect.Effect<void> | undefined {
    const { closeWith, ownScope, sourceScope } = this
    if (closeWith === undefined) return undefined
    // What an open stream acquired in its caller's scope lives on there.
    if (this.hasBeenRead) return Scope.closeUnsafe(sourceScope!, closeWith)
    if (sourceScope === undefined) return ownScope?.close(closeWith)
    return Effect.onExitPrimitive(Scope.close(sourceScope, closeWith), () => ownScope?.close(closeWith))
  }

  protected override lingers(): void {
    if (!this.isLingering) this.terms.addLingering(1)
    this.isLingering = true
  }

  protected override finished(): void {
    if (this.isLingering) this.terms.addLingering(-1)
    this.admission.release()
    this.terms.leave()
  }

  private openStream(): void {
    this.stage = "opened"
    if (this.timeLimit !== Infinity) this.stalls?.watch(this.timer.now())
  }

  /** Whether it is a stream that went to the caller, who is done with it. */
  private get hasBeenRead(): boolean {
    return this.stage === "closed" && !this.isUnread
  }

  private get meetsDeadlineFirst(): boolean {
    return this.terms.deadlineAt <= this.startedAt + this.terms.timeout
  }

  private judge(exit: Exit.Exit<unknown, unknown>): Judgement {
    const { terms } = this
    const judgement = judge(exit, terms)
    const { ending, retryAfter } = judgement
    this.answer = failureOf(exit)
    if (retryAfter > 0) terms.notBefore = Math.max(terms.notBefore, this.timer.now() + retryAfter)
    if (exit._tag === "Success") return judgement
    if (ending === "cancelled") return isBlamed(terms.enclosing, this.startedAt) ? CUT_OFF : judgement
    const refusal = findCause(failureOf(exit), isRefusal)
    if (refusal !== undefined) noteRefusalInside(terms.host.identity, refusal)
    const error = ending === "timeout" ? timeoutIn(exit) : undefined
    // A transport has no policy of its own to report to.
    if (error !== undefined && error.phase !== "attempt" && error.phase !== "deadline") {
      terms.report({ _tag: "TimedOut", error })
    }
    return judgement
  }

  private score(ending: Ending, now: number): void {
    const stalled = (this.stalls?.unwatch(now) ?? 0) - this.stalledBefore
    this.latency = Math.max(0, now - this.startedAt - stalled)
    // If this process was stalled for most of the time allowed, nobody can say that the dependency was late.
    this.ending = stalled > this.latency && (ending === "timeout" || ending === "cancelled") ? "ownFault" : ending
    this.terms.host.reporter.attemptLatency.record(this.latency, now)
    this.admission.score(this, now)
  }
}

/** An enclosing policy's time ran out. Whether to try again is that policy's decision. */
const CUT_OFF: Judgement = { ...TIMED_OUT, retry: false }

const UNSEEN: Roles = { isDeadline: false, isLimit: false, isHolder: false }
const INLINE: Roles = { ...UNSEEN, isHolder: true }
const FORKED: Roles = { ...INLINE, isLimit: true }
const WITH_DEADLINE: Roles = { ...FORKED, isDeadline: true }

/** Changing the context costs time, so an attempt with no time limit, slot or scope of its own stays out of it. */
const rolesUnder = ({ deadlineAt, forks, host, promised, retries }: Terms): Roles => {
  if (promised !== undefined) return UNSEEN
  if (forks) return deadlineAt === Infinity ? FORKED : WITH_DEADLINE
  return retries || host.hasSlots ? INLINE : UNSEEN
}
