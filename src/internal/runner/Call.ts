import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type * as Tracer from "effect/Tracer"
import type { Decision } from "../../Event.ts"
import type { Classify } from "../../Options.ts"
import type { Outcome } from "../../Snapshot.ts"
import { isRefusal, isTimeout } from "../model/guards.ts"
import { CurrentRank } from "../model/priority.ts"
import { OptionalScope, withoutResults } from "../model/scopedContext.ts"
import { findCause } from "../model/verdict/causes.ts"
import type { Rules, Usual } from "../model/verdict/judge.ts"
import type { WallClock } from "../model/verdict/Judgement.ts"
import { CurrentTold, type Told } from "../model/verdict/Told.ts"
import { InTransaction } from "../sql/InTransaction.ts"
import { type Enclosing, enclosingOf, isAdmitted } from "../time/Enclosing.ts"
import { PlatformRequest } from "../time/PlatformRequest.ts"
import { IS_PER_REQUEST } from "../time/sources.ts"
import type { LostTime } from "../time/Stalls.ts"
import type { Waiter } from "../time/Work.ts"
import { Attempt } from "./Attempt.ts"
import { type Body, endOnCallersFiber } from "./bodies.ts"
import type { Gate } from "./Gate.ts"
import { outcomeOf, stopAll, tellIfGivenUp } from "./leaving.ts"
import type { Parallel, Plan, Result, Series } from "./Plan.ts"
import { type AnyOptions, checkedActualCost, checkedCost, checkedTags, checkedTimeout } from "./RunOptions.ts"
import type { Host, Place, Target } from "./Target.ts"

export type Resume<A, E> = (next: Result<A, E>) => void

/** Stands in for a caller who has been forgotten. */
let endedFiber: Fiber.Fiber<void> | undefined

/** Whose each timeout is. Its name cannot say: keys share their policy's, and another service may have a policy of that name. */
const timedOut = new WeakMap<object, Host>()

/** Runs work under a policy. The call is made only once its exit handler is in place, so that nothing it takes is lost. */
export const run = <A, E>(target: Target, body: Body, work: unknown, options: AnyOptions | undefined): Result<A, E> =>
  Effect.withFiber((caller) => {
    let place: Place | undefined
    let call: Call<A, E> | undefined
    const begin = (resume: Resume<A, E>): void => {
      const entered = target.enter(caller, options)
      if (entered.host === undefined) return resume(entered.refusal)
      place = entered
      const now = place.host.timer.now()
      call = new Call(
        place,
        options?.body ?? body,
        work,
        body.optionsFor?.(place.host, options) ?? options,
        caller,
        now
      )
      call.round(resume, now)
    }
    return Effect.onExitPrimitive(Effect.callback(begin), (exit) => {
      // With bad options there is a place and no call.
      if (call === undefined) place?.release?.()
      return call?.leave(exit)
    })
  })

/** One use of a policy: rounds of attempts, until one's result is the caller's. */
export class Call<A, E> implements Rules, Waiter<Attempt<A, E>> {
  readonly place: Place
  readonly host: Host
  readonly plan: Plan
  readonly body: Body
  readonly options: AnyOptions | undefined
  caller: Fiber.Fiber<unknown, unknown>
  /** The caller's, as the call began. */
  context: Context.Context<never>
  readonly enclosing: Enclosing
  scope: Scope.Scope | undefined
  readonly gate: Gate | undefined
  readonly cost: number
  readonly timeout: number
  readonly deadlineAt: number
  /** Whether a round may follow a failed one. If the call is not idempotent, that takes a verdict of `notApplied`. */
  readonly inSeries: boolean
  readonly inParallel: boolean
  /** Whether the work runs apart from the caller's fiber. A time limit, a second attempt beside it or a promise needs that. */
  readonly forks: boolean
  /** Set if the call could be repeated, and is made inside an SQL transaction. */
  readonly transaction: InTransaction | undefined
  readonly request: PlatformRequest | undefined
  /** The first attempt of the round that is at the gates or running. */
  attempt: Attempt<A, E> | undefined = undefined
  /** The attempt whose result the caller gets unless a later one replaces it. */
  best: Attempt<A, E> | undefined = undefined
  /** How many have started. */
  attempts = 0
  /** No attempt may start before this, because an earlier one was told to wait. */
  notBefore: number | undefined = undefined
  series: Series<A, E> | undefined = undefined
  parallel: Parallel<A, E> | undefined = undefined
  resume: Resume<A, E> | undefined = undefined
  private readonly work: unknown
  private heldSpan: Tracer.AnySpan | undefined
  private weakSpan: WeakRef<Tracer.AnySpan> | undefined = undefined
  private hasEnded = false
  /** One for the caller, and one for each attempt that has started and not finished. */
  private holds = 1
  private knownRank: number | undefined = undefined

  constructor(
    place: Place,
    body: Body,
    work: unknown,
    options: AnyOptions | undefined,
    caller: Fiber.Fiber<unknown, unknown>,
    now: number
  ) {
    const { host } = place
    const { name, plan } = host
    const { config } = plan
    this.place = place
    this.host = host
    this.plan = plan
    this.body = body
    this.work = work
    this.options = options
    this.caller = caller
    this.context = caller.context
    this.heldSpan = caller.cache.span
    this.enclosing = enclosingOf(caller)
    this.cost = options?.cost === undefined ? 0 : checkedCost(name, config, options.cost)
    this.timeout =
      options?.timeout === undefined ? config.timeout.duration : checkedTimeout(name, config, options.timeout)
    const { deadline, isIdempotent } = this
    this.deadlineAt = deadline === Infinity ? deadline : now + deadline
    // Work that has passed the gates for this call holds a slot, which the call must not queue for.
    this.gate = isAdmitted(this.enclosing, host) ? undefined : options?.wait === true ? plan.waitingGate : plan.gate

    const mayBeUnapplied = (this.classify ?? this.usual) !== undefined && options?.runsOnce !== true
    const mayOverlap = isIdempotent && plan.parallel !== undefined && options!.hedge !== false
    this.inSeries = plan.series !== undefined && (isIdempotent || mayBeUnapplied)
    this.transaction = (this.inSeries || mayOverlap) && body.isEffect ? InTransaction.of(caller) : undefined
    // A second attempt could start before anyone knows whether the first runs a statement.
    this.inParallel = mayOverlap && this.transaction === undefined
    const isTimed = this.timeout !== Infinity || deadline !== Infinity
    this.forks = isTimed || !body.isEffect || this.inParallel || body.needsOwnFiber === true
    this.scope = (this.forks || this.inSeries) && body.isEffect ? caller.getRef(OptionalScope) : undefined

    host.reporter.inFlight++
    this.request = IS_PER_REQUEST ? new PlatformRequest(host.timer) : undefined
    this.request?.onGone(this.vanish.bind(this))
  }

  /** The loop: ask the gates, run the work, and in `afterRound` decide whether to go again. */
  round(resume: Resume<A, E>, now: number): void {
    const attempt = (this.attempt ??= this.newAttempt(true))
    const blocked = attempt.ask(now)
    if (blocked?.wait !== undefined) return resume(Effect.andThen(blocked.wait, this.nextRound()))
    if (blocked !== undefined) return resume(this.turnedAway(blocked.error))
    if (this.series === undefined) this.plan.budget?.deposit(now)
    const prelude = this.series?.starting(attempt)
    if (this.inParallel) return (this.parallel ??= this.plan.parallel!(this)).run(attempt, resume, prelude)
    this.resume = resume
    this.start(attempt, this, prelude)
  }

  nextRound(): Result<A, E> {
    return Effect.callback((resume) => this.round(resume, this.host.timer.now()))
  }

  newAttempt(mayWait: boolean): Attempt<A, E> {
    return this.body.newAttempt?.(this, mayWait) ?? new Attempt(this, mayWait)
  }

  /** Starts the work of an attempt that is through the gates. */
  start(attempt: Attempt<A, E>, waiter: Waiter<Attempt<A, E>>, prelude: Effect.Effect<void> | undefined): void {
    const work = this.place.workFor?.(this.work as never, this.caller) ?? this.work
    if (this.forks) attempt.waiter = waiter
    this.body.start(attempt, work as never, prelude)
  }

  workIsOver(attempt: Attempt<A, E>): void {
    this.resume!(this.afterRound(attempt))
  }

  /** Gives the caller's result, or the pause and the round that follow. */
  afterRound(attempt: Attempt<A, E>): Result<A, E> {
    this.attempt = undefined
    if (this.inSeries && attempt.judgement.retry) this.series ??= this.plan.series!(this)
    return this.series === undefined ? (this.best = attempt).result() : this.series.after(attempt)
  }

  /** The one way out. It runs however the call ends, and stops whatever of it is still going on. */
  leave(exit: Exit.Exit<A, unknown>): Effect.Effect<void, E> | undefined {
    if (this.attempt?.state === "waiting") {
      this.attempt.withdraw(undefined)
      this.attempt = undefined
    } else if (this.attempt?.state === "running" && !this.forks)
      endOnCallersFiber(this.attempt, exit as Exit.Exit<A, E>)
    const stopping = stopAll(this, exit)
    return stopping === undefined ? this.returned(exit) : Effect.onExitPrimitive(stopping, () => this.returned(exit))
  }

  /** Counts the call as ended, once. A refused one has no outcome. */
  end(outcome: Outcome | undefined): void {
    const { reporter } = this.host
    if (this.hasEnded) return
    this.hasEnded = true
    reporter.inFlight--
    if (outcome !== undefined) reporter.countCall(outcome, this.attempt ?? this.best)
  }

  attemptStarted(now: number): void {
    this.attempts++
    this.holds++
    this.host.reporter.attemptStarted(now)
  }

  /** The caller has gone on, or an attempt has finished. */
  letGo(): void {
    if (--this.holds !== 0) return
    this.request?.close()
    const last = this.attempt ?? this.best
    last?.ownScope?.keep()
    this.place.release?.()
  }

  holdBackUntil(time: number): void {
    this.notBefore = Math.max(this.notBefore ?? time, time)
  }

  /** What a value, or an element of a stream, says that its attempt really cost. */
  actualCostOf(value: unknown): number | undefined {
    const read = this.options?.actualCost
    return read && checkedActualCost(this.host.name, read.bind(undefined, value as never), this.context)
  }

  excuses(result: unknown): boolean {
    if (this.options?.excuses?.(result) !== true) return false
    const timeout = findCause(result, isTimeout)
    return timeout === undefined || timedOut.get(timeout) !== this.host
  }

  report(decision: Decision): void {
    // A read's timeout is reported by every policy that it passes, and belongs to the first.
    if (decision._tag === "TimedOut" && !timedOut.has(decision.error)) timedOut.set(decision.error, this.host)
    this.host.reporter.report(decision, this.span)
  }

  /** For a call that outlives its caller. The span still hears of it for as long as anybody else has that. */
  forgetCaller(): void {
    this.caller = endedFiber ??= Effect.runFork(Effect.void)
    this.resume = this.scope = undefined
    this.context = withoutResults(this.context)
    if (this.heldSpan === undefined || typeof WeakRef === "undefined") return
    this.weakSpan = new WeakRef(this.heldSpan)
    this.heldSpan = undefined
  }

  get span(): Tracer.AnySpan | undefined {
    return this.heldSpan ?? this.weakSpan?.deref()
  }

  /** Attempts that have started and not finished, while the caller is there. */
  get unfinished(): number {
    return this.holds - 1
  }

  get repeats(): boolean {
    return this.inSeries || this.inParallel
  }

  get isIdempotent(): boolean {
    return this.options?.idempotent === true && this.options.runsOnce !== true
  }

  get waits(): boolean {
    return this.options?.wait === true && this.gate !== undefined
  }

  get deadline(): number {
    return this.options?.ownDeadline ?? this.plan.config.deadline
  }

  /** Looked up only if a gate asks. */
  get rank(): number {
    return (this.knownRank ??= this.caller.getRef(CurrentRank))
  }

  /** Counts the time that is not the work's fault: this process's stalls or, for local work, a slow caller. */
  get stalls(): LostTime | undefined {
    return this.options?.isLocal ? this.options.lostTime : this.host.timer.stalls
  }

  get classify(): Classify<never, never> | undefined {
    return this.options?.classify ?? this.plan.config.classify
  }

  get usual(): Usual | undefined {
    return this.options?.usual
  }

  get expected(): ReadonlyArray<string> | undefined {
    const [own, policys] = [this.options?.expected, this.plan.config.expected]
    return own === undefined ? policys : [...checkedTags(this.host.name, own), ...(policys ?? [])]
  }

  get told(): Told | undefined {
    return Context.get(this.context, CurrentTold)
  }

  get clock(): WallClock {
    return this.host.timer.clock
  }

  private turnedAway(error: unknown): Result<A, E> {
    this.attempt = undefined
    if (this.series !== undefined) return this.series.turnedAway(error)
    if (isRefusal(error)) this.host.reporter.countRefusedCall(error)
    this.end(isRefusal(error) ? undefined : "failure")
    return Exit.fail(error as E)
  }

  private returned(exit: Exit.Exit<A, unknown>): undefined {
    const attempt = this.attempt ?? this.best
    // A stream that has opened ends the call when it closes.
    if (attempt?.isOpen !== true) {
      const outcome = attempt === undefined ? "cancelled" : outcomeOf(attempt, exit)
      this.end(outcome)
      if (outcome === "failure") tellIfGivenUp(attempt!, exit)
    }
    this.letGo()
  }

  /** The platform has ended its request, and none of its code will run again. */
  private vanish(): void {
    this.end("cancelled")
    this.holds = -Infinity
    this.place.release?.()
  }
}
