import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { isRefusal, type Unavailable } from "../../Errors.ts"
import type { Outcome } from "../../Snapshot.ts"
import type { Blocked } from "./Gate.ts"
import { withInterruption } from "../model/interruption.ts"
import type { Ending } from "../model/Ending.ts"
import { markGivenUp } from "../model/errors.ts"
import { CurrentGivingUpListener } from "../model/givingUp.ts"
import { failureOf, findCause } from "../model/verdict/causes.ts"
import type { Judgement } from "../model/verdict/Judgement.ts"
import { isPromised, type Promised } from "../time/Promised.ts"
import { Admission } from "./Admission.ts"
import { Attempt } from "./Attempt.ts"
import { discardAll } from "./discard.ts"
import type { Host } from "./Host.ts"
import { Race } from "../sections/hedge/Race.ts"
import { Retries } from "../sections/retry/Retries.ts"
import { type Extras, type RunOptions, Terms } from "./Terms.ts"
import { WaitingAdmission } from "./WaitingAdmission.ts"

type Result<A, E> = Effect.Effect<A, E | Unavailable>

/** Gives each attempt its effect. The effect's requirements are in the caller's context. */
type MakeWork<A, E> = (attempt: Attempt<A, E>) => Effect.Effect<A, E, unknown>

const OUTCOMES: Readonly<Record<Ending, Outcome>> = {
  success: "success",
  ignored: "ignored",
  refused: "ignored",
  failure: "failure",
  overload: "failure",
  timeout: "failure",
  ownFault: "failure",
  defect: "failure",
  cancelled: "cancelled"
}

const hasRefusal = (error: unknown): boolean => findCause(error, isRefusal) !== undefined

/** Runs an effect under a policy. */
export const protect = <A, E, R>(
  host: Host,
  effect: Effect.Effect<A, E, R>,
  options: RunOptions<A, E> | undefined
): Effect.Effect<A, E | Unavailable, R> =>
  host.config.timeout.duration === Infinity
    ? Effect.withFiber((fiber) => new Call(host, fiber, effect, options).run())
    : Effect.callback<A, E | Unavailable, R>((resume) =>
        new Call(host, Fiber.getCurrent()!, effect, options).runInOneStep(resume)
      )

/** Runs a promise under a policy. */
export const protectPromise = <A, E>(
  host: Host,
  work: Promised<A, E>,
  options: RunOptions<A, E> | undefined
): Effect.Effect<A, E | Unavailable> =>
  Effect.callback((resume) => new Call(host, Fiber.getCurrent()!, work, options).runInOneStep(resume))

/**
 * One use of a policy: rounds of attempts, until one's result is the caller's. A round is an attempt and its hedges.
 * Each Effect combinator costs as much as all the gates together, so a first success meets as few as it can.
 */
export class Call<A, E> {
  readonly terms: Terms
  /** The attempt whose result the caller gets unless a later one replaces it. */
  private best: Attempt<A, E> | undefined = undefined
  /** The latest attempt, if its result was put aside for an earlier one's. */
  private passedOver: Attempt<A, E> | undefined = undefined
  private readonly work: Effect.Effect<A, E, unknown> | MakeWork<A, E> | Promised<A, E>
  private isCounted = false
  private hasExitHandler = false
  private hasLeft = false
  private resume: ((result: Result<A, E>) => void) | undefined = undefined
  /** What `leave` may have to stop: an attempt at the gates, one whose round is not over, and its hedges. */
  private admission: Admission | undefined = undefined
  private running: Attempt<A, E> | undefined = undefined
  private race: Race<A, E> | undefined = undefined
  private waitingFiber: Fiber.Fiber<void> | undefined = undefined
  private retries: Retries | undefined = undefined
  /** The error that turned the call away before anything started. */
  private turnedAwayBy: unknown = undefined

  constructor(
    host: Host,
    caller: Fiber.Fiber<unknown, unknown>,
    work: Effect.Effect<A, E, unknown> | MakeWork<A, E> | Promised<A, E>,
    options: RunOptions<A, E> | undefined,
    extras?: Extras
  ) {
    this.terms = new Terms(host, caller, options, extras, isPromised(work) ? work : undefined)
    this.work = work
  }

  /** For the caller's fiber. Nothing is taken until the result runs, by when its exit handler is in place. */
  run(): Result<A, E> {
    return this.withExitHandler(this.round(undefined))
  }

  /** `run` as the body of an `Effect.callback`. Most calls end with their first attempt, and then need no other step. */
  runInOneStep(resume: (result: Result<A, E>) => void): Effect.Effect<void> | undefined {
    if (!this.terms.forks || this.terms.waits) {
      resume(this.run())
      return undefined
    }
    this.forkRound(undefined, resume)
    return this.hasLeft ? undefined : Effect.suspend(this.leaveInterrupted.bind(this))
  }

  /** Counts the call as ended. A stream that has opened does this itself, when it closes. */
  count(outcome: Outcome | undefined): void {
    const { reporter } = this.terms.host
    if (this.isCounted) return
    this.isCounted = true
    reporter.inFlight--
    if (outcome !== undefined) reporter.countCall(outcome)
  }

  outcomeOf(attempt: Attempt<A, E>, exit: Exit.Exit<unknown, unknown>): Outcome {
    return exit._tag === "Failure" && Exit.hasInterrupts(exit) ? "cancelled" : OUTCOMES[attempt.judgement.ending]
  }

  workIsOver(attempt: Attempt<A, E>): void {
    this.resumeWith(this.afterRound(attempt))
  }

  /** What went wrong in the round before a retry. */
  private get failure(): unknown {
    return this.retries!.failure
  }

  private withExitHandler(next: Result<A, E>): Result<A, E> {
    this.hasExitHandler = true
    return Effect.onExitPrimitive(next, this.leave.bind(this))
  }

  /** Wakes the caller of a forked round. After `runInOneStep`, it also adds the exit handler if the call goes on. */
  private resumeWith(next: Result<A, E>): void {
    const resume = this.resume!
    if (this.hasExitHandler) return resume(next)
    if (next === this.best?.exit || Exit.isExit(next)) {
      // The first attempt has cleaned up after itself, so there is nothing to wait for.
      this.end(next as Exit.Exit<A, unknown>)
      return resume(next)
    }
    // An interruption can land before the handler is in place. That is rare, and the fiber's end is soon enough.
    const { caller } = this.terms
    const stopWatching = caller.addObserver((exit) => {
      const cleanUp = this.leave(exit as Exit.Exit<A, E>)
      if (cleanUp !== undefined) Effect.runForkWith(caller.context)(cleanUp)
    })
    resume(this.withExitHandler(Effect.andThen(Effect.sync(stopWatching), next)))
  }

  /**
   * Waits at a gate for a call that has no exit handler yet. The caller stays in its `Effect.callback`, which cleans up:
   * if it left, an interruption could land before the next step, and the call would keep its place in the queue.
   */
  private waitOnOwnFiber(wait: Effect.Effect<void>, resume: (result: Result<A, E>) => void): void {
    const fiber = Effect.runForkWith(this.terms.caller.context)(wait)
    if (fiber.pollUnsafe() !== undefined) return this.forkRound(undefined, resume)
    this.waitingFiber = fiber
    fiber.addObserver(() => resume(this.run()))
  }

  /** Also runs when the work's own result is an interruption, by when the call has left. */
  private leaveInterrupted(): Effect.Effect<void> {
    return this.hasLeft ? Effect.void : withInterruption((exit) => this.leave(exit))
  }

  /** `delay` is the pause that came before a retry. */
  private round(delay: Duration.Duration | undefined): Result<A, E> {
    if (this.terms.forks) return Effect.callback((resume) => this.forkRound(delay, resume))
    return Effect.suspend(() => this.inlineRound(delay))
  }

  /** A round whose attempts each have a fiber of their own. */
  private forkRound(delay: Duration.Duration | undefined, resume: (result: Result<A, E>) => void): void {
    const { terms } = this
    const now = terms.host.timer.now()
    const blocked = this.ask(now)
    this.resume = resume
    if (blocked !== undefined) {
      if (blocked.wait !== undefined && !this.hasExitHandler) return this.waitOnOwnFiber(blocked.wait, resume)
      return this.resumeWith(this.whenBlocked(blocked, delay))
    }
    const attempt = this.beginRound(delay, now)
    if (!terms.hedges) return this.start(attempt, this)
    this.race ??= new Race(terms, this)
    this.race.run(attempt, this.resumeWith.bind(this))
  }

  /** A round with no time limit and no hedge, which runs on the caller's fiber. */
  private inlineRound(delay: Duration.Duration | undefined): Result<A, E> {
    const now = this.terms.host.timer.now()
    const blocked = this.ask(now)
    if (blocked !== undefined) return this.whenBlocked(blocked, delay)
    const attempt = this.beginRound(delay, now)
    attempt.enterCaller()
    if (!this.terms.retries) return this.effectOf(attempt)
    // When the caller is interrupted, Effect skips `matchCauseEffect`. An exit handler still sees the whole cause.
    const ended = Effect.onExitPrimitive(this.effectOf(attempt), (exit) => {
      attempt.leaveCaller(exit)
      return attempt.untilStopped()
    })
    const next = (): Result<A, E> => this.afterRound(attempt)
    return Effect.matchCauseEffect(ended, { onSuccess: next, onFailure: next })
  }

  private ask(now: number): Blocked<unknown> | undefined {
    const { terms } = this
    if (!terms.hasBegun) {
      terms.host.reporter.inFlight++
      terms.begin(now)
      terms.request?.onGone(() => this.count("cancelled"))
    }
    this.admission ??= terms.waits
      ? new WaitingAdmission(terms, { isRetry: this.terms.attempts > 0 })
      : new Admission(terms, true)
    return this.admission.ask(now)
  }

  private whenBlocked({ error, wait }: Blocked<unknown>, delay: Duration.Duration | undefined): Result<A, E> {
    if (wait !== undefined) return Effect.flatMap(wait, () => this.round(delay))
    this.admission = undefined
    if (this.best === undefined) return Effect.fail((this.turnedAwayBy = error) as E | Unavailable)
    // A refusal would claim that nothing ran.
    this.terms.report({ _tag: "RetrySkipped", reason: isRefusal(error) ? "refused" : "deadline", error: this.failure })
    return this.resultOf(this.best)
  }

  private beginRound(delay: Duration.Duration | undefined, now: number): Attempt<A, E> {
    const attempt = (this.running = this.begin(this.admission!, now))
    this.admission = undefined
    if (delay === undefined) this.terms.host.budget?.deposit(now)
    else this.terms.report({ _tag: "Retried", attempt: attempt.number, delay, error: this.failure })
    return attempt
  }

  beginHedge(now: number): Attempt<A, E> | undefined {
    const admission = new Admission(this.terms, false)
    if (admission.ask(now) === undefined) return this.begin(admission, now)
    admission.withdraw(undefined)
    return undefined
  }

  private begin(admission: Admission, now: number): Attempt<A, E> {
    this.terms.host.reporter.totals.attempts++
    return new Attempt(this.terms, admission, ++this.terms.attempts, now)
  }

  start(attempt: Attempt<A, E>, waiter: Call<A, E> | Race<A, E>): void {
    if (this.terms.promised === undefined) attempt.start(this.effectOf(attempt), waiter)
    else attempt.follow(this.work as Promised<A, E>, waiter)
  }

  private effectOf(attempt: Attempt<A, E>): Effect.Effect<A, E> {
    const { best, work } = this
    const { extras } = this.terms
    // `typeof` cannot tell an effect from a function that makes one, since a service class is both.
    const own = (extras?.opensStream || extras?.route ? (work as MakeWork<A, E>)(attempt) : work) as Effect.Effect<A, E>
    const effect = this.terms.transaction?.watch(own) ?? own
    if (best === undefined || (best.isDiscarded && this.passedOver === undefined)) return effect
    // A bad value keeps its resources up to here: had this attempt been refused, the caller would have got it.
    const discard = (old: Attempt<A, E> | undefined): Effect.Effect<void> =>
      Effect.suspend(() => old?.discard() ?? Effect.void)
    return Effect.andThen(Effect.uninterruptible(Effect.andThen(discard(this.passedOver), discard(best))), effect)
  }

  /** A round is over. Gives the caller's result, or the pause and the retry that follow. */
  afterRound(attempt: Attempt<A, E>): Result<A, E> {
    const { best: earlier, terms } = this
    const { applied, ending, retry } = attempt.judgement
    this.running = undefined
    // "Nothing happened" is true only of this attempt, so it must not hide an earlier one that may have taken effect.
    const keepsEarlier =
      earlier !== undefined &&
      (ending === "refused" || (earlier.isInDoubt && attempt.seemsUnapplied)) &&
      // A finalizer may have died since the attempt was judged.
      !Exit.hasDies(attempt.exit!)
    const best = (this.best = keepsEarlier ? earlier : attempt)
    if (earlier !== undefined) {
      this.passedOver = keepsEarlier ? attempt : undefined
      this.retries!.scored(attempt.judgement)
      if (ending === "refused" && !retry) terms.report({ _tag: "RetrySkipped", reason: "refused", error: this.failure })
    }
    const isWorthRetrying = retry || (keepsEarlier && applied === "awaitsEarlier")
    if (!terms.retries || !isWorthRetrying || !(terms.isIdempotent || applied === "none")) return this.resultOf(best)
    this.retries ??= new Retries(terms)
    return Effect.flatMap(this.retries.pauseAfter(keepsEarlier && !retry ? best : attempt, attempt), (delay) =>
      delay === undefined ? this.resultOf(best) : this.round(delay)
    )
  }

  private resultOf(attempt: Attempt<A, E>): Result<A, E> {
    if (this.passedOver === undefined) return attempt.result()
    return Effect.suspend(() =>
      Effect.andThen(discardAll(this.terms, [this.passedOver]) ?? Effect.void, attempt.result())
    )
  }

  /** Runs however the call ends, and stops whatever of it is still going on. */
  private leave(exit: Exit.Exit<A, E | Unavailable>): Effect.Effect<void, E> | undefined {
    const { running, terms } = this
    if (!terms.hasBegun || this.hasLeft) return undefined
    this.admission?.withdraw(undefined)
    this.waitingFiber?.interruptUnsafe()
    if (running !== undefined && !terms.forks && !running.inside.hasEnded) running.leaveCaller(exit as Exit.Exit<A, E>)
    if (exit._tag === "Failure") this.race?.cancel(exit.cause)
    // A refusal inside one attempt would claim that nothing ran, though another attempt may have.
    const stopping = running?.stop(exit, this.terms.attempts > 1 ? hasRefusal : undefined)
    const unwanted =
      exit._tag === "Failure"
        ? discardAll(terms, [this.best, this.passedOver, ...(this.race?.attempts ?? [])])
        : undefined
    if (stopping === undefined && unwanted === undefined) return this.end(exit)
    const cleanUp = Effect.onExitPrimitive(stopping ?? Effect.void, () => unwanted)
    return Effect.onExitPrimitive(cleanUp, () => this.end(exit))
  }

  private end(exit: Exit.Exit<A, unknown>): undefined {
    // Stopping the work can end the call, in the middle of `leave`.
    if (this.hasLeft) return
    const attempt = this.running ?? this.best
    this.hasLeft = true
    if (this.running !== undefined) this.race?.logDefectsOfAllBut(this.running)
    if (attempt === undefined) {
      this.count(this.turnedAwayBy === undefined ? "cancelled" : isRefusal(this.turnedAwayBy) ? undefined : "failure")
    } else if (attempt.stage !== "opened") {
      const outcome = this.outcomeOf(attempt, exit)
      this.count(outcome)
      if (outcome === "failure") this.noteIfGivenUp(attempt.judgement, exit)
    }
    this.terms.leave()
  }

  /** Retries multiply along a chain of services, unless one that has stopped trying tells its own callers so. */
  private noteIfGivenUp({ ending, retry }: Judgement, exit: Exit.Exit<A, unknown>): void {
    const isFinal = !retry && (ending === "failure" || ending === "overload")
    if (!isFinal && this.terms.attempts === 1 && !this.retries?.isOutOfBudget) return
    const failure = failureOf(exit)
    markGivenUp(failure)
    this.terms.caller.getRef(CurrentGivingUpListener)?.gaveUp(failure)
  }
}
