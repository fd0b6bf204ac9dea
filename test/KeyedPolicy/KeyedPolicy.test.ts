import { describe, expect, it } from "@effect/vitest"
import { Cause, Effect, Exit, Fiber, Logger, Metric, Option, References, Scheduler, Scope, Stream } from "effect"
import { KeyedPolicy } from "../../src/index.ts"
import { Entry, KeyTable } from "../../src/internal/collections/KeyTable.ts"
import { advance, idempotent, outcome, scripted, start, status, timed } from "../support.ts"

const ok = Effect.succeed("ok")
const down = Effect.fail("down")
const tripsAtOnce = { window: { calls: 1 }, openFor: "10 seconds" } as const
const quiet = Effect.provideService(References.MinimumLogLevel, "None")

const has = (keyed: Pick<KeyedPolicy.KeyedPolicy<never>, "snapshotOf">, key: string) =>
  Effect.map(keyed.snapshotOf(key), Option.isSome)

const labelledKeys = Effect.map(
  Metric.snapshot,
  (all) => new Set(all.flatMap(({ attributes }) => attributes?.key ?? []))
)
const ownRegistry = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.provideService(effect, Metric.MetricRegistry, new Map())

const defectOf = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.map(Effect.exit(effect), (exit) => (Exit.isFailure(exit) ? (Cause.squash(exit.cause) as Error).message : ""))

describe("a keyed policy", () => {
  it.effect("gives each key its own circuit and bulkhead", () =>
    Effect.gen(function* () {
      const options = { circuitBreaker: tripsAtOnce, bulkhead: { maxConcurrent: 1 }, timeout: "1 minute" } as const
      const keyed = yield* KeyedPolicy.make("hosts", options)
      yield* outcome(keyed.protect("broken", down))
      yield* start(keyed.protect("busy", Effect.never))
      expect(yield* outcome(keyed.protect("broken", ok))).toBe("CircuitOpen")
      expect(yield* outcome(keyed.protect("busy", ok))).toBe("BulkheadFull")
      expect(yield* ok.pipe(keyed.protect("__proto__"))).toBe("ok")
      expect(yield* keyed.snapshot).toMatchObject({
        name: "hosts",
        inFlight: 1,
        totals: { attempts: 3, calls: { success: 1, failure: 1 }, refusals: { CircuitOpen: 1, BulkheadFull: 1 } },
        keys: { size: 3, capacity: 100_000, evicted: 0, open: ["broken"], full: ["busy"] }
      })
    }).pipe(quiet)
  )

  it.effect("works as a service, for effects and streams, in both forms", () => {
    class Hosts extends KeyedPolicy.Service<Hosts>()("hosts", { retry: {} }, { capacity: 7 }) {}
    return Effect.gen(function* () {
      const flaky = () => scripted<string, string, never>(down, ok).call
      const stream = () => Stream.fromEffect(flaky())
      const results = Effect.all([
        Hosts.protect("a", flaky(), idempotent),
        flaky().pipe(Hosts.protect("b", idempotent)),
        Stream.mkString(Hosts.protectStream("c", stream(), idempotent)),
        Stream.mkString(stream().pipe(Hosts.protectStream("d", idempotent)))
      ])
      expect((yield* timed(results)).result).toEqual(["ok", "ok", "ok", "ok"])
      expect(yield* (yield* Hosts).snapshot).toMatchObject({ totals: { retries: 4 }, keys: { size: 4, capacity: 7 } })
    }).pipe(Effect.provide(Hosts.layer))
  })

  it.effect("names the key in events and in the log", () => {
    const logged: Array<unknown> = []
    const logger = Logger.make(({ fiber }) => logged.push(fiber.getRef(References.CurrentLogAnnotations)))
    return Effect.gen(function* () {
      const scope = yield* Scope.make()
      const make = KeyedPolicy.make("hosts", { circuitBreaker: tripsAtOnce }, { capacity: 1 })
      const keyed = yield* Scope.provide(make, scope)
      const events = yield* start(Stream.runCollect(keyed.events))
      yield* outcome(keyed.protect("a", down))
      yield* outcome(keyed.protect("b", ok))
      yield* keyed.reconfigure({ circuitBreaker: { trialCalls: 1 } })
      yield* Scope.close(scope, Exit.void)
      expect(yield* Fiber.join(events)).toMatchObject([
        { _tag: "StateChanged", to: "Open", policy: "hosts", key: "a" },
        { _tag: "Refused", error: { reason: "tooManyKeys", limit: 1 }, key: "b" },
        { _tag: "Reconfigured" }
      ])
      expect(logged).toEqual([{ key: "a" }])
    }).pipe(Effect.provide(Logger.layer([logger])))
  })

  it.effect.each([1, 1001])("waits, as it closes, for abandoned work under the last of %i keys", (keys) =>
    Effect.gen(function* () {
      const scope = yield* Scope.make()
      const keyed = yield* Scope.provide(KeyedPolicy.make("hosts", { rateLimit: { limit: 100 } }), scope)
      for (let key = 1; key < keys; key++) yield* keyed.protect(String(key), ok)
      let settle = () => {}
      const call = yield* start(keyed.tryPromise("last", () => new Promise<void>((resolve) => (settle = resolve))))
      yield* timed(Fiber.interrupt(call))
      expect((yield* keyed.snapshot).lingering).toBe(1)
      const closing = yield* start(Scope.close(scope, Exit.void))
      yield* advance(5000)
      expect(closing.pollUnsafe()).toBeUndefined()
      settle()
      yield* Fiber.join(closing)
    })
  )

  it.effect("reconfigures present and future keys, all or none", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("hosts", { timeout: 100 })
      yield* keyed.protect("old", ok)
      yield* keyed.reconfigure({ timeout: 30 })
      expect(yield* outcome(keyed.reconfigure({ timeout: -1 }))).toBe("InvalidOptions")
      for (const key of ["old", "new"]) expect((yield* timed(keyed.protect(key, Effect.never))).took).toBe(30)
    })
  )

  it.effect("refuses bad keys and bad key options, and says why", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("hosts", {})
      for (const key of ["", "x".repeat(513), undefined as never]) {
        expect(yield* defectOf(keyed.protect(key, ok))).toContain('A key of "hosts": expected 1 to 512 characters')
      }
      expect((yield* keyed.snapshot).keys.size).toBe(0)
      const message = yield* defectOf(KeyedPolicy.make("hosts", {}, { capacity: 0, idleAfter: 0, size: 1 } as never))
      expect(message).toMatch(/capacity: expected a whole number/)
      expect(message).toMatch(/idleAfter: expected a duration above zero/)
      expect(message).toMatch(/size: unknown option/)
    })
  )

  it.effect("removes its series when it closes, and adds none later or when told not to", () =>
    Effect.gen(function* () {
      const closed = yield* KeyedPolicy.make("hosts", {}, { capacity: 1 }).pipe(
        Effect.tap((keyed) => keyed.protect("a", ok)),
        Effect.tap(() => Effect.map(labelledKeys, (keys) => expect([...keys]).toEqual(["a"]))),
        Effect.scoped
      )
      yield* closed.protect("b", ok)
      yield* (yield* KeyedPolicy.make("hosts", {}, { metrics: false })).protect("c", ok)
      expect((yield* labelledKeys).size).toBe(0)
    }).pipe(ownRegistry)
  )

  it.effect("still counts calls when its keys are not labelled", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("hosts", { timeout: 100 }, { metrics: false })
      for (const key of ["a", "b"]) yield* keyed.protect(key, ok)
      const series = (yield* Metric.snapshot).filter(
        ({ attributes }) => attributes?.sections === "timeout" && attributes.outcome === "success"
      )
      expect(series).toMatchObject([{ id: "resilience_calls_total", state: { count: 2 } }])
    }).pipe(ownRegistry)
  )
})

describe("eviction", () => {
  it.effect(
    "keeps 1,000 of 100,000 keys, open circuits and busy bulkheads among them",
    () =>
      Effect.gen(function* () {
        const options = { circuitBreaker: tripsAtOnce, bulkhead: { maxConcurrent: 1 }, timeout: "1 minute" } as const
        const keyed = yield* KeyedPolicy.make("hosts", options, { capacity: 1000 })
        yield* outcome(keyed.protect("broken", down))
        yield* start(keyed.protect("busy", Effect.never))
        for (let key = 0; key < 100_000; key++) yield* keyed.protect(`host${key}`, ok)
        expect(yield* keyed.snapshot).toMatchObject({
          totals: { calls: { success: 100_000 } },
          keys: { size: 1000, evicted: 99_002, open: ["broken"], full: ["busy"] }
        })
        expect((yield* labelledKeys).size).toBeLessThanOrEqual(1000)
      }).pipe(ownRegistry, quiet),
    120_000
  )

  it.effect("drops the least recently used key", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("hosts", {}, { capacity: 2 })
      for (const key of ["a", "b", "a", "c"]) yield* keyed.protect(key, ok)
      expect([yield* has(keyed, "a"), yield* has(keyed, "b")]).toEqual([true, false])
    })
  )

  it.effect("drops idle keys as other calls pass", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("hosts", {}, { idleAfter: "1 minute" })
      for (const key of ["a", "b"]) yield* keyed.protect(key, ok)
      yield* advance(59_999)
      yield* keyed.protect("c", ok)
      expect((yield* keyed.snapshot).keys.size).toBe(3)
      yield* advance(1)
      yield* keyed.protect("c", ok)
      expect((yield* keyed.snapshot).keys).toMatchObject({ size: 1, evicted: 2 })
    })
  )

  it.effect("hands nobody a fresh burst, and goes by the rate in force", () =>
    Effect.gen(function* () {
      const rateLimit = { limit: 1, per: "1 hour" } as const
      const keyed = yield* KeyedPolicy.make("tenants", { rateLimit }, { capacity: 1, idleAfter: "1 second" })
      yield* keyed.protect("a", ok)
      yield* advance(60_000)
      expect(yield* outcome(keyed.protect("b", ok))).toBe("BulkheadFull")
      expect(yield* outcome(keyed.protect("a", ok))).toBe("RateLimited")
      expect(yield* outcome(keyed.protect("b", ok))).toBe("BulkheadFull")
      yield* keyed.reconfigure({ rateLimit: { per: "1 second" } })
      yield* advance(1000)
      expect(yield* keyed.protect("b", ok)).toBe("ok")
    })
  )

  it.effect("keeps a circuit through its open period and as long again, and a forced one until it is reset", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("hosts", { circuitBreaker: tripsAtOnce }, { capacity: 1, idleAfter: 1 })
      yield* outcome(keyed.protect("a", down))
      yield* advance(19_999)
      expect(yield* outcome(keyed.protect("b", ok))).toBe("BulkheadFull")
      yield* advance(1)
      yield* keyed.circuit.forceOpen("b")
      yield* advance(86_400_000)
      expect(yield* outcome(keyed.protect("c", ok))).toBe("BulkheadFull")
      expect(yield* outcome(keyed.protect("b", ok))).toBe("CircuitOpen")
      yield* keyed.circuit.reset("b")
      expect(yield* keyed.protect("c", ok)).toBe("ok")
    }).pipe(quiet)
  )

  it.effect("turns no key away for the sake of a circuit that only observes", () =>
    Effect.gen(function* () {
      const circuitBreaker = { ...tripsAtOnce, observeOnly: true }
      const keyed = yield* KeyedPolicy.make("hosts", { circuitBreaker }, { capacity: 1 })
      yield* outcome(keyed.protect("a", down))
      expect((yield* keyed.snapshot).totals.transitions.Open).toBe(1)
      expect(yield* outcome(keyed.protect("b", ok))).toBe("ok")
    }).pipe(quiet)
  )

  it.effect("makes no room to reset a key that it does not have", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("hosts", { circuitBreaker: {} }, { capacity: 1 })
      yield* keyed.protect("a", ok)
      yield* keyed.circuit.reset("b")
      expect([yield* has(keyed, "a"), yield* has(keyed, "b")]).toEqual([true, false])
    })
  )

  it.effect("keeps a key under an open stream, a backoff or abandoned work", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make(
        "hosts",
        {
          retry: { maxAttempts: 2, backoff: { base: 5000, jitter: "none" } },
          timeout: { duration: 10, abandonAfter: 0 }
        },
        { capacity: 1 }
      )
      const holders: ReadonlyArray<Effect.Effect<unknown, unknown>> = [
        Stream.runForEach(keyed.protectStream("a", Stream.make(1), idempotent), () => Effect.sleep(5000)),
        keyed.protect("a", down, idempotent),
        keyed.protect("a", Effect.uninterruptible(Effect.sleep(5000)), { idempotent: false })
      ]
      for (const holder of holders) {
        yield* start(holder)
        yield* advance(4000)
        expect(yield* outcome(keyed.protect("b", ok, idempotent))).toBe("BulkheadFull")
        expect(yield* outcome(Stream.runDrain(keyed.protectStream("b", Stream.empty, idempotent)))).toBe("BulkheadFull")
        yield* advance(2000)
        expect(yield* keyed.protect("b", ok, idempotent)).toBe("ok")
      }
    })
  )

  it.effect("lets go of a key whose caller is interrupted at any step", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("hosts", { bulkhead: { maxConcurrent: 1 } }, { capacity: 1 })
      const calls = [keyed.protect("a", Effect.never), Stream.runDrain(keyed.protectStream("a", Stream.never))]
      for (const call of calls) {
        for (let steps = 0; steps < 40; steps++) {
          const fiber = yield* Effect.forkChild(Effect.provideService(call, Scheduler.MaxOpsBeforeYield, 3))
          for (let step = 0; step < steps; step++) yield* Effect.yieldNow
          yield* Fiber.interrupt(fiber)
          expect([status(fiber), yield* keyed.protect("b", ok)]).toEqual(["interrupted", "ok"])
        }
      }
    })
  )

  it("looks at a key that cannot go once, however many new keys are refused", () => {
    let looks = 0
    class Kept extends Entry {
      keepFor = () => (looks++, Infinity)
    }
    const table = new KeyTable<Kept>(1000, Infinity, () => {})
    for (let key = 0; key < 1000; key++) {
      const entry = new Kept(`old${key}`)
      table.add(entry)
      table.release(entry, 0)
    }
    const admitted = Array.from({ length: 10_000 }, (_, key) => table.makeRoom(false, key)).filter(Boolean)
    expect([admitted.length, looks]).toEqual([0, 1000])
  })
})
