import { Alarm, AlarmHeap } from "./AlarmHeap.ts"
import { type Linked, List } from "./List.ts"
import { type Account, Shares } from "./Shares.ts"

export interface Queued<T> extends Linked<T> {
  /** One that has none is given the account of the calls with no tenant. */
  account?: Account | undefined
}

/** A lane's place in a heap, which sorts by `at`. */
class Mark<T extends Queued<T>> extends Alarm {
  readonly lane: Lane<T>
  private readonly heap: AlarmHeap

  constructor(lane: Lane<T>, heap: AlarmHeap) {
    super()
    this.lane = lane
    this.heap = heap
  }

  moveTo(at: number): void {
    if (at === this.at) return
    this.heap.remove(this)
    this.at = at
    if (at !== Infinity) this.heap.add(this)
  }

  ring(): void {}
}

/** One tenant's waiters, in order of arrival. */
class Lane<T extends Queued<T>> extends List<T> {
  readonly account: Account
  private readonly toServe: Mark<T>
  private readonly toPushOut: Mark<T>

  constructor(account: Account, toServe: AlarmHeap, toPushOut: AlarmHeap) {
    super()
    this.account = account
    this.toServe = new Mark(this, toServe)
    this.toPushOut = new Mark(this, toPushOut)
  }

  reorder(): void {
    const { account, size } = this
    this.toServe.moveTo(size === 0 ? Infinity : account.standing())
    this.toPushOut.moveTo(size === 0 ? Infinity : -account.standingAfterQueue(0))
  }
}

/** Waiters, of whom those of the tenant that has had least come first. Whoever serves one must charge its account. */
export class FairQueue<T extends Queued<T>> extends Shares {
  size = 0
  private readonly toServe = new AlarmHeap()
  private readonly toPushOut = new AlarmHeap()

  push(waiter: T): void {
    const account = (waiter.account ??= this.common)
    const lane = (account.lane ??= new Lane<T>(account, this.toServe, this.toPushOut)) as Lane<T>
    if (lane.size === 0) account.waitingSince = account.shares.now
    lane.push(waiter)
    lane.reorder()
    this.size++
  }

  /** Returns whether the waiter was in the queue. */
  remove(waiter: T): boolean {
    const lane = waiter.account?.lane as Lane<T> | undefined
    if (lane === undefined || !lane.remove(waiter)) return false
    lane.reorder()
    if (lane.size === 0 && lane.account !== this.common) lane.account.lane = undefined
    this.size--
    return true
  }

  first(): T | undefined {
    // The standing of a tenant with running calls grows with time, so the best lane is right only once it is up to date.
    for (;;) {
      const mark = this.toServe.earliest as Mark<T> | undefined
      if (mark === undefined || mark.at >= mark.lane.account.standing()) return mark?.lane.first
      mark.lane.reorder()
    }
  }

  /** The first waiter of the tenant that has the worst claim to its places. */
  oldestOfLast(): T | undefined {
    return (this.toPushOut.earliest as Mark<T> | undefined)?.lane.first
  }

  /** The one with the worst claim to its place. */
  last(): T | undefined {
    return (this.toPushOut.earliest as Mark<T> | undefined)?.lane.last
  }
}
