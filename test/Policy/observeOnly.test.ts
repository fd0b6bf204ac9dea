import { describe, expect, it } from "@effect/vitest"
import { ConfigProvider, Effect, Exit, Fiber, Layer, Option, Scope, Stream } from "effect"
import { PrometheusMetrics } from "effect/observability"
import { Balancer, Bulkhead, Deadline, KeyedPolicy, Policy, Traffic } from "../../src/index.ts"
import { advance, after, idempotent, logsOf, outcome, scripted, start, timed } from "../support.ts"

const observeOnly = true
const slow = after(1000, Effect.succeed("slow"))
const together = <A, E>(count: number, call: Effect.Effect<A, E>) =>
  timed(Effect.replicateEffect(outcome(call), count, { concurrency: "unbounded" }))
const totalsOf = (policy: Policy.Any) => Effect.map(policy.snapshot, ({ totals }) => totals)

describe("a policy that only observes", () => {
  it.effect("runs each call once, at once and to its end, and counts what it would have done", () =>
    Effect.gen(function* () {
      const bulkhead = { maxConcurrent: 2, maxQueue: 1 }
      const policy = yield* Policy.make("observed", { bulkhead, timeout: 100, observeOnly })
      expect(yield* together(5, policy.protect(slow))).toMatchObject({ result: Array(5).fill("slow"), took: 1000 })
      expect(yield* policy.snapshot).toMatchObject({
        observeOnly: true,
        bulkhead: { running: 0, queued: 0 },
        totals: {
          attempts: 5,
          calls: { success: 5 },
          refusals: { BulkheadFull: 0 },
          timeouts: { attempt: 0 },
          wouldRefuse: { BulkheadFull: 2 },
          wouldTimeOut: { attempt: 3 }
        }
      })
      const metrics = yield* PrometheusMetrics.format()
      expect(metrics).toMatch(/resilience_would_refuse_total\{policy="observed".*reason="BulkheadFull"\} 2/)
      expect(metrics).toMatch(/resilience_would_time_out_total\{policy="observed".*phase="attempt"\} 3/)
      expect(metrics).toMatch(/resilience_observe_only\{policy="observed".*\} 1/)
    })
  )

  it.effect("says so in the metrics of a keyed policy that has no key yet, until it acts", () =>
    Effect.gen(function* () {
      const policy = yield* KeyedPolicy.make("keyless", { timeout: 100, observeOnly })
      expect(yield* PrometheusMetrics.format()).toMatch(/resilience_observe_only\{policy="keyless".*\} 1/)
      yield* policy.reconfigure({ observeOnly: false })
      expect(yield* PrometheusMetrics.format()).toMatch(/resilience_observe_only\{policy="keyless".*\} 0/)
    })
  )

  it.effect("neither retries nor hedges, and lifts a call's own timeout and the deadline that work can read", () =>
    Effect.gen(function* () {
      const options = { retry: {}, hedge: { after: 10 }, deadline: 500, timeout: 400, observeOnly } as const
      const policy = yield* Policy.make("p", options)
      const { call, starts } = scripted(after(1000, Effect.fail("broken")))
      const ended = yield* timed(policy.protect(call, { ...idempotent, timeout: 50 }))
      expect([ended.result, ended.took, starts.length]).toEqual(["broken", 1000, 1])
      expect(yield* policy.protect(Deadline.remaining, idempotent)).toEqual(yield* Deadline.remaining)
    })
  )

  it.effect("opens its circuit and refuses nothing, until a reload makes it act", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { circuitBreaker: { window: { calls: 10 } }, observeOnly })
      const failing = outcome(policy.protect(Effect.fail("broken")))
      expect(yield* Effect.replicateEffect(failing, 30)).toEqual(Array(30).fill("broken"))
      expect((yield* totalsOf(policy)).wouldRefuse.CircuitOpen).toBe(20)
      yield* policy.reconfigure({ observeOnly: false })
      expect(yield* failing).toBe("CircuitOpen")
      expect(yield* policy.snapshot).not.toHaveProperty("observeOnly")
      yield* policy.reconfigure({ observeOnly })
      expect(yield* failing).toBe("broken")
    })
  )

  it.effect("obeys an order to force its circuit open, which a waiting call sits out", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { circuitBreaker: {}, observeOnly })
      yield* policy.circuit.force({ state: "Open", for: 5000 })
      expect(yield* outcome(policy.protect(slow))).toBe("CircuitOpen")
      expect(yield* timed(policy.protect(slow, { wait: true }))).toMatchObject({ result: "slow", took: 6000 })
      expect(yield* totalsOf(policy)).toMatchObject({ refusals: { CircuitOpen: 1 }, wouldRefuse: { CircuitOpen: 0 } })
    })
  )

  it.effect("can be switched on from the environment, even for a single section", () =>
    Effect.gen(function* () {
      class Tiny extends Bulkhead.Service<Tiny>()("tiny", { maxConcurrent: 1 }) {}
      const env = ConfigProvider.layer(ConfigProvider.fromEnv({ env: { RESILIENCE_TINY_OBSERVE_ONLY: "true" } }))
      const calls = Effect.flatMap(Tiny, (tiny) => together(2, tiny.protect(slow)))
      expect((yield* Effect.provide(calls, Layer.provide(Tiny.layerConfig, env))).result).toEqual(["slow", "slow"])
    })
  )

  it.effect("keeps the slot of a promise that a timeout could not have stopped", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { bulkhead: { maxConcurrent: 5 }, timeout: 100, observeOnly })
      yield* start(policy.tryPromise(() => new Promise(() => {})))
      yield* start(policy.tryPromise((_signal) => new Promise(() => {})))
      yield* advance(200)
      expect(yield* policy.snapshot).toMatchObject({
        bulkhead: { running: 1 },
        totals: { wouldTimeOut: { attempt: 2 } }
      })
    })
  )

  it.effect("lets a stream pause and run on, and holds its slot until it would have been cut off", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { bulkhead: { maxConcurrent: 1 }, timeout: 300, observeOnly })
      const stream = (...pauses: Array<number>) =>
        Stream.flatMap(Stream.fromIterable(pauses), (pause) => Stream.fromEffect(after(pause, Effect.succeed(pause))))
      const reader = yield* start(Stream.runCollect(policy.protectStream(stream(100, 200, 1000, 100))))
      yield* advance(550)
      expect((yield* policy.snapshot).bulkhead.running).toBe(1)
      yield* advance(100)
      expect((yield* policy.snapshot).bulkhead.running).toBe(0)
      expect((yield* timed(Fiber.join(reader))).result).toEqual([100, 200, 1000, 100])
      const long = policy.protectStream(stream(200, 200, 200), { totalTimeout: 500 })
      expect((yield* timed(Stream.runCount(long))).result).toBe(3)
      yield* timed(Stream.runDrain(policy.protectStream(stream(200, 200, 200))))
      expect((yield* totalsOf(policy)).wouldTimeOut).toMatchObject({ read: 1, deadline: 1, attempt: 0 })
      expect((yield* policy.snapshot).bulkhead.running).toBe(0)
    })
  )

  it.effect("takes a caller who leaves out of the queue", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { bulkhead: { maxConcurrent: 1, maxQueue: 5 }, observeOnly })
      const callers = yield* Effect.replicateEffect(start(policy.protect(Effect.never)), 3)
      expect((yield* policy.snapshot).bulkhead).toMatchObject({ running: 1, queued: 2 })
      yield* Fiber.interruptAll(callers)
      expect((yield* policy.snapshot).bulkhead).toMatchObject({ running: 0, queued: 0 })
    })
  )

  it.effect("leaves nothing waiting once it is closed", () =>
    Effect.gen(function* () {
      const scope = yield* Scope.make()
      const options = { rateLimit: { limit: 1, per: "1 hour" }, observeOnly } as const
      const policy = yield* Scope.provide(Policy.make("p", options), scope)
      yield* Effect.replicateEffect(policy.protect(Effect.void, { wait: true }), 50)
      expect((yield* policy.snapshot).rateLimit.queued).toBe(1)
      yield* Scope.close(scope, Exit.void)
      expect((yield* policy.snapshot).rateLimit.queued).toBe(0)
    })
  )

  it.effect("gives real calls the whole limit once it acts, however many would have been waiting", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { rateLimit: { limit: 1, per: 1000 }, observeOnly })
      yield* Effect.replicateEffect(policy.protect(Effect.void, { wait: true }), 50)
      yield* Effect.replicateEffect(start(policy.protect(Effect.sleep(10), { wait: true })), 50)
      yield* policy.reconfigure({ observeOnly: false })
      yield* advance(2500)
      expect(yield* outcome(policy.protect(Effect.succeed("real")))).toBe("real")
    })
  )

  it.effect("says in the log that an open circuit is only observed, unless it was forced", () =>
    Effect.gen(function* () {
      const calls = Effect.gen(function* () {
        const policy = yield* Policy.make("p", { circuitBreaker: { window: { calls: 2 } }, observeOnly })
        yield* Effect.replicateEffect(outcome(policy.protect(Effect.fail("broken"))), 2)
        yield* policy.circuit.reset
        yield* policy.circuit.forceOpen
      })
      expect((yield* logsOf(calls)).filter((line) => line.includes("-> Open"))).toEqual([
        expect.stringContaining('Circuit "p" (only observed): Closed -> Open'),
        'Warn: Circuit "p": Closed -> Open (forced)'
      ])
    })
  )

  it.effect("warns once of a bug that would have failed calls, and fails none", () =>
    Effect.gen(function* () {
      const classify = () => {
        throw new Error("a bug")
      }
      for (const call of [{ classify }, { cost: 11 }, { cost: 1.5 }]) {
        const calls = Effect.gen(function* () {
          const policy = yield* Policy.make("p", { rateLimit: { limit: 5, per: 1000, maxCost: 10 }, observeOnly })
          expect(yield* Effect.replicateEffect(policy.protect(Effect.succeed(1), call), 2)).toEqual([1, 1])
        })
        expect(yield* logsOf(calls)).toEqual([expect.stringContaining("a call would have died")])
      }
    })
  )
})

it.effect("a keyed policy observes each key, and runs a call whose key has no room", () =>
  Effect.gen(function* () {
    const policy = yield* KeyedPolicy.make("k", { timeout: 100, observeOnly }, { capacity: 1 })
    const calls = [policy.protect("a", slow), policy.protect("b", slow, { timeout: 5 })]
    expect((yield* timed(Effect.all(calls, { concurrency: 2 }))).result).toEqual(["slow", "slow"])
    expect(yield* policy.snapshot).toMatchObject({
      observeOnly: true,
      totals: { calls: { success: 2 }, wouldRefuse: { BulkheadFull: 1 }, wouldTimeOut: { attempt: 1 } }
    })
  })
)

it.effect("a key that has no room goes by its own plan, and is recorded if it runs", () =>
  Effect.gen(function* () {
    for (const base of [true, false]) {
      const optionsFor = (key: string) => ({ observeOnly: key === "observed" })
      const policy = yield* KeyedPolicy.make("k", { timeout: 5000, observeOnly: base }, { capacity: 1, optionsFor })
      const recorder = yield* Traffic.record(policy)
      const calls = ["first", "observed", "acting"].map((key) => outcome(policy.protect(key, slow)))
      expect((yield* timed(Effect.all(calls, { concurrency: 3 }))).result).toEqual(["slow", "slow", "BulkheadFull"])
      expect((yield* recorder.recording).steps[0]!.calls).toBe(2)
    }
  })
)

it.effect("a keyed policy follows no more ended calls than a single one does", () =>
  Effect.gen(function* () {
    const options = { rateLimit: { limit: 1, per: 1000 }, observeOnly } as const
    const policy = yield* KeyedPolicy.make("k", options)
    const queued = (key: string) =>
      Effect.map(policy.snapshotOf(key), (found) => Option.getOrThrow(found).rateLimit.queued)
    yield* Effect.replicateEffect(policy.protect("a", Effect.void, { wait: true }), 10_001, { discard: true })
    yield* Effect.replicateEffect(policy.protect("b", Effect.void, { wait: true }), 5)
    expect([yield* queued("a"), yield* queued("b")]).toEqual([1, 0])
  })
)

it.effect("a balancer sends every call somewhere, but not to an endpoint that is forced open", () =>
  Effect.gen(function* () {
    const options = { bulkhead: { maxConcurrent: 1 }, circuitBreaker: {}, timeout: 100, observeOnly } as const
    const balancer = yield* Balancer.make("b", options, { endpoints: ["a", "b", "c"] })
    const call = balancer.protect((endpoint) => Effect.as(slow, endpoint))
    yield* balancer.circuit.forceOpen("c")
    expect(((yield* together(6, call)).result as Array<string>).sort().join("")).toBe("aaabbb")
    const { wouldRefuse, wouldTimeOut } = yield* totalsOf(balancer)
    expect([wouldRefuse.BulkheadFull, wouldTimeOut.attempt]).toEqual([4, 2])
    yield* balancer.setEndpoints(["c"])
    expect(yield* outcome(call)).toBe("CircuitOpen")
    yield* balancer.setEndpoints([])
    expect(yield* outcome(call)).toBe("BulkheadFull")
  })
)
