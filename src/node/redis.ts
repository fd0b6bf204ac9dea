/** A connection to Redis, for `Resilience.make` and `NodeIngress.guard`. It needs the `redis` package, so `/node` leaves it out. */
import * as NodeRedis from "@effect/platform-node/NodeRedis"

/** Takes the options of node-redis's `createClient`, such as `{ url }`. It connects when it is used. */
export const redis: typeof NodeRedis.layer = NodeRedis.layer
