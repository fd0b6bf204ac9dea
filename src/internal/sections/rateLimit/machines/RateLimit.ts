import type { Account, Owner, Supply } from "../../../collections/Shares.ts"
import { RANKS, type Waiter, WaitQueue } from "../../../collections/WaitQueue.ts"
import { ProviderQuota } from "./ProviderQuota.ts"
import { RATE_ROUNDING } from "./rateRounding.ts"
import { type Slice, SlidingTotal } from "./SlidingTotal.ts"
import { TokenBucket } from "./TokenBucket.ts"

/** How long, at least, a caller's rank is remembered. */
const RANK_MEMORY = 1000
const NEVER: ReadonlyArray<number> = /* @__PURE__ */ Array.from({ length: RANKS }, () => -Infinity)

/** `per` is in milliseconds. */
export interface RateConfig {
  readonly limit: number
  readonly per: number
  readonly burst?: number | undefined
  readonly maxCost?: number | undefined
}

export type Asker = Pick<Waiter, "account" | "cost" | "rank">

/** All that an idle limit has counted. */
export interface Meters {
  readonly starts: TokenBucket | SlidingTotal
  readonly costs: SlidingTotal | undefined
  readonly provider: ProviderQuota | undefined
}

/** How long until they are as good as new. */
export const timeUntilRested = ({ costs, provider, starts }: Meters, now: number): number =>
  Math.max(
    starts.timeUntil(starts.capacity, now),
    costs?.timeUntil(costs.capacity, now) ?? 0,
    provider?.timeUntil(0, 0, 0, now) ?? 0
  )

/** How much is spent, as a fraction of the whole limit. */
export interface Spent {
  readonly used: number
  /** Leaves out a bucket's missing tokens, which unlike a window's contents need not be remembered. */
  readonly inWindow: number
}

/**
 * A rate limit: on starts, on their total cost, and by the provider's word. An attempt gets all three or none. Its turn
 * is only reserved until it starts. So one that leaves has used nothing, and those that are held up at a later gate
 * cannot pile up and start together.
 */
export class RateLimit implements Supply {
  readonly queue: WaitQueue = new WaitQueue(this)
  /** In a fleet, it is for all the instances together. */
  config: RateConfig
  provider = new ProviderQuota()
  private starts: TokenBucket | SlidingTotal
  private costs: SlidingTotal | undefined = undefined
  private callsPerCost = 0
  /** The fraction of the limits that this instance may use. */
  private share = 1
  private reservedCalls = 0
  private reservedCost = 0
  private readonly lastSeenByRank = NEVER.slice()
  private readonly lastTurnByRank = NEVER.slice()

  constructor(config: RateConfig, now: number) {
    this.config = config
    this.starts = this.meterFor(config)
    this.configure(config, now)
  }

  get capacity(): number {
    return this.starts.capacity
  }

  get span(): number {
    return this.starts.span
  }

  /** Demand as a number of calls. A tenth of `maxCost` counts as a tenth of `limit`. */
  inCalls(calls: number, cost: number): number {
    return Math.max(calls, cost * this.callsPerCost)
  }

  /** Tenants' use is counted from when half of the limit is spent. */
  accountOf(tenant: Owner, rank: number, now: number): Account | undefined {
    const { costs, queue, starts } = this
    const isTight = queue.size > 0 || (tenant.id !== "" && (isHalfSpent(starts, now) || isHalfSpent(costs, now)))
    return queue.accountOf(tenant, rank, isTight, now)
  }

  /** Those who wait, as a number of calls. */
  get queued(): number {
    return this.inCalls(this.queue.size, this.queue.costAheadOf(0))
  }

  configure(config: RateConfig, now: number): void {
    const { burst, limit, maxCost, per } = (this.config = config)
    const { share } = this
    this.callsPerCost = limit / (maxCost ?? Infinity)
    const changesKind = this.starts instanceof TokenBucket !== (burst !== undefined)
    const left = changesKind ? this.starts.available(now) : Infinity
    if (changesKind) this.starts = this.meterFor(config)
    const { starts } = this
    if (starts instanceof TokenBucket) {
      starts.waiters = this.queue
      starts.resize(Math.max(1, burst! * share), (limit * share) / per, now)
    } else {
      // A share of 1.5 calls a second is two calls in each four thirds of a second. A shorter span could hold two bursts.
      const calls = Math.max(1, Math.ceil(limit * share - RATE_ROUNDING))
      // What was started under a larger share counts for one `per`, neither more nor less.
      starts.resize(calls, starts.spent(now) > calls ? per : per * (calls / (limit * share)))
    }
    if (changesKind) starts.keepAtMost(Math.max(0, left), now)
    this.costs = maxCost === undefined ? undefined : (this.costs ?? new SlidingTotal())
    this.costs?.resize(maxCost! * share, per, maxCost)
  }

  /**
   * Leaves this instance a fraction of the rate, of the burst and of `maxCost`. A bucket gains `tokens`, and those that
   * it has no room for are returned. Both are fractions of the whole burst.
   */
  changeShare(share: number, tokens: number, now: number): number {
    const { config } = this
    const before = this.starts.available(now)
    this.share = share
    this.configure(config, now)
    if (config.burst === undefined) return 0
    this.starts.spend(-tokens * config.burst, now)
    return Math.max(0, tokens + (before - this.starts.available(now)) / config.burst)
  }

  available(now: number): number {
    return Math.max(0, Math.min(this.starts.available(now), this.provider.callsAvailable(now)) - this.reservedCalls)
  }

  /** Nothing if there is no limit on costs. */
  availableCost(now: number): number | undefined {
    return this.costs && Math.max(0, this.costs.available(now) - this.reservedCost)
  }

  tryReserve(asker: Asker, now: number): boolean {
    this.lastSeenByRank[asker.rank] = now
    return (
      (this.queue.size === 0 || this.isAheadOfQueue(asker)) &&
      this.timeUntil(0, 0, this.spareFor(asker, now), asker.cost, now) <= 0 &&
      this.reserve(asker, now)
    )
  }

  /** How long a newcomer would wait behind all who are more important, and if `isLast`, all who are as important. */
  waitFor(asker: Asker, isLast: boolean, now: number): number {
    const { queue } = this
    const from = isLast ? asker.rank : asker.rank + 1
    return this.timeUntil(queue.aheadOf(from), queue.costAheadOf(from), this.spareFor(asker, now), asker.cost, now)
  }

  /** A waiter whose tenant has had so much more than this newcomer's that it should give up its place. */
  givingWayTo({ account, rank }: Asker): Waiter | undefined {
    const last = account && this.queue.last(rank)
    return last !== undefined && this.queue.givesWay(last, rank, account, true) ? last : undefined
  }

  /** Grants the turns that have come, and returns how long until the next waiter's. */
  serve(now: number): number {
    this.queue.serve((waiter) => this.timeInFront(waiter, now) <= 0 && this.reserve(waiter, now))
    const next = this.queue.first()
    return next === undefined ? Infinity : this.timeInFront(next, now)
  }

  /** Leaves a reserved turn for others. */
  cancel(cost: number): void {
    this.reservedCalls--
    this.reservedCost -= cost
  }

  /** Uses a reserved turn. Returns what `correctCost` needs. */
  spend(cost: number, now: number): Slice | undefined {
    this.cancel(cost)
    this.starts.spend(1, now)
    return cost > 0 ? this.costs?.spend(cost, now) : undefined
  }

  /** An attempt has turned out to cost `extra` more than was spent on it, or less if that is negative. */
  correctCost(spentIn: Slice | undefined, extra: number, now: number): void {
    if (extra > 0) this.costs?.spend(extra, now)
    else if (spentIn !== undefined) this.costs?.refund(spentIn, -extra)
  }

  keepOneToken(now: number): void {
    if (this.starts instanceof TokenBucket) this.starts.keepAtMost(1, now)
  }

  /** How much of the whole limit the calls so far will still take up at a later time. */
  inWindowAt(time: number): number {
    const { costs, starts } = this
    const { limit, maxCost, per } = this.config
    const calls = starts instanceof SlidingTotal ? starts.spentSince(time - per) : 0
    return Math.max(calls / limit, costs === undefined ? 0 : costs.spentSince(time - per) / maxCost!)
  }

  spent(now: number): Spent {
    const { config, costs, share, starts } = this
    const calls = starts instanceof SlidingTotal ? starts.spent(now) : 0
    const ofCalls = calls > starts.capacity ? calls / config.limit : (share * calls) / starts.capacity
    const inWindow = Math.max(ofCalls, costs === undefined ? 0 : (share * costs.spent(now)) / costs.capacity)
    return { used: Math.max(inWindow, share * Math.min(1, 1 - starts.available(now) / starts.capacity)), inWindow }
  }

  timeUntilRested(now: number): number {
    const { costs, provider, starts } = this
    return timeUntilRested({ starts, costs, provider }, now)
  }

  /** Gives up its meters, which keep nothing else of it in memory. It must be idle. */
  handOver(now: number): Meters {
    const { costs, provider, starts } = this
    if (starts instanceof TokenBucket) starts.waiters = undefined
    return { starts, costs, provider: provider.hasSaidNothing(now) ? undefined : provider }
  }

  /** Goes on from where another limit left off, whatever config that had. */
  adopt({ costs, provider = this.provider, starts }: Meters, now: number): void {
    this.starts = starts
    this.costs = costs
    this.provider = provider
    this.configure(this.config, now)
  }

  private meterFor({ burst }: RateConfig): TokenBucket | SlidingTotal {
    return burst === undefined ? new SlidingTotal() : new TokenBucket()
  }

  private isAheadOfQueue({ account, rank }: Asker): boolean {
    const first = this.queue.first()!
    return first.rank === rank
      ? account !== undefined && account.standing() < first.account!.standing()
      : first.rank < rank
  }

  private reserve({ account, cost, rank }: Asker, now: number): boolean {
    account?.take(this.inCalls(1, cost), now)
    this.lastTurnByRank[rank] = now
    this.reservedCalls++
    this.reservedCost += cost
    return true
  }

  /** What is kept for others may never be free as well, so a rank that has had no turn for a while may use it. */
  private timeInFront(waiter: Waiter, now: number): number {
    const { cost, rank } = waiter
    const polite = this.timeUntil(0, 0, this.spareFor(waiter, now), cost, now)
    if (polite <= 0) return polite
    const untilOverdue = this.lastTurnByRank[rank]! + this.rankMemory - now
    return Math.min(polite, Math.max(untilOverdue, this.timeUntil(0, 0, 0, cost, now)))
  }

  private timeUntil(callsQueued: number, costQueued: number, spare: number, cost: number, now: number): number {
    const { costs, starts } = this
    const callsAhead = callsQueued + this.reservedCalls
    const costAhead = costQueued + this.reservedCost
    const wait = Math.max(
      starts.timeUntil(callsAhead + 1 + Math.floor(starts.capacity * spare + RATE_ROUNDING), now),
      this.provider.timeUntil(callsAhead, costAhead, cost, now)
    )
    if (costs === undefined) return wait
    // A cost can be over a fleet member's share. It then waits until all of the share is free.
    return Math.max(wait, costs.timeUntil(costAhead + Math.min(costs.capacity, cost + costs.capacity * spare), now))
  }

  /** The part to leave free. While more important callers are about, the rest leave them half. */
  private spareFor({ account, rank }: Asker, now: number): number {
    const forTenants = account === undefined ? 0 : account.spare / this.capacity
    const since = now - this.rankMemory
    for (let higher = rank + 1; higher < RANKS; higher++)
      if (this.lastSeenByRank[higher]! > since) return (1 + forTenants) / 2
    return forTenants
  }

  private get rankMemory(): number {
    return Math.max(RANK_MEMORY, this.starts.span)
  }
}

const isHalfSpent = (meter: TokenBucket | SlidingTotal | undefined, now: number): boolean =>
  meter !== undefined && 2 * meter.available(now) <= meter.capacity
