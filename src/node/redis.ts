/** A connection to Redis, for `Resilience.make` and `NodeIngress.guard`. It needs the `redis` package, so `/node` leaves it out. */
import * as NodeRedis from "@effect/platform-node/NodeRedis"

/**
 * Takes the options of node-redis's `createClient`, such as `{ url }`. It connects when it is used.
 *
 * @example
 * ```ts
 * import { redis } from "effect-resilience/node/redis"
 * import { Resilience } from "effect-resilience/promise"
 *
 * const start = (url: string) =>
 *   Resilience.make(
 *     { stock: { circuitBreaker: {} } },
 *     { fleet: { policies: ["stock"], redis: redis({ url }), prefix: "shop:production", expectedInstances: 4 } }
 *   )
 * ```
 */
export const redis: typeof NodeRedis.layer = NodeRedis.layer
