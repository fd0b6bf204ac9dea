/** The options that belong to the call itself. Each section's are in its folder. */
import type { TimeoutConfig } from "../model/CallConfig.ts"
import { DEFAULT_ABANDON_AFTER } from "../time/Stopping.ts"
import { converted, either, leaf, optional, Struct, withDefault } from "./Option.ts"
import { AnyDuration, PositiveDuration } from "./schema.ts"

/** Many promises ignore their signal, and such a one must not make its caller's timeout a second late. */
const DEFAULT_ABANDON_PROMISE_AFTER = 25

const timeoutOf = (duration: number, abandonAfter = DEFAULT_ABANDON_AFTER, forPromise?: number): TimeoutConfig => ({
  duration,
  abandonAfter,
  abandonPromiseAfter: forPromise ?? Math.min(abandonAfter, DEFAULT_ABANDON_PROMISE_AFTER)
})

export const TimeoutSchema = either(
  converted(PositiveDuration, (duration) => timeoutOf(duration)),
  converted(
    Struct({
      duration: PositiveDuration,
      abandonAfter: withDefault(AnyDuration, DEFAULT_ABANDON_AFTER),
      abandonPromiseAfter: optional(AnyDuration)
    }),
    ({ abandonAfter, abandonPromiseAfter, duration }) => timeoutOf(duration, abandonAfter, abandonPromiseAfter)
  )
)

export const ErrorTags = leaf<ReadonlyArray<string>>(
  { kind: "code" },
  'a list of error tags, such as ["NotFound"]',
  (input) => Array.isArray(input) && input.every((tag) => typeof tag === "string")
)
