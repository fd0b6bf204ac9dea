import { Struct, Union } from "effect/Schema"
import { FiniteDuration, integer, Percent, withDefault } from "../../options/schema.ts"

export const HedgeOptions = Struct({
  after: Union([FiniteDuration, Struct({ percentile: Percent })]),
  maxHedges: withDefault(integer(1, 10), 1)
})

export type HedgeConfig = typeof HedgeOptions.Type
