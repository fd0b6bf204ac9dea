import { optional, Struct } from "effect/Schema"
import type { Classify } from "../../Options.ts"
import { BreakerOptions } from "../sections/circuitBreaker/options.ts"
import { BulkheadOptions } from "../sections/bulkhead/options.ts"
import { RateOptions } from "../sections/rateLimit/options.ts"
import type { CallConfig } from "../model/CallConfig.ts"
import { ErrorTags, HedgeSchema, RetrySchema, TimeoutSchema } from "../options/call.ts"
import { callback, PositiveDuration, withDefault } from "../options/schema.ts"

/** The one statement of a policy's options and their defaults, wherever they come from. */
export const OptionsSchema = Struct({
  deadline: withDefault(PositiveDuration, Infinity),
  retry: optional(RetrySchema),
  hedge: optional(HedgeSchema),
  circuitBreaker: optional(BreakerOptions),
  rateLimit: optional(RateOptions),
  bulkhead: optional(BulkheadOptions),
  timeout: withDefault(TimeoutSchema, Infinity),
  classify: optional(callback<Classify>()),
  expected: optional(ErrorTags)
})

/** Valid options with the defaults filled in. Times are in milliseconds, and `Infinity` means no limit. */
export type Config = typeof OptionsSchema.Type & CallConfig
