import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Refusal } from "../../Errors.ts"
import { WaitQueue } from "../collections/WaitQueue.ts"
import { type Applicant, Blocked, type Gate, type Score } from "../runner/Gate.ts"
import { bulkheadFull } from "../model/errors.ts"
import { tenantIn } from "../model/tenant.ts"
import { Wait } from "../time/Wait.ts"
import type { Endpoint } from "./Endpoint.ts"
import { Placement } from "./Placement.ts"
import type { Pool } from "./Pool.ts"

/** After every endpoint has refused, searches are short for this long for each, so an outage cannot use up the CPU. */
const SHORT_SEARCH_MILLIS = 0.02
const SHORT_SEARCH = 16
/** Milliseconds. An adaptive limit or a circuit's trials can make room with no call ending, so waiters look again. */
const LOOK_AGAIN = 250

/** How long a call may wait, and behind how many others. */
interface Patience {
  readonly maxWait: number
  readonly places: number
  readonly mostPlaces?: number
}

const UNLIMITED: Patience = { maxWait: Infinity, places: Infinity }

/** How long a refusal asks to wait, in milliseconds. A slot may come free at any moment. */
const waitOf = (refusal: Refusal): number =>
  refusal._tag === "BulkheadFull" ? 0 : Duration.toMillis(refusal.retryAfter)

class Queued extends Wait {
  readonly placement: Placement

  constructor(placement: Placement, queue: WaitQueue, expiresAt: number) {
    super(placement.applicant, queue, expiresAt)
    this.placement = placement
  }
}

/**
 * Chooses an endpoint for each attempt, and takes it through that endpoint's gates. Calls that find no room anywhere
 * share one queue, so none is stuck behind a hung endpoint while another comes free.
 */
export class EndpointGate implements Gate<Placement> {
  readonly hasSlots = true
  readonly queue = new WaitQueue()
  private readonly pool: Pool
  /** What the first in the queue is waiting out. */
  private blockedBy: Refusal | undefined = undefined
  private searchesShortUntil = -Infinity
  /** The likeliest to have room, which a short search could miss. */
  private lastFreed: Endpoint | undefined = undefined

  constructor(pool: Pool) {
    this.pool = pool
  }

  admit(applicant: Applicant, held: Placement | undefined, now: number): Placement | Blocked<Placement> {
    if (held !== undefined) return this.afterWait(held, now)
    const placement = new Placement(applicant)
    this.findAccount(placement, this.queue.size > 0, now)
    const isBehindOthers = !applicant.overdraws && this.queue.size > 0 && this.queue.aheadOf(applicant.rank) > 0
    const queued = isBehindOthers ? this.enqueue(placement, this.blockedBy!, now) : undefined
    if (queued !== undefined) return queued
    const refusal = this.place(placement, now)
    if (refusal === undefined) return placement
    if (placement.account === undefined) this.findAccount(placement, true, now)
    return this.enqueue(placement, refusal, now) ?? Blocked.refuse(refusal)
  }

  start(placement: Placement, { cost }: Applicant, now: number): void {
    placement.trail.add(placement.endpoint!)
    placement.start(now)
    if (this.pool.config.bulkhead === undefined) placement.account?.take(Math.max(1, cost), now)
    else placement.holding = placement.account?.hold(now)
  }

  score(placement: Placement, _: Applicant, score: Score, now: number): void {
    this.pool.rotation.record(placement.endpoint!, placement, score, now)
    placement.score(score, now)
  }

  withdraw(placement: Placement, _: Applicant, error: unknown, now: number): void {
    placement.wait?.withdraw()
    placement.withdraw(error, now)
  }

  release(placement: Placement, { timer }: Applicant): void {
    placement.holding?.account.letGo(placement.holding, timer.now())
    this.lastFreed = placement.endpoint
    placement.release()
    if (this.queue.size > 0) this.serve(timer.now())
  }

  /** Gives endpoints to those who wait, for as long as there is room. */
  readonly serve = (now: number): void => {
    const { queue } = this
    queue.serve((waiter) => {
      const first = waiter as Queued
      const refusal = this.place(first.placement, now)
      if (refusal !== undefined) this.remind(first, refusal, now)
      return refusal === undefined
    })
  }

  /** The endpoints or their limits have changed. */
  reconsider(now: number): void {
    this.searchesShortUntil = -Infinity
    this.serve(now)
  }

  private findAccount(placement: Placement, isTight: boolean, now: number): void {
    const { callersContext, rank } = placement.applicant
    placement.account = this.queue.accountOf(tenantIn(callersContext), rank, isTight, now)
  }

  /** Returns the refusal, if no endpoint lets the attempt in. */
  private place(placement: Placement, now: number): Refusal | undefined {
    const { trail } = placement
    const first = trail.latest === undefined ? this.pool.rotation.choose(now) : undefined
    if (first === undefined) return this.search(placement, new Set(), undefined, now)
    const refusal = placement.ask(first, now)
    // A dead endpoint's share is not passed on to those that are close to collapse. A drained or full one's is.
    const isItsShare = refusal === undefined || (refusal._tag === "CircuitOpen" && first.failuresInARow > 0)
    trail.isRelief = first.chosenFor === "relief" && isItsShare
    return refusal && this.search(placement, new Set([first]), refusal, now)
  }

  /** Asks the other endpoints. If none lets the attempt in, returns the refusal that will be over soonest. */
  private search(
    placement: Placement,
    refusers: Set<Endpoint>,
    soonest: Refusal | undefined,
    now: number
  ): Refusal | undefined {
    const { lastFreed, pool } = this
    const { trail } = placement
    const isShort = now < this.searchesShortUntil
    for (const [group, avoided] of trail.placesToLook(now)) {
      // Waiting for a slot or a turn is better than going to an endpoint that is resting.
      if (group === "resting" && soonest && soonest._tag !== "CircuitOpen" && this.patienceFor(placement, soonest))
        continue
      const passedOver = new Set([...refusers, ...avoided])
      while (!isShort || refusers.size < SHORT_SEARCH) {
        const endpoint = pool.rotation.chooseAnother(group, passedOver, now)
        if (endpoint === undefined) break
        passedOver.add(endpoint)
        if (trail.mustSpare(endpoint)) continue
        const refusal = placement.ask(endpoint, now)
        if (refusal === undefined) return undefined
        refusers.add(endpoint)
        if (soonest === undefined || waitOf(refusal) < waitOf(soonest)) soonest = refusal
      }
    }
    if (!isShort) this.searchesShortUntil = now + refusers.size * SHORT_SEARCH_MILLIS
    else if (lastFreed?.isActive && !refusers.has(lastFreed) && !trail.has(lastFreed)) {
      lastFreed.chosenFor = "merit"
      if (placement.ask(lastFreed, now) === undefined) return undefined
    }
    return soonest ?? bulkheadFull(pool.name, 0, "noEndpoints")
  }

  /** Each endpoint adds the room that its own queue would have had, and as in a bulkhead, more for a tenant that is behind. */
  private patienceFor({ account, applicant }: Placement, refusal: Refusal): Patience | undefined {
    const { config, size } = this.pool
    const { bulkhead, rateLimit } = config
    if (applicant.waits) return UNLIMITED
    if (!applicant.mayWait) return undefined
    if (refusal._tag === "RateLimited" && waitOf(refusal) <= rateLimit!.maxWait) {
      const { limit, maxWait, per } = rateLimit!
      return { maxWait, places: size * limit * Math.ceil(maxWait / per) }
    }
    if (refusal._tag !== "BulkheadFull" || bulkhead === undefined) return undefined
    const { maxConcurrent, maxQueue, maxWait } = bulkhead
    const mostPlaces = size * Math.max(maxQueue, account?.isBehind(1) ? maxConcurrent : 0)
    return mostPlaces > 0 && maxWait > 0 ? { maxWait, places: size * maxQueue, mostPlaces } : undefined
  }

  private enqueue(placement: Placement, refusal: Refusal, now: number): Blocked<Placement> | undefined {
    const { pool, queue } = this
    const patience = this.patienceFor(placement, refusal)
    if (patience === undefined) return undefined
    const wait = new Queued(placement, queue, Math.min(now + patience.maxWait, placement.applicant.deadlineAt))
    if (!queue.offer(wait, placement.account, patience.places, patience.mostPlaces)) return undefined
    placement.wait = wait
    placement.account = wait.account
    if (queue.first() === wait) this.remind(wait, refusal, now)
    const timed = Effect.map(wait.untilOver(), () => {
      const later = placement.applicant.timer.now()
      pool.calls.recordQueueTime(later - now, later)
    })
    return Blocked.until(timed, placement)
  }

  private remind(first: Wait, refusal: Refusal, now: number): void {
    this.blockedBy = refusal
    first.remind(now + (waitOf(refusal) || LOOK_AGAIN), this.serve)
  }

  /** The endpoint that was found for it may have gone, or its circuit opened, before its fiber woke. */
  private afterWait(placement: Placement, now: number): Placement | Blocked<Placement> {
    const { endpoint, wait } = placement
    if (endpoint?.isRemoved) {
      placement.withdraw(undefined, now)
      placement.release()
    } else if (endpoint !== undefined && placement.ask(endpoint, now) === undefined) return placement
    // It has left the queue, and may have had the alarm that the others count on.
    const next = this.queue.first() as Queued | undefined
    next?.remind(now, this.serve)
    const refusal = this.place(placement, now)
    if (refusal === undefined) return placement
    const hasExpired = wait!.result === "expired" && refusal._tag === "BulkheadFull" && refusal.reason === "queueFull"
    if (hasExpired) return Blocked.refuse(bulkheadFull(this.pool.name, refusal.limit, "waitExpired"))
    return (wait!.result === "granted" ? this.enqueue(placement, refusal, now) : undefined) ?? Blocked.refuse(refusal)
  }
}
