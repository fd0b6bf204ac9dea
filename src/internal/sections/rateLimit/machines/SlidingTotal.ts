import { RATE_ROUNDING } from "./rateRounding.ts"

/** Spending that is close in time is kept as one sum, so that memory does not grow with the limit. */
const SLICES = 2000
/** A coarse total also adds to a slice that is within this part of its span, and stays within this part of its capacity. */
const COARSE_SPAN = 0.1
const COARSE_AMOUNT = 0.02

/** What was spent in a short stretch of time. All of it counts from the last moment, so nothing comes back early. */
export interface Slice {
  readonly firstAt: number
  lastAt: number
  amount: number
  next: Slice | undefined
}

/** Keeps what is spent in any stretch of `span` milliseconds within `capacity`. */
export class SlidingTotal {
  capacity = 0
  span = 0
  /** For one of very many, which cannot each keep a slice for every call. Up to 2% of the capacity comes back late. */
  isCoarse = false
  private largest = 0
  private total = 0
  /** After `keepAtMost`: what was left, and when. The rest of the capacity comes back evenly over one span. */
  private kept: { readonly amount: number; readonly at: number } | undefined = undefined
  private oldest: Slice | undefined = undefined
  private newest: Slice | undefined = undefined

  /** One amount may be over the capacity, up to `largest`. It then counts for longer, which keeps the average. */
  resize(capacity: number, span: number, largest = capacity): void {
    this.capacity = capacity
    this.span = span
    this.largest = largest
  }

  available(now: number): number {
    for (
      let slice = this.oldest;
      slice !== undefined && this.endOf(slice) <= now + RATE_ROUNDING;
      slice = this.oldest
    ) {
      this.total -= slice.amount
      slice.amount = 0
      this.oldest = slice.next
      // A long call keeps its slice, and must not keep all the later ones with it.
      slice.next = undefined
    }
    if (this.oldest === undefined) this.total = 0
    const { capacity, kept, span, total } = this
    if (kept === undefined || now - kept.at >= span) return capacity - total
    return Math.min(capacity, kept.amount + ((now - kept.at) * capacity) / span) - total
  }

  spent(now: number): number {
    this.available(now)
    return this.total
  }

  spentSince(time: number): number {
    let amount = 0
    for (let slice = this.oldest; slice !== undefined; slice = slice.next)
      if (slice.lastAt > time) amount += slice.amount
    return amount
  }

  keepAtMost(amount: number, now: number): void {
    if (this.available(now) <= amount) return
    this.kept = { amount: this.total + amount, at: now }
  }

  /** How long until this much in all could have been spent, by callers who each go as soon as they can. */
  timeUntil(amount: number, now: number): number {
    if (amount <= this.available(now) + RATE_ROUNDING) return 0
    const wholeSpans = Math.max(0, Math.ceil(amount / this.capacity - RATE_ROUNDING) - 1)
    let missing = amount - wholeSpans * this.capacity - (this.capacity - this.total)
    let at = now
    for (let slice = this.oldest; slice !== undefined && missing > RATE_ROUNDING; slice = slice.next) {
      missing -= slice.amount
      at = Math.max(at, this.endOf(slice))
    }
    const { kept } = this
    const backAt = kept ? kept.at + this.span * Math.min(1, (this.total + amount - kept.amount) / this.capacity) : now
    return Math.max(at + wholeSpans * this.span, backAt) - now
  }

  spend(amount: number, now: number): Slice {
    let slice = this.oldest && this.newest
    if (slice === undefined || now - slice.firstAt > this.widthFor(slice.amount + amount)) {
      const next: Slice = { firstAt: now, lastAt: now, amount: 0, next: undefined }
      if (slice === undefined) this.oldest = next
      else slice.next = next
      slice = this.newest = next
    }
    slice.lastAt = now
    slice.amount += amount
    this.total += amount
    return slice
  }

  /** Takes back part of what `spend` put in a slice, unless that no longer counts. */
  refund(slice: Slice, amount: number): void {
    const refunded = Math.min(amount, slice.amount)
    slice.amount -= refunded
    this.total -= refunded
  }

  private widthFor(amount: number): number {
    return this.isCoarse && amount <= COARSE_AMOUNT * this.capacity ? COARSE_SPAN * this.span : this.span / SLICES
  }

  private endOf({ amount, lastAt }: Slice): number {
    return lastAt + this.span * (amount > this.capacity ? Math.min(amount, this.largest) / this.capacity : 1)
  }
}
