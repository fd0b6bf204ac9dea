import { describe, expect, it } from "@effect/vitest"
import { Cause, Effect, Fiber, Layer } from "effect"
import { Bulkhead, CircuitBreaker, Health, KeyedPolicy, Policy, RateLimiter } from "../src/index.ts"
import { coreOf } from "../src/internal/policy/handle.ts"
import { troublesIn } from "../src/internal/telemetry/findings.ts"
import { TestPolicy } from "../src/testing/index.ts"
import { advance, logsOf, start, timed } from "./support.ts"

const statusOf = (health: Health.Monitor) => Effect.map(health.report, ({ status }) => status)

const reasonsOf = (health: Health.Monitor) =>
  Effect.map(health.report, ({ findings }) => findings.map(({ status, reason }) => `${status}: ${reason}`))

const tripped = (name: string, observeOnly = false) =>
  Effect.tap(CircuitBreaker.make(name, { window: { calls: 1 }, openFor: "10 seconds", observeOnly }), (breaker) =>
    Effect.ignore(breaker.protect(Effect.fail("down")))
  )

const filled = (name: string, millis: number) =>
  Effect.tap(Bulkhead.make(name, { maxConcurrent: 1 }), (bulkhead) => start(bulkhead.protect(Effect.sleep(millis))))

/** Anything that reports a snapshot can be watched. */
const altered = (policy: Policy.Any, alter: (snapshot: Policy.Snapshot) => Partial<Policy.Snapshot>): Policy.Any =>
  Object.assign(Object.create(policy), {
    snapshot: Effect.map(policy.snapshot, (snapshot) => ({ ...snapshot, ...alter(snapshot) }))
  })

describe("dependencies", () => {
  it.effect("leave the instance ready, and degraded, with an open circuit or a full bulkhead", () =>
    Effect.gen(function* () {
      const health = yield* Health.make({ policies: [yield* tripped("a"), yield* filled("b", 60_000)] })
      expect(yield* health.report).toMatchObject({
        status: "degraded",
        findings: [
          { status: "degraded", reason: "circuitOpen", name: "a" },
          { status: "degraded", reason: "bulkheadFull", name: "b" }
        ],
        policies: [{ name: "a", totals: { attempts: 1 } }, { name: "b" }]
      })
      yield* advance(30_000)
      expect(yield* reasonsOf(health)).toEqual(["degraded: circuitHalfOpen", "degraded: bulkheadFull"])
    })
  )

  it.effect("read degraded while their shared state is out of reach", () =>
    Effect.gen(function* () {
      const state = { connected: false, instances: 3 }
      const policy = yield* CircuitBreaker.make("a", {})
      coreOf(policy)!.joinFleet({ state })
      const health = yield* Health.make({ unreadyWhenOpen: [policy] })
      expect(yield* reasonsOf(health)).toEqual(["degraded: fleetDisconnected"])
      state.connected = true
      expect(yield* statusOf(health)).toBe("ready")
    })
  )

  it("are not full while idle with no share of a fleet's slots", () => {
    const withRunning = (running: number) =>
      troublesIn({ inFlight: running, bulkhead: { limit: 0, running, maxConcurrent: 5, queued: 0, maxQueue: 0 } })
    expect(withRunning(1)).toMatchObject([{ reason: "bulkheadFull" }])
    expect(withRunning(0)).toEqual([])
  })

  it.effect("named in `unreadyWhenOpen` cost readiness until the open period ends, with no traffic", () =>
    Effect.gen(function* () {
      const sidecar = yield* tripped("sidecar")
      const health = yield* Health.make({ policies: [sidecar], unreadyWhenOpen: [sidecar] })
      yield* advance(9999)
      expect(yield* reasonsOf(health)).toEqual(["unready: circuitOpen"])
      yield* advance(1)
      expect(yield* statusOf(health)).toBe("degraded")
    })
  )

  it.effect("cost readiness above `maxOpenCircuits`", () =>
    Effect.gen(function* () {
      const first = yield* tripped("a")
      yield* advance(5000)
      const health = yield* Health.make({ policies: [first, yield* tripped("b")], maxOpenCircuits: 1 })
      expect((yield* health.report).findings.at(-1)).toEqual({
        status: "unready",
        reason: "tooManyOpenCircuits",
        severity: "critical",
        message: '2 against a ceiling of 1: "a", "b"'
      })
      yield* advance(5000)
      expect(yield* statusOf(health)).toBe("degraded")
    })
  )

  it.effect("cost readiness above `maxSaturatedBulkheads`, once that has lasted", () =>
    Effect.gen(function* () {
      const policies = [yield* filled("a", 15_000), yield* filled("b", 60_000)]
      const health = yield* Health.make({ policies, maxSaturatedBulkheads: 1 })
      yield* advance(9999)
      expect(yield* statusOf(health)).toBe("degraded")
      yield* advance(1)
      expect(yield* reasonsOf(health)).toContain("unready: tooManySaturatedBulkheads")
      yield* advance(6000)
      expect(yield* statusOf(health)).toBe("degraded")
    })
  )

  it.effect("never cost readiness through a forced, shared or only observed state", () =>
    Effect.gen(function* () {
      const forced = yield* CircuitBreaker.make("forced", {})
      yield* forced.circuit.forceOpen
      const shared = altered(yield* tripped("shared"), ({ circuitBreaker }) => ({
        circuitBreaker: { ...circuitBreaker!, byFleet: true }
      }))
      const share = altered(yield* filled("share", 60_000), () => ({
        fleet: { connected: true, instances: 3, outOfSlots: true }
      }))
      const health = yield* Health.make({
        policies: [share],
        unreadyWhenOpen: [forced, shared, yield* tripped("observed", true)],
        maxOpenCircuits: 0,
        maxSaturatedBulkheads: 0,
        saturatedFor: "1 second"
      })
      yield* advance(5000)
      expect(yield* reasonsOf(health)).toEqual(["degraded: bulkheadFull", ...Array(3).fill("degraded: circuitOpen")])
    })
  )

  it.effect("read degraded while any of their keys is in trouble", () =>
    Effect.gen(function* () {
      const options = { circuitBreaker: { window: { calls: 1 } }, bulkhead: { maxConcurrent: 1 }, timeout: 1000 }
      const hosts = yield* KeyedPolicy.make("hosts", options)
      const health = yield* Health.make({ policies: [hosts], maxOpenCircuits: 0 })
      yield* hosts.protect("a", Effect.void)
      expect(yield* statusOf(health)).toBe("ready")
      yield* Effect.ignore(hosts.protect("b", Effect.fail("down")))
      yield* start(hosts.protect("c", Effect.never))
      expect((yield* health.report).findings).toMatchObject([
        { status: "degraded", key: "b", reason: "circuitOpen" },
        { status: "degraded", key: "c", reason: "bulkheadFull" }
      ])
    })
  )

  it.effect("never cost readiness through one key that sheds its calls", () =>
    Effect.gen(function* () {
      const tenants = yield* KeyedPolicy.make("tenants", { bulkhead: { maxConcurrent: 1 } })
      const health = yield* Health.make({ policies: [tenants], maxSaturatedBulkheads: 0 })
      for (let call = 0; call < 30; call++) {
        yield* start(tenants.protect("greedy", Effect.never))
        yield* advance(500)
      }
      expect(yield* reasonsOf(health)).toEqual(["degraded: bulkheadFull", "degraded: callsRefused"])
    })
  )

  it.effect("are read from their layers", () => {
    class Db extends CircuitBreaker.Service<Db>()("db", {}) {}
    return Effect.map(Health.report, ({ findings }) =>
      expect(findings).toMatchObject([{ name: "db", message: "the circuit is open (forced)" }])
    ).pipe(Effect.provide(Layer.provide(Health.layer({ policies: [Db] }), TestPolicy.open(Db))))
  })
})

describe("the ingress policy", () => {
  it.effect("costs readiness once it has been full for 10 s, and gives it back with no traffic", () =>
    Effect.gen(function* () {
      const health = yield* Health.make({ ingress: yield* filled("front", 12_500) })
      yield* advance(9999)
      expect(yield* statusOf(health)).toBe("degraded")
      yield* advance(1)
      expect(yield* reasonsOf(health)).toContain("unready: ingressSaturated")
      yield* advance(3000)
      expect(yield* statusOf(health)).toBe("ready")
    })
  )

  it.effect("does not, when two probes merely fall in two bursts", () =>
    Effect.gen(function* () {
      const ingress = yield* filled("front", 4000)
      const health = yield* Health.make({ ingress })
      expect(yield* statusOf(health)).toBe("degraded")
      yield* advance(7000)
      yield* start(ingress.protect(Effect.sleep(6000)))
      yield* advance(5000)
      expect(yield* statusOf(health)).toBe("degraded")
    })
  )

  it.effect.each([
    { offered: 20, status: "ready" },
    { offered: 21, status: "degraded" },
    { offered: 25, status: "unready" }
  ])("reads $status when $offered requests keep meeting room for 20 between its readings", ({ offered, status }) =>
    Effect.gen(function* () {
      const bulkhead = yield* Bulkhead.make("front", { maxConcurrent: 20 })
      const limiter = yield* RateLimiter.make("front", { limit: 20 })
      const monitors = [yield* Health.make({ ingress: bulkhead }), yield* Health.make({ ingress: limiter })]
      const request = Effect.all([bulkhead.protect(Effect.sleep(100)), limiter.protect(Effect.void)], {
        mode: "result"
      })
      for (let second = 0; second < 12; second++) {
        yield* advance(500)
        for (let made = 0; made < offered; made++) yield* start(request)
        yield* advance(500)
      }
      expect(yield* Effect.forEach(monitors, statusOf)).toEqual([status, status])
    })
  )
})

describe("checks", () => {
  it.effect("fail by an error, a defect or `false`", () =>
    Effect.gen(function* () {
      const health = yield* Health.make({
        checks: {
          fine: Effect.void,
          yes: Effect.succeed(true),
          no: Effect.succeed(false),
          error: Effect.fail(new Error("disk full")),
          long: Effect.fail("x".repeat(10_000)),
          bug: Effect.sync(() => JSON.parse("{")),
          gone: Effect.interrupt
        }
      })
      const { findings, status } = yield* health.report
      expect(status).toBe("unready")
      expect(findings.map(({ name }) => name)).toEqual(["no", "error", "long", "bug", "gone"])
      expect(findings[1]).toMatchObject({ reason: "checkFailed", message: "disk full" })
      expect(findings[2]!.message).toHaveLength(200)
    })
  )

  it.effect("run together, are interrupted at the limit, and release what they took", () =>
    Effect.gen(function* () {
      let released = 0
      const hang = Effect.andThen(
        Effect.addFinalizer(() => Effect.sync(() => released++)),
        Effect.never
      )
      const health = yield* Health.make({ checks: { a: hang, b: hang } })
      expect(yield* timed(statusOf(health))).toMatchObject({ result: "unready", took: 500 })
      expect(released).toBe(2)
    })
  )

  it.effect("neither hold up probes nor pile up when they cannot be interrupted", () =>
    Effect.gen(function* () {
      let runs = 0
      const stuck = Effect.uninterruptible(Effect.suspend(() => (++runs === 1 ? Effect.sleep(5000) : Effect.void)))
      const health = yield* Health.make({ checks: { stuck }, checkTimeout: 100 })
      for (let probe = 0; probe < 5; probe++) {
        expect(yield* timed(statusOf(health), 1000)).toMatchObject({ result: "unready", took: 100 })
      }
      expect(runs).toBe(1)
      expect(yield* statusOf(health)).toBe("ready")
    })
  )

  it.effect("go on for one probe when another that shares them goes away", () =>
    Effect.gen(function* () {
      const health = yield* Health.make({ checks: { slow: Effect.sleep(100) } })
      const impatient = yield* start(health.report)
      const patient = yield* start(statusOf(health))
      yield* Fiber.interrupt(impatient)
      yield* advance(100)
      expect(yield* Fiber.join(patient)).toBe("ready")
    })
  )
})

it.effect("logs each change of readiness once", () =>
  Effect.gen(function* () {
    let warm = false
    const health = yield* Health.make({ checks: { cache: Effect.sync(() => warm) } })
    const twice = Effect.all([health.report, health.report])
    const lines = yield* logsOf(Effect.all([twice, Effect.sync(() => (warm = true)), twice, health.drain, twice]))
    expect(lines).toEqual(['Warn: Not ready: checkFailed "cache"', "Info: Ready again", "Warn: Not ready: draining"])
  })
)

it.effect("refuses options that are wrong or could never take effect", () =>
  Effect.gen(function* () {
    const plain = yield* Policy.make("plain", { timeout: 1000 })
    const cases = [
      [{ polices: [] }, "polices: unknown option"],
      [{ policies: ["db"] }, "policies: expected an array of policies"],
      [{ checks: { disk: () => true } }, "checks: expected an object of effects"],
      [{ checkTimeout: "Infinity" }, "checkTimeout: expected a finite duration above zero"],
      [{ maxOpenCircuits: -1 }, "maxOpenCircuits: expected a whole number from 0"],
      [{ ingress: plain }, 'ingress: expected a policy with a bulkhead or rateLimit, but "plain" has none'],
      [{ unreadyWhenOpen: [plain] }, "unreadyWhenOpen: expected a policy with a circuitBreaker"]
    ] as const
    for (const [options, message] of cases) {
      expect(Cause.pretty(yield* Effect.flip(Effect.sandbox(Health.make(options as {}))))).toContain(message)
    }
  })
)
