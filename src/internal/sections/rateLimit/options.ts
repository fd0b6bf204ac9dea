import { optional, Struct, withDefault } from "../../options/Option.ts"
import { FiniteDuration, FinitePositiveDuration, integer } from "../../options/schema.ts"

export const RateOptions = Struct({
  limit: integer(1, 1_000_000_000),
  per: withDefault(FinitePositiveDuration, 1000),
  burst: optional(integer(1, 1_000_000_000)),
  maxCost: optional(integer(1, 1_000_000_000_000)),
  maxWait: withDefault(FiniteDuration, 0)
})
