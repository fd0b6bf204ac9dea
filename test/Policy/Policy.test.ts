import { describe, expect, it } from "@effect/vitest"
import { Cause, Duration, Effect, Exit, Layer, Scheduler, Schema } from "effect"
import { Bulkhead, BulkheadFull, CircuitOpen, Policy, RateLimited, TimeLimiter, Timeout } from "../../src/index.ts"
import { advance, idempotent, outcome, scripted, start, timed } from "../support.ts"

const make = (more?: Policy.Options["classify"]) =>
  Policy.make("p", { retry: {}, circuitBreaker: {}, bulkhead: { maxConcurrent: 1 }, timeout: 100, classify: more })

const innerTimeout = new Timeout({ policy: "inner", phase: "attempt", limit: Duration.zero })
const innerRefusal = new CircuitOpen({ policy: "inner", retryAfter: Duration.zero })

/** How many attempts ran, and how many successes and failures the breaker saw. */
const counted = (work: Effect.Effect<unknown, unknown>, classify?: Policy.Classify) =>
  Effect.gen(function* () {
    const policy = yield* make(classify)
    yield* timed(policy.protect(work, idempotent))
    const { circuitBreaker, totals } = yield* policy.snapshot
    const failures = (circuitBreaker.calls * circuitBreaker.failurePercent) / 100
    return [totals.attempts, circuitBreaker.calls - failures, failures]
  })

describe("one classification", () => {
  it.effect.each([
    ["a success", Effect.void, [1, 1, 0], true],
    ["a typed failure", Effect.fail("down"), [3, 0, 3], true],
    ["a failure that is not retryable", Effect.fail({ isRetryable: false }), [1, 0, 0], true],
    ["a defect", Effect.die("bug"), [1, 0, 1], false],
    ["its own timeout", Effect.never, [3, 0, 3], false],
    ["a Timeout from inside", Effect.fail(innerTimeout), [3, 0, 3], false],
    ["a refusal from inside", Effect.fail(innerRefusal), [1, 0, 0], false],
    ["work that interrupts itself", Effect.interrupt, [1, 0, 0], false]
  ] as const)("for %s, which classify may or may not override", ([, work, usual, overridable]) =>
    Effect.gen(function* () {
      expect(yield* counted(work)).toEqual(usual)
      expect(yield* counted(work, () => undefined)).toEqual(usual)
      expect(yield* counted(work, () => "success")).toEqual(overridable ? [1, 1, 0] : usual)
      expect(yield* counted(work, () => "failure")).toEqual(overridable ? [3, 0, 3] : usual)
      expect(yield* counted(work, () => "ignore")).toEqual(overridable ? [1, 0, 0] : usual)
    })
  )

  it.effect("prefers the call's classify to the policy's, and never changes the result", () =>
    Effect.gen(function* () {
      const policy = yield* make(() => "failure")
      const { call, starts } = scripted(Effect.fail("not found"))
      expect(yield* outcome(policy.protect(call, { idempotent: true, classify: () => "success" }))).toBe("not found")
      expect(starts).toHaveLength(1)
      expect((yield* timed(policy.protect(Effect.succeed("bad"), idempotent))).result).toBe("bad")
    })
  )

  it.effect("makes a callback that throws, or gives nonsense, a defect that leaks nothing", () =>
    Effect.gen(function* () {
      const throwing = () => {
        throw new Error("callback")
      }
      const sections = { bulkhead: { maxConcurrent: 1 }, retry: {} }
      for (const more of [{ classify: throwing }, { classify: () => true as never }, { retry: { when: throwing } }]) {
        const policy = yield* Policy.make("p", { ...sections, ...more })
        expect((yield* timed(policy.protect(Effect.fail("down"), idempotent))).result).toBe("defect")
        expect(yield* policy.snapshot).toMatchObject({ inFlight: 0, bulkhead: { running: 0 }, totals: { attempts: 1 } })
      }
    })
  )
})

it.effect("holds no slot during a backoff", () =>
  Effect.gen(function* () {
    const retry = { backoff: { base: 1000, jitter: "none" } } as const
    const policy = yield* Policy.make("p", { retry, bulkhead: { maxConcurrent: 1 } })
    yield* start(policy.protect(Effect.fail("down"), idempotent))
    yield* advance(10)
    expect(yield* policy.snapshot).toMatchObject({ inFlight: 1, bulkhead: { running: 0 } })
  })
)

it.effect("gives snapshots that later calls do not change", () =>
  Effect.gen(function* () {
    const policy = yield* make()
    const before = yield* policy.snapshot
    yield* policy.protect(Effect.void, idempotent)
    expect(before.totals.calls.success).toBe(0)
    expect(JSON.parse(JSON.stringify(before))).toEqual(before)
  })
)

it.effect("can run one protected effect many times", () =>
  Effect.gen(function* () {
    const policy = yield* make()
    const { call, starts } = scripted(Effect.fail("down"))
    const guarded = policy.protect(call, idempotent)
    for (let run = 0; run < 2; run++) yield* timed(guarded)
    expect(starts).toHaveLength(6)
  })
)

it.effect.each([3, 5, 7, 9, 11])("loses neither of two reconfigurations that yield every %i steps", (steps) =>
  Effect.gen(function* () {
    const policy = yield* make()
    const changes = [{ maxConcurrent: 7 }, { maxQueue: 3 }].map((bulkhead) => policy.reconfigure({ bulkhead }))
    yield* Effect.provideService(Effect.all(changes, { concurrency: 2 }), Scheduler.MaxOpsBeforeYield, steps)
    expect((yield* policy.snapshot).bulkhead).toMatchObject({ limit: 7, maxQueue: 3 })
  })
)

it.effect("keeps services of one name and different kinds apart", () => {
  class Slots extends Bulkhead.Service<Slots>()("db", { maxConcurrent: 1 }) {}
  class Limit extends TimeLimiter.Service<Limit>()("db", 100) {}
  const call = Effect.never.pipe(Limit.protect(), Slots.protect())
  return Effect.gen(function* () {
    const first = yield* start(outcome(call))
    expect(yield* outcome(call)).toBe("BulkheadFull")
    yield* advance(100)
    expect(first.pollUnsafe()).toEqual(Exit.succeed("Timeout"))
  }).pipe(Effect.provide(Layer.merge(Slots.layer, Limit.layer)))
})

it.effect("fails with errors that behave like ones made by their constructors", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("db", {
      circuitBreaker: {},
      rateLimit: { limit: 1 },
      bulkhead: { maxConcurrent: 1 },
      timeout: 100
    })
    const error = Effect.flip(policy.protect(Effect.never))
    const hung = yield* start(Effect.flip(policy.protect(Effect.never, { timeout: 2000 })))
    const limited = yield* error
    yield* advance(1000)
    const full = yield* error
    yield* advance(1000)
    yield* policy.circuit.forceOpen
    const pairs = [
      [limited, new RateLimited({ policy: "db", retryAfter: Duration.seconds(1) })],
      [full, new BulkheadFull({ policy: "db", limit: 1, reason: "queueFull" })],
      [yield* hung.pollUnsafe()!, new Timeout({ policy: "db", phase: "attempt", limit: Duration.seconds(2) })],
      [yield* error, new CircuitOpen({ policy: "db", retryAfter: Duration.seconds(15), forced: true })]
    ] as const
    const codec = Schema.toCodecJson(Schema.Union([RateLimited, BulkheadFull, Timeout, CircuitOpen]))
    for (const [given, made] of pairs) {
      expect(given).toBeInstanceOf(Error)
      expect(given).toEqual(made)
      expect(given.message).toContain('"db"')
      expect(Cause.pretty(Cause.fail(given))).toContain(made.message)
      expect(given.stack).toContain(made.message)
      expect(Schema.decodeSync(codec)(Schema.encodeSync(codec)(given))).toEqual(made)
      expect(yield* Effect.flip(given)).toBe(given)
    }
  })
)
