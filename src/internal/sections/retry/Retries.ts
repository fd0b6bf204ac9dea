import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Pull from "effect/Pull"
import * as Schedule from "effect/Schedule"
import type { SkipReason } from "../../../Event.ts"
import type { Tenant } from "../../../Tenant.ts"
import { isRefusal } from "../../model/guards.ts"
import { tenantIn } from "../../model/tenant.ts"
import type { Attempt } from "../../runner/Attempt.ts"
import type { Call } from "../../runner/Call.ts"
import type { Applicant } from "../../runner/Gate.ts"
import type { Result, Series } from "../../runner/Plan.ts"
import { type Budget, BUDGET_STEP, SPAN_SECONDS } from "./machines/Budget.ts"
import type { RetryConfig } from "./options.ts"
import * as Rules from "./rules.ts"

type Step = (now: number, failure: unknown) => Pull.Pull<[unknown, Duration.Duration], never, unknown>
/** Waits out the backoff, and says whether a retry is to follow. */
type Pause = Effect.Effect<boolean>

const NO_RETRY: Pause = Effect.succeed(false)
const RETRY: Pause = Effect.succeed(true)

/** Decides whether one call is tried again and when, and which attempt's result its caller gets. */
export class Retries<A, E> implements Series<A, E> {
  passedOver: Attempt<A, E> | undefined = undefined
  isOutOfBudget = false
  wasTrial = false
  private readonly call: Call<A, E>
  private readonly config: RetryConfig
  private readonly budget: Budget
  private readonly tenant: Tenant
  private rounds = 0
  /** What went wrong in the latest round that was worth another. */
  private failure: unknown = undefined
  private delay = Duration.zero
  /** When the latest retry was paid for. Unset while a waiting call's retry waits for the budget. */
  private paidAt: number | undefined = undefined
  private step: Step | undefined = undefined

  constructor(call: Call<A, E>, config: RetryConfig, budget: Budget) {
    this.call = call
    this.config = config
    this.budget = budget
    this.tenant = tenantIn(call.context)
  }

  after(attempt: Attempt<A, E>): Result<A, E> {
    const { call } = this
    const earlier = call.best
    const { applied, ending, retry } = attempt.judgement
    // A finalizer may have died since the attempt was judged.
    const hasDied = Exit.hasDies(attempt.exit!)
    // "Nothing happened" is true only of this attempt, so it must not hide an earlier one that may have taken effect.
    const keepsEarlier =
      earlier !== undefined && !hasDied && (ending === "refused" || (earlier.isInDoubt && attempt.seemsUnapplied))
    call.best = keepsEarlier ? earlier : attempt
    this.passedOver = keepsEarlier ? attempt : undefined
    // Only now is it certain which of two responses the caller will never read.
    const replaced = keepsEarlier ? attempt : earlier
    replaced?.judgement.drop?.()
    if (!retry && (ending === "success" || ending === "ignored"))
      this.budget.refund(this.paidAt!, call.host.timer.now(), this.tenant)
    if (ending === "overload" && this.paidAt !== undefined) this.budget.recordOverload(call.host.timer.now())
    if (!retry && ending === "refused") this.reportSkip("refused")

    const isWorthRetrying = retry || (keepsEarlier && applied === "awaitsEarlier")
    const mayRepeat = call.isIdempotent && call.options!.canRepeat?.() !== false
    const isSafe = (mayRepeat || applied === "none") && !call.transaction?.hasRunStatement
    if (!isWorthRetrying || !isSafe || hasDied) return this.result()
    // `when` is the user's, and must run on the caller's fiber, where a throw becomes a defect.
    const pause = Effect.suspend(() => this.pauseAfter(retry ? attempt : call.best!, attempt))
    return Effect.flatMap(pause, (goesAgain) => (goesAgain ? call.nextRound() : this.result()))
  }

  unpaidUntil(now: number): number | undefined {
    if (this.paidAt === undefined && !this.budget.tryWithdraw(now, this.tenant)) return now + BUDGET_STEP
    this.paidAt ??= now
    return undefined
  }

  /** A refusal would claim that nothing ran, so the caller gets the earlier result. */
  turnedAway(error: unknown): Result<A, E> {
    this.reportSkip(isRefusal(error) ? "refused" : "deadline")
    return this.result()
  }

  /** A bad value keeps its resources up to here: had this attempt been refused, the caller would have got it. */
  starting({ number }: Attempt<A, E>): Effect.Effect<void> | undefined {
    const { call, delay, failure, passedOver } = this
    const best = call.best!
    call.report({ _tag: "Retried", attempt: number, delay, error: failure })
    if (best.isDiscarded && passedOver === undefined) return undefined
    const discard = (old: Attempt<A, E> | undefined): Effect.Effect<void> =>
      Effect.suspend(() => old?.discard() ?? Effect.void)
    return Effect.uninterruptible(Effect.andThen(discard(passedOver), discard(best)))
  }

  private result(): Result<A, E> {
    const { call, passedOver } = this
    if (passedOver === undefined) return call.best!.result()
    return Effect.suspend(() => Effect.andThen(passedOver.throwAway() ?? Effect.void, call.best!.result()))
  }

  private pauseAfter({ answer, judgement }: Attempt<A, E>, latest: Attempt<A, E>): Pause {
    const { call } = this
    const { backoff, maxAttempts, maxAttemptsAtConflict, when } = this.config
    this.failure = answer
    if (when !== undefined && !when(answer)) return NO_RETRY
    this.wasTrial = (latest as Applicant).wasTrial === true
    // A failure that the request may have caused still counts, or one bad message could stay for ever.
    if (!(this.wasTrial && latest.judgement.isDependencysFault)) this.rounds++
    if (this.rounds >= (judgement.lostRace ? maxAttemptsAtConflict : maxAttempts)) return this.skip("attempts")
    // A stream that opened with a failed element is closed only once it is certain that the caller will not get it.
    if (call.unfinished > Number(latest.isOpen)) return this.skip("stillRunning")
    if (this.step !== undefined) return this.inTime(this.follow(this.step, latest))
    return this.inTime(Effect.flatMap(Schedule.toStep(backoff), (step) => this.follow((this.step = step), latest)))
  }

  /** A schedule of the user's can take time of its own to decide. */
  private inTime(pause: Pause): Pause {
    const { deadlineAt, host, plan } = this.call
    if (deadlineAt === Infinity || !Schedule.isSchedule(plan.config.options.retry!.backoff)) return pause
    const bounded = Effect.timeoutOrElse(pause, {
      duration: deadlineAt - host.timer.now(),
      orElse: () => this.skip("deadline")
    })
    return Effect.provideService(bounded, Clock.Clock, host.timer.clock)
  }

  private follow(step: Step, latest: Attempt<A, E>): Pause {
    const { call, failure } = this
    const { clock } = call.host.timer
    return Pull.matchEffect(step(clock.currentTimeMillisUnsafe(), failure), {
      onDone: () => this.skip("attempts"),
      onFailure: Effect.failCause,
      onSuccess: ([, proposed]) => {
        let ruling: number | SkipReason = Duration.toMillis(proposed)
        for (const rule of this.rules()) {
          ruling = rule(ruling, failure, call.caller)
          if (typeof ruling === "string") return this.skip(ruling)
        }
        this.delay = Duration.millis(ruling)
        this.tellOfHold(ruling)
        // Sleeping for no time would still cost a turn of the event loop.
        const pause = ruling === 0 ? RETRY : Effect.as(clock.sleep(this.delay), true)
        const closing = latest.isOpen ? latest.throwAway() : undefined
        if (closing === undefined) return pause
        // The clean-up has begun already, so it runs during the pause.
        return Effect.flatMap(Effect.andThen(pause, closing), () =>
          call.unfinished > 0 ? this.skip("stillRunning") : RETRY
        )
      }
    })
  }

  /** A retry that goes to another endpoint waits for less than it was asked to. */
  private tellOfHold(delay: number): void {
    const { host, notBefore } = this.call
    if (notBefore === undefined) return
    const now = host.timer.now()
    host.reporter.askedToWait("retry", Math.min(notBefore, now + delay), now)
  }

  /** The budget comes last, so that a retry which is skipped anyway costs nothing. */
  private rules(): ReadonlyArray<Rules.Rule> {
    const { cost, deadlineAt, host, notBefore = -Infinity, place, waits } = this.call
    const { maxRetryAfter, maxRetryAfterIfWaiting } = this.config
    const now = host.timer.now()
    const pauses = place.route?.divert(now, notBefore, cost)
      ? [Rules.atOnce]
      : waits
        ? [Rules.waitAtLeast(() => notBefore - now, maxRetryAfterIfWaiting)]
        : [Rules.unlessOpen(host), Rules.waitAtLeast(() => notBefore - now, maxRetryAfter)]
    return [...pauses, Rules.withinDeadline(deadlineAt - now), (delay) => (this.pay(now) ? delay : "budget")]
  }

  /** A waiting call may pay later, if time alone will refill the budget. */
  private pay(now: number): boolean {
    const { budget, call } = this
    this.paidAt = budget.tryWithdraw(now, this.tenant) ? now : undefined
    return this.paidAt !== undefined || (call.waits && budget.config.minPerSecond * SPAN_SECONDS >= 1)
  }

  private skip(reason: SkipReason): Pause {
    this.isOutOfBudget = reason === "budget"
    this.reportSkip(reason)
    return NO_RETRY
  }

  private reportSkip(reason: SkipReason): void {
    this.call.report({ _tag: "RetrySkipped", reason, error: this.failure })
  }
}
