import type { Core } from "../../internal/kit.ts"
import { Fading } from "./Fading.ts"
import type { Settings } from "./settings.ts"

/** In intervals. By then the demand of an instance that has gone quiet has faded, and its share has moved on. */
const SETTLING = 8
const ROUNDING = 1e-9

/**
 * The part of a ceiling that the other instances are not using. A call that finds this instance's share used up may wait
 * for it, if one limit for the whole fleet would have let it in. Amounts are in slots, or in fractions of a rate limit.
 */
export class Room {
  private readonly core: Core
  private readonly settings: Settings
  /** What this instance's calls would take up now, had none of them waited. */
  private readonly withoutWaiting: Fading
  private size = 0
  private hadEnoughAt = -Infinity

  constructor(core: Core, settings: Settings) {
    this.core = core
    this.settings = settings
    this.withoutWaiting = new Fading(core.timer.now())
  }

  /** `hasEnough` tells whether this instance's fair share is enough for its calls. */
  update({ hasEnough, size }: { readonly hasEnough: boolean; readonly size: number }, now: number): void {
    this.size = size
    if (hasEnough) this.hadEnoughAt = now
  }

  /** Without Redis no share can come. */
  close(): void {
    this.size = 0
  }

  /** Notes a call that did not have to wait. */
  noteStart(amount: number): void {
    this.withoutWaiting.sum += amount
  }

  /** A call takes up its amount for about the time `lasts`. */
  fade(lasts: number, now: number): void {
    this.withoutWaiting.fade(lasts, now)
  }

  /** Whether a call may wait. `present` is what this instance's other calls take up, waiting ones included. */
  admit({ amount, present }: { readonly amount: number; readonly present: number }, now: number): boolean {
    // In an outage a call would wait for a share, and then for its timeout as well.
    const circuit = this.core.breaker?.snapshot(now)
    if (circuit !== undefined && circuit.state !== "Closed" && !circuit.observeOnly) return false
    const left = this.size - amount + ROUNDING
    // Calls pile up while a share is on its way, as they would not at one limit. If none is coming, the pile must not grow.
    const isShareComing = now - this.hadEnoughAt < SETTLING * this.settings.interval
    const fits = present <= left || (isShareComing && this.withoutWaiting.sum <= left)
    if (fits) this.noteStart(amount)
    return fits
  }
}
