import type { Reading } from "../../../model/QuotaNews.ts"
import { RATE_ROUNDING } from "./rateRounding.ts"

/** The attempt that brought a reading, among the others. Amounts are in calls, or in costs for a quota of units. */
export interface Messenger {
  readonly startedAt: number
  readonly weight: number
  /** All that had been started, up to and including this attempt. */
  readonly position: number
  readonly startedSince: number
  readonly unansweredThen: number
  readonly unansweredNow: number
}

/** An hour is the longest window in common use. A longer wait may be a mistake, so it is put to the test each minute. */
const LONGEST_BELIEVED = 3_600_000
const MINUTE = 60_000
/** How much of the evidence on what a call uses is kept at each reading. Rounded readings need many to tell. */
const MEMORY = 0.98
/** What a call will use of a quota of units is only an estimate, so it waits for this many times as much. */
const MARGIN = 2
/** A call is taken to use at most this share of a quota, unless its cost or a 429 says otherwise. */
const MOST_FOR_ONE_CALL = 1 / 8
const REFUSAL_MEMORY = 10 * MINUTE
/** Resets are often given in whole seconds. */
const SHORTEST_WINDOW = 1000

export const believed = (wait: number): number => (wait <= LONGEST_BELIEVED ? wait : MINUTE)

/** An estimate of what is left of one of a provider's quotas, between the responses that tell. */
export class Allowance {
  readonly counts: Reading["counts"]
  private limit = 0
  private level = 0
  private levelAt = 0
  /** What comes back each millisecond. */
  private rate = 0
  private fullAt = -Infinity
  private window = SHORTEST_WINDOW
  private staleAt = Infinity
  private comesBackAtOnce = false
  /** The provider's units that were used lately, and the costs that used them. */
  private unitsUsed = 0
  private costsUsed = 0
  private unitsPerCost = 1
  private mostUnitsPerCost = Infinity
  /** The most that was left when the provider lately refused a call, which must have needed more. */
  private tooLittle = 0
  private refusedAt = -Infinity
  private latest: { readonly remaining: number; readonly by: Messenger } | undefined = undefined

  constructor(counts: Reading["counts"]) {
    this.counts = counts
  }

  /** Whether the provider has had ample time to mention this quota again. */
  isStale(now: number): boolean {
    return now > this.staleAt
  }

  available(now: number): number {
    if (now + RATE_ROUNDING >= this.fullAt) return this.limit
    return Math.min(this.limit, this.level + (now - this.levelAt) * this.rate)
  }

  /** How long until an attempt of weight `own` fits, after `ahead` has gone first. */
  timeUntil(ahead: number, own: number, now: number): number {
    const { limit, rate } = this
    const margin = this.counts === "units" && rate > 0 ? MARGIN : 1
    const needed = this.unitsOf(ahead) + Math.min(limit, this.unitsOf(own) * margin)
    const missing = needed - this.available(now)
    if (missing <= RATE_ROUNDING) return 0
    const untilFull = Math.max(0, this.fullAt - now)
    if (needed <= limit) return Math.min(missing / rate, untilFull)
    return rate > 0 ? missing / rate : untilFull + (Math.ceil(needed / limit) - 1) * this.window
  }

  spend(weight: number, now: number): void {
    const resetIn = now + RATE_ROUNDING >= this.fullAt ? this.window : this.fullAt - now
    this.setLevel(this.available(now) - this.unitsOf(weight), resetIn, now)
  }

  /** `toldToWait` is the wait of the 429 that the reading came with, or 0. */
  hear(reading: Reading, by: Messenger, toldToWait: number, now: number): void {
    const { remaining, resetIn } = reading
    const expected = this.latest === undefined ? Infinity : this.available(now)
    this.limit = reading.limit ?? Math.max(this.limit, remaining + 1)
    // Some servers send the headers of a gradual quota for a fixed window. Their 429 asks for a wait until the reset.
    if (toldToWait > 0 && remaining < this.limit / 2) this.comesBackAtOnce = toldToWait > resetIn / 2
    if (!reading.isGradual || this.comesBackAtOnce) this.rate = 0
    else if (resetIn > 0 && remaining < this.limit) this.rate = (this.limit - remaining) / resetIn
    this.learnUnits(remaining, by, toldToWait > 0)
    this.boundUnits(remaining, by, toldToWait > 0, now)
    this.window = Math.max(this.window, believed(resetIn))
    this.staleAt = now + believed(resetIn) + MINUTE

    // Attempts that overlapped with this one may have reached the provider before it, or after.
    const least = remaining - this.unitsOf(by.startedSince + by.unansweredThen)
    const most = remaining - this.unitsOf(Math.min(by.startedSince, by.unansweredNow))
    this.setLevel(Math.min(most, Math.max(least, expected)), resetIn, now)
  }

  private setLevel(level: number, resetIn: number, now: number): void {
    this.level = Math.max(0, level)
    this.levelAt = now
    this.fullAt = now + believed(this.rate > 0 ? (this.limit - this.level) / this.rate : resetIn)
  }

  private unitsOf(weight: number): number {
    return weight * Math.min(this.unitsPerCost, this.mostUnitsPerCost)
  }

  /**
   * A quota also falls by what others with the same key use. If that were all put down to our own calls, a quiet caller
   * beside a busy one would be refused with most of the quota left.
   */
  private boundUnits(remaining: number, { weight }: Messenger, wasRefused: boolean, now: number): void {
    if (now - this.refusedAt > REFUSAL_MEMORY) this.tooLittle = 0
    if (wasRefused && remaining > this.tooLittle) [this.tooLittle, this.refusedAt] = [remaining, now]
    const most = Math.max(this.limit * MOST_FOR_ONE_CALL, MARGIN * this.tooLittle)
    this.mostUnitsPerCost = Math.max(1, most / weight)
  }

  /** Calls may have no cost, or one in other units, so what they use is read from how the quota falls. */
  private learnUnits(remaining: number, by: Messenger, wasRefused: boolean): void {
    const { latest, limit } = this
    if (latest !== undefined && by.position <= latest.by.position) return
    this.latest = { remaining, by }
    if (this.counts === "calls" || wasRefused) return
    const refilled = latest && latest.remaining + (by.startedAt - latest.by.startedAt) * this.rate
    const wasReset = refilled === undefined || (this.rate === 0 && remaining > refilled)
    if (wasReset && this.costsUsed > 0) return
    const costs = by.position - (latest?.by.position ?? 0)
    const units = (wasReset ? limit : Math.min(limit, refilled)) - remaining
    // Others may have used the quota before the first reading, so that one is only a guess to begin with.
    if (latest === undefined) {
      this.unitsPerCost = Math.max(1, units) / costs
      return
    }
    this.unitsUsed = this.unitsUsed * MEMORY + units
    this.costsUsed = this.costsUsed * MEMORY + costs
    // Rounding can make calls look free for a while, so the estimate falls by half at most.
    this.unitsPerCost = Math.max(this.unitsPerCost / 2, this.unitsUsed / this.costsUsed)
  }
}
