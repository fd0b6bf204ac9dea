import { RATE_ROUNDING } from "./rateRounding.ts"

/** Timers are this many milliseconds coarse. Tokens earned while one is late still belong to the waiters. */
const TIMER_SLACK = 2

/** Earns tokens at a steady rate, and saves up to `capacity` of them. It starts full, at its first `resize`. */
export class TokenBucket {
  capacity = Infinity
  waiters: { readonly size: number } | undefined = undefined
  /** Tokens a millisecond. */
  private rate = 0
  private tokens = Infinity
  private refilledAt = -Infinity

  /** The milliseconds that it takes to fill. */
  get span(): number {
    return this.capacity / this.rate
  }

  resize(capacity: number, rate: number, now: number): void {
    this.tokens = this.tokens === Infinity ? capacity : this.available(now)
    this.refilledAt = now
    this.capacity = capacity
    this.rate = rate
  }

  available(now: number): number {
    const room = this.capacity + (this.waiters?.size ? this.rate * TIMER_SLACK : 0)
    return Math.min(room, this.tokens + Math.max(0, now - this.refilledAt) * this.rate)
  }

  timeUntil(tokens: number, now: number): number {
    const missing = tokens - this.available(now)
    return missing <= RATE_ROUNDING ? 0 : missing / this.rate
  }

  keepAtMost(tokens: number, now: number): void {
    this.spend(Math.max(0, this.available(now) - tokens), now)
  }

  spend(tokens: number, now: number): void {
    this.tokens = this.available(now) - tokens
    this.refilledAt = Math.max(now, this.refilledAt)
  }
}
