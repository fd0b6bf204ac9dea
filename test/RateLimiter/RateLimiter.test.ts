import { expect, it } from "@effect/vitest"
import { Duration, Effect, Fiber } from "effect"
import { Deadline, Policy, Priority, RateLimiter } from "../../src/index.ts"
import { advance, outcome, scripted, start, status, timed } from "../support.ts"

const ok = Effect.succeed("ok")
const burst = <A, E>(calls: number, call: Effect.Effect<A, E>) => Effect.replicateEffect(start(call), calls)
const succeeded = (fibers: Array<Fiber.Fiber<unknown, unknown>>) => fibers.filter((f) => status(f) === "ok").length

it.effect("allows a burst, then refuses with the time until the next token, and runs up no debt", () =>
  Effect.gen(function* () {
    const limiter = yield* RateLimiter.make("api", { limit: 10, burst: 10 })
    expect(succeeded(yield* burst(1000, limiter.protect(ok)))).toBe(10)
    yield* advance(30)
    expect(yield* Effect.flip(limiter.protect(ok))).toMatchObject({
      _tag: "RateLimited",
      retryAfter: Duration.millis(70)
    })
    yield* advance(70)
    expect(succeeded(yield* burst(5, limiter.protect(ok)))).toBe(1)
    yield* advance(3_600_000)
    expect(succeeded(yield* burst(50, limiter.protect(ok)))).toBe(10)
  })
)

it.effect("spaces waiters out in order, and refuses at once those whose turn is beyond maxWait", () =>
  Effect.gen(function* () {
    const limiter = yield* RateLimiter.make("api", { limit: 600, per: "1 minute", burst: 1, maxWait: 300 })
    const { call, starts } = scripted(ok)
    const calls = yield* burst(6, limiter.protect(call))
    expect(calls.map(status)).toEqual(["ok", "running", "running", "running", "RateLimited", "RateLimited"])
    expect((yield* limiter.snapshot).rateLimit).toEqual({ available: 0, queued: 3 })
    yield* advance(1000)
    expect(starts).toEqual([0, 100, 200, 300])
  })
)

it.effect("gives an interrupted waiter's turn to the next", () =>
  Effect.gen(function* () {
    const limiter = yield* RateLimiter.make("api", { limit: 10, burst: 1, maxWait: 1000 })
    const { call, starts } = scripted(ok)
    const calls = yield* burst(3, limiter.protect(call))
    yield* advance(50)
    yield* Fiber.interrupt(calls[1]!)
    yield* advance(1000)
    expect(starts).toEqual([0, 100])
  })
)

it.effect("refuses at once a wait that would not fit the deadline, its own or the caller's", () =>
  Effect.gen(function* () {
    const rateLimit = { limit: 1, maxWait: 5000 }
    const own = yield* Policy.make("api", { rateLimit, deadline: 500 })
    const bare = yield* RateLimiter.make("api", rateLimit)
    for (const call of [own.protect(ok), Deadline.within(bare.protect(ok), 500)]) {
      yield* call
      expect(yield* timed(call)).toMatchObject({ result: "RateLimited", took: 0 })
    }
  })
)

it.effect("takes no token from a call that the bulkhead or the breaker refuses", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("api", {
      rateLimit: { limit: 5 },
      bulkhead: { maxConcurrent: 1 },
      circuitBreaker: { slowCall: 1000 }
    })
    expect(new Set((yield* burst(20, policy.protect(Effect.never))).map(status))).toEqual(
      new Set(["running", "BulkheadFull"])
    )
    yield* policy.circuit.forceOpen
    yield* burst(20, policy.protect(ok))
    expect((yield* policy.snapshot).rateLimit.available).toBe(4)
  })
)

it.effect("keeps half the burst for more important callers, only while there are some", () =>
  Effect.gen(function* () {
    const limiter = yield* RateLimiter.make("api", { limit: 10 })
    const critical = Priority.with(limiter.protect(ok), "critical")
    yield* critical
    expect(succeeded(yield* burst(20, limiter.protect(ok)))).toBe(4)
    expect(succeeded(yield* burst(20, critical))).toBe(5)
    yield* advance(1000)
    expect(succeeded(yield* burst(20, limiter.protect(ok)))).toBe(10)
  })
)

it.effect("lets an important caller pass waiters, whose wait stays bounded", () =>
  Effect.gen(function* () {
    const limiter = yield* RateLimiter.make("api", { limit: 10, burst: 1, maxWait: 150 })
    const [, normal] = yield* burst(2, limiter.protect(ok))
    const critical = yield* start(Priority.with(limiter.protect(ok), "critical"))
    yield* advance(151)
    expect([status(critical), status(normal!)]).toEqual(["ok", "RateLimited"])
  })
)

it.effect("applies a new rate to those who are waiting, and grants no fresh burst", () =>
  Effect.gen(function* () {
    const limiter = yield* RateLimiter.make("api", { limit: 1, burst: 1, maxWait: 5000 })
    const { call, starts } = scripted(ok)
    yield* burst(2, limiter.protect(call))
    yield* limiter.reconfigure({ rateLimit: { limit: 10, maxWait: 0 } })
    expect(yield* outcome(limiter.protect(call))).toBe("RateLimited")
    yield* advance(1000)
    expect(starts).toEqual([0, 100])
  })
)

it.effect("lets no more than its burst start together after a wait in the bulkhead's queue", () =>
  Effect.gen(function* () {
    const bulkhead = { maxConcurrent: 1, maxQueue: 4, maxWait: 5000 }
    const policy = yield* Policy.make("api", { rateLimit: { limit: 10, burst: 2 }, bulkhead })
    yield* start(policy.protect(Effect.sleep(1000)))
    const { call, starts } = scripted(ok)
    for (let round = 0; round < 10; round++) yield* Effect.andThen(start(policy.protect(call)), advance(100))
    expect(starts).toEqual([1000, 1000])
  })
)

it.effect("does not spend one full bulkhead's refusal on every waiter", () =>
  Effect.gen(function* () {
    const rateLimit = { limit: 10, burst: 1, maxWait: 1000 }
    const policy = yield* Policy.make("api", { rateLimit, bulkhead: { maxConcurrent: 1 } })
    yield* start(policy.protect(Effect.sleep(150)))
    const calls = yield* burst(3, policy.protect(ok))
    yield* advance(300)
    expect(calls.map(status)).toEqual(["BulkheadFull", "ok", "ok"])
  })
)
