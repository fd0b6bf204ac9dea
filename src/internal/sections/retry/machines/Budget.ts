import { RollingCount } from "../../../collections/RollingCount.ts"

export const SPAN_SECONDS = 10

export interface BudgetConfig {
  readonly percent: number
  readonly minPerSecond: number
  /** Nothing is paid back. */
  readonly hardCap?: boolean | undefined
}

/** Caps retries and hedges at a share of recent calls, plus a reserve for quiet times. */
export class Budget {
  config: BudgetConfig
  private readonly calls = new RollingCount(SPAN_SECONDS * 1000, 20)
  private readonly spent = new RollingCount(SPAN_SECONDS * 1000, 20)

  constructor(config: BudgetConfig) {
    this.config = config
  }

  deposit(now: number): void {
    this.calls.add(now)
  }

  available(now: number): number {
    const earned = (this.calls.total(now) * this.config.percent) / 100 + this.config.minPerSecond * SPAN_SECONDS
    return Math.max(0, Math.floor(earned) - this.spent.total(now))
  }

  tryWithdraw(now: number): boolean {
    if (this.available(now) < 1) return false
    this.spent.add(now)
    return true
  }

  /** Undoes a withdrawal, for a retry that got an answer. So it is the retries that achieve nothing which are capped. */
  refund(withdrawnAt: number, now: number): void {
    if (!this.config.hardCap) this.spent.addAsOf(withdrawnAt, now, -1)
  }
}
