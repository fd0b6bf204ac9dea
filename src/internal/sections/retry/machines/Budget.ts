import { RollingCount } from "../../../collections/RollingCount.ts"

export const SPAN_SECONDS = 10
/** `overloadShare` covers about this many calls. */
const AVERAGED_CALLS = 50
/** Past this share of calls answered with "overload", retries mostly add to it. A little over half, to allow for chance. */
const MOSTLY_OVERLOAD = 0.55
/** What a retry then costs. Not a ban, since the answers may have nothing to do with load. */
const COST_IN_OVERLOAD = 5

export interface BudgetConfig {
  readonly percent: number
  readonly minPerSecond: number
  /** Whether `refund` and `recordOverload` do anything. Without it the budget is a plain, hard cap. */
  readonly refunds?: boolean
}

/** Caps retries and hedges at a share of recent calls, plus a reserve for quiet times. */
export class Budget {
  config: BudgetConfig
  private readonly calls = new RollingCount(SPAN_SECONDS * 1000, 20)
  private readonly spent = new RollingCount(SPAN_SECONDS * 1000, 20)
  private overloadShare = 0

  constructor(config: BudgetConfig) {
    this.config = config
  }

  deposit(now: number): void {
    this.calls.add(now)
    this.overloadShare -= this.overloadShare / AVERAGED_CALLS
  }

  /** A call's first attempt was answered with "overload". */
  recordOverload(): void {
    if (this.config.refunds) this.overloadShare = Math.min(1, this.overloadShare + 1 / AVERAGED_CALLS)
  }

  available(now: number): number {
    const earned = (this.calls.total(now) * this.config.percent) / 100 + this.config.minPerSecond * SPAN_SECONDS
    return Math.max(0, Math.floor(earned) - this.spent.total(now))
  }

  tryWithdraw(now: number): boolean {
    if (this.available(now) < 1) return false
    this.spent.addAsOf(now, now, this.overloadShare > MOSTLY_OVERLOAD ? COST_IN_OVERLOAD : 1)
    return true
  }

  /** Undoes a withdrawal, for a retry that proved not to be making an overload worse. */
  refund(withdrawnAt: number, now: number): void {
    if (this.config.refunds) this.spent.addAsOf(withdrawnAt, now, -1)
  }
}
