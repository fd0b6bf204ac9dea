import * as Layer from "effect/Layer"
import {
  accepts,
  decodeOrThrow,
  duration,
  FinitePositiveDuration,
  integer,
  leaf,
  optional,
  Percent,
  SourceSchema,
  Struct,
  withDefault
} from "../../internal/kit.ts"

/** Valid options with the defaults filled in. Times are in milliseconds. */
export interface Settings {
  readonly prefix: string
  readonly interval: number
  /** As kept in Redis. It is shorter than the option by the time that the others need to pick a share up. */
  readonly lease: number
  /** How long Redis has to connect or to answer. */
  readonly timeout: number
  /** An answer that takes longer than this is late. */
  readonly lateAfter: number
  /** The longest that a call waits for a larger share. */
  readonly longestWait: number
  readonly quorumPercent: number
  readonly expectedInstances: number
}

/** In intervals: one instance asks, another lets go and says so, and the first picks the share up. */
const HANDOVER = 4
/** However long the interval. */
const LONGEST_WAIT = 1000

const FleetSchema = Struct(
  {
    policies: leaf(
      { kind: "code" },
      "a list of one or more policies",
      (input) => Array.isArray(input) && input.length > 0 && input.every(accepts(SourceSchema))
    ),
    redis: leaf({ kind: "code" }, "a Layer that provides Redis", Layer.isLayer),
    prefix: leaf<string>(
      { kind: "code" },
      `1 to 100 letters, digits or any of _ . : - that name this service and environment, such as "shop:production" (a fleet that began on 0.1.0 with no prefix has "resilience")`,
      (input) => typeof input === "string" && /^[\w.:-]{1,100}$/.test(input)
    ),
    interval: withDefault(
      duration("a duration from 10 ms to 1 minute", (millis) => millis >= 10 && millis <= 60_000),
      "250 millis"
    ),
    lease: optional(FinitePositiveDuration),
    quorumPercent: withDefault(Percent, 50),
    expectedInstances: integer(1)
  },
  ({ interval, lease }) =>
    lease !== undefined && (lease < 10 * interval || lease > 3_600_000)
      ? { option: "lease", expected: "from ten times the interval to 1 hour" }
      : undefined
)

export const settingsOf = (options: unknown): Settings => {
  const {
    expectedInstances,
    interval,
    lease: asked = 20 * interval,
    prefix,
    quorumPercent
  } = decodeOrThrow("Fleet", FleetSchema, options)
  const lease = Math.floor(asked - 2 * interval)
  return {
    prefix,
    interval,
    lease,
    timeout: lease / 3,
    lateAfter: lease / 18,
    longestWait: Math.min(HANDOVER * interval, LONGEST_WAIT),
    quorumPercent,
    expectedInstances
  }
}
