// Calls with `wait: true`.
import { describe, expect, it, vi } from "@effect/vitest"
import { Clock, Duration, Effect, Fiber, Logger, Metric, Stream } from "effect"
import { Balancer, Deadline, KeyedPolicy, Policy, Priority } from "../../src/index.ts"
import { BreakerGate, coreOf, troubledParts } from "../../src/internal/kit.ts"
import { TestPolicy } from "../../src/testing/index.ts"
import { advance, outcome, scripted, seeded, start, status, timed } from "../support.ts"

const wait = { wait: true } as const
const ok = Effect.succeed("ok")
const range = (length: number) => Array.from({ length }, (_, index) => index)
const quietly = Effect.provide(Logger.layer([]))

const gates = {
  bulkhead: { bulkhead: { maxConcurrent: 3 } },
  "strict limit": { rateLimit: { limit: 70 } },
  bucket: { rateLimit: { limit: 100, burst: 5 } },
  circuit: { circuitBreaker: {} },
  all: { circuitBreaker: {}, rateLimit: { limit: 70 }, bulkhead: { maxConcurrent: 3, adaptive: true } }
}
const shapes = Object.keys(gates).flatMap((name) => [undefined, 1000].map((timeout) => ({ name, timeout })))

it.effect.each(shapes)("starts all in order, and refuses none: $name, timeout $timeout", ({ name, timeout }) =>
  Effect.gen(function* () {
    const random = seeded(1)
    const policy = yield* Policy.make("p", { ...(gates[name] as typeof gates.all), timeout })
    const started: Array<number> = []
    const work = (index: number) =>
      Effect.suspend(() => (started.push(index), random() < 0.5 ? ok : Effect.delay(ok, random() * 20)))
    if (policy.circuit) yield* policy.circuit.forceOpen
    const calls = yield* Effect.forEach(range(300), (index) => start(policy.protect(work(index), wait)))
    if (policy.circuit) yield* policy.circuit.reset
    for (let step = 0; step < 100; step++) yield* advance(100)
    expect(started).toEqual(range(300))
    expect(new Set(calls.map(status))).toEqual(new Set(["ok"]))
    const { inFlight, totals } = yield* policy.snapshot
    expect([inFlight, totals.refusals]).toEqual([0, { BulkheadFull: 0, CircuitOpen: 0, RateLimited: 0 }])
  }).pipe(quietly)
)

it.effect("lets thousands through at once in order, with a flat stack", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { bulkhead: { maxConcurrent: 1 } })
    const blocker = yield* start(policy.protect(Effect.never))
    const started: Array<number> = []
    const calls = yield* Effect.forEach(range(20_000), (index) =>
      start(
        policy.protect(
          Effect.sync(() => started.push(index)),
          wait
        )
      )
    )
    expect((yield* policy.snapshot).bulkhead.queued).toBe(1)
    yield* Fiber.interrupt(blocker)
    yield* Fiber.joinAll(calls)
    expect(started.every((value, index) => value === index) && started.length).toBe(20_000)
  })
)

it.effect("asks an open circuit no more often for many waiters than for one", () =>
  Effect.gen(function* () {
    const asksBy = Effect.fnUntraced(function* (waiters: number) {
      const policy = yield* Policy.make("p", { circuitBreaker: { window: { calls: 1 }, openFor: "1 minute" } })
      yield* outcome(policy.protect(Effect.fail("down")))
      const gate = coreOf(policy)!.gate(BreakerGate)!
      const admit = gate.admit.bind(gate)
      let asks = 0
      gate.admit = (...args) => (asks++, admit(...args))
      const calls = yield* Effect.replicateEffect(start(policy.protect(ok, wait)), waiters)
      yield* advance(59_999)
      const whileOpen = asks
      yield* advance(1)
      yield* Fiber.joinAll(calls)
      return whileOpen
    })
    expect([yield* asksBy(1), yield* asksBy(1000)]).toEqual([1, 1])
  }).pipe(quietly)
)

it.effect("asks once more when it is woken, so that its demand is not counted many times over", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { circuitBreaker: { window: { calls: 1 }, openFor: "1 minute" } })
    yield* outcome(policy.protect(Effect.fail("down")))
    yield* start(policy.protect(ok, wait))
    const admit = vi.spyOn(coreOf(policy)!.gate(BreakerGate)!, "admit")
    yield* policy.reconfigure({ circuitBreaker: { failurePercent: 60 } })
    yield* advance(1000)
    expect(admit).toHaveBeenCalledTimes(1)
  }).pipe(quietly)
)

it.effect("gets the trial that a call of another priority gave back with no verdict", () =>
  Effect.gen(function* () {
    const circuitBreaker = { window: { calls: 1 }, openFor: "1 minute", trialCalls: 1 } as const
    const policy = yield* Policy.make("p", { circuitBreaker })
    yield* outcome(policy.protect(Effect.fail("down")))
    yield* start(Priority.with(policy.protect(Effect.interrupt, wait), "high"))
    const next = yield* start(policy.protect(ok, wait))
    yield* advance(60_001)
    expect(status(next)).toBe("ok")
  }).pipe(quietly)
)

it.effect.each([1, 200])("loses nothing through a ten-minute outage, %i at a time", (concurrency) =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", {
      retry: { maxAttempts: 1_000_000 },
      circuitBreaker: {},
      bulkhead: { maxConcurrent: 10 },
      timeout: 1000
    })
    const [from, until] = [500, 600_500]
    const stored: Array<number> = []
    let wasted = 0
    const store = (message: number) =>
      Effect.flatMap(Effect.delay(Clock.currentTimeMillis, 10), (now) =>
        now >= from && now < until ? (wasted++, Effect.fail("down")) : Effect.succeed(stored.push(message))
      )
    const consume = (message: number) => policy.protect(store(message), { idempotent: true, wait: true })
    const consumer = yield* start(Effect.forEach(range(1000), consume, { concurrency }))
    for (let second = 0; second < 630; second++) yield* advance(1000)
    yield* Fiber.join(consumer)
    expect(concurrency === 1 ? stored : stored.toSorted((a, b) => a - b)).toEqual(range(1000))
    expect(wasted).toBeLessThan(600)
  }).pipe(quietly)
)

it.effect("makes a retry wait for the budget, and never exceed it", () =>
  Effect.gen(function* () {
    const budget = { percent: 1, minPerSecond: 0.2 }
    const policy = yield* Policy.make("p", { retry: { maxAttempts: 5, backoff: { base: 1, jitter: "none" }, budget } })
    const { call, starts } = scripted(Effect.fail("down"))
    expect((yield* timed(policy.protect(call, { idempotent: true, wait: true }))).result).toBe("down")
    expect(starts.map((at) => Math.round(at / 10_000))).toEqual([0, 0, 0, 1, 1])
  })
)

it.effect("sits out a long Retry-After, unless maxRetryAfterIfWaiting is set", () =>
  Effect.gen(function* () {
    for (const [maxRetryAfterIfWaiting, expected] of [
      [undefined, "ok"],
      [30_000, "Busy"]
    ] as const) {
      const policy = yield* Policy.make("p", { retry: { maxRetryAfterIfWaiting } })
      const { call } = scripted<string, unknown, never>(
        Effect.fail({ _tag: "Busy", retryAfter: Duration.minutes(1) }),
        ok
      )
      expect((yield* timed(policy.protect(call, { idempotent: true, wait: true }), 100_000)).result).toBe(expected)
    }
  })
)

it.effect.each(Object.keys(gates))("ends at a deadline or an interruption, and leaves its place: %s", (name) =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { ...(gates[name] as typeof gates.all), deadline: 5 })
    if (policy.circuit) yield* policy.circuit.forceOpen
    const stubborn = Effect.uninterruptible(Effect.sleep(500))
    yield* Effect.replicateEffect(start(policy.protect(stubborn)), 100)
    const { call, starts } = scripted(ok)
    const waiter = policy.protect(call, wait)
    const calls = yield* Effect.forEach([waiter, waiter, waiter, waiter, Deadline.within(waiter, 2)], start)
    yield* Fiber.interruptAll([calls[2]!, calls[0]!])
    yield* advance(5)
    expect(calls.map(status)).toEqual(["interrupted", "Timeout", "interrupted", "Timeout", "Timeout"])
    if (policy.circuit) yield* policy.circuit.reset
    yield* advance(2000)
    expect([[...starts], yield* waiter, (yield* policy.snapshot).inFlight]).toEqual([[], "ok", 0])
  }).pipe(quietly)
)

it.effect("serves more important waiters first, and leaves the queue's places to others", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { bulkhead: { maxConcurrent: 1, maxQueue: 3 } })
    const order: Array<string> = []
    const work = (name: string) => Effect.suspend(() => (order.push(name), Effect.sleep(10)))
    for (const name of ["a", "b", "c", "d", "e"]) yield* start(policy.protect(work(name), wait))
    yield* start(Priority.with(policy.protect(work("critical"), wait), "critical"))
    yield* start(policy.protect(work("plain")))
    yield* advance(100)
    expect(order).toEqual(["a", "critical", "b", "plain", "c", "d", "e"])
  })
)

it.effect("passes on a refusal from further inside", () =>
  Effect.gen(function* () {
    const outer = yield* Policy.make("outer", { bulkhead: { maxConcurrent: 1 } })
    const inner = yield* Policy.make("inner", { rateLimit: { limit: 1 } })
    yield* inner.protect(ok)
    expect(yield* outcome(outer.protect(inner.protect(ok), wait))).toBe("RateLimited")
  })
)

it.effect("works for keys, streams, promises and replicas", () =>
  Effect.gen(function* () {
    const options = { rateLimit: { limit: 1 } }
    const keyed = yield* KeyedPolicy.make("k", options)
    const single = yield* Policy.make("s", options)
    const balancer = yield* Balancer.make("b", options, { endpoints: ["only"] })
    for (const call of [
      keyed.protect("key", ok, wait),
      Stream.mkString(single.protectStream(Stream.make("ok"), wait)),
      balancer.protect(() => ok, wait)
    ]) {
      yield* call
      expect(yield* timed(call)).toMatchObject({ result: "ok", took: 1000 })
    }
    const promises = yield* Effect.replicateEffect(start(single.tryPromise(async () => "ok", wait)), 2)
    yield* advance(1000)
    expect(yield* Fiber.joinAll(promises)).toEqual(["ok", "ok"])
  })
)

describe("with no room for its key", () => {
  const oneKey = { capacity: 1 }

  it.effect("waits for a key to end or to rest, and keeps each key's order", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("k", { rateLimit: { limit: 2 } }, oneKey)
      const started: Array<string> = []
      const work = (name: string) =>
        Effect.flatMap(Clock.currentTimeMillis, (now) => (started.push(`${name} at ${now}`), Effect.sleep(100)))
      yield* start(keyed.protect("a", work("a1"), wait))
      yield* start(keyed.protect("b", work("b1"), wait))
      yield* start(Stream.runDrain(keyed.protectStream("c", Stream.fromEffect(work("c1")), wait)))
      yield* start(keyed.protect("b", work("b2"), wait))
      expect(yield* outcome(keyed.protect("b", ok))).toBe("BulkheadFull")
      expect(yield* keyed.snapshot).toMatchObject({ inFlight: 4, keys: { size: 1 } })
      yield* advance(5000)
      expect(started).toEqual(["a1 at 0", "b1 at 1000", "b2 at 1000", "c1 at 2000"])
      expect(yield* keyed.snapshot).toMatchObject({ inFlight: 0, totals: { calls: { success: 4 } } })
    })
  )

  it.effect.each([3, 9])("waits for a key that is rested at a time which the clock cannot show (limit %i)", (limit) =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("k", { rateLimit: { limit, burst: limit } }, oneKey)
      const calls = yield* Effect.forEach(range(8), (index) => start(keyed.protect(`key ${index}`, ok, wait)))
      yield* advance(5000)
      expect(calls.map(status)).toEqual(Array(8).fill("ok"))
    })
  )

  it.effect("ends at its deadline or an interruption, and the next still gets its turn", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("k", { rateLimit: { limit: 1 }, deadline: 800 }, oneKey)
      yield* keyed.protect("a", ok)
      const [late, left] = yield* Effect.forEach(["b", "c"], (key) => start(keyed.protect(key, ok, wait)))
      yield* advance(500)
      const last = yield* start(keyed.protect("d", ok, wait))
      yield* Fiber.interrupt(left!)
      yield* advance(500)
      expect([late!, last].map(status)).toEqual(["Timeout", "ok"])
      const { inFlight, totals } = yield* keyed.snapshot
      expect([inFlight, totals.calls]).toMatchObject([0, { success: 2, failure: 1, cancelled: 1 }])
    })
  )

  it.effect("lets in every priority of a key together, when a forced circuit gives up its place", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("k", { circuitBreaker: {} }, oneKey)
      yield* keyed.circuit.forceOpen("a")
      const calls = [
        yield* start(Priority.with(keyed.protect("b", ok, wait), "low")),
        yield* start(keyed.protect("c", ok, wait)),
        yield* start(Priority.with(keyed.protect("b", ok, wait), "high"))
      ]
      yield* advance(3_600_000)
      expect(calls.map(status)).toEqual(["running", "running", "running"])
      yield* keyed.circuit.reset("a")
      expect(yield* Fiber.joinAll(calls)).toEqual(["ok", "ok", "ok"])
    }).pipe(quietly)
  )

  it.effect("is in flight, but its key's slots are neither in use nor full", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("k", { bulkhead: { maxConcurrent: 1 } }, oneKey)
      for (const key of ["a", "b", "c"]) yield* start(keyed.protect(key, Effect.never, wait))
      const metrics = yield* Metric.snapshot
      const sumOf = (name: string) =>
        metrics.reduce((sum, { id, state }) => sum + (id === name && "value" in state ? Number(state.value) : 0), 0)
      expect({
        inFlight: sumOf("resilience_calls_in_flight"),
        running: sumOf("resilience_bulkhead_running"),
        full: (yield* keyed.snapshot).keys.full,
        troubled: troubledParts(keyed)
      }).toEqual({ inFlight: 3, running: 1, full: ["a"], troubled: ["a"] })
    }).pipe(Effect.provideService(Metric.MetricRegistry, new Map()))
  )

  it.effect("gets thousands of keys through a small table, with a flat stack", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("k", { timeout: 1000 }, { capacity: 2 })
      const calls = yield* Effect.forEach(range(3000), (index) =>
        start(keyed.protect(`key ${index}`, index < 2 ? Effect.delay(ok, 10) : ok, wait))
      )
      yield* advance(10)
      expect(new Set(yield* Fiber.joinAll(calls))).toEqual(new Set(["ok"]))
    })
  )
})

it.effect("is never refused by a test layer", () =>
  Effect.gen(function* () {
    class Api extends Policy.Service<Api>()("api", { ...gates.all, timeout: 1000 }) {}
    for (const layer of [TestPolicy.open(Api), TestPolicy.full(Api), TestPolicy.limited(Api)]) {
      const call = yield* start(Effect.provide(Api.protect(ok, wait), layer))
      yield* advance(100_000)
      expect(status(call)).toBe("running")
    }
  }).pipe(quietly)
)
