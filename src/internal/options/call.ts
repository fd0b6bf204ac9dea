/** The options of the sections that belong to the whole call. Each gate's options are beside the gate. */
import * as Schedule from "effect/Schedule"
import { optional, Struct, Union } from "effect/Schema"
import { DEFAULT_ABANDON_AFTER } from "../time/abandon.ts"
import { BackoffSchema } from "../sections/retry/backoff.ts"
import {
  AnyDuration,
  callback,
  converted,
  FiniteDuration,
  Flag,
  integer,
  leaf,
  number,
  Percent,
  PositiveDuration,
  withDefault
} from "./schema.ts"

export const BudgetSchema = Struct({
  percent: withDefault(Percent, 20),
  minPerSecond: withDefault(number(0, 1_000_000), 10),
  hardCap: withDefault(Flag, false)
})

const NoBudget = converted(
  leaf({ kind: "false" }, "false or { percent, minPerSecond }", (input) => input === false),
  () => ({ percent: 0, minPerSecond: Infinity })
)

const OwnSchedule = leaf<Schedule.Schedule<unknown>>(
  { kind: "code" },
  "a Schedule or { base, factor, max, jitter }",
  Schedule.isSchedule
)

export const DEFAULT_MAX_RETRY_AFTER = 30_000

export const RetrySchema = Struct({
  maxAttempts: withDefault(integer(1), 3),
  backoff: withDefault(Union([OwnSchedule, BackoffSchema]), {}),
  when: optional(callback<(failure: unknown) => boolean>()),
  maxRetryAfter: withDefault(AnyDuration, DEFAULT_MAX_RETRY_AFTER),
  budget: optional(Union([NoBudget, BudgetSchema]))
})

export const HedgeSchema = Struct({
  after: Union([FiniteDuration, Struct({ percentile: Percent })]),
  maxHedges: withDefault(integer(1, 10), 1)
})

export const TimeoutSchema = Union([
  converted(PositiveDuration, (duration) => ({ duration, abandonAfter: DEFAULT_ABANDON_AFTER })),
  Struct({ duration: PositiveDuration, abandonAfter: withDefault(AnyDuration, DEFAULT_ABANDON_AFTER) })
])

export const ErrorTags = leaf<ReadonlyArray<string>>(
  { kind: "code" },
  'a list of error tags, such as ["NotFound"]',
  (input) => Array.isArray(input) && input.every((tag) => typeof tag === "string")
)
