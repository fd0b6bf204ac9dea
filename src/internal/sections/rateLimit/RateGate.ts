import type { SectionStates } from "../../../Snapshot.ts"
import type { Account } from "../../collections/Shares.ts"
import type { RateConfig } from "./machines/Meters.ts"
import type { Sent } from "./machines/ProviderQuota.ts"
import { type Asker, RateLimit } from "./machines/RateLimit.ts"
import { RATE_ROUNDING } from "./machines/rateRounding.ts"
import type { Slice } from "./machines/SlidingTotal.ts"
import { rateLimited } from "../../model/errors.ts"
import { tenantIn } from "../../model/tenant.ts"
import { timeLeft } from "../../time/Enclosing.ts"
import { SHORTEST_WAIT } from "../../time/Timer.ts"
import { Wait } from "../../time/Wait.ts"
import { type Applicant, Blocked, type GateHost, type Gauge, type Score, type SectionGate } from "../../runner/Gate.ts"
import { mayQueue } from "../mayQueue.ts"

type State = SectionStates["rateLimit"]

const GAUGES: ReadonlyArray<Gauge<State>> = [
  {
    name: "rate_limit_available",
    description: "Attempts that could start now",
    read: ({ available }) => available,
    perKey: true
  },
  { name: "rate_limit_queued", description: "Attempts waiting for their turn", read: ({ queued }) => queued }
]

/** Lets a token that is due exactly at `maxWait` arrive before the wait expires. */
const TOKEN_GRACE = 1

/** A share of nothing would make every wait endless. */
const SMALLEST_SHARE = 1e-9

/** One attempt's turn, from asking for it until its answer. */
class Turn implements Asker {
  readonly rank: number
  readonly cost: number
  readonly account: Account | undefined
  /** Its place in the queue, if it could not go at once. */
  queued: Wait | undefined = undefined
  /** Its wait, once it has its turn, for room for its cost or for the end of a hold. */
  held: Wait | undefined = undefined
  /** When its time to wait is up. Set from when it queues until it has both its turn and room for its cost. */
  needsRoomBy: number | undefined = undefined
  spentIn: Slice | undefined = undefined
  /** Set from its start until it is answered. */
  sent: Sent | undefined = undefined

  constructor(rank: number, cost: number, account: Account | undefined) {
    this.rank = rank
    this.cost = cost
    this.account = account
  }

  get isGranted(): boolean {
    return this.queued === undefined || this.queued.result === "granted"
  }
}

/** Bounds how often attempts start, and what they cost. It stands for one quota, so it also heeds the provider. */
export class RateGate implements SectionGate<RateConfig, State, Turn> {
  static readonly section = "rateLimit"
  static readonly gauges = GAUGES
  readonly limit: RateLimit
  /**
   * Tells a fleet of each attempt that asks for a turn, as the number of calls that it is worth. Returns how long one that
   * got none may wait for a larger share, or 0.
   */
  onAsk: ((calls: number, gotTurn: boolean, now: number) => number) | undefined = undefined
  private readonly host: GateHost
  private hasToldOfHold = false

  constructor(config: RateConfig, host: GateHost) {
    this.limit = new RateLimit(config, host.timer.now())
    this.host = host
  }

  admit(applicant: Applicant, held: Turn | undefined, now: number): Turn | Blocked<Turn> {
    const { limit } = this
    if (held?.isGranted) return this.afterRoom(held, applicant, now)
    if (held !== undefined) return this.refuse(limit.waitFor(held, true, now))
    const { callersContext, cost, rank } = applicant
    const turn = new Turn(rank, cost, limit.accountOf(tenantIn(callersContext), rank, now))
    const gotTurn = limit.tryReserve(turn, now)
    const waitForShare = this.onAsk?.(limit.inCalls(1, cost), gotTurn, now) ?? 0
    if (waitForShare > 0) applicant.waitsForShare?.(now)
    return gotTurn ? turn : this.enqueue(turn, applicant, waitForShare, now)
  }

  start(turn: Turn, { cost }: Applicant, now: number): void {
    turn.spentIn = this.limit.spend(cost, now)
    turn.sent = this.limit.provider.send(cost, now)
  }

  score(turn: Turn, { cost }: Applicant, score: Score, now: number): void {
    const { limit } = this
    const { actualCost } = score
    // However much a call turns out to cost, it holds the others back for one `per` at most.
    if (actualCost !== undefined) {
      const counted = Math.min(actualCost, limit.config.maxCost ?? Infinity)
      limit.correctCost(turn.spentIn, counted - cost, now)
      turn.account?.add(limit.inCalls(1, counted) - limit.inCalls(1, cost))
    }
    const hasNews = limit.provider.hear(turn.sent, score.quotaNews(), now)
    turn.sent = undefined
    if (hasNews) this.tellOfHold(0, now)
    if ((hasNews || actualCost !== undefined) && limit.queue.size > 0) this.serveSoon(now)
  }

  withdraw(turn: Turn, { cost }: Applicant, error: unknown, now: number): void {
    const { limit } = this
    turn.queued?.withdraw()
    turn.held?.withdraw()
    // If a later gate refused the attempt, its turn is spent while others wait. Otherwise each of them would get that
    // turn and meet the same refusal, and the whole queue would be turned away at once.
    const couldStart = turn.isGranted && turn.needsRoomBy === undefined
    if (couldStart && error !== undefined && limit.queue.size > 0) limit.spend(cost, now)
    else if (turn.isGranted) limit.cancel(cost)
    if (limit.queue.size > 0) this.serve(now)
  }

  /** An attempt whose request the platform has ended is never scored. */
  release({ sent }: Turn): void {
    if (sent !== undefined) this.limit.provider.hear(sent, undefined, this.host.timer.now())
  }

  keepFor(now: number): number {
    return this.limit.meters.keepFor(now)
  }

  configure(config: RateConfig, now: number): void {
    this.limit.configure(config, now)
    this.serve(now)
  }

  snapshot(now: number): State {
    const { limit } = this
    const cost = limit.availableCost(now)
    return {
      available: Math.floor(limit.available(now)),
      queued: limit.queue.size,
      ...(cost !== undefined && { availableCost: Math.floor(cost) })
    }
  }

  /** As `RateLimit.changeShare`, and those who wait get what that frees. */
  setShare(fraction: number, tokens = 0): number {
    const now = this.host.timer.now()
    const leftOver = this.limit.changeShare(Math.max(SMALLEST_SHARE, fraction), tokens, now)
    this.serve(now)
    return leftOver
  }

  private enqueue(turn: Turn, applicant: Applicant, waitForShare: number, now: number): Blocked<Turn> {
    const { limit } = this
    this.tellOfHold(turn.cost, now)
    const turnIn = limit.waitFor(turn, true, now)
    const isForShare = this.canWaitForShare(applicant, Math.min(turnIn, waitForShare), now)
    const fits = isForShare || this.canWait(applicant, turnIn, now)
    const displaced = fits ? undefined : limit.givingWayTo(turn)
    if (!fits) {
      const isHopeless = turn.account !== undefined && !this.canWait(applicant, limit.waitFor(turn, false, now), now)
      if (isHopeless) turn.account.refused(limit.inCalls(1, turn.cost))
      if (isHopeless || displaced === undefined) {
        limit.turnedAway(turn, now)
        return this.refuse(turnIn)
      }
    }
    const maxWait = Math.max(this.maxWait(applicant), isForShare ? waitForShare : 0)
    const expiresAt = Math.min(now + maxWait + TOKEN_GRACE, applicant.deadlineAt)
    turn.queued = new Wait(applicant, limit.queue, expiresAt)
    turn.needsRoomBy = expiresAt
    limit.queue.push(turn.queued, turn.account)
    displaced?.displace()
    this.serve(now)
    return Blocked.until(turn.queued.untilOver(), turn)
  }

  /** A large cost can get its turn early, which keeps others from taking the room that it is waiting for. */
  private afterRoom(turn: Turn, applicant: Applicant, now: number): Turn | Blocked<Turn> {
    const { limit } = this
    const { cost, needsRoomBy } = turn
    const left = needsRoomBy === undefined ? 0 : limit.timeUntilStart(cost, now)
    if (left <= 0) {
      turn.needsRoomBy = undefined
      return this.afterHold(turn, applicant, now)
    }
    if (now + left > needsRoomBy!) return this.refuse(left)
    turn.held = new Wait(applicant, limit.queue, now + Math.max(SHORTEST_WAIT, left))
    return Blocked.until(turn.held.untilOver(), turn)
  }

  /** A 429 may have come while the attempt waited at a later gate. */
  private afterHold(turn: Turn, applicant: Applicant, now: number): Turn | Blocked<Turn> {
    const { provider, queue } = this.limit
    const left = provider.heldUntil - now
    if (left <= SHORTEST_WAIT) return turn
    if (!this.canWait(applicant, left, now)) return this.refuse(left)
    turn.held = new Wait(applicant, queue, Math.min(provider.heldUntil, applicant.deadlineAt))
    return Blocked.until(turn.held.untilOver(), turn)
  }

  private tellOfHold(cost: number, now: number): void {
    const { provider, queue } = this.limit
    const wait = provider.timeUntil(0, 0, Math.max(cost, queue.first()?.cost ?? 0), now)
    if (wait > 0 || this.hasToldOfHold) this.host.askedToWait?.(now + wait, now)
    this.hasToldOfHold = wait > 0
  }

  private maxWait(applicant: Applicant): number {
    return !mayQueue(applicant) ? 0 : applicant.waits ? Infinity : this.limit.config.maxWait
  }

  private canWait(applicant: Applicant, millis: number, now: number): boolean {
    const maxWait = this.maxWait(applicant)
    if (maxWait === Infinity) return true
    if (maxWait === 0 || millis > maxWait + RATE_ROUNDING) return false
    return endsInTime(applicant, millis, now)
  }

  /** A larger share of the fleet's limit is no help while the provider itself has said to wait. */
  private canWaitForShare(applicant: Applicant, millis: number, now: number): boolean {
    if (millis === 0 || !applicant.mayWait || this.limit.provider.timeUntil(0, 0, applicant.cost, now) > 0) return false
    return endsInTime(applicant, millis, now)
  }

  private refuse(retryAfter: number): Blocked {
    return Blocked.refuse(rateLimited(this.host.name, retryAfter))
  }

  /** Hands out the turns that have come, and comes back when the next is due. */
  private readonly serve = (now: number): void => {
    const nextIn = this.limit.serve(now)
    const next = this.limit.queue.first()
    if (next instanceof Wait) next.remind(now + Math.max(SHORTEST_WAIT, nextIn), this.serve)
  }

  /** The attempt that is being scored still has its slot, so a waiter that was woken now could find the bulkhead full. */
  private serveSoon(now: number): void {
    const next = this.limit.queue.first()
    if (next instanceof Wait) next.remind(now, this.serve)
  }
}

const endsInTime = ({ deadlineAt, enclosing }: Applicant, wait: number, now: number): boolean =>
  wait < Math.min(deadlineAt - now, timeLeft(enclosing))
