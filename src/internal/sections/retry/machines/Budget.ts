import { RollingCount } from "../../../collections/RollingCount.ts"
import { type Account, type Owner, Shares } from "../../../collections/Shares.ts"

export const SPAN_SECONDS = 10
const STEPS = 20
/** The budget frees what was spent in steps of this many milliseconds. */
export const BUDGET_STEP = (SPAN_SECONDS * 1000) / STEPS
/** Shedding a request can take a quarter of the work of serving it. Past this many shed for each answer, retries lose more than they win. */
const SHED_PER_ANSWER = 3
/** How far past that it must be, so that chance does not decide. */
const CLEAR_EXCESS = 15
/** What is then left of the budget. Not nothing, since only a retry can show that the overload is over. */
const SHARE_IN_OVERLOAD = 0.2

export interface BudgetConfig {
  readonly percent: number
  readonly minPerSecond: number
  /** Nothing is paid back, and nothing is held back. */
  readonly hardCap?: boolean | undefined
}

/** Caps retries and hedges at a share of recent calls, plus a reserve for quiet times. */
export class Budget {
  config: BudgetConfig
  private readonly calls = new RollingCount(SPAN_SECONDS * 1000, STEPS)
  private readonly spent = new RollingCount(SPAN_SECONDS * 1000, STEPS)
  /** Retries that met an overload, less `SHED_PER_ANSWER` for each that got an answer. Made at the first, which few policies see. */
  private turnedAway: RollingCount | undefined = undefined
  private readonly supply = { capacity: 0, span: SPAN_SECONDS * 1000 }
  private shares: Shares | undefined = undefined

  constructor(config: BudgetConfig) {
    this.config = config
  }

  deposit(now: number): void {
    this.calls.add(now)
  }

  available(now: number): number {
    return Math.max(0, this.earned(now) - this.spent.total(now))
  }

  /** Whether there is enough for this tenant, which may have to leave some for those who have had less. */
  allows(now: number, tenant?: Owner): boolean {
    const account = this.accountOf(tenant, now)
    const isEnough = this.available(now) >= 1 + (account?.spare ?? 0)
    if (!isEnough) account?.refused(1)
    return isEnough
  }

  tryWithdraw(now: number, tenant?: Owner): boolean {
    if (!this.allows(now, tenant)) return false
    this.spent.add(now)
    this.accountOf(tenant, now)?.take(1, now)
    return true
  }

  /** Undoes a withdrawal, for a retry that got an answer. So it is the retries that achieve nothing which are capped. */
  refund(withdrawnAt: number, now: number, tenant?: Owner): void {
    if (this.config.hardCap) return
    this.spent.addAsOf(withdrawnAt, now, -1)
    this.accountOf(tenant, now)?.add(-1)
    this.turnedAway?.addAsOf(now, now, -SHED_PER_ANSWER)
  }

  /** A retry was answered with "overload". */
  recordOverload(now: number): void {
    if (!this.config.hardCap) (this.turnedAway ??= new RollingCount(SPAN_SECONDS * 1000, STEPS)).add(now)
  }

  private earned(now: number): number {
    const { minPerSecond, percent } = this.config
    const share = (this.turnedAway?.total(now) ?? 0) >= CLEAR_EXCESS ? SHARE_IN_OVERLOAD : 1
    return Math.floor(share * ((this.calls.total(now) * percent) / 100 + minPerSecond * SPAN_SECONDS))
  }

  private accountOf(tenant: Owner | undefined, now: number): Account | undefined {
    if (tenant === undefined || (tenant.id === "" && this.shares === undefined)) return undefined
    const capacity = (this.supply.capacity = this.earned(now))
    return (this.shares ??= new Shares(this.supply)).accountOf(tenant, 2 * this.spent.total(now) >= capacity, now)
  }
}
