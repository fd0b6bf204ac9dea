import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Pull from "effect/Pull"
import * as Schedule from "effect/Schedule"
import type { SkipReason } from "../../../Event.ts"
import { SPAN_SECONDS } from "./machines/Budget.ts"
import type { Judgement } from "../../model/verdict/Judgement.ts"
import type { Attempt } from "../../runner/Attempt.ts"
import * as Rules from "./rules.ts"
import type { Terms } from "../../runner/Terms.ts"

type Step = (now: number, failure: unknown) => Pull.Pull<[unknown, Duration.Duration], never, unknown>
type Pause = Effect.Effect<Duration.Duration | undefined>

type Failed = Pick<Attempt<unknown, unknown>, "answer" | "exit" | "judgement" | "closeUnread">

/** The default `maxRetryAfter` of a call with `wait: true`. Quotas last up to an hour. */
const WAITING_MAX_RETRY_AFTER = 3_600_000

const NO_RETRY: Pause = Effect.succeed(undefined)

/** Decides whether one call is tried again, and when. It is made at the call's first failure. */
export class Retries {
  /** Whether the budget refused a retry. */
  isOutOfBudget = false
  /** What went wrong in the latest round that was worth another. */
  failure: unknown = undefined
  private readonly terms: Terms
  private rounds = 0
  /** When the latest retry was paid for. Unknown if it had to wait for the budget. */
  private withdrawnAt: number | undefined = undefined
  private latest: Failed | undefined = undefined
  private step: Step | undefined = undefined

  constructor(terms: Terms) {
    this.terms = terms
  }

  /** Waits out the backoff after a failed round and gives its length, or gives nothing if no retry is to follow. */
  pauseAfter({ answer, exit, judgement }: Failed, latest: Failed): Pause {
    this.latest = latest
    // A finalizer may have died since the attempt was judged.
    if (Exit.hasDies(exit!)) return NO_RETRY
    if (this.terms.transaction?.hasRunStatement) return NO_RETRY
    // `when` is the user's, and must run on the caller's fiber, where a throw becomes a defect.
    return Effect.suspend(() => {
      const { options, retry } = this.terms.config
      const { backoff, when } = retry!
      const maxAttempts = (options.retry!.maxAttempts === undefined && judgement.attempts) || retry!.maxAttempts
      const failure = (this.failure = answer)
      if (when !== undefined && !when(failure)) return NO_RETRY
      if (++this.rounds >= maxAttempts) return this.skip("attempts")
      if (this.terms.hasLingering) return this.skip("stillRunning")
      if (this.step !== undefined) return this.inTime(this.follow(this.step, failure))
      return this.inTime(Effect.flatMap(Schedule.toStep(backoff), (step) => this.follow((this.step = step), failure)))
    })
  }

  /** A schedule of the user's can take time of its own to decide. */
  private inTime(pause: Pause): Pause {
    const { config, deadlineAt, host } = this.terms
    if (deadlineAt === Infinity || !Schedule.isSchedule(config.options.retry!.backoff)) return pause
    const bounded = Effect.timeoutOrElse(pause, {
      duration: deadlineAt - host.timer.now(),
      orElse: () => this.skip("deadline")
    })
    return Effect.provideService(bounded, Clock.Clock, host.timer.clock)
  }

  /** A retry has ended. One that got an answer costs nothing. */
  scored({ ending, retry }: Judgement): void {
    const { budget, timer } = this.terms.host
    const isAnswer = !retry && (ending === "success" || ending === "ignored")
    if (isAnswer) budget!.refund(this.withdrawnAt ?? timer.now(), timer.now())
  }

  private follow(step: Step, failure: unknown): Pause {
    const { clock } = this.terms.host.timer
    return Pull.matchEffect(step(clock.currentTimeMillisUnsafe(), failure), {
      onDone: () => this.skip("attempts"),
      onFailure: Effect.failCause,
      onSuccess: ([, proposed]) => {
        let ruling: number | SkipReason = Duration.toMillis(proposed)
        for (const rule of this.rules()) {
          ruling = rule(ruling, failure, this.terms.caller)
          if (typeof ruling === "string") return this.skip(ruling)
        }
        const delay = Duration.millis(ruling)
        // Sleeping for no time would still cost a turn of the event loop.
        const pause = ruling === 0 ? Effect.succeed(delay) : Effect.as(clock.sleep(delay), delay)
        const closing = this.latest!.closeUnread()
        if (closing === undefined) return pause
        // The clean-up has begun already, so it runs during the pause.
        return Effect.flatMap(Effect.andThen(pause, closing), () =>
          this.terms.hasLingering ? this.skip("stillRunning") : Effect.succeed(delay)
        )
      }
    })
  }

  /** The budget comes last, so that a retry which is skipped anyway costs nothing. */
  private rules(): ReadonlyArray<Rules.Rule> {
    const { config, deadlineAt, host, notBefore, waits } = this.terms
    const now = (this.withdrawnAt = host.timer.now())
    const isDefault = config.options.retry!.maxRetryAfter === undefined
    const longestWait = waits && isDefault ? WAITING_MAX_RETRY_AFTER : config.retry!.maxRetryAfter
    const pauses = this.terms.extras?.route?.divert(now, notBefore, this.terms.cost)
      ? [Rules.atOnce]
      : [...(waits ? [] : [Rules.unlessOpen(host)]), Rules.waitAtLeast(() => notBefore - now, longestWait)]
    return [
      ...pauses,
      Rules.withinDeadline(deadlineAt - now),
      waits ? this.payNowOrLater(now) : Rules.withBudget(host.budget!, () => now)
    ]
  }

  /** A waiting call waits for the budget too, if time alone will refill it. */
  private payNowOrLater(now: number): Rules.Rule {
    const budget = this.terms.host.budget!
    return (delay) => {
      if (budget.tryWithdraw(now)) return delay
      if (budget.config.minPerSecond * SPAN_SECONDS < 1) return "budget"
      this.terms.owesBudget = true
      this.withdrawnAt = undefined
      return delay
    }
  }

  private skip(reason: SkipReason): Pause {
    this.isOutOfBudget = reason === "budget"
    this.terms.report({ _tag: "RetrySkipped", reason, error: this.failure })
    return NO_RETRY
  }
}
