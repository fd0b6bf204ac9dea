import { type Linked, List } from "../../collections/List.ts"

/** How far one answer moves each average. */
const LATENCY_WEIGHT = 0.15
const RATE_WEIGHT = 0.1
/** Answers such as 404 can be most of a healthy endpoint's, where a rough share would move traffic at random. */
const IGNORED_WEIGHT = 0.04
/** A lone slow answer is probably a long job, and counts as at most this many times the average. */
const MOST_FOR_LONG_JOB = 3
/** Milliseconds. Differences well below this are noise, and should not move traffic. */
const NOISE = 2
/** Keeps the cost finite, so that endpoints which all fail are still told apart by their load. */
const LEAST_SUCCESS = 0.02
/** A record is out of date while it gives this many times the cost that the latest answer alone would. */
const OUTDATED = 1.1

/**
 * A `"probe"` is to see how an endpoint is, and a `"followUp"` to see whether a good answer was luck. A `"relief"` is
 * to keep the best one from collapsing.
 */
export type Reason = "merit" | "probe" | "followUp" | "relief"

/** An attempt on its way to an endpoint. */
export interface Sent extends Linked<Sent> {
  readonly sentAt: number
  readonly chosenFor: Reason
  /** It was chosen as one, or its endpoint was resting. */
  readonly isProbe: boolean
  /** Its place among the attempts sent to its endpoint. */
  readonly serial: number
}

/**
 * Latency is squared, since most servers run calls side by side, and one that is twice as slow is worse than one with
 * twice the calls. Failures weigh more still: failing at once also keeps the calls in flight few.
 */
const idleCost = (latency: number, failureRate: number, ignoredRate: number): number => {
  // An answer such as a 404 is often right, but not if one endpoint gives nothing else. Hence the square.
  const success = Math.max(LEAST_SUCCESS, (1 - failureRate) * (1 - ignoredRate ** 2))
  const slowness = latency / (success * success)
  return slowness * slowness
}

/** What this process has seen of one endpoint: its load, its latency and its failures. Times are in milliseconds. */
export class Track {
  inFlight = 0
  attempts = 0
  failures = 0
  /** A moving average, or `NaN` until an attempt has ended. */
  latency = NaN
  /** A moving average, from 0 to 1. */
  failureRate = 0
  failuresInARow = 0
  /** `failureRate` before those failures. */
  earlierFailureRate = 0
  /** A moving average of the answers that were neither successes nor failures, from 0 to 1. */
  ignoredRate = 0
  /** How long the latest attempt took to be answered, or `Infinity` if it failed or was cut off. */
  private latestLatency = Infinity
  private successesSinceIgnored = 0
  /** The number of the attempt that failed last, and the length of the run that it was in. */
  private lastFailed = -Infinity
  private lastRun = 0
  /** The attempts sent since the last one that was answered, oldest first. */
  private readonly unanswered = new List<Sent>()

  get isSilent(): boolean {
    return this.unanswered.size > 0
  }

  /** Whether the latest answer was better than the averages, which move only with calls, make the endpoint out to be. */
  get isOutdated(): boolean {
    if (this.latestLatency === Infinity) return false
    // An answer such as a 404 speaks only against the failures, and a lone success among such answers is no news.
    if (this.successesSinceIgnored === 0) return idleCost(1, this.failureRate, 0) > OUTDATED
    const ignoredRate = this.successesSinceIgnored > 1 ? this.ignoredRate : 0
    const slowness = Math.max(1, (NOISE + this.latency) / (NOISE + this.latestLatency))
    return idleCost(slowness, this.failureRate, ignoredRate) > OUTDATED
  }

  /** How long an answer will take. A hang shows in the age of unanswered calls long before any of them times out. */
  expectedLatency(typical: number, now: number): number {
    const oldest = this.unanswered.first
    const known = this.latency >= 0 ? this.latency : typical
    return NOISE + (oldest === undefined ? known : Math.max(known, now - oldest.sentAt))
  }

  /** Lower is better. */
  cost(weight: number, typical: number, now: number): number {
    const latency = this.expectedLatency(typical, now)
    return (1 + this.inFlight / weight) * idleCost(latency, this.failureRate, this.ignoredRate)
  }

  send(attempt: Sent): void {
    this.inFlight++
    this.attempts++
    this.unanswered.push(attempt)
  }

  /** The endpoint is alive, so older attempts no longer count as silence. */
  answered(attempt: Sent, latency: number, mayBeLongJob: boolean): void {
    const { unanswered } = this
    const wasOvertaken = attempt !== unanswered.first && attempt.previous === undefined
    if (!wasOvertaken) while (unanswered.first !== attempt) unanswered.remove(unanswered.first!)
    unanswered.remove(attempt)
    this.latestLatency = latency
    const most = mayBeLongJob && this.latency >= 0 ? MOST_FOR_LONG_JOB * (this.latency + NOISE) : Infinity
    this.addLatency(attempt, Math.min(latency, most))
  }

  /** The attempt failed or was cut off, so a good answer takes at least this long. A quick failure is not speed. */
  gaveNoAnswer(attempt: Sent, latency: number, typical: number): void {
    this.unanswered.remove(attempt)
    this.latestLatency = Infinity
    if (latency > (this.latency >= 0 ? this.latency : typical)) this.addLatency(attempt, latency)
  }

  didNotFail(isIgnored: boolean): void {
    this.failuresInARow = 0
    this.successesSinceIgnored = isIgnored ? 0 : this.successesSinceIgnored + 1
    this.failureRate -= this.failureRate * RATE_WEIGHT
    this.ignoredRate += (Number(isIgnored) - this.ignoredRate) * IGNORED_WEIGHT
  }

  failed({ serial }: Sent): void {
    this.failures++
    this.latestLatency = Infinity
    // Quick failures overtake the slower answers to earlier attempts. Those answers do not break the run.
    if (serial === this.lastFailed + 1) this.failuresInARow = this.lastRun
    if (this.failuresInARow === 0) this.earlierFailureRate = this.failureRate
    this.lastRun = ++this.failuresInARow
    this.lastFailed = serial
    this.failureRate += (1 - this.failureRate) * RATE_WEIGHT
  }

  /** Nothing of the attempt is running. */
  release(attempt: Sent): void {
    this.inFlight--
    this.unanswered.remove(attempt)
  }

  private addLatency({ isProbe }: Sent, sample: number): void {
    this.latency = isProbe || !(this.latency >= 0) ? sample : this.latency + (sample - this.latency) * LATENCY_WEIGHT
  }
}
