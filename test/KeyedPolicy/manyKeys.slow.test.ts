// Tables so large that most of their keys are dormant.
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Metric, Option, References } from "effect"
import { KeyedPolicy, Policy, Traffic } from "../../src/index.ts"
import type { Members } from "../../src/internal/keyed/Members.ts"
import { stateOf } from "../../src/internal/kit.ts"
import { RateGate } from "../../src/internal/sections/rateLimit/RateGate.ts"
import { seededRandom } from "../bench/dependency.ts"
import { advance, outcome, start, status } from "../support.ts"

const ok = Effect.succeed("ok")
const down = Effect.fail("down")
const isolated = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  effect.pipe(
    Effect.provideService(Metric.MetricRegistry, new Map()),
    Effect.provideService(References.MinimumLogLevel, "None")
  )

const crowd = (count: number) => Array.from({ length: count }, (_, index) => `other ${index}`)
const callAll = (keyed, count: number) => Effect.forEach(crowd(count), (key) => outcome(keyed.protect(key, ok)))
const awakeKeys = (keyed) => new Set((stateOf(keyed) as Members).byKey().map(([key]) => key))

/** Makes every other idle key dormant, by waking 10,000. */
const lullOthers = (keyed) => Effect.forEach(crowd(10_000), (key) => keyed.snapshotOf(key))

const seriesOf = (id: string) => Effect.map(Metric.snapshot, (all) => all.filter((series) => series.id === id))

it.effect("serves 100,000 customers by default, with cores for few of them", () =>
  Effect.gen(function* () {
    const keyed = yield* KeyedPolicy.make("quotas", { rateLimit: { limit: 5000, per: "1 hour" } })
    const results = yield* callAll(keyed, 100_001)
    expect([results.lastIndexOf("ok"), results.indexOf("BulkheadFull")]).toEqual([99_999, 100_000])
    expect(awakeKeys(keyed).size).toBe(1000)
    expect(Option.getOrThrow(yield* keyed.snapshotOf("other 99999")).rateLimit.available).toBe(4999)
    expect(yield* keyed.snapshot).toMatchObject({ inFlight: 0, totals: { calls: { success: 100_000 } } })
  }).pipe(isolated)
)

it.effect.each([{}, { burst: 8 }, { maxCost: 30 }])("limits a key as a policy of its own would, with %j", (more) =>
  Effect.gen(function* () {
    const options = { rateLimit: { limit: 12, per: "1 minute", ...more } } as const
    const [keyed, alone] = [yield* KeyedPolicy.make("quotas", options), yield* Policy.make("alone", options)]
    const random = seededRandom(1)
    const results = new Set()
    yield* callAll(keyed, 10_000)
    for (let round = 0; round < 12; round++) {
      for (let calls = random() * 16; calls > 0; calls--) {
        const call = { cost: "maxCost" in more ? Math.floor(random() * 8) : undefined }
        const expected = yield* outcome(alone.protect(ok, call))
        expect(yield* outcome(keyed.protect("key", ok, call))).toBe(expected)
        results.add(expected)
      }
      yield* lullOthers(keyed)
      expect(awakeKeys(keyed).has("key")).toBe(false)
      if (round % 4 === 3) {
        const change = { rateLimit: { limit: 8 + round, per: 30_000 + random() * 90_000 } }
        yield* Effect.all([keyed.reconfigure(change), alone.reconfigure(change)])
      }
      yield* advance(random() * 45_000)
    }
    expect(results).toEqual(new Set(["ok", "RateLimited"]))
  }).pipe(isolated)
)

it.effect("heeds a provider's 429 for a key that had no core, and remembers it while the key is dormant", () =>
  Effect.gen(function* () {
    const keyed = yield* KeyedPolicy.make("quotas", { rateLimit: { limit: 100, per: "1 hour" } })
    yield* callAll(keyed, 10_000)
    yield* keyed.protect("key", Effect.succeed({ status: 429, headers: { "retry-after": "30" } }))
    yield* lullOthers(keyed)
    expect(yield* outcome(keyed.protect("key", ok))).toBe("RateLimited")
    yield* advance(30_000)
    expect(yield* outcome(keyed.protect("key", ok))).toBe("ok")
  }).pipe(isolated)
)

it.effect("names a failing key that had no core, and records and counts the calls of such keys", () =>
  Effect.gen(function* () {
    const keyed = yield* KeyedPolicy.make("quotas", { rateLimit: { limit: 100, per: "1 hour" } })
    yield* callAll(keyed, 1000)
    const recorder = yield* Traffic.record(keyed)
    const running = yield* start(keyed.protect("busy", Effect.never))
    expect([(yield* keyed.snapshot).inFlight, awakeKeys(keyed).has("busy")]).toEqual([1, false])
    yield* Fiber.interrupt(running)
    yield* Effect.replicateEffect(outcome(keyed.protect("sick", down)), 10)
    yield* advance(10_000)
    expect(yield* keyed.snapshot).toMatchObject({
      inFlight: 0,
      totals: { calls: { success: 1000, failure: 10, cancelled: 1 } },
      keys: { failing: ["sick"] }
    })
    expect((yield* recorder.recording).steps.reduce((sum, { calls }) => sum + calls, 0)).toBe(11)
  }).pipe(isolated)
)

it.effect("keeps the cores of open circuits and running calls, and bounds the other cores and the gauges", () =>
  Effect.gen(function* () {
    const options = { circuitBreaker: { window: { calls: 1 } }, bulkhead: { maxConcurrent: 1 }, timeout: 60_000 }
    const keyed = yield* KeyedPolicy.make("hosts", options)
    yield* callAll(keyed, 2000)
    yield* outcome(keyed.protect("broken", down))
    const busy = yield* start(keyed.protect("busy", Effect.never))
    yield* callAll(keyed, 25_000)
    expect(awakeKeys(keyed).size).toBe(10_000)
    expect([yield* outcome(keyed.protect("broken", ok)), status(busy)]).toEqual(["CircuitOpen", "running"])
    expect((yield* keyed.snapshot).keys).toMatchObject({ size: 25_002, open: ["broken"], full: ["busy"] })

    const inFlight = yield* seriesOf("resilience_calls_in_flight")
    expect(inFlight).toHaveLength(1001)
    expect(inFlight.some(({ attributes }) => attributes!.key === "broken")).toBe(true)
    expect(inFlight.find(({ attributes }) => attributes!.key === undefined)!.state).toEqual({ value: 1 })
    expect(yield* seriesOf("resilience_attempts_total")).toMatchObject([{ state: { count: 27_002 } }])
    expect(yield* seriesOf("resilience_attempt_duration_seconds")).toMatchObject([{ state: { count: 27_001 } }])
  }).pipe(isolated)
)

it.effect.each([{ minimumCalls: 5 }, { window: { calls: 5 } }])(
  "opens a dead key's circuit though its calls are far apart, with %j",
  (breaker) =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("hosts", { circuitBreaker: breaker })
      for (let round = 0; round < 5; round++) {
        yield* outcome(keyed.protect("dead", down))
        yield* callAll(keyed, 10_100)
      }
      expect((yield* keyed.snapshot).keys.open).toEqual(["dead"])
      expect(awakeKeys(keyed).size).toBe(10_000)
    }).pipe(isolated)
)

it.effect("bounds the cores while every key is failing", () =>
  Effect.gen(function* () {
    const keyed = yield* KeyedPolicy.make("hosts", { circuitBreaker: {} })
    yield* Effect.forEach(crowd(25_000), (key) => outcome(keyed.protect(key, down)))
    expect(awakeKeys(keyed).size).toBeLessThanOrEqual(20_000)
  }).pipe(isolated)
)

it.effect("keeps a long quota in little memory, and gives it back at most 2% late and never early", () =>
  Effect.gen(function* () {
    const keyed = yield* KeyedPolicy.make("quotas", { rateLimit: { limit: 1000, per: "1 hour" } })
    yield* callAll(keyed, 1000)
    const gate = () => (stateOf(keyed) as Members).find("key")!.gate(RateGate)!
    for (let calls = 1; calls <= 1500; calls++) {
      yield* advance(4000)
      expect(yield* keyed.protect("key", ok)).toBe("ok")
      const late = 1000 - Math.min(calls, 900) - Option.getOrThrow(yield* keyed.snapshotOf("key")).rateLimit.available
      expect([late >= 0, late <= 20]).toEqual([true, true])
    }
    let slices = 0
    for (let slice = gate().limit.meters.starts["oldest"]; slice !== undefined; slice = slice.next) slices++
    expect(slices).toBeLessThan(50)
  }).pipe(isolated)
)
