import { describe, expect, it } from "@effect/vitest"
import { type Context, Effect, Metric } from "effect"
import { PrometheusMetrics } from "effect/observability"
import { vi } from "vitest"
import { Balancer, Bulkhead, CircuitBreaker, KeyedPolicy, TimeLimiter } from "../../../src/index.ts"
import { SECTION_KINDS } from "../../../src/internal/sections/all.ts"
import { Core } from "../../../src/internal/policy/Core.ts"
import type { Members } from "../../../src/internal/keyed/Members.ts"
import { type Config, stateOf, validate } from "../../../src/internal/kit.ts"
import { sectionsOf } from "../../../src/internal/config/sections.ts"
import { PolicyMetrics } from "../../../src/internal/telemetry/metrics/PolicyMetrics.ts"
import { keyGaugesOf } from "../../../src/internal/telemetry/metrics/series.ts"
import { advance, outcome, start } from "../../support.ts"
import { closable, isolated, scrape } from "./support.ts"
import { collectGarbage } from "../../process.ts"

const configOf = (options: Config["options"]) => Effect.runSync(validate("test", options))

const openCore = (name: string, config: Config, context: Context.Context<never>, key?: string) => {
  const core = new Core(name, config, { context, kinds: SECTION_KINDS, identity: { serviceKey: undefined } })
  const metrics = new PolicyMetrics(name, sectionsOf(config.options), context)
  if (key === undefined) metrics.addWhole(core)
  else metrics.add(key, keyGaugesOf(core.gateKinds), () => core.readings())
  return { core, close: () => metrics.close() }
}

const SUCCESSES = "calls_total{outcome=success}"
const bulkhead = (maxConcurrent = 5) => Bulkhead.make("db", { maxConcurrent })

describe("policies that share a name", () => {
  it.effect("count a call once under each set of sections when they are piped", () =>
    Effect.gen(function* () {
      const [slots, limiter] = [yield* bulkhead(), yield* TimeLimiter.make("db", 100)]
      yield* Effect.void.pipe(limiter.protect(), slots.protect())
      const text = yield* PrometheusMetrics.format()
      expect(text).toContain('resilience_calls_total{policy="db",sections="bulkhead",outcome="success"} 1\n')
      expect(text).toContain('resilience_calls_total{policy="db",sections="timeout",outcome="success"} 1\n')
    }).pipe(isolated)
  )

  it.effect("add up when they are alike, and show the worst ratio", () =>
    Effect.gen(function* () {
      for (let instance = 0; instance < 10; instance++) {
        const breaker = yield* CircuitBreaker.make("db", { window: { calls: 1 } })
        yield* outcome(breaker.protect(instance < 3 ? Effect.fail("down") : Effect.void))
      }
      expect(yield* scrape("db")).toMatchObject({
        [SUCCESSES]: 7,
        attempt_duration_seconds_count: 10,
        "circuit_state{state=Open}": 3,
        "circuit_state{state=Closed}": 7,
        circuit_failure_ratio: 1
      })
    }).pipe(isolated)
  )

  it.effect.each(["before", "after"])("have all their gauges when a balancer is built %s the other", (order) =>
    Effect.gen(function* () {
      const options = { bulkhead: { maxConcurrent: 5 } }
      const balancer = Effect.flatMap(Balancer.make("db", options, { endpoints: ["a"] }), (db) =>
        start(db.protect(() => Effect.never))
      )
      if (order === "before") yield* balancer
      const [plain, keyed] = [yield* bulkhead(), yield* KeyedPolicy.make("db", options)]
      yield* start(plain.protect(Effect.never))
      yield* Effect.replicateEffect(start(keyed.protect("a", Effect.never)), 2)
      if (order === "after") yield* balancer
      expect(yield* scrape("db")).toMatchObject({
        bulkhead_limit: 5,
        calls_in_flight: 2,
        fleet_instances: 0,
        "bulkhead_limit{key=a}": 10,
        "calls_in_flight{key=a}": 2,
        "endpoint_in_flight{key=a}": 1
      })
    }).pipe(isolated)
  )

  it.effect("stay apart under different metric attributes, which cannot replace the policy's own", () =>
    Effect.gen(function* () {
      for (const zone of ["a", "b"]) {
        const attributes = { zone, policy: "other" }
        yield* Effect.provideService(bulkhead(zone === "a" ? 1 : 2), Metric.CurrentMetricAttributes, attributes)
      }
      const text = yield* PrometheusMetrics.format()
      expect(text).toContain('resilience_bulkhead_limit{zone="a",policy="db",sections="bulkhead"} 1\n')
      expect(text).toContain('resilience_bulkhead_limit{zone="b",policy="db",sections="bulkhead"} 2\n')
    }).pipe(isolated)
  )

  it.effect("go on counting when one replaces another, with or without a gap", () =>
    Effect.gen(function* () {
      const [old, closeOld] = yield* closable(bulkhead(5))
      yield* old.protect(Effect.void)
      yield* start(old.protect(Effect.sleep(100)))
      const [next, closeNext] = yield* closable(bulkhead(7))
      yield* next.protect(Effect.void)
      yield* closeOld
      expect(yield* scrape("db")).toMatchObject({ [SUCCESSES]: 2, bulkhead_limit: 7 })

      yield* advance(100)
      yield* closeNext
      const closed = yield* scrape("db")
      expect(closed).toMatchObject({ [SUCCESSES]: 3, attempt_duration_seconds_sum: 0.1 })
      expect(Object.keys(closed).filter((name) => !/_total|_seconds/.test(name))).toEqual([])

      yield* (yield* bulkhead(9)).protect(Effect.void)
      expect(yield* scrape("db")).toMatchObject({ [SUCCESSES]: 4, bulkhead_limit: 9 })
    }).pipe(isolated)
  )

  it.effect("keep a sum of durations to the last bit as they close", () =>
    Effect.gen(function* () {
      const context = yield* Effect.context<never>()
      const members = [0.1, 0.2, 0.3].map((millis) => {
        const member = openCore("db", configOf({}), context)
        member.core.reporter.attemptLatency.record(millis, 0)
        return member
      })
      const before = (yield* scrape("db")).attempt_duration_seconds_sum
      expect(before).toBeCloseTo(0.0006, 5)
      for (const member of members.toReversed()) {
        member.close()
        expect((yield* scrape("db")).attempt_duration_seconds_sum).toBe(before)
      }
    }).pipe(isolated)
  )
})

it.effect("keeps the counters of only the last 100 closed policies, and of every open one", () =>
  Effect.gen(function* () {
    yield* Effect.scoped(bulkhead())
    yield* bulkhead()
    for (let index = 0; index < 300; index++) yield* Effect.scoped(TimeLimiter.make(`p${index}`, 100))
    const names = new Set((yield* Metric.snapshot).map(({ attributes }) => attributes!.policy))
    expect([...names]).toEqual(["db", ...Array.from({ length: 100 }, (_, index) => `p${200 + index}`)])
  }).pipe(isolated)
)

describe("the members of a keyed policy", () => {
  const options = { circuitBreaker: {}, bulkhead: { maxConcurrent: 2 }, timeout: 100 }
  const config = configOf(options)
  const open = (key: string) => Effect.map(Effect.context<never>(), (context) => openCore("api", config, context, key))
  const keys = Effect.map(Metric.snapshot, (all) => [
    ...new Set(all.flatMap(({ attributes }) => attributes!.key ?? []))
  ])

  it.effect("have their own gauges and share their counters, which survive churn", () =>
    Effect.gen(function* () {
      const api = yield* KeyedPolicy.make("api", options, { capacity: 2 })
      yield* start(api.protect("busy", Effect.never))
      yield* api.protect("first", Effect.void)
      const { size } = yield* Metric.MetricRegistry
      for (let index = 1; index < 2000; index++) yield* api.protect(`tenant-${index}`, Effect.void)
      expect((yield* Metric.MetricRegistry).size).toBe(size)
      expect(yield* keys).toEqual(["busy", "tenant-1999"])
      expect(yield* scrape("api")).toMatchObject({ [SUCCESSES]: 2000, "bulkhead_running{key=busy}": 1 })
    }).pipe(isolated)
  )

  it.effect("are listed once for each group of series in a scrape, however many series there are", () =>
    Effect.gen(function* () {
      const api = yield* KeyedPolicy.make("api", options, { metrics: false })
      yield* api.protect("key", Effect.void)
      const listings = vi.spyOn(stateOf(api) as Members, "byKey")
      yield* scrape("api")
      // For the policy's gauges, for those that its keys share, and for its findings.
      expect(listings).toHaveBeenCalledTimes(3)
    }).pipe(isolated)
  )

  it.effect("share a series when their keys differ only past 256 characters", () =>
    Effect.gen(function* () {
      const prefix = "k".repeat(256)
      const first = yield* open(`${prefix}a`)
      yield* open(`${prefix}b`)
      expect(yield* scrape("api")).toMatchObject({ [`bulkhead_limit{key=${prefix}}`]: 4 })
      first.close()
      first.close()
      expect(yield* scrape("api")).toMatchObject({ [`bulkhead_limit{key=${prefix}}`]: 2 })
    }).pipe(isolated)
  )

  it.effect("can be collected once they are closed", () =>
    Effect.gen(function* () {
      yield* open("stays")
      const gone = yield* Effect.map(open("goes"), ({ close, core }) => (close(), new WeakRef(core)))
      // A weak reference holds its target until the current task ends.
      yield* Effect.promise(() => new Promise((resolve) => setImmediate(resolve)))
      collectGarbage()
      expect(gone.deref()).toBeUndefined()
    }).pipe(isolated)
  )
})
