/** Counts what happened in the last `span` milliseconds, forgetting one bucket at a time. */
export class RollingCount {
  private readonly buckets: Int32Array
  private readonly width: number
  /** The newest bucket, numbered from the clock's zero. */
  private newest = -Infinity
  private newestIndex = 0
  private newestEndsAt = -Infinity
  private sum = 0

  constructor(span: number, buckets: number) {
    this.buckets = new Int32Array(buckets)
    this.width = span / buckets
  }

  total(now: number): number {
    if (now >= this.newestEndsAt) this.advance(now)
    return this.sum
  }

  add(now: number): void {
    this.sum = this.total(now) + 1
    this.buckets[this.newestIndex]!++
  }

  /** Corrects the count as of an earlier time, unless that time is already forgotten. */
  addAsOf(then: number, now: number, change = 1): void {
    const total = this.total(now)
    const { length } = this.buckets
    const age = Math.max(0, this.newest - Math.floor(then / this.width))
    if (age >= length) return
    this.buckets[(this.newestIndex - age + length) % length]! += change
    this.sum = total + change
  }

  private advance(now: number): void {
    const newest = Math.floor(now / this.width)
    for (let steps = Math.min(newest - this.newest, this.buckets.length); steps > 0; steps--) {
      this.newestIndex = (this.newestIndex + 1) % this.buckets.length
      this.sum -= this.buckets[this.newestIndex]!
      this.buckets[this.newestIndex] = 0
    }
    this.newest = newest
    this.newestEndsAt = (newest + 1) * this.width
  }
}
