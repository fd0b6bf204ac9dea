/** Where a balancer that only observes sends its calls. */
import { bulkheadFull } from "../model/errors.ts"
import type { Essentials } from "../observing/Observer.ts"
import { forcedOnly } from "../policy/Core.ts"
import { Blocked, type Gate } from "../runner/Gate.ts"
import type { Endpoint } from "./Endpoint.ts"
import type { Pool } from "./Pool.ts"
import { Trail } from "./Trail.ts"

const isForcedOpen = ({ core: { breaker } }: Endpoint, now: number): boolean => breaker?.isForcedOpen(now) === true

/** It chooses endpoints as ever. A call that it would have refused or queued goes to each of the others in turn. */
export const whileObserving = (pool: Pool, shadowGate: Gate): Essentials => {
  let turn = 0
  const inTurn = (now: number): Endpoint => {
    const allowed = pool.endpoints().filter((endpoint) => !isForcedOpen(endpoint, now))
    const firstTier = allowed.reduce((first, { tier }) => Math.min(first, tier), Infinity)
    const candidates = allowed.filter(({ tier }) => tier === firstTier)
    return candidates[turn++ % candidates.length]!
  }
  return {
    shadowGate,
    gate: {
      admit: (applicant, _, now) => {
        if (pool.size === 0) return Blocked.refuse(bulkheadFull(pool.name, 0, "noEndpoints"))
        if (pool.has((endpoint) => !isForcedOpen(endpoint, now))) return true
        return forcedOnly(pool.endpoints()[0]!.core.breaker!).admit(applicant, undefined, now)
      }
    },
    steering: {
      newTrail: () => new Trail(pool.rotation),
      send: (real, shadow, now) => ((real as Trail).latest = (shadow as Trail).latest ?? inTurn(now))
    }
  }
}
