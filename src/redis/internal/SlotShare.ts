import { BulkheadGate, type Core } from "../../internal/kit.ts"
import type { Ask, Reply, Request } from "./protocol.ts"
import type { Settings } from "./settings.ts"
import { Share } from "./Share.ts"
import { SlotDemand } from "./SlotDemand.ts"

/** In intervals. Where there is not a slot each, a holder keeps one for a turn and then stands back for a rest. */
const TURN = 8
const REST = 3
/** As a part of the time. */
const SELDOM = 0.75

/** This instance's part of a bulkhead. */
export class SlotShare extends Share {
  /** Whether the fleet is full, or has less for this instance than its calls need. */
  isOutOfSlots = false
  private readonly slots: BulkheadGate
  private readonly demand: SlotDemand
  /** Slots that no instance held at the last exchange. */
  private free = 0
  /** Calls running or waiting at the last exchange. */
  private earlierPresent = 0
  private needs = 0
  private turnEndsAt = Infinity
  private restsUntil = -Infinity

  constructor(core: Core, settings: Settings, hurry: () => void) {
    super(core, settings, hurry)
    this.demand = new SlotDemand(core, settings.interval)
    this.slots = core.gate(BulkheadGate)!
    this.slots.onAsk = (gotOne, now) => this.asked(gotOne, now)
  }

  ceilings(): Request["ceilings"] {
    return { maxConcurrent: this.slots.snapshot().maxConcurrent }
  }

  ask(now: number): Ask {
    const { maxConcurrent: ceiling, queued, running } = this.slots.snapshot()
    const present = running + queued
    const { needs, wants } = this.demand.measure({ queued, running }, now)
    // An early exchange comes at a peak, which will be over before the others hear of it.
    const uses = Math.min(present, this.earlierPresent, Math.max(running, Math.round(needs)))
    this.needs = needs
    this.earlierPresent = present
    // With less than a slot each, one that is seldom used goes back at once, and is fetched again when a call comes.
    const givesBack =
      present === 0 && needs < SELDOM && ceiling < this.core.fleet!.instances && this.core.fleet!.connected
    if (givesBack) this.slots.setShare((this.share = 0))
    const standsBack = givesBack || now < this.restsUntil
    const { share = 0 } = this
    return {
      ceiling,
      wants: standsBack ? 0 : Math.min(wants, this.slots.ownLimit()),
      share,
      holds: Math.max(share, running),
      uses
    }
  }

  take({ others, slots }: Reply, now: number): void {
    const { ceiling, crowded, fair, free, share } = slots!
    const { interval } = this.settings
    this.turnEndsAt = crowded && share > 0 ? Math.min(this.turnEndsAt, now + TURN * interval) : Infinity
    if (now >= this.turnEndsAt) this.restsUntil = now + REST * interval
    // Others are waiting for these slots, and get them only once Redis has heard that they were given up.
    if (share < (this.share ?? 0) && free === 0) this.hurry()
    this.share = share
    this.free = free
    this.room = ceiling - others.slots
    if (fair >= this.needs) this.hadEnoughAt = now
    this.isOutOfSlots = fair < this.needs || this.slots.snapshot().running >= this.room
    this.slots.setShare(share)
  }

  /** With no slot here and one free in the fleet, only Redis's silence is turning calls away. */
  answerIsLate(): void {
    if (this.share === 0 && this.free > 0) this.goAlone()
  }

  /** Never zero, or calls would fail because Redis is away. */
  goAlone(): void {
    const guess = Math.floor(this.slots.snapshot().maxConcurrent / this.settings.expectedInstances)
    this.free = 0
    this.room = 0
    this.slots.setShare(Math.max(1, this.share ?? guess))
  }

  protected equalShare(): number {
    return Math.floor(this.slots.snapshot().maxConcurrent / this.core.fleet!.instances)
  }

  /** Returns how long a call that got no slot may wait for one. */
  private asked(gotOne: boolean, now: number): number {
    this.demand.noteCall()
    this.fade(this.demand.latency ?? Infinity, now)
    if (gotOne) {
      this.withoutWaiting++
      return 0
    }
    const { limit, queued, running } = this.slots.snapshot()
    // A larger share is no use to an instance that its own ceiling or adaptive limit holds back.
    return limit >= this.slots.ownLimit() ? 0 : this.waitFor({ amount: 1, present: running + queued }, now)
  }
}
