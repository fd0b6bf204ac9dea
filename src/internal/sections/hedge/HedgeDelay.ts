import { type Histogram, percentile } from "../../collections/Histogram.ts"
import type { Timer } from "../../time/Timer.ts"
import type { HedgeConfig } from "./options.ts"

const FEWEST_SAMPLES = 20
/** The percentile is worked out again after this many attempts. */
const REFRESH_EVERY = 20

/** How long an attempt runs before it is hedged. */
export class HedgeDelay {
  private readonly latency: Histogram
  private readonly timer: Timer
  private measured = Infinity
  private measuredAtCount = 0

  constructor(latency: Histogram, timer: Timer) {
    this.latency = latency
    this.timer = timer
  }

  /** `Infinity` until there have been enough attempts for the percentile to mean something. */
  get(config: HedgeConfig): number {
    if (typeof config.after === "number") return config.after
    if (this.latency.count - this.measuredAtCount >= REFRESH_EVERY) {
      this.measuredAtCount = this.latency.count
      const recent = this.latency.recent(this.timer.now())
      // A quiet policy has too few recent attempts, and goes by all of them.
      this.measured = percentile(recent.count >= FEWEST_SAMPLES ? recent : this.latency, config.after.percentile)
    }
    return this.measured
  }
}
