import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { Alarm } from "../../collections/AlarmHeap.ts"
import { tenantIn } from "../../model/tenant.ts"
import type { Attempt } from "../../runner/Attempt.ts"
import type { Call, Resume } from "../../runner/Call.ts"
import { logDefectsOfAllBut, throwAway } from "../../runner/leaving.ts"
import type { Parallel, Result } from "../../runner/Plan.ts"
import type { Budget } from "../retry/machines/Budget.ts"
import type { HedgeDelay } from "./HedgeDelay.ts"
import type { HedgeConfig } from "./options.ts"

/** A delay of zero still gives the attempt before it a chance to answer. */
const SHORTEST_DELAY = 1
/** Milliseconds that an answer waits for the losers to clean up. Any longer, and a hedge could make a call slower. */
const LOSERS_GRACE = 10

/** Runs the rounds of a hedged call. In each, an attempt is joined by others while it is slow, and one of them wins. */
export class Race<A, E> extends Alarm implements Parallel<A, E> {
  /** This round's, the first one first. */
  attempts: Array<Attempt<A, E>> = []
  private readonly call: Call<A, E>
  private readonly config: HedgeConfig
  private readonly budget: Budget
  private readonly delays: HedgeDelay
  private hedgesLeft: number
  private delay = Infinity
  private running = 0
  private winner: Attempt<A, E> | undefined = undefined
  private resume: Resume<A, E> | undefined = undefined

  constructor(call: Call<A, E>, config: HedgeConfig, budget: Budget, delays: HedgeDelay) {
    super()
    this.call = call
    this.config = config
    this.budget = budget
    this.delays = delays
    this.hedgesLeft = config.maxHedges
  }

  run(first: Attempt<A, E>, resume: Resume<A, E>, prelude: Effect.Effect<void> | undefined): void {
    if (this.attempts.length > 0) this.attempts = []
    this.running = 0
    this.winner = undefined
    this.delay = Math.max(SHORTEST_DELAY, this.delays.get(this.config))
    this.start(first, prelude)
    this.wait(resume, first.startedAt)
  }

  /** A hedge starts on the caller's fiber, not the timer's, so that it has the caller's async context. */
  ring(): void {
    this.wake(
      Effect.callback((resume) => {
        const now = this.call.host.timer.now()
        if (this.winner === undefined) this.hedge(now)
        this.wait(resume, now)
      })
    )
  }

  cancel(cause: Cause.Cause<unknown>): void {
    this.call.host.timer.clear(this)
    this.resume = undefined
    for (const attempt of this.attempts) attempt.cancel(cause)
  }

  private wait(resume: Resume<A, E>, now: number): void {
    if (this.winner !== undefined) return resume(this.finish(this.winner))
    this.resume = resume
    if (this.hedgesLeft > 0) this.call.host.timer.set(this, now + this.delay)
  }

  private wake(next: Result<A, E>): void {
    const { resume } = this
    this.resume = undefined
    resume!(next)
  }

  private hedge(now: number): void {
    const { budget, call } = this
    const { notBefore = now } = call
    const isHeldBack = now < notBefore && !call.place.route?.divert(now, notBefore, call.cost)
    const tenant = tenantIn(call.context)
    if (isHeldBack || !budget.allows(now, tenant)) return
    this.hedgesLeft--
    const attempt = call.newAttempt(false)
    if (attempt.ask(now) !== undefined) return attempt.withdraw(undefined)
    budget.tryWithdraw(now, tenant)
    call.report({ _tag: "Hedged", attempt: attempt.number })
    this.start(attempt, undefined)
  }

  private start(attempt: Attempt<A, E>, prelude: Effect.Effect<void> | undefined): void {
    this.attempts.push(attempt)
    this.running++
    this.call.start(attempt, this, prelude)
  }

  /** An answer wins at once. When there is none, the result is that of the first attempt that may have taken effect. */
  workIsOver(attempt: Attempt<A, E>): void {
    const { attempts } = this
    this.running--
    const isAnswer = this.isAnswer(attempt)
    if (this.winner !== undefined || (!isAnswer && this.running > 0)) return
    this.winner = isAnswer
      ? attempt
      : (attempts.find(({ isInDoubt }) => isInDoubt) ??
        attempts.find(({ ending }) => ending !== "refused") ??
        attempts[0]!)
    if (this.resume !== undefined) this.wake(this.finish(this.winner))
  }

  /** A hedge's "not found", or any attempt's "conflict", may be caused by another attempt, so it does not end the race. */
  private isAnswer(attempt: Attempt<A, E>): boolean {
    const { applied, ending, retry } = attempt.judgement
    if (ending === "ignored") return !retry && applied === "unknown" && attempt === this.attempts[0]
    return ending === "defect" || (ending === "success" && !retry && !attempt.seemsUnapplied)
  }

  private finish(winner: Attempt<A, E>): Result<A, E> {
    const { attempts, call } = this
    call.host.timer.clear(this)
    if (attempts.length === 1) return call.afterRound(winner)
    if (winner !== attempts[0] && winner.ending === "success") call.report({ _tag: "HedgeWon", attempt: winner.number })
    const losers = attempts.filter((attempt) => attempt !== winner)
    const stopLosers = Effect.suspend(() => {
      this.cancel(Cause.interrupt(call.caller.id))
      const stopped = throwAway(losers)
      if (stopped === undefined || call.plan.config.timeout.abandonAfter === Infinity) return stopped ?? Effect.void
      const abandon = (): Effect.Effect<void> => Effect.sync(() => losers.forEach((loser) => loser.abandon()))
      return Effect.timeoutOrElse(stopped, { duration: LOSERS_GRACE, orElse: abandon })
    })
    return Effect.flatMap(stopLosers, () => {
      logDefectsOfAllBut(winner, attempts)
      return call.afterRound(winner)
    })
  }
}
