import type { Config } from "../config/Config.ts"
import type { Core } from "../policy/Core.ts"
import { type Meters, RateLimit, timeUntilRested } from "../sections/rateLimit/machines/RateLimit.ts"
import { SlidingTotal } from "../sections/rateLimit/machines/SlidingTotal.ts"
import { RateGate } from "../sections/rateLimit/RateGate.ts"

/** What a key has in place of a core, which is over ten times the size: only what its rate limit has counted. */
export class Dormant {
  readonly config: Config
  readonly starts: Meters["starts"] | undefined
  readonly costs: Meters["costs"]
  readonly provider: Meters["provider"]

  /** For a new key, or for one that was dormant under another config. */
  static under(config: Config, now: number, before?: Dormant): Dormant {
    const limit = config.rateLimit && new RateLimit(config.rateLimit, now)
    if (before?.hasMeters()) limit!.adopt(before, now)
    return new Dormant(config, limit?.handOver(now))
  }

  /** The core must have no calls, and is of no more use. Nothing if its circuit is holding calls back. */
  static of(core: Core, now: number): Dormant | undefined {
    if ((core.breaker?.keepFor(now) ?? 0) > 0) return undefined
    return new Dormant(core.config, core.gate(RateGate)?.limit.handOver(now))
  }

  private constructor(config: Config, meters: Meters | undefined) {
    this.config = config
    this.starts = meters?.starts
    this.costs = meters?.costs
    this.provider = meters?.provider
  }

  /** From now on its rate limit is kept in less memory, and less exactly. */
  coarsen(): void {
    for (const meter of [this.starts, this.costs]) if (meter instanceof SlidingTotal) meter.isCoarse = true
  }

  keepFor(now: number): number {
    return this.hasMeters() ? timeUntilRested(this, now) : 0
  }

  /** `core` must be new. */
  wakeInto(core: Core, now: number): void {
    if (this.hasMeters()) core.gate(RateGate)!.limit.adopt(this, now)
  }

  private hasMeters(): this is Meters {
    return this.starts !== undefined
  }
}
