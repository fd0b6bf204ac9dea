import type { Loop } from "./Loop.ts"

/** How often the cost of a request is measured, in milliseconds. */
const PERIOD = 100
/** A loop with less idle time than this has none to spare. */
const LEAST_IDLE_SHARE = 0.1
/** The cost includes work that is no request's, so only this share is charged. The rate can then double each period. */
const CHARGED_SHARE = 0.5
/** A long turn earns no more milliseconds of credit than this, which holds turns to about twice as long. */
const MOST_CREDIT = 40

/**
 * Spaces out starts while the loop is busy. A handler that waits for a database and then computes looks free when it
 * starts. Without a pace all of them would start, and queue again inside the loop, where nothing can rank or refuse them.
 */
export class Pace {
  private readonly loop: Loop
  /** The loop's busy milliseconds for each request, by the cheaper of the last two periods, since one may hold a pause. */
  private cost = 0
  private lastCost = 0
  private isOn = false
  private credit = MOST_CREDIT
  private creditedAt: number
  /** The period that is being measured. */
  private since: number
  private idleBefore: number
  private starts = 0

  constructor(loop: Loop) {
    this.loop = loop
    this.since = this.creditedAt = loop.now()
    this.idleBefore = loop.idleTime()
  }

  /** Milliseconds until a request may start. */
  delay(now: number): number {
    if (!this.isOn) return 0
    this.credit = Math.min(MOST_CREDIT, this.credit + now - this.creditedAt)
    this.creditedAt = now
    return Math.max(0, -this.credit)
  }

  charge(): void {
    this.starts++
    if (this.isOn) this.credit -= Math.min(MOST_CREDIT, this.cost * CHARGED_SHARE)
  }

  /** Once on, the pace stays on until the backlog has gone, or all of it would start together. */
  review(now: number, hasBacklog: boolean): void {
    const elapsed = now - this.since
    if (elapsed < PERIOD || this.starts === 0) return
    const idle = this.loop.idleTime() - this.idleBefore
    const cost = Math.max(0, elapsed - idle) / this.starts
    this.cost = Math.min(cost, this.lastCost)
    this.lastCost = cost
    this.isOn = idle < elapsed * LEAST_IDLE_SHARE || (this.isOn && hasBacklog)
    this.since = now
    this.idleBefore += idle
    this.starts = 0
  }
}
