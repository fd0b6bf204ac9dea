// What observing and a recording say of a policy, beside what it then does in the same world.
import { Effect, Random } from "effect"
import { Policy, Traffic } from "../src/index.ts"
import { Simulation } from "../src/testing/index.ts"
import { idempotent } from "./support.ts"
import { live, type World } from "./world.ts"

export const CANDIDATES = {
  limits: { bulkhead: { maxConcurrent: 10 }, rateLimit: { limit: 70, per: 1000 }, timeout: 500 },
  "a breaker": { circuitBreaker: {}, bulkhead: { maxConcurrent: 20 }, deadline: 500 },
  "a queue and retries": { retry: {}, circuitBreaker: {}, bulkhead: { maxConcurrent: 20, maxQueue: 40 }, timeout: 500 },
  "an adaptive limit and hedges": {
    bulkhead: { maxConcurrent: 50, adaptive: true },
    hedge: { after: 100 },
    timeout: 1000
  }
} satisfies Record<string, Policy.Options>

export const under = (world: World, options: Policy.Options, seed = 1) =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", options)
    const recorder = yield* Traffic.record(policy)
    const lived = yield* live(world, (work) => policy.protect(work, idempotent), seed)
    return { ...(yield* policy.snapshot).totals, ...lived, recording: yield* recorder.recording }
  }).pipe(Effect.scoped, Random.withSeed(seed))

/** The percentage of calls that succeed under each candidate. */
export const predictions = (world: World, seed: number) =>
  Effect.gen(function* () {
    const { recording } = yield* under(world, { timeout: 100, observeOnly: true }, seed)
    const reports = yield* Simulation.compare(CANDIDATES, { recording: JSON.stringify(recording), seed })
    return yield* Effect.forEach(Object.entries(CANDIDATES), ([candidate, options]) =>
      Effect.map(under(world, options, seed), ({ successPercent }) => ({
        candidate,
        predicted: reports[candidate as keyof typeof CANDIDATES].totals.successPercent,
        real: successPercent
      }))
    )
  })
