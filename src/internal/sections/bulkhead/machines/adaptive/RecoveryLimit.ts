import { growthCap, type Latencies, recoveryStep } from "./recoveryRules.ts"

/** Latency is averaged over about this many attempts, so that one lucky answer does not start fast growth. */
const AVERAGED_ATTEMPTS = 4

/** A limit that is cut from outside, and then finds its way back to the ceiling one attempt at a time. */
export class RecoveryLimit {
  /** Fractional, so that small steps add up. Only this class writes it. */
  limit: number
  private ceiling: number
  /** The highest that the limit was allowed to grow to at `capSetAt`. */
  private cap = 1
  private capSetAt = -Infinity
  private averageLatency = 0

  constructor(ceiling: number) {
    this.ceiling = ceiling
    this.limit = ceiling
  }

  setCeiling(ceiling: number): void {
    this.limit = this.limit === this.ceiling ? ceiling : Math.min(this.limit, ceiling)
    this.ceiling = ceiling
  }

  /** Never raises the limit, nor takes it below 1. */
  cutTo(limit: number, now: number): void {
    this.limit = Math.max(1, Math.min(this.limit, limit))
    this.cap = this.limit
    this.capSetAt = now
  }

  /** Unlike a cut, this may raise the limit. */
  restartAt(limit: number): void {
    this.limit = Math.min(this.ceiling, limit)
    this.cap = this.limit
  }

  raiseBy(factor: number): void {
    this.restartAt(this.limit * factor)
  }

  record(attempt: Latencies & { readonly isSuccess: boolean; readonly wasQueue: boolean }, now: number): void {
    if (this.limit === this.ceiling) return
    const { baseline, isSuccess, latency, timeAllowed, wasQueue } = attempt
    this.averageLatency += (latency - this.averageLatency) / AVERAGED_ATTEMPTS
    // The worse of the two, so that a rise counts at once and a fall only when it lasts.
    const step = recoveryStep({ latency: Math.max(latency, this.averageLatency), baseline, timeAllowed }, { wasQueue })
    if (step.reason === "nearTimeLimit") this.limit = Math.max(1, this.limit + step.change)
    else if (isSuccess) this.growBy(step.change, now)
  }

  private growBy(change: number, now: number): void {
    this.cap = growthCap({ previousCap: this.cap, elapsed: now - this.capSetAt, limit: this.limit })
    this.capSetAt = now
    this.limit = Math.max(this.limit, Math.min(this.ceiling, this.cap, this.limit + change))
  }
}
