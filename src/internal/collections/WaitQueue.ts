import { FairQueue, type Queued } from "./FairQueue.ts"
import type { Account, Owner, Supply } from "./Shares.ts"

/** Priorities are ranks from 0, the least important. */
export const RANKS = 4

/** Callers whose work is instant could otherwise hand a slot round for ever, and starve the event loop. */
const MOST_IN_A_ROW = 32

/** For a queue that never keeps room free. */
const NO_RESERVE: Supply = { capacity: 0 }

export interface Waiter extends Queued<Waiter> {
  readonly rank: number
  readonly cost: number
  /** Called after the waiter has left the queue. Unless told `"later"`, it may run its work before it returns. */
  grant(when: "now" | "later"): void
  displace(): void
}

class Level extends FairQueue<Waiter> {
  cost = 0
}

/** Waiters by rank, within a rank fairly between tenants, and within a tenant by arrival. */
export class WaitQueue {
  size = 0
  private readonly supply: Supply
  /** By rank, each made when it is first needed. */
  private levels: Array<Level | undefined> | undefined = undefined
  private serving = false

  constructor(supply = NO_RESERVE) {
    this.supply = supply
  }

  /** Nothing if there is no need to keep count: the supply is ample, or no call has had a tenant. */
  accountOf(owner: Owner, rank: number, isTight: boolean, now: number): Account | undefined {
    const level = isTight && owner.id !== "" ? this.levelOf(rank) : this.levels?.[rank]
    return level?.accountOf(owner, isTight, now)
  }

  push(waiter: Waiter, account?: Account): void {
    const level = this.levelOf(waiter.rank)
    waiter.account = account
    level.push(waiter)
    level.cost += waiter.cost
    this.size++
  }

  /**
   * Queues the waiter if fewer than `places` are taken, or if it can push out one with a worse claim. Failing that, it
   * may still stand in one of `mostPlaces`.
   */
  offer(waiter: Waiter, account: Account | undefined, places: number, mostPlaces = places): boolean {
    const isFull = this.size >= mostPlaces
    const last = this.size < places ? undefined : this.last()
    const displaced = last !== undefined && this.givesWay(last, waiter.rank, account, isFull) ? last : undefined
    if (isFull && displaced === undefined) return false
    this.push(waiter, account)
    if (displaced !== undefined) {
      this.remove(displaced)
      displaced.displace()
    }
    return true
  }

  /** Returns whether the waiter was in the queue. */
  remove(waiter: Waiter): boolean {
    const level = this.levels?.[waiter.rank]
    if (!level?.remove(waiter)) return false
    this.size--
    level.cost -= waiter.cost
    return true
  }

  first(): Waiter | undefined {
    return this.levels?.findLast(isOccupied)?.first()
  }

  /** The one with the worst claim to its place, of those with this rank or else of all. */
  last(rank?: number): Waiter | undefined {
    return (rank === undefined ? this.levels?.find(isOccupied) : this.levels?.[rank])?.last()
  }

  /** Whether a waiter must give its place to a newcomer. While there is room for both, only a busy tenant's must. */
  givesWay(waiter: Waiter, rank: number, account: Account | undefined, isFull: boolean): boolean {
    if (waiter.rank !== rank) return waiter.rank < rank
    const other = waiter.account!
    if (account === undefined || (!isFull && other.isBehind(0))) return false
    return account.standingAfterQueue(1) < other.standingAfterQueue(0)
  }

  /** How many are at least as important as this rank. */
  aheadOf(rank: number): number {
    let count = 0
    for (let level = rank; level < RANKS; level++) count += this.levels?.[level]?.size ?? 0
    return count
  }

  costAheadOf(rank: number): number {
    let cost = 0
    for (let level = rank; level < RANKS; level++) cost += this.levels?.[level]?.cost ?? 0
    return cost
  }

  /** Wakes waiters in order for as long as `take` finds room for them. */
  serve(take: (waiter: Waiter) => boolean): void {
    // Woken work can finish at once and free its room. The running loop sees that, so the stack stays flat.
    if (this.serving) return
    this.serving = true
    try {
      let granted = 0
      for (let waiter = this.first(); waiter !== undefined && take(waiter); waiter = this.first()) {
        this.remove(waiter)
        waiter.grant(++granted > MOST_IN_A_ROW ? "later" : "now")
      }
    } finally {
      this.serving = false
    }
  }

  private levelOf(rank: number): Level {
    return ((this.levels ??= [])[rank] ??= new Level(this.supply))
  }
}

const isOccupied = (level: Level | undefined): boolean => level !== undefined && level.size > 0
