import type { Config } from "../config/Config.ts"
import type { Core } from "../policy/Core.ts"
import { type Meters, RateLimit, timeUntilRested } from "../sections/rateLimit/machines/RateLimit.ts"
import { RateGate } from "../sections/rateLimit/RateGate.ts"

/** What a key has in place of a core, which is over ten times the size: only what its rate limit has counted. */
export class Dormant {
  readonly config: Config
  readonly meters: Meters | undefined

  /** For a new key, or with the meters that a key had under another config. */
  static under(config: Config, now: number, meters?: Meters): Dormant {
    const limit = config.rateLimit && new RateLimit(config.rateLimit, now)
    if (meters !== undefined) limit!.adopt(meters, config.rateLimit!, now)
    return new Dormant(config, limit?.handOver(now))
  }

  /** The core must have no calls, and is of no more use. Nothing if its circuit is holding calls back. */
  static of(core: Core, now: number): Dormant | undefined {
    if ((core.breaker?.keepFor(now) ?? 0) > 0) return undefined
    return new Dormant(core.config, core.gate(RateGate)?.limit.handOver(now))
  }

  private constructor(config: Config, meters: Meters | undefined) {
    this.config = config
    this.meters = meters
  }

  keepFor(now: number): number {
    return this.meters === undefined ? 0 : timeUntilRested(this.meters, now)
  }

  /** `core` must be new. */
  wakeInto(core: Core, now: number): void {
    core.gate(RateGate)?.limit.adopt(this.meters!, core.config.rateLimit!, now)
  }
}
