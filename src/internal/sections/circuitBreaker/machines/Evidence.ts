import type { BreakerConfig } from "./Breaker.ts"
import { type Circuit, isBad, type Rule } from "./Rule.ts"
import type { Ticket } from "./Ticket.ts"
import type { Results } from "./Window.ts"

/** A run of bad results means an outage once it is this many times longer than any that the dependency came out of. */
const RUN_MARGIN = 4
/** After this many good results in a row the dependency is healthy, and its earlier runs are forgotten. */
const HEALTHY_STREAK = 20
/**
 * How many bad results beyond its threshold open the circuit. At 10 points above the threshold they gather in about
 * 120 calls. At 10 points below, chance brings them seldom enough to refuse under 1% of 2,000 calls a second.
 */
const DECISIVE_EXCESS = 13
/** Milliseconds that an answer is supposed to take, until there has been one. */
const FIRST_GUESS = 500
/** How much of a slow answer's time is remembered after each quicker one. */
const ANSWER_TIME_KEPT = 0.8

/**
 * The rule of a breaker with no `window`. A share of a few recent calls crosses any threshold by chance, so this keeps
 * two things that chance rarely makes: a run of bad results, and a surplus of them (a CUSUM test).
 */
export class Evidence implements Rule {
  badInARow = 0
  private runBegan = 0
  private longestRun = 0
  private goodStreak = 0
  /** The turn of the last call to start, among those that ended well. */
  private latestGoodTurn = -1
  private answerTime: number | undefined = undefined
  /** The calls that were unanswered when the run grew long enough. They all started before `turn`. */
  private awaited: { count: number; readonly turn: number; readonly until: number } | undefined = undefined
  private results = 0
  private excessFailures = 0
  private excessSlow = 0

  opensOn(circuit: Circuit, now: number, call: Ticket, failed: boolean, latency: number): boolean {
    const { failurePercent, minimumCalls, slowCall, slowPercent } = circuit.config
    const slow = latency > slowCall
    if (call.mark !== undefined) {
      // It was counted as slow while it ran. No share is above 100%.
      if (failed && failurePercent < 100) this.excessFailures++
    } else {
      this.results++
      // Most calls are good and find nothing to take off, so they skip the arithmetic.
      if (failed || this.excessFailures > 0)
        this.excessFailures = Math.max(0, this.excessFailures + (failed ? 1 : 0) - failurePercent / 100)
      if (slow || this.excessSlow > 0)
        this.excessSlow = Math.max(0, this.excessSlow + (slow ? 1 : 0) - slowPercent / 100)
      if (!failed && !slow) {
        this.succeeded(call, latency)
        return false
      }
      // A bad request fails each time that it is tried, so only a threshold counts retries.
      if (call.isFirst || failurePercent < 100) this.addToRun(call)
    }
    if (this.badInARow >= minimumCalls && this.awaitsAnswers(call, circuit, now)) return false
    if (this.badInARow >= Math.max(minimumCalls, RUN_MARGIN * this.longestRun)) return true
    return this.results >= minimumCalls && Math.max(this.excessFailures, this.excessSlow) >= DECISIVE_EXCESS
  }

  /** Any answer shows that there is no outage. */
  answered({ turn }: Ticket): void {
    if (turn > this.latestGoodTurn) this.latestGoodTurn = turn
    this.endRun()
    if (++this.goodStreak >= HEALTHY_STREAK) this.longestRun = 0
  }

  /** A round ends as soon as the trials still to come could not change it. */
  verdict(results: Results, size: number, config: BreakerConfig): "Open" | "Closed" | undefined {
    const total = Math.max(size, results.calls)
    if (isBad(results, total, config)) return "Open"
    return isBad(results, total, config, total - results.calls) ? undefined : "Closed"
  }

  /** The run that opened the circuit is remembered, in case it was only bad luck. */
  recovered(): void {
    this.endRun()
    this.results = this.excessFailures = this.excessSlow = 0
  }

  private succeeded(call: Ticket, latency: number): void {
    this.answerTime = Math.max(latency, ANSWER_TIME_KEPT * (this.answerTime ?? 0))
    // A stream was answered when it opened, which may have been before the trouble began.
    if (this.badInARow === 0 || call.since + latency >= this.runBegan) this.answered(call)
  }

  private addToRun({ since, turn }: Ticket): void {
    this.goodStreak = 0
    // The calls of a batch that hang all time out together. That is no run if a later one has been answered.
    if (turn > this.latestGoodTurn && this.badInARow++ === 0) this.runBegan = since
  }

  /**
   * Errors often come back sooner than answers, so the part of a batch that fails or is shed arrives first, and all in a
   * row. That is no outage while the rest may yet succeed, which they get twice the time of an answer to do.
   */
  private awaitsAnswers(call: Ticket, { turns, unanswered }: Circuit, now: number): boolean {
    if (this.awaited === undefined) {
      this.awaited = { count: unanswered, turn: turns, until: call.since + 2 * (this.answerTime ?? FIRST_GUESS) }
    } else if (call.turn < this.awaited.turn) this.awaited.count--
    return Math.min(this.awaited.count, unanswered) > 0 && now < this.awaited.until
  }

  private endRun(): void {
    if (this.badInARow > this.longestRun) this.longestRun = this.badInARow
    this.badInARow = 0
    this.awaited = undefined
  }
}
