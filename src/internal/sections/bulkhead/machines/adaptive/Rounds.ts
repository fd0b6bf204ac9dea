/** One round of attempts. */
export interface Round {
  /** The mean, in milliseconds. */
  readonly latency: number
  readonly fastestLatency: number
  /** The mean number of slots in use. */
  readonly concurrency: number
}

/** Attempts a millisecond, by Little's law. */
export const throughputOf = ({ concurrency, latency }: Round): number => concurrency / latency

/** Even with one slot, fewer attempts than this are too few to act on. */
const FEWEST_ATTEMPTS = 4
/** A round ends at this many attempts or after this many latencies, since a rough mean is worth more than a late one. */
const ENOUGH_ATTEMPTS = 100
const ENOUGH_LATENCIES = 2

/** Averages attempts in rounds, each of which sees every slot turn over. */
export class Rounds {
  private attemptsToSkip = 0
  private startedAt = 0
  private count = 0
  private latencySum = 0
  private runningSum = 0
  private fastestLatency = Infinity

  /**
   * Drops the round in progress, and lets `skip` attempts pass while a new limit takes effect. To go by when they
   * started instead would favour the quick ones, which end first.
   */
  restart(skip: number): void {
    this.attemptsToSkip = skip
    this.count = this.latencySum = this.runningSum = 0
    this.fastestLatency = Infinity
  }

  /** Returns the round if this attempt completes it. */
  add(latency: number, running: number, now: number): Round | undefined {
    if (this.attemptsToSkip-- > 0) return undefined
    if (this.count++ === 0) this.startedAt = now
    const { count } = this
    const fastestLatency = (this.fastestLatency = Math.min(this.fastestLatency, latency))
    const meanLatency = (this.latencySum += latency) / count
    const concurrency = (this.runningSum += running) / count
    if (count < Math.max(FEWEST_ATTEMPTS, concurrency)) return undefined
    if (count < ENOUGH_ATTEMPTS && now - this.startedAt < ENOUGH_LATENCIES * meanLatency) return undefined
    this.restart(0)
    return { latency: meanLatency, fastestLatency, concurrency }
  }
}
