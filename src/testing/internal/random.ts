import * as Effect from "effect/Effect"
import * as Random from "effect/Random"

/** Gives numbers from 0 up to 1. */
export type Uniform = () => number

/** Streams of one seed are independent, so drawing more from one does not change another. */
export const stream = (seed: string | number, name: string): Random.Random =>
  Effect.runSync(Random.withSeed(Random.Random, `${name}:${seed}`))

export const seeded = (seed: string | number, name: string): Uniform => {
  const random = stream(seed, name)
  return () => random.nextDoubleUnsafe()
}
