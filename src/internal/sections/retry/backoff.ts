import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import { converted, either, oneOf, optional, Struct, withDefault } from "../../options/Option.ts"
import { baseWithinMax, FiniteDuration, number, Percent } from "../../options/schema.ts"

const JITTERS = ["full", "equal", "decorrelated", "none"] as const
const Jitter = oneOf(JITTERS, `"${JITTERS.join('", "')}" or { percent }`)

// `base` and `max` get their defaults after the check, so that a `max` alone may be below the default `base`.
export const GrowthSchema = converted(
  Struct(
    {
      base: optional(FiniteDuration),
      factor: withDefault(number(1, 1000), 2),
      max: optional(FiniteDuration),
      jitter: withDefault(either(Jitter, Struct({ percent: Percent })), "full")
    },
    baseWithinMax
  ),
  ({ base = 100, max = Math.max(base, 10_000), ...rest }) => ({ ...rest, base: Math.min(base, max), max })
)

const scheduleOf = ({ base, factor, jitter, max }: typeof GrowthSchema.Type): Schedule.Schedule<Duration.Duration> => {
  /** Ranges are cut to `max` before the draw. Cutting after it would put many clients on exactly `max`. */
  const range = (ceiling: number, previous: number): readonly [number, number] => {
    if (jitter === "full") return [0, ceiling]
    if (jitter === "equal") return [ceiling / 2, ceiling]
    if (jitter === "none") return [ceiling, ceiling]
    if (jitter === "decorrelated") return [base, Math.min(max, previous * (factor + 1))]
    return [ceiling * (1 - jitter.percent / 100), Math.min(max, ceiling * (1 + jitter.percent / 100))]
  }

  return Schedule.fromStep(
    Effect.sync(() => {
      let ceiling = base
      let previous = ceiling
      return () =>
        Effect.map(Random.next, (draw): [Duration.Duration, Duration.Duration] => {
          const [low, high] = range(ceiling, previous)
          ceiling = Math.min(max, ceiling * factor)
          previous = low + draw * (high - low)
          const delay = Duration.millis(previous)
          return [delay, delay]
        })
    })
  )
}

export const BackoffSchema = converted(GrowthSchema, scheduleOf)
