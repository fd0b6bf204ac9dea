import type { Loop } from "./Loop.ts"

/** In milliseconds. A quiet server's background work adds up to what looks like a pause, so one counts for no more than this. */
const LONGEST = 500
/** By how much it is forgotten in each millisecond. At 75% load, its backlog is worked off as fast. */
const FADING = 0.25

/** The longest that the loop has lately been kept from the door. Requests that waited for that long are no sign of overload. */
export class Pause {
  /** In milliseconds. */
  length = 0
  private readonly loop: Loop
  private lookedAt: number
  private busyBefore: number

  constructor(loop: Loop) {
    this.loop = loop
    this.lookedAt = loop.now()
    this.busyBefore = this.lookedAt - loop.idleTime()
  }

  /** Call it in every turn that has requests. */
  review(now: number): void {
    const busy = now - this.loop.idleTime()
    const faded = this.length - (now - this.lookedAt) * FADING
    this.length = Math.min(Math.max(faded, busy - this.busyBefore), LONGEST)
    this.lookedAt = now
    this.busyBefore = busy
  }
}
