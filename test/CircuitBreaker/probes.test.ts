// The default breaker, when the failures may be a few callers' own.
import { expect, it } from "@effect/vitest"
import { Effect, Schedule } from "effect"
import { Policy } from "../../src/index.ts"
import { decodeOrThrow } from "../../src/internal/kit.ts"
import { Probes } from "../../src/internal/sections/circuitBreaker/machines/Probes.ts"
import { BreakerOptions } from "../../src/internal/sections/circuitBreaker/options.ts"
import { advance, after, outcome, scripted, start, status } from "../support.ts"

const bad = Effect.fail("500")
const unreachable = Effect.fail(Object.assign(new Error("connect"), { code: "ECONNREFUSED", syscall: "connect" }))
const idempotent = { idempotent: true }
const make = (circuitBreaker = {}) => Policy.make("api", { circuitBreaker, retry: { backoff: Schedule.spaced(0) } })
type Api = Effect.Success<ReturnType<typeof make>>

const state = (api: Api) => Effect.map(api.snapshot, ({ circuitBreaker }) => circuitBreaker.state)
const repeat = (api: Api, times: number, work: Effect.Effect<unknown, unknown>) =>
  Effect.replicateEffect(outcome(api.protect(work, idempotent)), times)

/** How many attempts start, of a call every 10 ms. */
const startsIn = (api: Api, millis: number, work: Effect.Effect<unknown, unknown>, options = {}) =>
  Effect.gen(function* () {
    const { call, starts } = scripted(work)
    for (let time = 0; time < millis; time += 10) {
      yield* start(api.protect(call, { ...idempotent, ...options }))
      yield* advance(10)
    }
    return starts.length
  })

it.effect.each([
  [{}, 20],
  [{ failurePercent: 50 }, 7],
  [{ window: { calls: 20 } }, 7]
] as const)("with %j, it takes this many calls of three attempts to open: %i", ([options, calls]) =>
  Effect.gen(function* () {
    const api = yield* make(options)
    yield* repeat(api, calls - 1, bad)
    expect(yield* state(api)).toBe("Closed")
    yield* repeat(api, 1, bad)
    expect(yield* repeat(api, 1, Effect.void)).toEqual(["CircuitOpen"])
  })
)

it.effect("lets about four calls a second through, and none of their retries", () =>
  Effect.gen(function* () {
    const api = yield* make()
    yield* repeat(api, 20, bad)
    // They go in fours, so it takes a long count to see the rate.
    const started = yield* startsIn(api, 30_000, bad)
    expect(started).toBeGreaterThanOrEqual(114)
    expect(started).toBeLessThanOrEqual(126)
  })
)

it("leaves others their share of the probes beside a caller who repeats a bad request ten times a second", () => {
  const config = decodeOrThrow("circuitBreaker", BreakerOptions, {})
  const triedAt = (time: number) => {
    const probes = Object.assign(new Probes(), { areDue: true })
    for (let now = 0; now < time; now += 100) if (probes.tryTake(now, config)) probes.running--
    return probes.tryTake(time, config)
  }
  const chances = Array.from({ length: 1000 }, (_, index) => triedAt(5001 + 7 * index))
  // Four probes among eleven calls. With single probes it would be one in five.
  expect(chances.filter(Boolean).length).toBeGreaterThan(300)
})

it.effect.each([
  ["the dependency cannot be reached", {}, unreachable, {}],
  ["there is a threshold", { failurePercent: 99 }, bad, {}],
  ["there is a window", { window: { calls: 20 } }, bad, {}],
  ["the calls can wait", {}, bad, { wait: true }]
] as const)("lets none through if %s", ([, options, work, call]) =>
  Effect.gen(function* () {
    const api = yield* make(options)
    yield* repeat(api, 20, work)
    expect(yield* startsIn(api, 900, work, call)).toBe(0)
  })
)

it.effect("lets none through against an order", () =>
  Effect.gen(function* () {
    const api = yield* make()
    yield* repeat(api, 20, bad)
    yield* api.circuit.forceOpen
    expect(yield* startsIn(api, 3000, Effect.void)).toBe(0)
  })
)

it.effect("closes at a probe's answer, even one that outlasts a round of trials", () =>
  Effect.gen(function* () {
    const api = yield* make()
    yield* repeat(api, 20, bad)
    yield* advance(250)
    yield* start(api.protect(after(2000, Effect.void), idempotent))
    yield* startsIn(api, 1990, bad)
    expect(yield* state(api)).toBe("Open")
    yield* advance(10)
    expect(yield* state(api)).toBe("Closed")
  })
)

it.effect("keeps at most ten probes waiting on a hang", () =>
  Effect.gen(function* () {
    const api = yield* make({ trialCalls: 1, trialTimeout: 60_000 })
    yield* repeat(api, 20, bad)
    expect(yield* startsIn(api, 10_000, Effect.never)).toBe(10 + 1)
  })
)

it.effect("has all of its probes again after one was in the bulkhead's queue when the circuit closed", () =>
  Effect.gen(function* () {
    const api = yield* Policy.make("api", {
      circuitBreaker: { minimumCalls: 4, trialCalls: 1, trialTimeout: 60_000 },
      bulkhead: { maxConcurrent: 1, maxQueue: 10, maxWait: 60_000 }
    })
    const probesOfOneOutage = Effect.gen(function* () {
      yield* Effect.replicateEffect(outcome(api.protect(bad)), 4)
      yield* advance(500)
      const calls = yield* Effect.replicateEffect(start(api.protect(after(10, Effect.succeed("ok")))), 3)
      yield* advance(100)
      yield* api.circuit.reset
      return calls.map(status)
    })
    const outages = yield* Effect.replicateEffect(probesOfOneOutage, 3)
    expect(outages).toEqual(Array.from({ length: 3 }, () => ["ok", "ok", "CircuitOpen"]))
  })
)

it.effect("refuses no row of a job whose bad rows are slow to fail, however many there are", () =>
  Effect.gen(function* () {
    const api = yield* make()
    const rows = Array.from({ length: 100 }, (_, row) => (row < 60 ? after(300, bad) : Effect.void))
    yield* start(Effect.forEach(rows, (row) => Effect.ignore(api.protect(row, idempotent))))
    yield* advance(60_000)
    expect((yield* api.snapshot).totals.calls.success).toBe(40)
  })
)
