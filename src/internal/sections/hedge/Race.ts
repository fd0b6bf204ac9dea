import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { Unavailable } from "../../../Errors.ts"
import { Alarm } from "../../collections/AlarmHeap.ts"
import type { Attempt } from "../../runner/Attempt.ts"
import { discardAll } from "../../runner/discard.ts"
import type { Terms } from "../../runner/Terms.ts"

type Result<A, E> = Effect.Effect<A, E | Unavailable>

/** What a race needs of its call. */
interface Starter<A, E> {
  /** Another attempt, if the gates have room for it at once. */
  beginHedge(now: number): Attempt<A, E> | undefined
  start(attempt: Attempt<A, E>, race: Race<A, E>): void
  afterRound(winner: Attempt<A, E>): Result<A, E>
}

/** A delay of zero still gives the attempt before it a chance to answer. */
const SHORTEST_DELAY = 1
/** Milliseconds that an answer waits for the losers to clean up. Any longer, and a hedge could make a call slower. */
const LOSERS_GRACE = 10

/** Runs the rounds of a hedged call. In each, an attempt is joined by others while it is slow, and one of them wins. */
export class Race<A, E> extends Alarm {
  /** This round's, the first one first. */
  attempts: Array<Attempt<A, E>> = []
  private readonly terms: Terms
  private readonly starter: Starter<A, E>
  private hedgesLeft: number
  private delay = Infinity
  private running = 0
  private winner: Attempt<A, E> | undefined = undefined
  private resume: ((result: Result<A, E>) => void) | undefined = undefined

  constructor(terms: Terms, starter: Starter<A, E>) {
    super()
    this.terms = terms
    this.starter = starter
    this.hedgesLeft = terms.config.hedge!.maxHedges
  }

  run(first: Attempt<A, E>, resume: (result: Result<A, E>) => void): void {
    const { config, host } = this.terms
    if (this.attempts.length > 0) this.attempts = []
    this.running = 0
    this.winner = undefined
    this.delay = Math.max(SHORTEST_DELAY, host.hedgeDelay!.get(config.hedge!))
    this.start(first)
    this.wait(resume, first.startedAt)
  }

  /** A hedge starts on the caller's fiber, not the timer's, so that it has the caller's async context. */
  ring(): void {
    this.wake(
      Effect.callback((resume) => {
        const now = this.terms.host.timer.now()
        if (this.winner === undefined) this.hedge(now)
        this.wait(resume, now)
      })
    )
  }

  /** Interrupts every attempt that is still running. */
  cancel(cause: Cause.Cause<unknown>): void {
    this.terms.host.timer.clear(this)
    this.resume = undefined
    for (const attempt of this.attempts) attempt.cancel(cause)
  }

  /** The caller hears of one attempt at most. */
  logDefectsOfAllBut(heard: Attempt<A, E>): void {
    for (const attempt of this.attempts) if (attempt !== heard) attempt.logDefects()
  }

  private wait(resume: (result: Result<A, E>) => void, now: number): void {
    if (this.winner !== undefined) return resume(this.finish(this.winner))
    this.resume = resume
    if (this.hedgesLeft > 0) this.terms.host.timer.set(this, now + this.delay)
  }

  private wake(next: Result<A, E>): void {
    const { resume } = this
    this.resume = undefined
    resume!(next)
  }

  private hedge(now: number): void {
    const budget = this.terms.host.budget!
    const isHeldBack =
      now < this.terms.notBefore && !this.terms.extras?.route?.divert(now, this.terms.notBefore, this.terms.cost)
    if (isHeldBack || budget.available(now) < 1) return
    this.hedgesLeft--
    const attempt = this.starter.beginHedge(now)
    if (attempt === undefined) return
    budget.tryWithdraw(now)
    this.terms.report({ _tag: "Hedged", attempt: attempt.number })
    this.start(attempt)
  }

  private start(attempt: Attempt<A, E>): void {
    this.attempts.push(attempt)
    this.running++
    this.starter.start(attempt, this)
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
    const { attempts, starter, terms } = this
    terms.host.timer.clear(this)
    if (attempts.length === 1) return starter.afterRound(winner)
    if (winner !== attempts[0] && winner.ending === "success")
      terms.report({ _tag: "HedgeWon", attempt: winner.number })
    const losers = attempts.filter((attempt) => attempt !== winner)
    const stopLosers = Effect.suspend(() => {
      this.cancel(Cause.interrupt(terms.caller.id))
      const stopped = discardAll(terms, losers)
      if (stopped === undefined || terms.config.timeout.abandonAfter === Infinity) return stopped ?? Effect.void
      const abandon = (): Effect.Effect<void> => Effect.sync(() => losers.forEach((loser) => loser.abandon()))
      return Effect.timeoutOrElse(stopped, { duration: LOSERS_GRACE, orElse: abandon })
    })
    return Effect.flatMap(stopLosers, () => {
      this.logDefectsOfAllBut(winner)
      return starter.afterRound(winner)
    })
  }
}
