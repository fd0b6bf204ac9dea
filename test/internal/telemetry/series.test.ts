import { describe, expect, it } from "@effect/vitest"
import { Effect, Metric, Schedule } from "effect"
import { OtlpMetrics, PrometheusMetrics } from "effect/observability"
import { Bulkhead, CircuitBreaker, Policy, RateLimiter, Retry, TimeLimiter } from "../../../src/index.ts"
import { coreOf } from "../../../src/internal/policy/handle.ts"
import { advance, after, idempotent, outcome, scripted, start, timed } from "../../support.ts"
import { everySection, isolated, scrape } from "./support.ts"

const down = Effect.fail("down")

describe("a policy's series", () => {
  it.effect("exist before the first call, and are zero apart from the limits", () =>
    Effect.gen(function* () {
      yield* Policy.make("p", everySection)
      const series = yield* scrape("p")
      expect(series).toMatchObject({ "refusals_total{reason=CircuitOpen}": 0, attempt_duration_seconds_sum: 0 })
      expect(Object.fromEntries(Object.entries(series).filter(([, value]) => value !== 0))).toEqual({
        "circuit_state{state=Closed}": 1,
        bulkhead_limit: 5,
        bulkhead_max_concurrent: 5,
        bulkhead_max_queue: 3,
        rate_limit_available: 100
      })
    }).pipe(isolated)
  )

  it.effect("leave out the sections that it lacks", () =>
    Effect.gen(function* () {
      yield* TimeLimiter.make("p", 100)
      const names = Object.keys(yield* scrape("p"))
      expect(names).toContain("timeouts_total{phase=attempt}")
      expect(names.filter((name) => /^(circuit|bulkhead|queue|retries|hedges|rate|fleet)/.test(name))).toEqual([])
    }).pipe(isolated)
  )

  it.effect("count calls by outcome", () =>
    Effect.gen(function* () {
      const policy = yield* CircuitBreaker.make("p", {})
      for (const work of [
        Effect.void,
        down,
        Effect.die("bug"),
        Effect.fail({ isRetryable: false }),
        Effect.interrupt
      ]) {
        yield* Effect.exit(policy.protect(work as Effect.Effect<void, unknown>))
      }
      expect(yield* scrape("p")).toMatchObject({
        "calls_total{outcome=success}": 1,
        "calls_total{outcome=failure}": 2,
        "calls_total{outcome=ignored}": 1,
        "calls_total{outcome=cancelled}": 1,
        attempts_total: 5,
        calls_in_flight: 0
      })
    }).pipe(isolated)
  )

  it.effect("show a full bulkhead, and count its refusals apart from failures", () =>
    Effect.gen(function* () {
      const policy = yield* Bulkhead.make("p", { maxConcurrent: 2, maxQueue: 1 })
      for (let call = 0; call < 5; call++) yield* start(policy.protect(Effect.sleep(200)))
      expect(yield* scrape("p")).toMatchObject({ bulkhead_running: 2, bulkhead_queued: 1, calls_in_flight: 3 })
      yield* advance(400)
      expect(yield* scrape("p")).toMatchObject({
        "refusals_total{reason=BulkheadFull}": 2,
        "calls_total{outcome=success}": 3,
        "calls_total{outcome=failure}": 0,
        bulkhead_running: 0,
        queue_duration_seconds_count: 1,
        queue_duration_seconds_sum: 0.2,
        attempt_duration_seconds_sum: 0.6
      })
    }).pipe(isolated)
  )

  it.effect("follow the circuit, which turns half-open by time alone", () =>
    Effect.gen(function* () {
      const policy = yield* CircuitBreaker.make("p", { window: { calls: 4 }, slowCall: 50, openFor: 1000 })
      yield* timed(policy.protect(Effect.sleep(60)), 60)
      for (let call = 0; call < 4; call++) yield* outcome(policy.protect(down))
      expect(yield* scrape("p")).toMatchObject({
        "circuit_state{state=Closed}": 0,
        "circuit_state{state=Open}": 1,
        "circuit_transitions_total{to=Open}": 1,
        circuit_failure_ratio: 0.75,
        circuit_slow_ratio: 0.25,
        "calls_total{outcome=failure}": 3,
        "refusals_total{reason=CircuitOpen}": 1
      })
      yield* advance(1000)
      const later = { "circuit_state{state=Open}": 0, "circuit_state{state=HalfOpen}": 1, circuit_failure_ratio: 0 }
      expect(yield* scrape("p")).toMatchObject(later)
      yield* policy.circuit.forceOpen
      expect(yield* scrape("p")).toMatchObject({ "circuit_state{state=Open}": 1, circuit_forced: 1 })
    }).pipe(isolated)
  )

  it.effect("count retries, and why the rest were skipped", () =>
    Effect.gen(function* () {
      const policy = yield* Retry.make("p", { backoff: Schedule.spaced(0), budget: { percent: 1, minPerSecond: 0.2 } })
      for (let call = 0; call < 2; call++) yield* timed(policy.protect(down, idempotent), 1)
      expect(yield* scrape("p")).toMatchObject({
        attempts_total: 4,
        retries_total: 2,
        "retries_skipped_total{reason=attempts}": 1,
        "retries_skipped_total{reason=budget}": 1,
        "calls_total{outcome=failure}": 2
      })
    }).pipe(isolated)
  )

  it.effect("count timeouts by phase, and show work that outlives one", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { deadline: 150, timeout: { duration: 100, abandonAfter: 0 } })
      yield* timed(policy.protect(Effect.never, { timeout: 500 }), 200)
      yield* timed(policy.protect(Effect.uninterruptible(Effect.sleep(1000))), 200)
      const timeouts = { "timeouts_total{phase=attempt}": 1, "timeouts_total{phase=deadline}": 1 }
      expect(yield* scrape("p")).toMatchObject({ ...timeouts, attempts_lingering: 1, calls_in_flight: 0 })
      yield* advance(1000)
      expect(yield* scrape("p")).toMatchObject({ ...timeouts, attempts_lingering: 0 })
    }).pipe(isolated)
  )

  it.effect("count hedges and their wins", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { hedge: { after: 50 } })
      for (const second of [20, 900]) {
        yield* timed(policy.protect(scripted(Effect.sleep(500), Effect.sleep(second)).call, idempotent), 1000)
      }
      expect(yield* scrape("p")).toMatchObject({ hedges_total: 2, hedges_won_total: 1, attempts_total: 4 })
    }).pipe(isolated)
  )

  it.effect("show a rate limit's tokens, queue and refusals", () =>
    Effect.gen(function* () {
      const policy = yield* RateLimiter.make("p", { limit: 2, burst: 2, maxWait: 600 })
      for (let call = 0; call < 4; call++) yield* start(policy.protect(Effect.void))
      const expected = { rate_limit_available: 0, rate_limit_queued: 1, "refusals_total{reason=RateLimited}": 1 }
      expect(yield* scrape("p")).toMatchObject(expected)
    }).pipe(isolated)
  )

  it.effect("show an adaptive limit below its ceiling, and new settings", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { bulkhead: { maxConcurrent: 20, adaptive: true }, timeout: 100 })
      for (let call = 0; call < 100; call++) yield* timed(policy.protect(Effect.never), 101)
      yield* policy.reconfigure({ bulkhead: { maxConcurrent: 30 } })
      const { limit } = (yield* policy.snapshot).bulkhead
      expect(limit).toBeLessThan(20)
      expect(yield* scrape("p")).toMatchObject({ bulkhead_limit: limit, bulkhead_max_concurrent: 30 })
    }).pipe(isolated)
  )

  it.effect("show a fleet that is joined later", () =>
    Effect.gen(function* () {
      const core = coreOf(yield* CircuitBreaker.make("p", {}))!
      expect(yield* scrape("p")).toMatchObject({ fleet_instances: 0, fleet_disconnected: 0 })
      core.joinFleet({ state: { connected: true, instances: 3 } })
      expect(yield* scrape("p")).toMatchObject({ fleet_instances: 3, fleet_disconnected: 0 })
      core.joinFleet({ state: { connected: false, instances: 3 } })
      expect(yield* scrape("p")).toMatchObject({ fleet_instances: 3, fleet_disconnected: 1 })
    }).pipe(isolated)
  )

  it.effect("keep a name as text", () =>
    Effect.gen(function* () {
      for (const name of ['a"b\\c\nd', "支払い", "x\ud800", "x\ud801"]) yield* TimeLimiter.make(name, 100)
      const lines = (yield* PrometheusMetrics.format()).split("\n")
      expect(lines.filter((line) => line.startsWith("resilience_attempts_total"))).toEqual(
        ['a\\"b\\\\c\\nd', "支払い", "x\uFFFD"].map(
          (name) => `resilience_attempts_total{policy="${name}",sections="timeout"} 0`
        )
      )
    }).pipe(isolated)
  )
})

describe("both exporters", () => {
  const MILLIS = [0, 1, 3, 100, 101, 250, 2000, 50_000, 70_000, 3_600_000]
  const BOUNDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50]
  const traffic = Effect.gen(function* () {
    const policy = yield* Bulkhead.make("p", { maxConcurrent: 10 })
    for (const millis of MILLIS) yield* start(policy.protect(after(millis, Effect.void)))
    yield* advance(3_600_000)
  })

  it.effect("give the histogram that Effect's own would for the same durations", () =>
    Effect.gen(function* () {
      yield* traffic
      const attributes = { policy: "own", sections: "bulkhead" }
      const own = Metric.histogram("resilience_attempt_duration_seconds", { boundaries: BOUNDS, attributes })
      for (const millis of MILLIS) yield* Metric.update(own, millis / 1000)

      const expected = yield* scrape("own")
      expect(expected).toMatchObject({ "attempt_duration_seconds_bucket{le=0.1}": 4 })
      expect(yield* scrape("p")).toMatchObject(expected)

      const { histogram, unit } = (yield* OtlpMetrics.snapshot({ startTime: 0n })).find(({ name }) => name === own.id)!
      const [ours, theirs] = histogram!.dataPoints.map((point) => ({ ...point, attributes: undefined }))
      expect(ours).toEqual(theirs)
      expect(ours).toMatchObject({ bucketCounts: [2, 0, 1, 0, 0, 0, 1, 2, 0, 0, 1, 0, 0, 0, 1, 2], min: 0, max: 3600 })
      expect(unit).toBe("s")
    }).pipe(isolated)
  )

  it.effect("get monotonic counters, and only numbers that JSON can carry", () =>
    Effect.gen(function* () {
      yield* Policy.make("idle", { ...everySection, retry: { budget: false } })
      const metrics = yield* OtlpMetrics.snapshot({ startTime: 0n })
      expect(JSON.stringify(metrics)).not.toContain("null")
      for (const { name, sum } of metrics) expect(sum?.isMonotonic ?? false, name).toBe(name.endsWith("_total"))
    }).pipe(isolated)
  )
})
