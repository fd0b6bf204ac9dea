import type { BreakerConfig } from "./Breaker.ts"

/** With the default `openFor`, this many a second, trials that fail included. */
const PER_OPEN_PERIOD = 4

/**
 * A run of failures may be a few callers' bad requests, and no outage. While that is possible, a circuit that is not closed
 * lets a few calls a second through. Failures use up the same allowance, so quick ones leave none, and slow ones leave some.
 */
export class Probes {
  /** Whether the latest bad result could have been its request's fault. */
  areDue = false
  running = 0
  private allowance = Infinity
  private at = 0
  private neededForProbe = 1

  spend(now: number, config: BreakerConfig): void {
    this.allowance = Math.max(0, this.allowanceAt(now, config) - 1)
    this.at = now
    this.neededForProbe = 1
  }

  tryTake(now: number, config: BreakerConfig): boolean {
    const most = mostOf(config)
    if (!this.areDue || this.running >= most || this.allowanceAt(now, config) < this.neededForProbe) return false
    this.spend(now, config)
    // A caller who is always there would take single probes as they came, and leave the others half their share.
    if (this.allowance < 1) this.neededForProbe = Math.min(most, PER_OPEN_PERIOD)
    this.running++
    return true
  }

  private allowanceAt(now: number, config: BreakerConfig): number {
    return Math.min(mostOf(config), this.allowance + ((now - this.at) * PER_OPEN_PERIOD) / config.openBase)
  }
}

/** Half a run can be saved up. No more than that run at once, so that callers do not pile up on a hang. */
const mostOf = ({ minimumCalls }: BreakerConfig): number => Math.ceil(minimumCalls / 2)
