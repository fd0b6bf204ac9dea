/** How far one answer moves `typical`. */
const TYPICAL_WEIGHT = 0.05
/** An answer is slow at this many times the typical latency, but never under `QUICK_ENOUGH` milliseconds. */
const CLEARLY_SLOWER = 5
const QUICK_ENOUGH = 20
/** A latency that has lasted about this many time limits is the new norm. A queue would have overflowed by then. */
const NORM_AFTER = 10
/** If one has, nothing becomes the norm for this many. */
const WARY_FOR = 30

export const isClearlySlower = (latency: number, usual: number): boolean =>
  latency > QUICK_ENOUGH && latency > CLEARLY_SLOWER * usual

/** What is usual among the endpoints of a tier, going by their successes. Times are in milliseconds. */
export class Norm {
  /** The latency of recent successes, or 0 before the first. */
  typical = 0
  /** The latency with no queue. It follows `typical` down at once, and up only slowly. */
  private calm = Infinity
  private risesFrom = 0

  record(latency: number, timeLimit: number, now: number): void {
    this.typical = this.typical === 0 ? latency : this.typical + (latency - this.typical) * TYPICAL_WEIGHT
    const rise = (this.typical * Math.max(0, now - this.risesFrom)) / (NORM_AFTER * timeLimit)
    this.calm = Math.min(this.typical, this.calm + rise)
    this.risesFrom = Math.max(this.risesFrom, now)
  }

  /** Attempts have timed out one after another, so the rise in latency was a queue after all. */
  overflowed(timeLimit: number, now: number): void {
    this.calm = 0
    this.risesFrom = now + WARY_FOR * timeLimit
  }

  /** Whether a queue is building that will end in timeouts: latency has come halfway to the time limit. */
  isStrained(latency: number, timeLimit: number): boolean {
    return latency > (this.calm + timeLimit) / 2
  }
}
