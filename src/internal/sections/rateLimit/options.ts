import { optional, Struct } from "effect/Schema"
import { FiniteDuration, FinitePositiveDuration, integer, withDefault } from "../../options/schema.ts"

export const RateOptions = Struct({
  limit: integer(1, 1_000_000_000),
  per: withDefault(FinitePositiveDuration, 1000),
  burst: optional(integer(1, 1_000_000_000)),
  maxCost: optional(integer(1, 1_000_000_000_000)),
  maxWait: withDefault(FiniteDuration, 0)
})
