// How tokens are earned and handed out.
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Policy, Priority, RateLimiter } from "../../src/index.ts"
import { advance, outcome, start, timed } from "../support.ts"

const ok = Effect.succeed("ok")

it.effect("never holds more than its burst, at any rate", () =>
  Effect.gen(function* () {
    const limiter = yield* RateLimiter.make("api", { limit: 1_000_000, burst: 3 })
    yield* advance(1000)
    expect((yield* limiter.snapshot).rateLimit.available).toBe(3)
  })
)

it.effect("earns at the old rate until a new one is set", () =>
  Effect.gen(function* () {
    const limiter = yield* RateLimiter.make("api", { limit: 10, burst: 10 })
    yield* Effect.replicateEffect(limiter.protect(ok), 10)
    yield* advance(500)
    yield* limiter.reconfigure({ rateLimit: { limit: 1000 } })
    expect((yield* limiter.snapshot).rateLimit.available).toBe(5)
  })
)

it.effect("gives the reserve to an important call although lesser ones are waiting", () =>
  Effect.gen(function* () {
    const limiter = yield* RateLimiter.make("api", { limit: 10, maxWait: 1000 })
    const critical = Priority.with(limiter.protect(ok), "critical")
    yield* critical
    yield* Effect.replicateEffect(start(limiter.protect(ok)), 6)
    yield* limiter.reconfigure({ rateLimit: { maxWait: 0 } })
    expect(yield* outcome(critical)).toBe("ok")
  })
)

it.effect("refuses a turn that would come exactly at the deadline", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("api", { rateLimit: { limit: 1, per: 1024, maxWait: 5000 }, deadline: 1024 })
    yield* policy.protect(ok)
    expect(yield* timed(policy.protect(ok))).toMatchObject({ result: "RateLimited", took: 0 })
  })
)
