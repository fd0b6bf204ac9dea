import { RANKS, WaitQueue } from "../../../collections/WaitQueue.ts"
import { ProviderQuota } from "./ProviderQuota.ts"
import { RATE_ROUNDING } from "./rateRounding.ts"
import { type Slice, SlidingTotal } from "./SlidingTotal.ts"
import { TokenBucket } from "./TokenBucket.ts"

/** How long, at least, a caller's rank is remembered. */
const RANK_MEMORY = 1000

/** `per` is in milliseconds. */
export interface RateConfig {
  readonly limit: number
  readonly per: number
  readonly burst?: number | undefined
  readonly maxCost?: number | undefined
}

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
export class RateLimit {
  readonly queue = new WaitQueue()
  readonly provider = new ProviderQuota()
  private starts: TokenBucket | SlidingTotal
  private costs: SlidingTotal | undefined = undefined
  private limit = 0
  private share = 1
  private reservedCalls = 0
  private reservedCost = 0
  private readonly lastSeenByRank: Array<number> = Array.from({ length: RANKS }, () => -Infinity)
  private readonly lastTurnByRank: Array<number> = Array.from({ length: RANKS }, () => -Infinity)

  constructor(config: RateConfig, now: number) {
    this.starts = this.meterFor(config)
    this.configure(config, 1, now)
  }

  /** `share` is the fraction of the limits that this instance may use. */
  configure(config: RateConfig, share: number, now: number): void {
    const { burst, limit, maxCost, per } = config
    this.limit = limit
    this.share = share
    const changesKind = this.starts instanceof TokenBucket !== (burst !== undefined)
    const left = changesKind ? this.starts.available(now) : Infinity
    if (changesKind) this.starts = this.meterFor(config)
    const { starts } = this
    if (starts instanceof TokenBucket) starts.resize(Math.max(1, burst! * share), (limit * share) / per, now)
    else {
      // A share of 1.5 calls a second is two calls in each four thirds of a second. A shorter span could hold two bursts.
      const calls = Math.max(1, Math.ceil(limit * share - RATE_ROUNDING))
      // What was started under a larger share counts for one `per`, neither more nor less.
      starts.resize(calls, starts.spent(now) > calls ? per : per * (calls / (limit * share)))
    }
    if (changesKind) starts.keepAtMost(Math.max(0, left), now)
    this.costs = maxCost === undefined ? undefined : (this.costs ?? new SlidingTotal())
    this.costs?.resize(maxCost! * share, per, maxCost)
  }

  /** A bucket gains `tokens`. Returns those that it has no room for. Both are fractions of the whole burst. */
  changeShare(config: RateConfig, share: number, tokens: number, now: number): number {
    const before = this.starts.available(now)
    this.configure(config, share, now)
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

  tryReserve(rank: number, cost: number, now: number): boolean {
    this.lastSeenByRank[rank] = now
    return (
      (this.queue.size === 0 || this.queue.aheadOf(rank) === 0) &&
      this.timeUntil(0, 0, this.spareFor(rank, now), cost, now) <= 0 &&
      this.reserve(rank, cost, now)
    )
  }

  /** How long a newcomer would wait. */
  waitFor(rank: number, cost: number, now: number): number {
    return this.timeUntil(this.queue.aheadOf(rank), this.queue.costAheadOf(rank), this.spareFor(rank, now), cost, now)
  }

  /** Grants the turns that have come, and returns how long until the next waiter's. */
  serve(now: number): number {
    this.queue.serve((rank, cost) => this.timeInFront(rank, cost, now) <= 0 && this.reserve(rank, cost, now))
    const next = this.queue.first()
    return next === undefined ? Infinity : this.timeInFront(next.rank, next.cost, now)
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

  inWindowAt({ limit, maxCost, per }: RateConfig, time: number): number {
    const { costs, starts } = this
    const calls = starts instanceof SlidingTotal ? starts.spentSince(time - per) : 0
    return Math.max(calls / limit, costs === undefined ? 0 : costs.spentSince(time - per) / maxCost!)
  }

  spent(now: number): Spent {
    const { costs, limit, share, starts } = this
    const calls = starts instanceof SlidingTotal ? starts.spent(now) : 0
    const ofCalls = calls > starts.capacity ? calls / limit : (share * calls) / starts.capacity
    const inWindow = Math.max(ofCalls, costs === undefined ? 0 : (share * costs.spent(now)) / costs.capacity)
    return { used: Math.max(inWindow, share * Math.min(1, 1 - starts.available(now) / starts.capacity)), inWindow }
  }

  /** How long until it is as good as new. */
  timeUntilRested(now: number): number {
    const { costs, provider, starts } = this
    const untilFull = Math.max(starts.timeUntil(starts.capacity, now), costs?.timeUntil(costs.capacity, now) ?? 0)
    return Math.max(untilFull, provider.timeUntil(0, 0, 0, now))
  }

  private meterFor({ burst }: RateConfig): TokenBucket | SlidingTotal {
    return burst === undefined ? new SlidingTotal() : new TokenBucket(this.queue)
  }

  private reserve(rank: number, cost: number, now: number): boolean {
    this.lastTurnByRank[rank] = now
    this.reservedCalls++
    this.reservedCost += cost
    return true
  }

  /** The half that is kept for others may never be free as well, so a rank that has had no turn for a while may use it. */
  private timeInFront(rank: number, cost: number, now: number): number {
    const polite = this.timeUntil(0, 0, this.spareFor(rank, now), cost, now)
    if (polite <= 0) return polite
    const untilOverdue = this.lastTurnByRank[rank]! + this.rankMemory - now
    return Math.min(polite, Math.max(untilOverdue, this.timeUntil(0, 0, 0, cost, now)))
  }

  private timeUntil(callsQueued: number, costQueued: number, spare: number, cost: number, now: number): number {
    const { costs, starts } = this
    const callsAhead = callsQueued + this.reservedCalls
    const costAhead = costQueued + this.reservedCost
    const wait = Math.max(
      starts.timeUntil(callsAhead + 1 + Math.floor(starts.capacity * spare), now),
      this.provider.timeUntil(callsAhead, costAhead, cost, now)
    )
    if (costs === undefined) return wait
    // A cost can be over a fleet member's share. It then waits until all of the share is free.
    return Math.max(wait, costs.timeUntil(costAhead + Math.min(costs.capacity, cost + costs.capacity * spare), now))
  }

  /** While more important callers are about, the rest leave them half. */
  private spareFor(rank: number, now: number): number {
    const since = now - this.rankMemory
    for (let higher = rank + 1; higher < RANKS; higher++) if (this.lastSeenByRank[higher]! > since) return 0.5
    return 0
  }

  private get rankMemory(): number {
    return Math.max(RANK_MEMORY, this.starts.span)
  }
}
