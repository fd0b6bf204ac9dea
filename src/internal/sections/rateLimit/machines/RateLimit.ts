import type { Account, Owner, Supply } from "../../../collections/Shares.ts"
import { RANKS, type Waiter, WaitQueue } from "../../../collections/WaitQueue.ts"
import { Meters, type RateConfig } from "./Meters.ts"
import { ProviderQuota } from "./ProviderQuota.ts"
import { RATE_ROUNDING } from "./rateRounding.ts"
import { type Slice, SlidingTotal } from "./SlidingTotal.ts"
import { TokenBucket } from "./TokenBucket.ts"

/** How long, at least, a caller's rank is remembered. */
const RANK_MEMORY = 1000
const NEVER: ReadonlyArray<number> = /* @__PURE__ */ Array.from({ length: RANKS }, () => -Infinity)

export type Asker = Pick<Waiter, "account" | "cost" | "rank">

/** How much is spent, as a fraction of the whole limit. */
export interface Spent {
  readonly used: number
  /** Leaves out a bucket's missing tokens, which unlike a window's contents need not be remembered. */
  readonly inWindow: number
}

/**
 * A waiter that costs over half of the limit. A mere trickle of calls with a better claim could keep it out for ever, and
 * a row of such waiters could keep them out. So they take turns: those calls have one span, and then it is due.
 */
interface LargeWaiter {
  readonly waiter: Waiter
  /** From then on it gets its turn once half of the limit is free, and what comes back is kept for it. */
  dueAt: number
  /** One of those calls has found no room, so the waiter does not go until it is due. */
  standsBack: boolean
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
  meters: Meters
  private callsPerCost = 0
  /** The fraction of the limits that this instance may use. */
  private share = 1
  private reservedCalls = 0
  private reservedCost = 0
  /** The latest to come to the front of the queue. */
  private large: LargeWaiter | undefined = undefined
  private readonly lastSeenByRank = NEVER.slice()
  private readonly lastTurnByRank = NEVER.slice()

  constructor(config: RateConfig, now: number) {
    this.config = config
    this.meters = new Meters(config, now)
    this.configure(config, now)
  }

  get provider(): ProviderQuota {
    return (this.meters.provider ??= new ProviderQuota())
  }

  get capacity(): number {
    return this.meters.starts.capacity
  }

  get span(): number {
    return this.meters.starts.span
  }

  /** Demand as a number of calls. A tenth of `maxCost` counts as a tenth of `limit`. */
  inCalls(calls: number, cost: number): number {
    return Math.max(calls, cost * this.callsPerCost)
  }

  /** Tenants' use is counted from when half of the limit is spent. */
  accountOf(tenant: Owner, rank: number, now: number): Account | undefined {
    const { queue } = this
    const { costs, starts } = this.meters
    const isTight = queue.size > 0 || (tenant.id !== "" && (isHalfSpent(starts, now) || isHalfSpent(costs, now)))
    return queue.accountOf(tenant, rank, isTight, now)
  }

  /** Those who wait, as a number of calls. */
  get queued(): number {
    return this.inCalls(this.queue.size, this.queue.costAheadOf(0))
  }

  configure(config: RateConfig, now: number): void {
    const { meters } = this
    this.config = config
    this.callsPerCost = config.limit / (config.maxCost ?? Infinity)
    meters.configure(config, this.share, now)
    if (meters.starts instanceof TokenBucket) meters.starts.waiters = this.queue
  }

  /**
   * Leaves this instance a fraction of the rate, of the burst and of `maxCost`. A bucket gains `tokens`, and those that
   * it has no room for are returned. Both are fractions of the whole burst.
   */
  changeShare(share: number, tokens: number, now: number): number {
    const { config } = this
    const before = this.meters.starts.available(now)
    this.share = share
    this.configure(config, now)
    if (config.burst === undefined) return 0
    this.meters.starts.spend(-tokens * config.burst, now)
    return Math.max(0, tokens + (before - this.meters.starts.available(now)) / config.burst)
  }

  available(now: number): number {
    return Math.max(
      0,
      Math.min(this.meters.starts.available(now), this.provider.callsAvailable(now)) - this.reservedCalls
    )
  }

  /** Nothing if there is no limit on costs. */
  availableCost(now: number): number | undefined {
    return this.meters.costs && Math.max(0, this.meters.costs.available(now) - this.reservedCost)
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

  /** A newcomer has been refused. */
  turnedAway(asker: Asker, now: number): void {
    const { large } = this
    if (large === undefined || large.standsBack || large.waiter !== this.queue.first()) return
    const roomIn = this.timeUntilRoom(asker.cost, this.reservedCost, now)
    if (roomIn <= 0 || !this.isAheadOfQueue(asker)) return
    large.standsBack = true
    large.dueAt = now + roomIn + this.config.per
  }

  /** How long until there is room for the cost of a turn that is reserved. Only a large one can have come early. */
  timeUntilStart(cost: number, now: number): number {
    return this.isLarge(cost) ? this.timeUntilRoom(cost, this.reservedCost - cost, now) : 0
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
    if (next === undefined) this.large = undefined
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
    this.meters.starts.spend(1, now)
    return cost > 0 ? this.meters.costs?.spend(cost, now) : undefined
  }

  /** An attempt has turned out to cost `extra` more than was spent on it, or less if that is negative. */
  correctCost(spentIn: Slice | undefined, extra: number, now: number): void {
    if (extra > 0) this.meters.costs?.spend(extra, now)
    else if (spentIn !== undefined) this.meters.costs?.refund(spentIn, -extra)
  }

  keepOneToken(now: number): void {
    if (this.meters.starts instanceof TokenBucket) this.meters.starts.keepAtMost(1, now)
  }

  /** How much of the whole limit the calls so far will still take up at a later time. */
  inWindowAt(time: number): number {
    const { costs, starts } = this.meters
    const { limit, maxCost, per } = this.config
    const calls = starts instanceof SlidingTotal ? starts.spentSince(time - per) : 0
    return Math.max(calls / limit, costs === undefined ? 0 : costs.spentSince(time - per) / maxCost!)
  }

  spent(now: number): Spent {
    const { config, share } = this
    const { costs, starts } = this.meters
    const calls = starts instanceof SlidingTotal ? starts.spent(now) : 0
    const ofCalls = calls > starts.capacity ? calls / config.limit : (share * calls) / starts.capacity
    const inWindow = Math.max(ofCalls, costs === undefined ? 0 : (share * costs.spent(now)) / costs.capacity)
    return { used: Math.max(inWindow, share * Math.min(1, 1 - starts.available(now) / starts.capacity)), inWindow }
  }

  /** Gives up its meters, which keep nothing else of it in memory. It must be idle. */
  handOver(now: number): Meters {
    const { meters } = this
    if (meters.starts instanceof TokenBucket) meters.starts.waiters = undefined
    if (meters.provider?.hasSaidNothing(now)) meters.provider = undefined
    return meters
  }

  /** Goes on from where another limit left off. */
  adopt(meters: Meters, now: number): void {
    this.meters = meters
    this.configure(this.config, now)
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

  private isLarge(cost: number): boolean {
    return 2 * cost > (this.meters.costs?.capacity ?? Infinity)
  }

  private timeInFront(waiter: Waiter, now: number): number {
    const { cost } = waiter
    const fitsIn = this.timeUntilFits(waiter, now)
    if (!this.isLarge(cost)) return fitsIn
    if (this.large?.waiter !== waiter) this.large = { waiter, dueAt: now + this.config.per, standsBack: false }
    const { dueAt, standsBack } = this.large
    const dueIn = Math.max(
      dueAt - now,
      this.timeUntilAllowed(this.reservedCalls, this.reservedCost, 0, cost, now),
      this.timeUntilRoom(this.meters.costs!.capacity / 2, this.reservedCost, now)
    )
    return standsBack ? dueIn : Math.min(fitsIn, dueIn)
  }

  /** What is kept for others may never be free as well, so a rank that has had no turn for a while may use it. */
  private timeUntilFits(waiter: Waiter, now: number): number {
    const { cost, rank } = waiter
    const polite = this.timeUntil(0, 0, this.spareFor(waiter, now), cost, now)
    if (polite <= 0) return polite
    const untilOverdue = this.lastTurnByRank[rank]! + this.rankMemory - now
    return Math.min(polite, Math.max(untilOverdue, this.timeUntil(0, 0, 0, cost, now)))
  }

  private timeUntil(callsQueued: number, costQueued: number, spare: number, cost: number, now: number): number {
    const { costs } = this.meters
    const costAhead = costQueued + this.reservedCost
    const wait = this.timeUntilAllowed(callsQueued + this.reservedCalls, costAhead, spare, cost, now)
    return costs === undefined
      ? wait
      : Math.max(wait, this.timeUntilRoom(cost + costs.capacity * spare, costAhead, now))
  }

  /** By the limit on starts, and by the provider. */
  private timeUntilAllowed(callsAhead: number, costAhead: number, spare: number, cost: number, now: number): number {
    const { starts } = this.meters
    return Math.max(
      starts.timeUntil(callsAhead + 1 + Math.floor(starts.capacity * spare + RATE_ROUNDING), now),
      this.provider.timeUntil(callsAhead, costAhead, cost, now)
    )
  }

  /** A cost can be over a fleet member's share. It then waits until all of the share is free. */
  private timeUntilRoom(cost: number, costAhead: number, now: number): number {
    const { costs } = this.meters
    return costs?.timeUntil(costAhead + Math.min(costs.capacity, cost), now) ?? 0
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
    return Math.max(RANK_MEMORY, this.meters.starts.span)
  }
}

const isHalfSpent = (meter: TokenBucket | SlidingTotal | undefined, now: number): boolean =>
  meter !== undefined && 2 * meter.available(now) <= meter.capacity
