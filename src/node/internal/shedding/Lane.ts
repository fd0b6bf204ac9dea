import { FairQueue, type Queued } from "../../../internal/kit.ts"
import type { Tenant } from "../../../Tenant.ts"

/** A request that is waiting to start. */
export interface Ticket extends Queued<Ticket> {
  readonly arrivedAt: number
  readonly answer: (isAdmitted: boolean) => void
}

/** Counts of requests. */
export interface Flow {
  arrived: number
  started: number
}

/** A request may wait for this many milliseconds, divided by the lane's growth. */
const PATIENCE = 5000
/** It leaves a wait of 5 ms, in which even a small pool of connections gets back those of its requests that are refused. */
const MOST_GROWTH = 1000
/** More arrivals than this for each start are a burst, or were held up by a pause. Neither says that more will come. */
const STEEPEST = 3
/** A wait that is no trouble, in milliseconds. */
const SHORT_WAIT = 100
/** Callers with a fixed pool of connections keep a queue level, however overloaded. A long one must shrink by this share. */
const LEAST_SHRINKING = 0.1
export const MOST_WAITING = 10_000
/**
 * From this growth on, unless a pause explains it, the lane holds two slices of requests, or this many, and refuses the others as they come. That is
 * cheaper than after a wait, and their callers open no more connections meanwhile.
 */
const PLAIN_OVERLOAD = 400
const LEAST_ROOM = 64

/**
 * The waiting requests of one priority, which start in order, and fairly between tenants.
 *
 * One number decides what is refused: the growth, which is how far arrivals have steadily outrun starts, at this priority and
 * above. The more it is, the less a request may wait. A burst or a pause adds next to nothing to it, and so is worked off whole.
 */
export class Lane {
  /** Its own, since the last slice began. */
  readonly flow: Flow = { arrived: 0, started: 0 }
  private readonly waiting = new FairQueue<Ticket>({ capacity: 1, span: SHORT_WAIT })
  private growth = 0
  /** How many more arrivals may count as steady. It is saved up while there is a backlog, since steady ones come in lumps too. */
  private allowance = 0

  get isEmpty(): boolean {
    return this.waiting.size === 0
  }

  /** Returns a request that has to make room, if the lane is full. `pause` is the length of a recent one. */
  add(ticket: Ticket, tenant: Tenant, usualStarts: number, pause: number): Ticket | undefined {
    ticket.account = this.waiting.accountOf(tenant, true, ticket.arrivedAt)
    this.flow.arrived++
    this.waiting.push(ticket)
    const isPlain = this.growth >= PLAIN_OVERLOAD && pause < SHORT_WAIT
    const room = isPlain ? Math.max(LEAST_ROOM, 2 * usualStarts) : MOST_WAITING
    return this.waiting.size > room ? this.remove(this.waiting.last()!) : undefined
  }

  remove(ticket: Ticket): Ticket {
    this.waiting.remove(ticket)
    return ticket
  }

  /** Takes the request that is to start next. The lane must not be empty. */
  takeNext(): Ticket {
    this.flow.started++
    return this.remove(this.waiting.first()!)
  }

  /** Before a slice of work: weighs what has come and gone since the last one began. `usualStarts` is the size of a slice. */
  review({ arrived, started }: Flow, usualStarts: number, now: number): void {
    const waited = now - (this.waiting.oldestOfLast()?.arrivedAt ?? now)
    const left = started * (waited > SHORT_WAIT ? 1 - LEAST_SHRINKING : 1)
    this.allowance += STEEPEST * Math.max(1, usualStarts)
    const steady = Math.min(arrived, this.allowance)
    this.allowance -= steady
    // A long backlog that has been shrinking is not held to every run of arrivals that chance brings.
    this.growth = Math.min(Math.max(-this.waiting.size, this.growth + steady - left), MOST_GROWTH)
  }

  /** After a slice of work. A lane that has run dry may have been refusing too much. */
  relax(): void {
    if (!this.isEmpty) return
    this.growth = Math.max(0, this.growth) / 2
    this.allowance = 0
  }

  /** Takes a request that is to be refused, if there is one. It is from the tenant that asks most beyond its share. */
  takeRefused(now: number): Ticket | undefined {
    const ticket = this.waiting.oldestOfLast()
    if (ticket === undefined) return undefined
    const mayWait = Math.max(PATIENCE / Math.max(0, this.growth), ticket.account!.isBehind(0) ? SHORT_WAIT : 0)
    return now - ticket.arrivedAt > mayWait ? this.remove(ticket) : undefined
  }
}
