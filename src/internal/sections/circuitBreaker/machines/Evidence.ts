import type { BreakerConfig } from "./Breaker.ts"

/** A run of bad results means an outage once it is this many times longer than any that the dependency came out of. */
const RUN_MARGIN = 4
/** A run this long always means one. By chance it takes about 98% failures, and then refusing costs 2 calls in 100. */
const CERTAIN_RUN = 400
/** After this many good results in a row the dependency is healthy, and its earlier runs are forgotten. */
const HEALTHY_STREAK = 20
/**
 * How many bad results beyond its threshold open the circuit. At 10 points above the threshold they gather in about
 * 120 calls. At 10 points below, chance brings them seldom enough to refuse under 1% of 2,000 calls a second.
 */
const DECISIVE_EXCESS = 13
/** A run waits for its unanswered calls while there is more than one of them to this many failures. */
const FAILURES_PER_UNANSWERED = 50
/** It waits for this many times as long as an answer takes. */
const ANSWER_MARGIN = 2
/** Milliseconds that an answer is supposed to take, until there has been one. */
const FIRST_GUESS = 500
/** How much of a slow answer's time is remembered after each quicker one. */
const ANSWER_TIME_KEPT = 0.8

/** A call's place in the order of starts, and when it started. */
interface Started {
  readonly turn: number
  readonly since: number
}

/**
 * What a closed breaker with no `window` judges by. A share of a few recent calls crosses any threshold by chance, so
 * this keeps two things that chance rarely makes: a run of bad results, and a surplus of them (a CUSUM test).
 */
export class Evidence {
  private results = 0
  private run = 0
  private longestRun = 0
  private goodStreak = 0
  /** The turn of the last call to start, among those that ended well. */
  private latestGoodTurn = -1
  private excessFailures = 0
  private excessSlow = 0
  /** The first and the last call to start, among those of the run. */
  private firstOfRun: Started | undefined = undefined
  private lastTurnOfRun = -1
  private answerTime: number | undefined = undefined

  /** How many of the latest results in a row were failed or slow. */
  get badInARow(): number {
    return this.run
  }

  record(call: Started, failed: boolean, slow: boolean, config: BreakerConfig): void {
    this.results++
    // Most calls are good and find nothing to take off, so they skip the arithmetic.
    if (failed || this.excessFailures > 0)
      this.excessFailures = Math.max(0, this.excessFailures + (failed ? 1 : 0) - config.failurePercent / 100)
    if (slow || this.excessSlow > 0)
      this.excessSlow = Math.max(0, this.excessSlow + (slow ? 1 : 0) - config.slowPercent / 100)
    if (!failed && !slow) return this.answered(call.turn)
    this.goodStreak = 0
    // The calls of a batch that hang all time out together. That is no run if a later one has been answered.
    if (call.turn <= this.latestGoodTurn) return
    this.run++
    if (this.firstOfRun === undefined || call.turn < this.firstOfRun.turn) this.firstOfRun = call
    this.lastTurnOfRun = Math.max(this.lastTurnOfRun, call.turn)
  }

  /** A success took this long. */
  timeAnswer(millis: number): void {
    this.answerTime = Math.max(millis, ANSWER_TIME_KEPT * (this.answerTime ?? 0))
  }

  /**
   * Errors often come back sooner than answers, so the failing part of a batch arrives first, and all in a row. That is
   * no outage while calls that started among the failed ones may yet succeed. `running` counts all that still could.
   */
  awaitsAnswers(running: number, now: number, { minimumCalls }: BreakerConfig): boolean {
    const { firstOfRun, run } = this
    if (firstOfRun === undefined || run < minimumCalls) return false
    const unanswered = Math.min(running, this.lastTurnOfRun - firstOfRun.turn + 1 - run)
    const isEarly = now - firstOfRun.since < ANSWER_MARGIN * (this.answerTime ?? FIRST_GUESS)
    return isEarly && unanswered * FAILURES_PER_UNANSWERED > run
  }

  /** The dependency gave a good answer, or one such as a 404 that counts in no share but is no outage either. */
  answered(turn: number): void {
    if (turn > this.latestGoodTurn) this.latestGoodTurn = turn
    this.endRun()
    if (++this.goodStreak >= HEALTHY_STREAK) this.longestRun = 0
  }

  /** A call that was recorded as slow while it ran has since failed. */
  markFailed({ failurePercent }: BreakerConfig): void {
    // No share is above 100%.
    if (failurePercent < 100) this.excessFailures++
  }

  isDecisive({ minimumCalls }: BreakerConfig): boolean {
    if (this.run >= Math.max(minimumCalls, Math.min(CERTAIN_RUN, RUN_MARGIN * this.longestRun))) return true
    return this.results >= minimumCalls && Math.max(this.excessFailures, this.excessSlow) >= DECISIVE_EXCESS
  }

  /** Trials have closed the circuit. The run that opened it is remembered, in case it was only bad luck. */
  recovered(): void {
    this.endRun()
    this.results = this.excessFailures = this.excessSlow = 0
  }

  private endRun(): void {
    if (this.run > this.longestRun) this.longestRun = this.run
    this.run = 0
    this.firstOfRun = undefined
    this.lastTurnOfRun = -1
  }
}
