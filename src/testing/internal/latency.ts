/** A `Latency` option, and the distribution that it decodes to. */
import {
  accepts,
  converted,
  either,
  FiniteDuration,
  FinitePositiveDuration,
  millisOf,
  type Option,
  optional,
  Struct
} from "../../internal/kit.ts"
import type { Uniform } from "./random.ts"
import { anything } from "./schema.ts"

export interface Distribution {
  readonly mean: number
  readonly draw: (random: Uniform) => number
}

/** The 99th percentile of the standard normal distribution. */
const Z99 = 2.326348

export const exponential = (random: Uniform): number => -Math.log(1 - random())

const normal = (random: Uniform): number => Math.sqrt(2 * exponential(random)) * Math.cos(2 * Math.PI * random())

const logNormal = (median: number, p99: number): Distribution => {
  const sigma = Math.log(p99 / median) / Z99
  return { mean: median * Math.exp(sigma ** 2 / 2), draw: (random) => median * Math.exp(sigma * normal(random)) }
}

const oneOf = (samples: ReadonlyArray<number>): Distribution => ({
  mean: samples.reduce((sum, sample) => sum + sample, 0) / samples.length,
  draw: (random) => samples[Math.floor(random() * samples.length)]!
})

export const withTail = (usual: Distribution, tail: Distribution, share: number): Distribution => ({
  mean: usual.mean * (1 - share) + tail.mean * share,
  draw: (random) => (random() < share ? tail : usual).draw(random)
})

const isPause = accepts(FiniteDuration)
const Samples = anything<ReadonlyArray<unknown>>(
  "a list of one or more finite durations",
  (input) => Array.isArray(input) && input.length > 0 && input.every(isPause)
)

const Shape = Struct(
  {
    p50: optional(FinitePositiveDuration),
    p99: optional(FinitePositiveDuration),
    mean: optional(FinitePositiveDuration),
    samples: optional(Samples)
  },
  (latency) => {
    if (!["p50,p99", "mean", "samples"].includes(Object.keys(latency).sort().join()))
      return "a duration, { p50, p99 }, { mean } or { samples }"
    if (Object.values(latency).includes(undefined)) return "a value for each key"
    return latency.p50! > latency.p99! ? { option: "p99", expected: "at least p50" } : undefined
  }
)

export const LatencySchema: Option<Distribution> = either(
  converted(FiniteDuration, (millis) => oneOf([millis])),
  converted(Shape, ({ p50, p99, mean, samples }): Distribution => {
    if (samples !== undefined) return oneOf(samples.map(millisOf))
    return mean === undefined ? logNormal(p50!, p99!) : { mean, draw: (random) => mean * exponential(random) }
  })
)
