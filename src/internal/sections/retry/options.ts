import * as Schedule from "effect/Schedule"
import { converted, either, leaf, optional, Struct, withDefault } from "../../options/Option.ts"
import { AnyDuration, callback, Flag, integer, number, Percent } from "../../options/schema.ts"
import { BackoffSchema } from "./backoff.ts"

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

/** Quotas last up to an hour. */
const DEFAULT_MAX_RETRY_AFTER_IF_WAITING = 3_600_000

export const RetryOptions = converted(
  Struct({
    maxAttempts: withDefault(integer(1), 3),
    maxAttemptsAtConflict: optional(integer(1)),
    backoff: withDefault(either(OwnSchedule, BackoffSchema), {}),
    when: optional(callback<(failure: unknown) => boolean>()),
    maxRetryAfter: withDefault(AnyDuration, DEFAULT_MAX_RETRY_AFTER),
    maxRetryAfterIfWaiting: optional(AnyDuration),
    budget: withDefault(either(NoBudget, BudgetSchema), {})
  }),
  ({ maxAttemptsAtConflict, maxRetryAfterIfWaiting, ...rest }) => ({
    ...rest,
    // Whoever has just won a row goes straight on to its next transaction, so the losers often meet it again.
    // More attempts cost the database little, and the backoff spreads them out.
    maxAttemptsAtConflict: maxAttemptsAtConflict ?? (rest.maxAttempts === 1 ? 1 : 2 * rest.maxAttempts),
    maxRetryAfterIfWaiting: maxRetryAfterIfWaiting ?? Math.max(rest.maxRetryAfter, DEFAULT_MAX_RETRY_AFTER_IF_WAITING)
  })
)

export type RetryConfig = typeof RetryOptions.Type
