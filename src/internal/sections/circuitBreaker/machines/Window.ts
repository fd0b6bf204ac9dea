import { RollingCount } from "../../../collections/RollingCount.ts"

export interface Results {
  readonly calls: number
  readonly failures: number
  readonly slow: number
}

/** The recent results that a breaker judges by. */
export interface Window {
  results(now: number): Results
  /** Returns a mark by which `markFailed` finds the result again. */
  record(failed: boolean, slow: boolean, now: number): number
  /** A call that was recorded as slow while it ran has since failed. */
  markFailed(mark: number, now: number): void
}

const FAILED = 1
const SLOW = 2

/** Every result, as a round of trials needs: a fleet may give an instance more places than it would have taken. */
export class Tally implements Window {
  private readonly counts = { calls: 0, failures: 0, slow: 0 }

  results(): Results {
    return { ...this.counts }
  }

  record(failed: boolean, slow: boolean): number {
    if (failed) this.counts.failures++
    if (slow) this.counts.slow++
    return this.counts.calls++
  }

  markFailed(): void {
    this.counts.failures++
  }
}

/** The last `size` results. */
export class CountWindow implements Window {
  private readonly flags: Uint8Array
  private recorded = 0
  private failures = 0
  private slow = 0

  constructor(size: number) {
    this.flags = new Uint8Array(size)
  }

  results(): Results {
    return { calls: Math.min(this.recorded, this.flags.length), failures: this.failures, slow: this.slow }
  }

  record(failed: boolean, slow: boolean): number {
    const index = this.recorded % this.flags.length
    const dropped = this.flags[index]!
    this.flags[index] = (failed ? FAILED : 0) | (slow ? SLOW : 0)
    this.failures += (failed ? 1 : 0) - (dropped & FAILED ? 1 : 0)
    this.slow += (slow ? 1 : 0) - (dropped & SLOW ? 1 : 0)
    return this.recorded++
  }

  markFailed(mark: number): void {
    if (this.recorded - mark > this.flags.length) return
    this.flags[mark % this.flags.length]! |= FAILED
    this.failures++
  }
}

/** The results of the last `span` milliseconds, in 10 to 600 buckets of about a second. */
export class TimeWindow implements Window {
  private readonly all: RollingCount
  private readonly failed: RollingCount
  private readonly slow: RollingCount

  constructor(span: number) {
    const buckets = Math.min(600, Math.max(10, Math.ceil(span / 1000)))
    this.all = new RollingCount(span, buckets)
    this.failed = new RollingCount(span, buckets)
    this.slow = new RollingCount(span, buckets)
  }

  results(now: number): Results {
    return { calls: this.all.total(now), failures: this.failed.total(now), slow: this.slow.total(now) }
  }

  record(failed: boolean, slow: boolean, now: number): number {
    this.all.add(now)
    if (failed) this.failed.add(now)
    if (slow) this.slow.add(now)
    return now
  }

  markFailed(mark: number, now: number): void {
    this.failed.addAsOf(mark, now)
  }
}
