import * as Effect from "effect/Effect"
import type { BulkheadFull } from "../../../Errors.ts"
import type { SectionStates } from "../../../Snapshot.ts"
import type { Account, Holding, Owner } from "../../collections/Shares.ts"
import { RANKS } from "../../collections/WaitQueue.ts"
import { AdaptiveLimit } from "./machines/AdaptiveLimit.ts"
import { Slots } from "./machines/Slots.ts"
import { bulkheadFull } from "../../model/errors.ts"
import { tenantIn } from "../../model/tenant.ts"
import { Wait } from "../../time/Wait.ts"
import { type Applicant, Blocked, type GateHost, type Gauge, type Score, type SectionGate } from "../../runner/Gate.ts"
import { mayQueue } from "../mayQueue.ts"
import type { BulkheadOptions } from "./options.ts"

type State = SectionStates["bulkhead"]

type Config = typeof BulkheadOptions.Type

const GAUGES: ReadonlyArray<Gauge<State>> = [
  { name: "bulkhead_limit", description: "The concurrency limit in force", read: ({ limit }) => limit, perKey: true },
  { name: "bulkhead_running", description: "Slots in use", read: ({ running }) => running, perKey: true },
  { name: "bulkhead_queued", description: "Attempts waiting for a slot", read: ({ queued }) => queued, perKey: true },
  { name: "bulkhead_max_concurrent", description: "The ceiling of the limit", read: (state) => state.maxConcurrent },
  { name: "bulkhead_max_queue", description: "The size of the queue", read: ({ maxQueue }) => maxQueue }
]

/** A slot that is charged to a tenant, or a wait for one. */
class Claim {
  readonly account: Account
  readonly wait: Wait | undefined
  holding: Holding | undefined = undefined

  constructor(account: Account, wait?: Wait) {
    this.account = account
    this.wait = wait
  }

  get isGranted(): boolean {
    return this.wait === undefined || this.wait.result === "granted"
  }
}

/** `true` is a slot that was free, and that nobody is keeping count of. */
type Permit = true | Claim

/** Bounds how many attempts run at once. */
export class BulkheadGate implements SectionGate<Config, State, Permit> {
  static readonly section = "bulkhead"
  static readonly gauges = GAUGES
  readonly hasSlots = true
  /** Asked when a wait has run out. A worker pool says yes if that was not for want of a slot. */
  waitsAgain: ((applicant: Applicant, maxWait: number, now: number) => boolean) | undefined = undefined
  /** Tells a fleet of each attempt that asks for a slot. Returns how long one that got none may wait beyond the queue, or 0. */
  onAsk: ((gotOne: boolean, now: number) => number) | undefined = undefined
  private readonly slots: Slots
  private readonly host: GateHost
  private config: Config
  private adaptive: AdaptiveLimit | undefined
  /** A stream that has opened keeps its slot, but only the ceiling counts it: it may never end to make room for a call. */
  private readonly openStreams = new Set<Applicant>()
  /** The retries and hedges that await an answer. They are extra load, so a call may wait for the slot of each. */
  private readonly repeats = new Set<Applicant>()
  private fleetShare = Infinity

  constructor(config: Config, host: GateHost) {
    this.host = host
    this.config = config
    this.adaptive = config.adaptive ? new AdaptiveLimit(config.maxConcurrent) : undefined
    this.slots = new Slots(this.ownLimit(), config.maxQueue)
  }

  admit(applicant: Applicant, held: Permit | undefined, now: number): Permit | Blocked<Permit> {
    if (held === undefined) {
      if (applicant.overdraws) return this.slots.takeBeyondLimit(applicant.rank)
      if (this.isHeldBack(applicant, now)) return this.refuse("queueFull")
      const { rank } = applicant
      const account = this.slots.accountOf(tenantIn(applicant.callersContext), rank, now)
      const gotOne = this.slots.tryTake(rank, account)
      const waitForShare = this.onAsk?.(gotOne, now) ?? 0
      if (waitForShare > 0) applicant.waitsForShare?.(now)
      return gotOne ? account === undefined || new Claim(account) : this.enqueue(applicant, account, waitForShare, now)
    }
    if (held === true || held.isGranted) return held
    if (held.wait!.result === "displaced") return this.refuse("queueFull")
    const waitsAgain = this.waitsAgain?.(applicant, this.config.maxWait, now)
    if (waitsAgain) return this.admit(applicant, undefined, now)
    held.account.refused(1)
    return this.refuse("waitExpired")
  }

  /** Charges a tenant as if it held one more slot, until the function that is returned is called. */
  charge(tenant: Owner, rank: number): () => void {
    const { timer } = this.host
    const holding = this.slots.queue.accountOf(tenant, rank, true, timer.now())?.hold(timer.now())
    return () => holding?.account.letGo(holding, timer.now())
  }

  start(permit: Permit, applicant: Applicant, now: number): void {
    if (applicant.number > 1) this.repeats.add(applicant)
    if (permit !== true) permit.holding = permit.account.hold(now)
  }

  score(_: Permit, applicant: Applicant, { ending, latency, stage, timeLimit }: Score, now: number): void {
    const { adaptive } = this
    if (applicant.number > 1) this.repeats.delete(applicant)
    // How long a stream goes on says nothing about load.
    if (adaptive === undefined || stage === "closed") return
    adaptive.record(ending, now - latency, now, this.unanswered(), timeLimit, applicant.number > 1)
    if (stage === "opened") this.openStreams.add(applicant)
    this.updateLimit()
  }

  release(permit: Permit, applicant: Applicant): void {
    if (permit !== true) permit.holding?.account.letGo(permit.holding, this.host.timer.now())
    if (applicant.number > 1) this.repeats.delete(applicant)
    if (this.openStreams.size > 0 && this.openStreams.delete(applicant)) this.updateLimit()
    if (permit === true || permit.isGranted) this.slots.release(applicant.rank)
    else permit.wait!.withdraw()
  }

  circuitMoved(now: number): void {
    this.adaptive?.circuitMoved(now)
  }

  configure(config: Config): void {
    this.config = config
    this.adaptive = config.adaptive ? (this.adaptive ?? new AdaptiveLimit(config.maxConcurrent)) : undefined
    this.adaptive?.setCeiling(config.maxConcurrent)
    this.slots.maxQueue = config.maxQueue
    this.updateLimit()
  }

  snapshot(): State {
    const { limit, maxQueue, queue, running } = this.slots
    return { limit, maxConcurrent: this.config.maxConcurrent, running, queued: queue.size, maxQueue }
  }

  /** For tests of what a program does when the bulkhead is full. */
  takeEverySlot(): void {
    while (this.slots.tryTake(RANKS - 1));
  }

  /** The most slots that this instance would use if it were in no fleet. */
  ownLimit(): number {
    return Math.min(this.config.maxConcurrent, (this.adaptive?.limit ?? Infinity) + this.openStreams.size)
  }

  setShare(slots: number): void {
    this.fleetShare = slots
    this.updateLimit()
  }

  /** Whether the adaptive limit is sending less than one slot would. The most important calls still get that slot. */
  private isHeldBack({ rank }: Applicant, now: number): boolean {
    if (this.adaptive === undefined) return false
    const isAllowed = this.adaptive.ask(this.unanswered(), now)
    this.updateLimit()
    return !isAllowed && rank < RANKS - 1
  }

  private enqueue(
    applicant: Applicant,
    account: Account | undefined,
    waitForShare: number,
    now: number
  ): Blocked<Permit> {
    if (!mayQueue(applicant)) return this.refuse("queueFull")
    const { host, slots } = this
    const isForShare = waitForShare > 0 && slots.queue.size >= slots.maxQueue
    const longest = isForShare ? Math.min(this.config.maxWait, waitForShare) : this.config.maxWait
    const maxWait = applicant.waits ? Infinity : longest
    if (maxWait === 0) {
      account?.refused(1)
      return this.refuse("queueFull")
    }
    const wait = new Wait(applicant, slots.queue, Math.min(now + maxWait, applicant.deadlineAt))
    if (applicant.waits || isForShare) slots.queue.push(wait, account)
    else if (!slots.enqueue(wait, account, applicant.number > 1 ? 0 : this.repeats.size))
      return this.refuse("queueFull")
    const timed = Effect.map(wait.untilOver(), () => {
      const later = host.timer.now()
      host.recordQueueTime(later - now, later)
    })
    return Blocked.until(timed, new Claim(wait.account!, wait))
  }

  private refuse(reason: BulkheadFull["reason"]): Blocked {
    return Blocked.refuse(bulkheadFull(this.host.name, this.slots.limit, reason))
  }

  private unanswered(): number {
    return this.slots.running - this.openStreams.size
  }

  private updateLimit(): void {
    const from = this.slots.limit
    const to = Math.min(this.fleetShare, this.ownLimit())
    if (to === from) return
    this.host.report({ _tag: "LimitChanged", from, to }, undefined)
    this.slots.setLimit(to)
  }
}
