import { RANKS, type Waiter, WaitQueue } from "../../../collections/WaitQueue.ts"

/** A bulkhead's slots and the queue for them. */
export class Slots {
  limit: number
  maxQueue: number
  running = 0
  readonly queue = new WaitQueue()
  private readonly runningByRank: Array<number> = Array.from({ length: RANKS }, () => 0)

  constructor(limit: number, maxQueue: number) {
    this.limit = limit
    this.maxQueue = maxQueue
  }

  /** Takes a slot if one is free and nobody is waiting for it. */
  tryTake(rank: number): boolean {
    return this.queue.size === 0 && this.take(rank)
  }

  /**
   * Queues the waiter if there is room, or if it can push out a less important one. Failing that, it may
   * still wait while less important work holds a slot, which makes priority count with no queue at all.
   */
  enqueue(waiter: Waiter): boolean {
    const { queue } = this
    const beyondQueue = queue.size - this.maxQueue
    const last = beyondQueue < 0 ? undefined : queue.last()
    const displaced = last !== undefined && last.rank < waiter.rank ? last : undefined
    if (displaced === undefined && beyondQueue >= this.overflowFor(waiter.rank)) return false
    queue.push(waiter)
    if (displaced !== undefined) {
      queue.remove(displaced)
      displaced.displace()
    }
    return true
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

  private readonly take = (rank: number): boolean => this.running < this.limit && this.takeBeyondLimit(rank)

  /** How far past the queue's end a waiter of this rank may stand. */
  private overflowFor(rank: number): number {
    for (let lower = 0; lower < rank; lower++) if (this.runningByRank[lower]! > 0) return this.limit
    return 0
  }
}
