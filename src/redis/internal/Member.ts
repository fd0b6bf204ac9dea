import { BreakerGate, BulkheadGate, type Core, RateGate } from "../../internal/kit.ts"
import type { FleetState } from "../../Snapshot.ts"
import { Ceilings } from "./Ceilings.ts"
import { type Grant, keysOf, type Reply, type Request } from "./protocol.ts"
import { RateShare } from "./RateShare.ts"
import type { Settings } from "./settings.ts"
import type { Share } from "./Share.ts"
import { SharedCircuit } from "./SharedCircuit.ts"
import { SlotShare } from "./SlotShare.ts"

/** Rates of attempts are sent as whole numbers for this many seconds, so that sums in Redis stay exact. */
const SECONDS = 1000

/** A share of a rate can be held back for as long as its `per`, and a starting instance does not wait for that. */
const MOST_EXCHANGES_FOR_RATE = 8

/** One policy of one instance, as a member of its fleet. It makes requests and takes replies, and does no I/O. */
export class Member {
  readonly core: Core
  readonly keys: ReadonlyArray<string>
  othersPerSecond: number | undefined = undefined
  /** Whether the last reply gave it enough of its fair shares to start work on. */
  isProvidedFor = false
  private readonly id = crypto.randomUUID()
  private readonly settings: Settings
  private readonly circuit: SharedCircuit | undefined
  private readonly slots: SlotShare | undefined
  private readonly rate: RateShare | undefined
  private readonly shares: ReadonlyArray<Share>
  private readonly ceilings = new Ceilings()
  private standing: FleetState
  private sequence = 0
  private stateCreatedAt = 0
  private heardAt: number | undefined = undefined
  /** Release 0.1.0 keeps its share without Redis, however large, so beside it no share may grow. */
  private allWouldSplit = false

  /** `hurry` asks for an exchange ahead of time. */
  constructor(core: Core, settings: Settings, hurry: () => void) {
    this.core = core
    this.keys = keysOf(settings.prefix, core.name)
    this.settings = settings
    this.circuit = core.gate(BreakerGate) && new SharedCircuit(core, settings, hurry)
    this.slots = core.gate(BulkheadGate) && new SlotShare(core, settings, hurry)
    this.rate = core.gate(RateGate) && new RateShare(core, settings, hurry)
    this.shares = [this.rate, this.slots].filter((share) => share !== undefined)
    this.standing = { connected: false, instances: settings.expectedInstances }
    core.joinFleet(this)
    this.goAlone()
  }

  get state(): FleetState {
    return this.circuit?.hasUnsentOrder ? { ...this.standing, hasUnsentOrder: true } : this.standing
  }

  request(isLast = false): Request {
    const { core, settings } = this
    const now = core.timer.now()
    // Shares that calls still use are left to lapse.
    const leaving = isLast && core.reporter.inFlight + core.reporter.lingering === 0
    return {
      id: this.id,
      sequence: ++this.sequence,
      interval: settings.interval,
      lease: settings.lease,
      stateCreatedAt: this.stateCreatedAt,
      instances: this.standing.instances,
      leaving,
      attempts: Math.round(core.reporter.attemptLatency.peakRate() * SECONDS),
      ceilings: this.ownCeilings(),
      slots: this.slots?.ask(now),
      rate: this.rate?.ask(now),
      tokens: this.rate?.returnTokens(leaving),
      spent: this.rate?.spending(now),
      circuit: this.circuit?.report(now)
    }
  }

  /** Returns the warnings that are due. */
  hear(reply: Reply): ReadonlyArray<string> {
    const { instances, others } = reply
    const now = this.core.timer.now()
    if (this.heardAt === undefined && !reply.rebuilding) this.rate?.dropBurst(now)
    this.heardAt = now
    this.circuit?.hear(reply.circuit!, reply.stateCreatedAt, reply.now, now)
    if (reply.rebuilding) {
      this.goAlone()
      return []
    }
    this.stateCreatedAt = reply.stateCreatedAt
    this.standing = { connected: true, instances }
    this.allWouldSplit = others.members === instances - 1
    // Those that report nothing are taken to be like the rest.
    const perSecond = others.attempts / SECONDS
    const mean = (perSecond + this.core.reporter.attemptLatency.peakRate()) / (others.members + 1)
    this.othersPerSecond = perSecond + mean * Math.max(0, instances - 1 - others.members)
    this.isProvidedFor = isEnough(reply.slots) && (isEnough(reply.rate) || this.sequence > MOST_EXCHANGES_FOR_RATE)
    for (const share of this.shares) share.take(reply, now)
    if (this.slots?.isOutOfSlots) this.standing = { ...this.standing, outOfSlots: true }
    return this.ceilings.compare(this.ownCeilings(), reply.ceilings, now)
  }

  answerIsLate(): void {
    this.slots?.answerIsLate()
  }

  /**
   * Shares that no longer follow demand suit it less and less, so they move to an equal split. Each instance does that by
   * its own clock: large shares shrink after a lease, and small ones grow a lease later, when those calls have ended.
   */
  redisFailed(): void {
    const now = this.core.timer.now()
    const leases = (now - (this.heardAt ?? now)) / this.settings.lease
    if (this.allWouldSplit && leases >= 1) {
      for (const share of this.shares) share.splitEqually(leases >= 2 ? "grow" : "shrink")
    }
    this.goAlone()
  }

  /** Goes on with the local breaker and the shares that it has. */
  goAlone(): void {
    const { core } = this
    this.standing = { connected: false, instances: this.standing.instances }
    this.circuit?.goAlone(core.timer.now())
    for (const share of this.shares) share.goAlone()
  }

  private ownCeilings(): Request["ceilings"] {
    return { ...this.slots?.ceilings(), ...this.rate?.ceilings() }
  }
}

const isEnough = (grant: Grant | undefined): boolean => grant === undefined || grant.share >= grant.fair / 2
