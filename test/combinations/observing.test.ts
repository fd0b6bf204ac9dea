// A policy that only observes, against no policy and against the same policy acting, in the same world.
import { expect, it } from "@effect/vitest"
import { Effect, identity, Random } from "effect"
import { Policy } from "../../src/index.ts"
import { idempotent } from "../support.ts"
import { live, type World, WORLDS } from "../world.ts"

const POLICIES = {
  limits: { bulkhead: { maxConcurrent: 10 }, rateLimit: { limit: 70, per: 1000 }, timeout: 500 },
  "a breaker": { circuitBreaker: {}, bulkhead: { maxConcurrent: 20 }, deadline: 500 },
  "a queue and retries": { retry: {}, circuitBreaker: {}, bulkhead: { maxConcurrent: 20, maxQueue: 40 }, timeout: 500 }
}

const sum = (counts: object) => Object.values(counts).reduce((a, b) => a + b)

const under = (world: World, options: Policy.Options) =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", options)
    const { calls } = yield* live(world, (work) => policy.protect(work, idempotent))
    return { ...(yield* policy.snapshot).totals, calls }
  }).pipe(Random.withSeed(1))

it.effect.each(Object.keys(WORLDS) as Array<keyof typeof WORLDS>)("counts what acting does, in %s", (name) =>
  Effect.gen(function* () {
    const bare = yield* live(WORLDS[name], identity)
    for (const [label, options] of Object.entries(POLICIES)) {
      const acted = yield* under(WORLDS[name], options)
      const observed = yield* under(WORLDS[name], { ...options, observeOnly: true })
      expect(observed.calls).toEqual(bare.calls)
      // A later attempt meets other luck than the one that stands in for it, so those counts agree only on the whole.
      const allowed = "retry" in options ? bare.calls.length / 50 : 0
      expect(Math.abs(sum(observed.wouldRefuse) - sum(acted.refusals)), label).toBeLessThanOrEqual(allowed)
      expect(Math.abs(sum(observed.wouldTimeOut) - sum(acted.timeouts)), label).toBeLessThanOrEqual(allowed)
    }
  })
)
