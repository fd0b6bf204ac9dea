import type { Snapshot } from "../../Snapshot.ts"
import { isFull } from "../telemetry/findings.ts"

/** How many readings in a row make saturation sustained. */
export const READINGS = 10

const LEAST_SHED_SHARE = 0.1

/**
 * Follows one policy through evenly spaced readings. Without a queue, even a badly overloaded bulkhead often has a
 * slot free at the instant of reading, so the share that it shed since the last reading counts too.
 */
export class Saturation {
  private streak = 0
  private shed = 0
  private started = 0
  private readonly shedOf: (snapshot: Snapshot) => number

  constructor(shedOf: (snapshot: Snapshot) => number) {
    this.shedOf = shedOf
  }

  /** The first reading only begins the period. */
  get sustained(): boolean {
    return this.streak > READINGS
  }

  read(snapshot: Snapshot): void {
    const shed = this.shedOf(snapshot) - this.shed
    const started = snapshot.totals.attempts - this.started
    this.shed += shed
    this.started += started
    const saturated = isFull(snapshot.bulkhead) || (shed > 0 && shed >= (shed + started) * LEAST_SHED_SHARE)
    // A limit that the fleet shares runs out on every instance at once.
    const isOwnLimit = snapshot.fleet === undefined
    this.streak = saturated && isOwnLimit && !snapshot.observeOnly ? this.streak + 1 : 0
  }
}
