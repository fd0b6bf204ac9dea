import type { ProviderQuota } from "./ProviderQuota.ts"
import { RATE_ROUNDING } from "./rateRounding.ts"
import { SlidingTotal } from "./SlidingTotal.ts"
import { TokenBucket } from "./TokenBucket.ts"

/** Times are in milliseconds. */
export interface RateConfig {
  readonly limit: number
  readonly per: number
  readonly burst?: number | undefined
  readonly maxCost?: number | undefined
  readonly maxWait: number
}

/** All that a rate limit has counted. It is small, since a keyed policy keeps one for each of very many keys. */
export class Meters {
  starts: TokenBucket | SlidingTotal
  costs: SlidingTotal | undefined = undefined
  provider: ProviderQuota | undefined = undefined

  constructor(config: RateConfig, now: number) {
    this.starts = meterFor(config)
    this.configure(config, 1, now)
  }

  /** `share` is the fraction of the limits that this instance may use. */
  configure(config: RateConfig, share: number, now: number): void {
    const { burst, limit, maxCost, per } = config
    const changesKind = this.starts instanceof TokenBucket !== (burst !== undefined)
    const left = changesKind ? this.starts.available(now) : Infinity
    if (changesKind) this.starts = meterFor(config)
    const { starts } = this
    if (starts instanceof TokenBucket) starts.resize(Math.max(1, burst! * share), (limit * share) / per, now)
    else {
      // A share of 1.5 calls a second is two calls in each four thirds of a second. A shorter span could hold two bursts.
      const calls = Math.max(1, Math.ceil(limit * share - RATE_ROUNDING))
      // What was started under a larger share counts for one `per`, neither more nor less.
      starts.resize(calls, starts.spent(now) > calls ? per : per * (calls / (limit * share)))
    }
    if (changesKind) starts.keepAtMost(Math.max(0, left), now)
    this.costs = maxCost === undefined ? undefined : (this.costs ?? new SlidingTotal())
    this.costs?.resize(maxCost! * share, per, maxCost)
  }

  /** From now on they are kept in less memory, and less exactly. */
  coarsen(): void {
    for (const meter of [this.starts, this.costs]) if (meter instanceof SlidingTotal) meter.isCoarse = true
  }

  /** How long until they are as good as new. */
  keepFor(now: number): number {
    const { costs, provider, starts } = this
    return Math.max(
      starts.timeUntil(starts.capacity, now),
      costs?.timeUntil(costs.capacity, now) ?? 0,
      provider?.timeUntil(0, 0, 0, now) ?? 0
    )
  }
}

const meterFor = ({ burst }: RateConfig): Meters["starts"] =>
  burst === undefined ? new SlidingTotal() : new TokenBucket()
