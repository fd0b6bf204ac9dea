import { either, Struct, withDefault } from "../../options/Option.ts"
import { FiniteDuration, integer, Percent } from "../../options/schema.ts"

export const HedgeOptions = Struct({
  after: either(FiniteDuration, Struct({ percentile: Percent })),
  maxHedges: withDefault(integer(1, 10), 1)
})

export type HedgeConfig = typeof HedgeOptions.Type
