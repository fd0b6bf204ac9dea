import { firstFrom } from "./search.ts"

const STEPS = [100, 110, 125, 140, 160, 180, 200, 225, 250, 280, 320, 360, 400, 450, 500, 560, 630, 710, 800, 900]

/** Upper bounds in milliseconds, from 0.1 ms to 15 minutes, about 12% apart. A last bucket takes the rest. */
export const BOUNDS: ReadonlyArray<number> = [0, 1, 2, 3, 4, 5, 6].flatMap((decade) =>
  STEPS.map((step) => (step * 10 ** decade) / 1000)
)

/** `recent` looks back one to two periods. */
const PERIOD = 30_000

/** Durations that were recorded over a stretch of time. */
export interface Sample {
  readonly counts: Float64Array
  readonly count: number
  readonly sum: number
  /** When the stretch began. */
  readonly since: number
}

/** Shared and never written, so that a histogram with nothing in it costs next to nothing. */
const NO_COUNTS = new Float64Array(BOUNDS.length + 1)

/** Durations in milliseconds. It only ever counts up; a recent view is the difference from an earlier copy. */
export class Histogram implements Sample {
  /** Gets every duration too. */
  whole: Histogram | undefined = undefined
  count = 0
  sum = 0
  min = Infinity
  max = -Infinity
  readonly since: number
  private buckets = NO_COUNTS
  private older: Sample
  private newer: Sample
  private lastAt = -Infinity
  /** The highest rate of a finished period. */
  private busiest = 0

  constructor(now: number) {
    this.since = now
    this.older = this.newer = { counts: NO_COUNTS, count: 0, sum: 0, since: now }
  }

  /** Many keys have one call and no more, so the buckets are made only for a second duration or for a reader. */
  get counts(): Float64Array {
    if (this.buckets === NO_COUNTS && this.count > 0) (this.buckets = NO_COUNTS.slice())[bucketOf(this.min)] = 1
    return this.buckets
  }

  record(duration: number, now: number): void {
    this.whole?.record(duration, now)
    if (this.count === 0) this.older = this.newer = { counts: NO_COUNTS, count: 0, sum: 0, since: now }
    else {
      if (now - this.newer.since >= PERIOD) this.rotate(now)
      this.counts[bucketOf(duration)]!++
    }
    this.count++
    this.sum += duration
    this.lastAt = now
    if (duration < this.min) this.min = duration
    if (duration > this.max) this.max = duration
  }

  /** Durations a second in the busiest period so far. Silence at the end of a period does not dilute it. */
  peakRate(): number {
    const count = this.count - this.newer.count
    // Calls that end together took at least their own length to happen.
    const mean = Math.min(PERIOD, (this.sum - this.newer.sum) / Math.max(1, count))
    return Math.max(this.busiest, (count * 1000) / Math.max(1000, mean, this.lastAt - this.newer.since))
  }

  recent(now: number): Sample {
    const age = now - this.newer.since
    const from = age < PERIOD ? this.older : age < 2 * PERIOD ? this.newer : this.copy(now)
    return {
      counts: this.counts.map((count, bucket) => count - from.counts[bucket]!),
      count: this.count - from.count,
      sum: this.sum - from.sum,
      since: from.since
    }
  }

  private rotate(now: number): void {
    const current = this.copy(now)
    this.busiest = this.peakRate()
    this.older = now - this.newer.since < 2 * PERIOD ? this.newer : current
    this.newer = current
  }

  private copy(since: number): Sample {
    return { counts: this.counts.slice(), count: this.count, sum: this.sum, since }
  }
}

/** The upper bound of the bucket that holds the percentile (1 to 100). */
export const percentile = (sample: Pick<Sample, "counts" | "count">, percent: number): number => {
  let missing = (sample.count * percent) / 100
  return BOUNDS.find((_, bucket) => (missing -= sample.counts[bucket]!) <= 0) ?? BOUNDS.at(-1)!
}

const bucketOf = (duration: number): number => (duration <= BOUNDS[0]! ? 0 : firstFrom(BOUNDS, duration))
