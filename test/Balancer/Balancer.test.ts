import { describe, expect, it } from "@effect/vitest"
import { Clock, ConfigProvider, Duration, Effect, Fiber, Layer, Metric, Option, Queue, Stream } from "effect"
import { Balancer, Fallback, Health, isRefusal, type Policy, Priority } from "../../src/index.ts"
import { TestPolicy } from "../../src/testing/index.ts"
import { advance, after, idempotent, logsOf, outcome, scripted, start, status, timed } from "../support.ts"

const once = { idempotent: false } as const
const abc = { endpoints: ["a", "b", "c"] }

/** Replicas that answer with their names unless told otherwise, and a note of each request. */
const replicas = (answers: Record<string, Effect.Effect<unknown, unknown>> = {}) => {
  const sent: Array<string> = []
  const work = (name: string) => (sent.push(name), answers[name] ?? Effect.succeed(name))
  const count = (name: string) => sent.filter((each) => each === name).length
  return { answers, count, sent, work }
}

/** Starts a call every `gap` milliseconds. */
const traffic = (call: Effect.Effect<unknown, unknown>, calls: number, gap = 10) =>
  Effect.replicateEffect(Effect.andThen(start(Effect.exit(call)), advance(gap)), calls, { discard: true })

const statesOf = (balancer: { snapshot: Effect.Effect<Balancer.Snapshot> }) =>
  Effect.map(balancer.snapshot, ({ endpoints }) => endpoints.map(({ state }) => state).join(" "))

const down = Effect.fail("down")

describe("choosing", () => {
  it.effect("shares calls among equal endpoints by weight", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", {}, { endpoints: ["a", "b", { endpoint: "c", weight: 2 }] })
      const { count, work } = replicas()
      yield* Effect.replicateEffect(balancer.protect(work), 400)
      for (const [name, calls] of Object.entries({ a: 100, b: 100, c: 200 })) {
        expect(Math.abs(count(name) - calls)).toBeLessThanOrEqual(2)
      }
    })
  )

  it.effect("avoids an endpoint that has stopped answering, with no timeout to tell it", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", {}, { endpoints: ["a", "b"] })
      const { count, work } = replicas({ a: after(20, Effect.void), b: Effect.never })
      yield* traffic(balancer.protect(work), 500)
      expect(count("b")).toBeLessThanOrEqual(3)
    })
  )

  it.effect("does not take failing at once for speed", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", {}, { endpoints: ["a", "b"] })
      const { count, work } = replicas({ a: after(500, Effect.void), b: down })
      yield* traffic(balancer.protect(work), 500)
      expect(count("b")).toBeLessThan(10)
    })
  )

  it.effect("hands the work any value, and keeps passwords out of names", () =>
    Effect.gen(function* () {
      const pool = { query: () => Effect.succeed(7) }
      const pools = yield* Balancer.make("b", {}, { endpoints: [{ name: "replica", endpoint: pool }] })
      expect(yield* pools.protect((pool) => pool.query())).toBe(7)
      const url = "postgres://app:secret@db-1/shop?password=secret"
      const urls = yield* Balancer.make("b", {}, { endpoints: [url] })
      expect(yield* urls.protect(Effect.succeed)).toBe(url)
      expect((yield* urls.snapshot).endpoints[0]!.name).toBe("postgres://db-1/shop")
    })
  )

  it.effect("frees the slot when the function throws", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", { bulkhead: { maxConcurrent: 1 } }, { endpoints: ["a"] })
      const throwing = (): never => {
        throw new Error("bug")
      }
      expect(yield* outcome(balancer.protect(throwing))).toBe("defect")
      expect(yield* balancer.protect(Effect.succeed)).toBe("a")
    })
  )
})

describe("resting", () => {
  it.effect("rests an endpoint that fails, probes it, and brings it back gradually", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", {}, abc)
      const events = yield* start(Stream.runCollect(Stream.take(balancer.events, 2)))
      const { answers, count, sent, work } = replicas({ b: down })
      yield* traffic(balancer.protect(work), 1000)
      expect(yield* statesOf(balancer)).toBe("active resting active")
      expect(count("b")).toBeLessThan(12)

      delete answers.b
      while ((yield* statesOf(balancer)).includes("resting")) yield* traffic(balancer.protect(work), 1)
      sent.length = 0
      yield* traffic(balancer.protect(work), 100)
      expect(yield* statesOf(balancer)).toBe("active warming active")
      expect(count("b")).toBeLessThan(15)
      yield* traffic(balancer.protect(work), 400)
      sent.length = 0
      yield* traffic(balancer.protect(work), 300)
      expect(count("b")).toBe(100)
      expect(yield* Fiber.join(events)).toMatchObject([
        { _tag: "Rested", key: "b", reason: "failures", policy: "b" },
        { _tag: "Returned", key: "b" }
      ])
    })
  )

  it.effect("rests an endpoint that is far slower", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", {}, abc)
      const quick = after(5, Effect.void)
      const { work } = replicas({ a: quick, b: after(300, Effect.void), c: quick })
      yield* traffic(balancer.protect(work), 600)
      expect(yield* statesOf(balancer)).toBe("active resting active")
    })
  )

  it.effect("rests none when all fail", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", {}, abc)
      const { answers, work } = replicas({ a: down, b: down, c: down })
      expect(yield* logsOf(traffic(balancer.protect(work), 300))).toEqual([])
      expect(yield* statesOf(balancer)).toBe("active active active")

      delete answers.a
      delete answers.c
      yield* traffic(balancer.protect(work), 1000)
      expect(yield* statesOf(balancer)).toBe("active resting active")
    })
  )

  it.effect("uses a later tier only while the earlier cannot take the calls", () =>
    Effect.gen(function* () {
      const endpoints = ["near", { endpoint: "far", tier: 2 }]
      const balancer = yield* Balancer.make("b", { bulkhead: { maxConcurrent: 1 } }, { endpoints })
      const { answers, count, sent, work } = replicas()
      yield* traffic(balancer.protect(work), 50)
      expect(count("far")).toBe(0)

      const holder = yield* start(balancer.protect(() => Effect.never))
      expect(yield* balancer.protect(work)).toBe("far")
      yield* Fiber.interrupt(holder)

      answers.near = down
      sent.length = 0
      yield* traffic(balancer.protect(work), 50)
      expect(count("near")).toBe(3)
      delete answers.near
      yield* traffic(balancer.protect(work), 100)
      expect(sent.slice(-20)).toEqual(Array(20).fill("near"))
    })
  )
})

describe("moving on", () => {
  it.effect("retries at once on a different endpoint, whatever wait the first asked for", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", { retry: {} }, abc)
      const sent: Array<string> = []
      const busy = Effect.fail({ retryAfter: Duration.minutes(5) })
      const work = (name: string) => (sent.push(name) < 3 ? busy : Effect.succeed("ok"))
      expect(yield* timed(balancer.protect(work, idempotent))).toMatchObject({ result: "ok", took: 0 })
      expect(sent.toSorted()).toEqual(["a", "b", "c"])
    })
  )

  it.effect("waits as told before it goes back to the only endpoint", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", { retry: { maxAttempts: 2 } }, { endpoints: ["a"] })
      const { sent, work } = replicas({ a: Effect.fail({ retryAfter: Duration.seconds(5) }) })
      expect((yield* timed(balancer.protect(work, idempotent))).took).toBeGreaterThanOrEqual(5000)
      expect(sent).toEqual(["a", "a"])
    })
  )

  it.effect.each([
    { name: "slots", options: { bulkhead: { maxConcurrent: 1, maxQueue: 0 } }, takes: Effect.never },
    { name: "cost", options: { rateLimit: { limit: 10, maxCost: 100, per: 100_000 } }, takes: Effect.void },
    {
      name: "the provider's quota",
      options: { rateLimit: { limit: 10, maxCost: 1000 } },
      takes: Effect.fail({ status: 429, headers: { "retry-after": "100" } })
    }
  ])("backs off and tries the same endpoint again if the other is out of $name", ({ options, takes }) =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", { retry: {}, ...options } as Policy.Options, { endpoints: ["backup"] })
      yield* start(balancer.protect(() => takes, { ...once, cost: 95 }))
      yield* balancer.setEndpoints(["primary", { endpoint: "backup", tier: 2 }])
      const primary = scripted(down, Effect.succeed("ok"))
      const { result } = yield* timed(balancer.protect(() => primary.call, { ...idempotent, cost: 10 }))
      expect([result, (yield* balancer.snapshot).endpoints.map(({ attempts }) => attempts)]).toEqual(["ok", [2, 1]])
    })
  )

  it.effect("does not retry twice running at one endpoint, though the other has the worse record", () =>
    Effect.gen(function* () {
      const endpoints = ["a", { endpoint: "b", tier: 2 }]
      const balancer = yield* Balancer.make("b", { retry: { maxAttempts: 4 } }, { endpoints })
      const { sent, work } = replicas({ a: down, b: after(200, down) })
      yield* timed(balancer.protect(work, idempotent))
      expect(sent).toEqual(["a", "b", "a", "b"])
    })
  )

  it.effect("passes on a drained endpoint's share, even to one that is close to collapse", () =>
    Effect.gen(function* () {
      const options = { circuitBreaker: {}, timeout: 1000 }
      const balancer = yield* Balancer.make("b", options, { endpoints: ["a", "b"] })
      const { answers, sent, work } = replicas({ a: after(5, Effect.void), b: after(300, Effect.void) })
      yield* traffic(balancer.protect(work), 600)
      expect(yield* statesOf(balancer)).toBe("active resting")
      yield* balancer.circuit.forceOpen("b")
      answers.a = after(700, Effect.void)
      sent.length = 0
      yield* traffic(balancer.protect(work), 150)
      expect(sent).toEqual(Array(150).fill("a"))
    })
  )

  it.effect("never repeats a call that is not idempotent", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", { retry: {}, hedge: { after: 1 } }, abc)
      const sent: Array<string> = []
      const call = balancer.protect((name) => (sent.push(name), after(50, down)), once)
      expect((yield* timed(call)).result).toBe("down")
      expect(sent).toHaveLength(1)
    })
  )

  it.effect("hedges to a different endpoint", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", { hedge: { after: 10, maxHedges: 2 } }, abc)
      const sent: Array<string> = []
      const work = (name: string) => (sent.push(name) < 3 ? Effect.never : Effect.succeed("ok"))
      expect(yield* timed(balancer.protect(work, idempotent))).toMatchObject({ result: "ok", took: 20 })
      expect(sent.toSorted()).toEqual(["a", "b", "c"])
      expect((yield* balancer.snapshot).endpoints.map(({ inFlight }) => inFlight)).toEqual([0, 0, 0])
    })
  )

  it.effect("moves a refusal on at no cost, and refuses only when all do", () =>
    Effect.gen(function* () {
      const options = { retry: {}, circuitBreaker: {}, rateLimit: { limit: 2 }, timeout: 100 }
      const balancer = yield* Balancer.make("b", options, abc)
      yield* balancer.circuit.forceOpen("a")
      const call = outcome(balancer.protect(Effect.succeed, once))
      const results = yield* Effect.replicateEffect(call, 5)
      expect(results.slice(0, 4).map(String).toSorted()).toEqual(["b", "b", "c", "c"])
      expect(results[4]).toBe("RateLimited")
      expect((yield* balancer.snapshot).totals).toMatchObject({
        attempts: 4,
        retries: 0,
        refusals: { CircuitOpen: 0, RateLimited: 1 },
        transitions: { Open: 1 }
      })
      expect(yield* outcome(balancer.circuit.reset("z"))).toBe("InvalidOptions")
    })
  )

  it.effect("finds the one endpoint in a thousand that has room", () =>
    Effect.gen(function* () {
      const endpoints = Array.from({ length: 1000 }, (_, index) => `e${index}`)
      const balancer = yield* Balancer.make("b", { bulkhead: { maxConcurrent: 1 } }, { endpoints, metrics: false })
      const calls = yield* Effect.replicateEffect(start(balancer.protect(() => Effect.never)), 1001)
      expect(calls.map(status)).toEqual([...Array(1000).fill("running"), "BulkheadFull"])
      yield* Fiber.interrupt(calls[500]!)
      expect(yield* balancer.protect(() => Effect.succeed("ok"))).toBe("ok")
    })
  )

  it.effect("moves a stream until its first element, and holds that endpoint's slot to its end", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", { retry: {}, bulkhead: { maxConcurrent: 1 }, timeout: 100 }, abc)
      const sent: Array<string> = []
      const work = (name: string) => (sent.push(name) === 1 ? Stream.fail("down") : Stream.make(name))
      const busy = Effect.map(balancer.snapshot, ({ endpoints }) => endpoints.filter(({ inFlight }) => inFlight > 0))
      const seen = Stream.runCollect(Stream.mapEffect(balancer.protectStream(work, idempotent), () => busy))
      expect((yield* timed(seen)).result).toMatchObject([[{ name: sent[1], bulkhead: { running: 1 } }]])
      expect(sent[0]).not.toBe(sent[1])
      expect(yield* busy).toEqual([])
    })
  )
})

describe("waiting", () => {
  const queueing = { bulkhead: { maxConcurrent: 1, maxQueue: 1, maxWait: 100 } }

  it.effect("gives a waiting call whichever endpoint comes free, or joins", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", queueing, { endpoints: ["a", "b"] })
      const { work } = replicas({ a: Effect.never, b: after(30, Effect.succeed("b")) })
      const calls = yield* Effect.replicateEffect(start(balancer.protect(work)), 5)
      expect((yield* balancer.snapshot).queued).toBe(2)
      yield* advance(40)
      yield* balancer.setEndpoints(["a", "b", "c"])
      yield* advance(20)
      expect(calls.slice(2).map(status)).toEqual(["b", "c", "BulkheadFull"])
    })
  )

  it.effect("ends a wait at maxWait, lets a more important call in, and forgets one that leaves", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", queueing, { endpoints: ["a"] })
      const call = balancer.protect(() => Effect.never)
      yield* start(call)
      yield* Fiber.interrupt(yield* start(call))
      const normal = yield* start(call)
      expect(status(normal)).toBe("running")
      const { exit, took } = yield* timed(Effect.flip(Priority.with(call, "high")))
      expect(status(normal)).toBe("BulkheadFull")
      expect([exit, took]).toMatchObject([{ value: { reason: "waitExpired" } }, 100])
    })
  )

  it.effect("waits for the first rate limit to have room", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", { rateLimit: { limit: 1, maxWait: 2500 } }, { endpoints: ["a", "b"] })
      const calls = yield* Effect.replicateEffect(start(balancer.protect(() => Clock.currentTimeMillis)), 6)
      yield* advance(3000)
      expect(calls.map((call) => Math.round(Number(status(call)) / 1000))).toEqual([0, 0, 1, 1, 2, 2])
    })
  )
})

describe("call options", () => {
  it.effect("lets calls with wait: true sit out an empty list, open circuits and full bulkheads, in order", () =>
    Effect.gen(function* () {
      const options = { circuitBreaker: {}, bulkhead: { maxConcurrent: 1 }, timeout: 1000 }
      const balancer = yield* Balancer.make("b", options, { endpoints: [] })
      const call = balancer.protect(() => after(10, Clock.currentTimeMillis), { wait: true })
      const calls = yield* Effect.replicateEffect(start(call), 4)
      yield* advance(7)
      yield* balancer.setEndpoints(["a", "b"])
      yield* balancer.circuit.forceOpen("a")
      yield* balancer.circuit.forceOpen("b")
      yield* advance(53)
      yield* balancer.circuit.reset("b")
      yield* advance(100)
      expect(calls.map(status)).toEqual([17, 17, 70, 80])
      expect((yield* balancer.snapshot).totals.refusals).toEqual({ BulkheadFull: 0, CircuitOpen: 0, RateLimited: 0 })
    })
  )

  it.effect("does not spend a waiting call's attempts on the trials of an outage", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", { retry: {}, circuitBreaker: { minimumCalls: 1 } }, abc)
      const unreachable = Effect.fail(Object.assign(new Error("connect"), { code: "ECONNREFUSED", syscall: "connect" }))
      const work = () =>
        Effect.flatMap(Clock.currentTimeMillis, (now) => (now < 30_000 ? unreachable : Effect.succeed("ok")))
      const calls = yield* Effect.replicateEffect(start(balancer.protect(work, { ...idempotent, wait: true })), 4)
      // The last backoff can take 10 s.
      yield* advance(45_000)
      expect(calls.map(status)).toEqual(["ok", "ok", "ok", "ok"])
    })
  )

  it.effect("charges a cost to the endpoint that has room for it", () =>
    Effect.gen(function* () {
      const endpoints = ["a", { endpoint: "b", tier: 2 }]
      const balancer = yield* Balancer.make("b", { rateLimit: { limit: 100, maxCost: 10 } }, { endpoints })
      const call = (cost: number, actual = cost) =>
        outcome(balancer.protect(Effect.succeed, { cost, actualCost: () => actual }))
      const results = yield* Effect.all([call(8, 4), call(7), call(6), call(5), call(11)])
      expect(results).toEqual(["a", "b", "a", "RateLimited", "defect"])
    })
  )

  it.effect("gives a promise its endpoint and a signal", () =>
    Effect.gen(function* () {
      const endpoints = ["a", { endpoint: "b", tier: 2 }]
      const balancer = yield* Balancer.make("b", { retry: {}, timeout: 100 }, { endpoints })
      const stopped: Array<string> = []
      const call = yield* start(
        balancer.tryPromise(
          (name, signal) =>
            new Promise((resolve, reject) => {
              if (name === "b") resolve(name)
              signal.addEventListener("abort", () => reject(new Error(String(stopped.push(name)))))
            }),
          idempotent
        )
      )
      yield* advance(100)
      expect([yield* Fiber.join(call), stopped]).toEqual(["b", ["a"]])
    })
  )
})

describe("the list", () => {
  it.effect("keeps the state of endpoints that stay, and lets calls to the others finish", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", { circuitBreaker: {} }, { endpoints: ["a", "b"] })
      yield* balancer.circuit.forceOpen("b")
      const running = yield* start(balancer.protect((name) => after(50, Effect.succeed(name))))
      yield* balancer.setEndpoints(["b", "c"])
      expect(yield* balancer.protect(Effect.succeed)).toBe("c")
      expect(yield* balancer.snapshotOf("a")).toEqual(Option.none())
      expect(yield* statesOf(balancer)).toBe("active warming")
      yield* advance(50)
      expect(status(running)).toBe("a")
    })
  )

  it.effect("refuses calls while it is empty", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("search", {}, { endpoints: [] })
      const error = yield* Effect.flip(balancer.protect(Effect.succeed))
      expect(isRefusal(error)).toBe(true)
      expect(error).toMatchObject({ reason: "noEndpoints", message: '"search" has no endpoint to send the call to' })
      expect(yield* Fallback.whenRefused(balancer.protect(Effect.succeed), balancer, () => Effect.succeed("x"))).toBe(
        "x"
      )
    })
  )

  it.effect.each([
    [["a", "b", "a"], 'endpoints.2: "a" is also the name of endpoint 0'],
    [["a", ""], "endpoints.1: expected a name of 1 to 512 characters"],
    [[{ endpoint: "a", name: " " }], "endpoints.0: expected a name"],
    [[{ endpoint: {} }], "endpoints.0.name: missing"],
    [[{ endpoint: "a", weight: 0 }], "endpoints.0.weight: expected a number"],
    [[{ endpoint: "a", teir: 2 }], "endpoints.0.teir: unknown option"],
    [Array.from({ length: 10_001 }, (_, index) => `e${index}`), "endpoints: expected at most 10000, got 10001"]
  ] as const)("refuses bad list %#, and keeps the old one", ([list, message]) =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", {}, { endpoints: ["old"] })
      expect((yield* Effect.flip(balancer.setEndpoints(list as never))).message).toContain(message)
      expect(yield* balancer.protect(Effect.succeed)).toBe("old")
      expect(yield* outcome(Balancer.make("b", {}, { endpoints: list as never }))).toBe("defect")
    })
  )

  it.effect("waits for a stream's first list, and outlives its bad lists and its failure", () =>
    Effect.gen(function* () {
      const lists = yield* Queue.unbounded<Array<string>, string>()
      const logs = yield* logsOf(
        Effect.gen(function* () {
          yield* start(after(100, Queue.offer(lists, ["a"])))
          const making = yield* start(Balancer.make("b", {}, { endpoints: Stream.fromQueue(lists) }))
          expect(status(making)).toBe("running")
          yield* advance(100)
          const balancer = yield* Fiber.join(making)
          expect(yield* balancer.protect(Effect.succeed)).toBe("a")
          yield* Queue.offerAll(lists, [["b"], ["c", "c"]])
          yield* Queue.fail(lists, "gone")
          yield* advance(1)
          expect(yield* balancer.protect(Effect.succeed)).toBe("b")
        })
      )
      expect(logs).toEqual([expect.stringContaining("is also the name"), expect.stringContaining("stream failed")])
    })
  )

  it.effect("has as many series after a thousand changes as after one", () =>
    Effect.gen(function* () {
      const registry = yield* Metric.MetricRegistry
      const balancer = yield* Balancer.make("b", { circuitBreaker: {} }, { endpoints: ["stays", "first"] })
      const series = registry.size
      for (let index = 0; index < 1000; index++) {
        yield* balancer.setEndpoints(["stays", `e${index}`])
        yield* balancer.protect(Effect.succeed)
      }
      expect(registry.size).toBe(series)
      const metrics = yield* Metric.snapshot
      const named = (name: string) => metrics.filter(({ id }) => id === `resilience_${name}`)
      expect(named("endpoint_resting").map(({ attributes }) => attributes!.key)).toEqual(["stays", "e999"])
      expect(named("attempts_total")).toMatchObject([{ state: { count: 1000 } }])
    }).pipe(Effect.provideService(Metric.MetricRegistry, new Map()))
  )
})

describe("an endpoint's decisions", () => {
  it.effect("are counted for the whole balancer, even once the endpoint has gone", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", { circuitBreaker: {} }, abc)
      yield* balancer.circuit.forceOpen("a")
      yield* balancer.setEndpoints(["b"])
      const opened = (yield* Metric.snapshot).filter(({ attributes }) => attributes!.to === "Open")
      expect(opened).toMatchObject([{ id: "resilience_circuit_transitions_total", state: { count: 1 } }])
      expect((yield* balancer.snapshot).totals.transitions.Open).toBe(1)
    }).pipe(Effect.provideService(Metric.MetricRegistry, new Map()))
  )

  it.effect("are counted too when they come after the endpoint has gone", () =>
    Effect.gen(function* () {
      const balancer = yield* Balancer.make("b", { circuitBreaker: { window: { calls: 1 } } }, { endpoints: ["a"] })
      const call = yield* Effect.forkChild(
        balancer.protect(() => Effect.delay(Effect.fail("down"), 100)),
        { startImmediately: true }
      )
      yield* balancer.setEndpoints(["b"])
      yield* advance(100)
      yield* Fiber.await(call)
      expect((yield* balancer.snapshot).totals.transitions.Open).toBe(1)
    })
  )

  it.effect("cannot flood the log when many endpoints fail together", () =>
    Effect.gen(function* () {
      const endpoints = Array.from({ length: 300 }, (_, index) => `e${index}`)
      const logs = yield* logsOf(
        Effect.gen(function* () {
          const balancer = yield* Balancer.make("b", { circuitBreaker: { window: { calls: 1 } } }, { endpoints })
          yield* Effect.replicateEffect(outcome(balancer.protect(() => down)), 300)
        })
      )
      expect(logs).toHaveLength(101)
    })
  )
})

describe("as a service", () => {
  const options = { bulkhead: { maxConcurrent: 1 } } satisfies Policy.Options
  class Search extends Balancer.Service<Search>()("search", options, abc) {}

  it.effect("reports its health, and reconfigures every endpoint", () =>
    Effect.gen(function* () {
      const search = yield* Search
      const monitor = yield* Health.make({ policies: [Search] })
      const { work } = replicas({ b: down })
      yield* traffic(Effect.provideService(Search.protect(work), Search, search), 1000)
      // Its failed probes are a finding too, if the random start let enough of them fall in one period.
      const findings = (yield* monitor.report).findings.filter(({ reason }) => reason !== "attemptsFailing")
      expect(findings).toMatchObject([{ key: "b", reason: "endpointsResting" }])
      yield* search.reconfigure({ bulkhead: { maxConcurrent: 4 } })
      yield* search.setEndpoints(["a", "d"])
      expect((yield* search.snapshot).endpoints.map(({ bulkhead }) => bulkhead.limit)).toEqual([4, 4])
    }).pipe(Effect.provide(Search.layer))
  )

  it.effect("takes test layers, and needs no list from its stream for those that fail", () =>
    Effect.gen(function* () {
      const all = { ...options, circuitBreaker: {}, rateLimit: { limit: 1 }, timeout: 100 }
      class Pods extends Balancer.Service<Pods>()("pods", all, { endpoints: Stream.never }) {}
      const layers = [
        TestPolicy.open(Pods),
        TestPolicy.full(Pods),
        TestPolicy.limited(Pods),
        TestPolicy.timingOut(Pods)
      ]
      const results = yield* Effect.forEach(layers, (layer) =>
        outcome(Effect.provide(Pods.protect(Effect.succeed), layer))
      )
      expect(results).toEqual(["CircuitOpen", "BulkheadFull", "RateLimited", "Timeout"])
      expect(
        yield* Effect.provide(
          Search.tryPromise(async (name) => name),
          TestPolicy.passthrough(Search)
        )
      ).toBe("a")
      const wider = TestPolicy.with(Search, { bulkhead: { maxConcurrent: 9 } })
      const { endpoints } = yield* Effect.provide(
        Search.use(({ snapshot }) => snapshot),
        wider
      )
      expect(endpoints.map(({ bulkhead }) => bulkhead.limit)).toEqual([9, 9, 9])
    })
  )

  it.effect("takes its settings from the environment", () =>
    Effect.gen(function* () {
      const env = ConfigProvider.layer(
        ConfigProvider.fromEnv({ env: { RESILIENCE_SEARCH_BULKHEAD_MAX_CONCURRENT: "7" } })
      )
      const snapshot = Search.use((search) => search.snapshotOf("b"))
      const state = yield* Effect.provide(snapshot, Layer.provide(Search.layerConfig, env))
      expect(Option.getOrThrow(state).bulkhead.limit).toBe(7)
    })
  )
})
