import type { Core } from "../../internal/kit.ts"
import { fading } from "./demand.ts"
import type { Reply } from "./protocol.ts"
import type { Settings } from "./settings.ts"

/** In intervals. By then the demand of an instance that has gone quiet has faded, and its share has moved on. */
export const SETTLING = 8
const ROUNDING = 1e-9

/**
 * This instance's part of a ceiling. A call that finds it used up may wait for more, if one limit for the whole fleet
 * would have let it in. The amounts that calls take up are in slots, or in fractions of a rate limit.
 */
export abstract class Share {
  protected readonly core: Core
  protected readonly settings: Settings
  /** Asks for an exchange ahead of time. */
  protected readonly hurry: () => void
  /** In the units of an `Ask`. `undefined` until Redis has granted one. */
  protected share: number | undefined = undefined
  /** The part of the ceiling that the other instances are not using. Zero without Redis, since no share can come. */
  protected room = 0
  /** When its fair share was last enough for its calls. */
  protected hadEnoughAt = -Infinity
  /** What this instance's calls would take up now, had none of them waited. */
  protected withoutWaiting = 0
  private fadedAt = 0

  constructor(core: Core, settings: Settings, hurry: () => void) {
    this.core = core
    this.settings = settings
    this.hurry = hurry
  }

  abstract take(reply: Reply, now: number): void
  abstract goAlone(): void
  protected abstract equalShare(): number

  splitEqually(step: "shrink" | "grow"): void {
    const equal = this.equalShare()
    this.share = step === "grow" ? equal : Math.min(this.share!, equal)
  }

  /** A call takes up its amount for about the time `lasts`. */
  protected fade(lasts: number, now: number): void {
    this.withoutWaiting *= fading(now - this.fadedAt, lasts)
    this.fadedAt = now
  }

  /** How long a call may wait. `present` is what this instance's other calls take up, waiting ones included. */
  protected waitFor({ amount, present }: { readonly amount: number; readonly present: number }, now: number): number {
    // In an outage a call would wait for a share, and then for its timeout as well.
    const circuit = this.core.breaker?.snapshot(now)
    if (circuit !== undefined && circuit.state !== "Closed" && !circuit.observeOnly) return 0
    const left = this.room - amount + ROUNDING
    // Calls pile up while a share is on its way, as they would not at one limit. If none is coming, the pile must not grow.
    const isShareComing = now - this.hadEnoughAt < SETTLING * this.settings.interval
    const fits = present <= left || (isShareComing && this.withoutWaiting <= left)
    if (!fits) return 0
    this.withoutWaiting += amount
    this.hurry()
    return this.settings.longestWait
  }
}
