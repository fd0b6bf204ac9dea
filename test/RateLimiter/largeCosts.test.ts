// A cost of over half of `maxCost` fits only once the smaller calls have all but stopped.
import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Fiber } from "effect"
import { Priority, RateLimiter, Tenant } from "../../src/index.ts"
import { advance, outcome, start, status } from "../support.ts"

type Mark = <A, E>(effect: Effect.Effect<A, E>) => Effect.Effect<A, E>

const high: Mark = (effect) => Priority.with(effect, "high")

const setUp = (maxWait = 0) =>
  Effect.gen(function* () {
    const limiter = yield* RateLimiter.make("model", { limit: 100, maxCost: 1000, per: 1000, maxWait })
    const starts: Array<{ readonly at: number; readonly cost: number }> = []
    const call = (cost: number, wait = false) => {
      const work = Effect.map(Clock.currentTimeMillis, (at) => (starts.push({ at, cost }), "ok"))
      return limiter.protect(work, { cost, wait })
    }
    /** Calls at a steady pace, and collects how each ended. */
    const every = (millis: number, effect: Effect.Effect<unknown, unknown>) => {
      const results: Array<unknown> = []
      const one = start(Effect.map(outcome(effect), (result) => results.push(result)))
      return Effect.as(start(Effect.forever(Effect.andThen(one, Effect.sleep(millis)))), results)
    }
    const costFrom = (from: number) =>
      starts.reduce((sum, { at, cost }) => (at >= from && at < from + 1000 ? sum + cost : sum), 0)
    const mostInOneSecond = () => Math.max(...starts.map(({ at }) => costFrom(at)))
    const startsOf = (wanted: number) => starts.filter(({ cost }) => cost === wanted).map(({ at }) => at)
    return { call, every, limiter, mostInOneSecond, startsOf }
  })

describe.each<[string, Mark]>([
  ["more important calls", high],
  ["a quieter tenant's calls", (effect) => Tenant.with(effect, "quiet")]
])("beside a trickle of %s", (_, mark) => {
  const busy: Mark = (effect) => Tenant.with(effect, "busy")

  it.effect.each([0, 5000])("a call that costs everything gets its turn, within the limit (maxWait %i)", (maxWait) =>
    Effect.gen(function* () {
      const { call, every, mostInOneSecond, startsOf } = yield* setUp(maxWait)
      yield* Effect.replicateEffect(busy(call(100)), 9)
      yield* every(300, mark(call(1)))
      yield* advance(200)
      const large = yield* start(busy(call(1000, true)))
      const behind = yield* start(busy(call(5, true)))
      yield* advance(2000)
      expect(status(large)).toBe("ok")
      yield* advance(1000)
      expect(status(behind)).toBe("ok")
      yield* advance(1000)
      expect(yield* outcome(busy(call(5)))).toBe("ok")
      expect(startsOf(1).at(-1)).toBe(4200)
      expect(mostInOneSecond()).toBe(1000)
    })
  )

  it.effect("a batch of such calls and the trickle take turns", () =>
    Effect.gen(function* () {
      const { call, every, mostInOneSecond, startsOf } = yield* setUp()
      yield* Effect.replicateEffect(start(busy(call(1000, true))), 40)
      yield* advance(50)
      const trickle = yield* every(100, mark(call(1)))
      yield* advance(30_000)
      expect(startsOf(1000).length).toBeGreaterThanOrEqual(10)
      expect(startsOf(1).length / trickle.length).toBeGreaterThan(0.3)
      expect(mostInOneSecond()).toBe(1000)
    })
  )
})

it.effect("holds no important call back for a cost that fits beside them", () =>
  Effect.gen(function* () {
    const { call, every, startsOf } = yield* setUp()
    const trickle = yield* every(300, high(call(1)))
    yield* Effect.replicateEffect(start(call(990, true)), 20)
    yield* advance(9500)
    expect(startsOf(990)).toHaveLength(10)
    expect(new Set(trickle)).toEqual(new Set(["ok"]))
  })
)

it.effect("holds no important call back while they use over half", () =>
  Effect.gen(function* () {
    const { call, every } = yield* setUp()
    const important = yield* every(100, high(call(70)))
    const large = yield* start(call(1000, true))
    yield* advance(10_000)
    expect(status(large)).toBe("running")
    expect(new Set(important)).toEqual(new Set(["ok"]))
  })
)

it.effect("holds nobody back for a call that has left", () =>
  Effect.gen(function* () {
    const { call, every, limiter } = yield* setUp()
    yield* every(300, high(call(1)))
    const large = yield* start(call(1000, true))
    yield* advance(1100)
    expect((yield* limiter.snapshot).rateLimit.availableCost).toBe(0)
    yield* Fiber.interrupt(large)
    expect((yield* limiter.snapshot).rateLimit.availableCost).toBe(997)
  })
)

it.effect("keeps to maxWait, and spends nothing on a call that would start too late", () =>
  Effect.gen(function* () {
    const { call, every } = yield* setUp(1500)
    const trickle = yield* every(300, high(call(1)))
    const large = yield* start(call(1000))
    yield* start(call(5, true))
    yield* advance(1501)
    expect(status(large)).toBe("RateLimited")
    expect(trickle).toEqual(Array(6).fill("ok"))
  })
)
