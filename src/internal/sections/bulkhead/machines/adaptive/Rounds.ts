/** A summary of one round of attempts. Times are in milliseconds. */
export interface Round {
  /** The mean. */
  readonly latency: number
  readonly fastestLatency: number
  /** The mean number of slots in use. */
  readonly concurrency: number
  readonly peakConcurrency: number
  /** Attempts a millisecond, by Little's law. */
  readonly throughput: number
}

/** Even with one slot and steady latency, fewer attempts than this are too few to act on. */
const MIN_ATTEMPTS = 4
/** Attempts needed for each unit of variance over squared mean. It puts the mean within about 7%: 1 / sqrt(200). */
const ATTEMPTS_PER_RELATIVE_VARIANCE = 200
/** After this long, or this many latencies if that is longer, a rough mean is worth more than a late one. */
const ROUGH_MEAN_AFTER = 500
const ROUGH_MEAN_AFTER_LATENCIES = 4
/** The variance covers about this many attempts, so that it is steady from one round to the next. */
const AVERAGED_ATTEMPTS = 500

/** Averages attempts in rounds. A round sees every slot turn over, and is longer the more that latency varies. */
export class Rounds {
  private attemptsToSkip = 0

  // The round in progress.
  private startedAt = 0
  private count = 0
  private latencySum = 0
  private runningSum = 0
  private peakConcurrency = 0
  private fastestLatency = Infinity

  // How much latency varies, across rounds.
  private attemptsSeen = 0
  private previousLatency = 0
  private meanLatency = 0
  private variance = 0

  /**
   * Drops the round in progress, and lets `skip` attempts pass while a new limit takes effect. To go by when they
   * started instead would favour the quick ones, which end first.
   */
  restart({ skip }: { readonly skip: number }): void {
    this.attemptsToSkip = skip
    this.count = 0
    this.latencySum = 0
    this.runningSum = 0
    this.peakConcurrency = 0
    this.fastestLatency = Infinity
  }

  /** Returns the round if this attempt completes it. */
  add({ latency, running }: { readonly latency: number; readonly running: number }, now: number): Round | undefined {
    this.trackVariance(latency)
    if (this.attemptsToSkip > 0) {
      this.attemptsToSkip--
      return undefined
    }
    if (this.count === 0) this.startedAt = now
    this.count++
    this.latencySum += latency
    this.runningSum += running
    this.peakConcurrency = Math.max(this.peakConcurrency, running)
    this.fastestLatency = Math.min(this.fastestLatency, latency)
    return this.isComplete(now) ? this.finish() : undefined
  }

  private isComplete(now: number): boolean {
    const concurrency = this.runningSum / this.count
    if (this.count < Math.max(MIN_ATTEMPTS, concurrency)) return false
    const isPrecise = this.count * this.meanLatency ** 2 >= ATTEMPTS_PER_RELATIVE_VARIANCE * this.variance
    const longestWait = Math.max(ROUGH_MEAN_AFTER, ROUGH_MEAN_AFTER_LATENCIES * this.meanLatency)
    return isPrecise || now - this.startedAt >= longestWait
  }

  private finish(): Round {
    const round: Round = {
      latency: this.latencySum / this.count,
      fastestLatency: this.fastestLatency,
      concurrency: this.runningSum / this.count,
      peakConcurrency: this.peakConcurrency,
      throughput: this.runningSum / this.latencySum
    }
    this.restart({ skip: 0 })
    return round
  }

  /** From the differences between neighbours, so that a trend does not pass for noise. */
  private trackVariance(latency: number): void {
    this.attemptsSeen++
    const weight = 1 / Math.min(this.attemptsSeen, AVERAGED_ATTEMPTS)
    this.meanLatency += (latency - this.meanLatency) * weight
    if (this.attemptsSeen > 1) {
      // The difference between two independent values has twice the variance of either.
      const estimate = (latency - this.previousLatency) ** 2 / 2
      this.variance += (estimate - this.variance) * weight
    }
    this.previousLatency = latency
  }
}
