import { Struct, withDefault } from "../../options/Option.ts"
import { AnyDuration, Flag, integer } from "../../options/schema.ts"

export const BulkheadOptions = Struct({
  maxConcurrent: integer(1),
  maxQueue: withDefault(integer(0), 0),
  maxWait: withDefault(AnyDuration, 1000),
  adaptive: withDefault(Flag, false)
})
