import { Struct } from "effect/Schema"
import { AnyDuration, Flag, integer, withDefault } from "../../options/schema.ts"

export const BulkheadOptions = Struct({
  maxConcurrent: integer(1),
  maxQueue: withDefault(integer(0), 0),
  maxWait: withDefault(AnyDuration, 1000),
  adaptive: withDefault(Flag, false)
})
