import type { Account, Owner, Supply } from "../../../collections/Shares.ts"
import { RANKS, type Waiter, WaitQueue } from "../../../collections/WaitQueue.ts"

/** A bulkhead's slots and the queue for them. */
export class Slots implements Supply {
  limit: number
  maxQueue: number
  running = 0
  readonly queue: WaitQueue = new WaitQueue(this)
  private readonly runningByRank = new Array<number>(RANKS).fill(0)

  constructor(limit: number, maxQueue: number) {
    this.limit = limit
    this.maxQueue = maxQueue
  }

  get capacity(): number {
    return this.limit
  }

  /** Tenants' use is counted from when half of the slots are taken. */
  accountOf(tenant: Owner, rank: number, now: number): Account | undefined {
    return this.queue.accountOf(tenant, rank, 2 * (this.running + 1) > this.limit, now)
  }

  /** Takes a slot if one is free, and nobody who may have it is waiting. */
  tryTake(rank: number, account?: Account): boolean {
    if (!this.hasRoomFor(account)) return false
    const first = this.queue.size === 0 ? undefined : this.queue.first()
    return (
      (first === undefined || (first.rank <= rank && !this.hasRoomFor(first.account))) && this.takeBeyondLimit(rank)
    )
  }

  /**
   * Queues the waiter if there is room, or if it can push out one with a worse claim. Failing that, it may still wait
   * while less important work, or a tenant that has had more, holds a slot, or in one of `extra` places. So those
   * count with no queue at all.
   */
  enqueue(waiter: Waiter, account: Account | undefined, extra = 0): boolean {
    const { limit, maxQueue } = this
    const places = Math.max(maxQueue + Math.max(extra, this.overflowFor(waiter.rank)), account?.isBehind(1) ? limit : 0)
    if (this.queue.offer(waiter, account, maxQueue, places)) return true
    // Only room that is kept free can help a tenant that is stuck with the whole queue. A burst would overflow all the same.
    if (maxQueue > 0 && account?.isStuck && account.lane?.size === this.queue.size) account.refused(1)
    return false
  }

  release(rank: number): void {
    this.running--
    this.runningByRank[rank]!--
    if (this.queue.size > 0) this.queue.serve(this.take)
  }

  /** A lower limit stops nothing that is running. */
  setLimit(limit: number): void {
    this.limit = limit
    if (this.queue.size > 0) this.queue.serve(this.take)
  }

  takeBeyondLimit(rank: number): true {
    this.running++
    this.runningByRank[rank]!++
    return true
  }

  private readonly take = ({ account, rank }: Waiter): boolean => this.hasRoomFor(account) && this.takeBeyondLimit(rank)

  private hasRoomFor(account: Account | undefined): boolean {
    return this.running + (account?.spare ?? 0) < this.limit
  }

  /** How far past the queue's end a waiter of this rank may stand. */
  private overflowFor(rank: number): number {
    for (let lower = 0; lower < rank; lower++) if (this.runningByRank[lower]! > 0) return this.limit
    return 0
  }
}
