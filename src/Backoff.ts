/**
 * Schedules for the waits between attempts. They never end by themselves, and every delay is within
 * `[0, max]`. Below, the *ceiling* is `base * factor ** n`, capped at `max`.
 */
import type * as Duration from "effect/Duration"
import type * as Schedule from "effect/Schedule"
import { BackoffSchema } from "./internal/sections/retry/backoff.ts"
import { decodeOrThrow } from "./internal/options/problems.ts"
import type { BackoffOptions, GrowthOptions } from "./Options.ts"

/** `base`, `factor` and `max`. */
export type Options = GrowthOptions

/** A schedule whose output is its delay. Its constructors throw `InvalidOptions` on a bad option. */
export type Backoff = Schedule.Schedule<Duration.Duration>

const make = (options: BackoffOptions): Backoff => decodeOrThrow("Backoff", BackoffSchema, options)

/** The ceiling itself. Clients that failed together retry together, so prefer one of the others. */
export const exponential = (options?: Options): Backoff => make({ ...options, jitter: "none" })

/**
 * Anywhere from zero to the ceiling. It spreads clients the most, and is the `retry` section's default.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Backoff } from "effect-resilience"
 *
 * const schedule = Backoff.fullJitter({ base: "50 millis", max: "2 seconds" })
 * await Effect.runPromise(Effect.retry(Effect.succeed("done"), { schedule, times: 3 }))
 * ```
 */
export const fullJitter = (options?: Options): Backoff => make({ ...options, jitter: "full" })

/** From half the ceiling to the ceiling. */
export const equalJitter = (options?: Options): Backoff => make({ ...options, jitter: "equal" })

/** From `base` to `factor + 1` times the previous delay, so three times by default. */
export const decorrelatedJitter = (options?: Options): Backoff => make({ ...options, jitter: "decorrelated" })

/** The ceiling, give or take `percent` (20 by default). */
export const proportionalJitter = (options?: Options & { readonly percent?: number | undefined }): Backoff => {
  const { percent = 20, ...growth } = options ?? {}
  return make({ ...growth, jitter: { percent } })
}
