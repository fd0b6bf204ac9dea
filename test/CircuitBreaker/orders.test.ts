import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Schema, Stream } from "effect"
import { CircuitBreaker, CircuitOpen, Health, KeyedPolicy } from "../../src/index.ts"
import { BreakerGate, coreOf } from "../../src/internal/kit.ts"
import { advance, logsOf, outcome, start } from "../support.ts"

const ok = Effect.succeed("ok")
const down = Effect.fail("down")

describe("an order", () => {
  it.effect("holds the circuit open for its time, and says so to callers", () =>
    Effect.gen(function* () {
      const db = yield* CircuitBreaker.make("db", {})
      yield* db.circuit.force({ state: "Open", for: "1 minute", reason: "INC-204" })
      yield* advance(55_000)
      expect(yield* Effect.flip(db.protect(ok))).toMatchObject({ forced: true, retryAfter: Duration.seconds(5) })
      expect((yield* db.snapshot).circuitBreaker.order).toEqual({ reason: "INC-204", endsInMillis: 5000 })
      yield* advance(5000)
      expect(yield* db.protect(ok)).toBe("ok")
      expect((yield* db.snapshot).circuitBreaker).not.toHaveProperty("order")
    })
  )

  it.effect("holds it closed and degraded for its time, after which it can open", () =>
    Effect.gen(function* () {
      const db = yield* CircuitBreaker.make("db", {})
      const health = yield* Health.make({ policies: [db], unreadyWhenOpen: [db] })
      yield* db.circuit.force({ state: "Closed", for: "1 minute", reason: "false alarm" })
      const fail = Effect.replicateEffect(outcome(db.protect(down)), 25)
      expect((yield* fail).at(-1)).toBe("down")
      expect(yield* health.report).toMatchObject({
        status: "degraded",
        findings: [
          { reason: "circuitForced", message: 'the circuit cannot open (forced for another 1m: "false alarm")' }
        ]
      })
      yield* advance(60_000)
      expect((yield* db.snapshot).circuitBreaker.forced).toBe(false)
      yield* fail
      expect(yield* Effect.flip(db.protect(ok))).toMatchObject({ _tag: "CircuitOpen", forced: false })
    })
  )

  it.effect("replaces the one before it, with its expiry", () =>
    Effect.gen(function* () {
      const db = yield* CircuitBreaker.make("db", {})
      yield* db.circuit.force({ state: "Closed", for: "1 second" })
      yield* db.circuit.forceOpen
      yield* advance(3_600_000)
      expect((yield* db.snapshot).circuitBreaker).toMatchObject({ state: "Open", order: {} })
    })
  )

  it.effect("is logged and published, even if the state stays as it is", () =>
    Effect.gen(function* () {
      const story = Effect.gen(function* () {
        const db = yield* CircuitBreaker.make("db", {})
        const events = yield* start(Stream.runCollect(Stream.take(db.events, 4)))
        yield* db.circuit.forceClosed
        yield* db.circuit.reset
        yield* db.circuit.force({ state: "Closed", for: "2 minutes", reason: "a\nb" })
        yield* advance(120_000)
        yield* db.protect(ok)
        expect(yield* Fiber.join(events)).toMatchObject([
          { _tag: "Forced", state: "Closed", for: Duration.infinity, byFleet: false },
          { _tag: "Reset", by: "hand" },
          { _tag: "Forced", for: Duration.minutes(2), reason: "a\nb" },
          { _tag: "Reset", by: "expiry" }
        ])
      })
      expect(yield* logsOf(story)).toEqual([
        'Warn: Circuit "db" is forced closed until it is reset',
        'Info: Circuit "db" was reset',
        'Warn: Circuit "db" is forced closed for 2m: "a\\nb"',
        'Info: Circuit "db" is no longer forced: the order has expired'
      ])
    })
  )

  it.effect("that is not valid changes nothing, and names each problem", () =>
    Effect.gen(function* () {
      const db = yield* CircuitBreaker.make("db", {})
      const { problems } = yield* Effect.flip(db.circuit.force({ state: "open", reason: "x".repeat(201) } as never))
      expect(problems.map(({ path }) => path[0])).toEqual(["state", "for", "reason"])
      expect((yield* db.snapshot).circuitBreaker.forced).toBe(false)
    })
  )

  it.effect("keeps its key for its time and no longer", () =>
    Effect.gen(function* () {
      const hosts = yield* KeyedPolicy.make("hosts", { circuitBreaker: {} }, { capacity: 1 })
      yield* hosts.circuit.force("a", { state: "Open", for: "1 minute" })
      expect((yield* hosts.snapshot).keys).toMatchObject({ open: ["a"], forced: ["a"] })
      expect(yield* outcome(hosts.protect("b", ok))).toBe("BulkheadFull")
      yield* advance(60_000)
      expect((yield* hosts.snapshot).keys).toMatchObject({ open: [], forced: [] })
      expect(yield* hosts.protect("b", ok)).toBe("ok")
    })
  )

  it.effect("can be read and obeyed by a fleet, unless its time is up", () =>
    Effect.gen(function* () {
      const db = yield* CircuitBreaker.make("db", {})
      const gate = coreOf(db)!.gate(BreakerGate)!
      const order = { state: "Open", until: 1000, reason: "why" } as const
      gate.obey(order, 0)
      expect(gate.orderAt(999)).toEqual(order)
      expect(gate.orderAt(1000)).toBeUndefined()
      gate.obey(order, 1000)
      expect(gate.breaker).toMatchObject({ state: "Closed", forced: false })
    })
  )
})

it("decodes a CircuitOpen as 0.1.0 encoded it", () => {
  const encoded = { _tag: "CircuitOpen", policy: "db", retryAfter: { _tag: "Millis", value: 1000 } }
  const decoded = Schema.decodeUnknownSync(Schema.toCodecJson(CircuitOpen))(encoded)
  expect(decoded).toMatchObject({ policy: "db", retryAfter: Duration.seconds(1), forced: false })
})
