import { describe, expect, it } from "@effect/vitest"
import { Cause, Duration, Effect, Exit, Fiber, Schedule, Stream } from "effect"
import {
  Backoff,
  Bulkhead,
  CircuitBreaker,
  InvalidOptions,
  Policy,
  RateLimiter,
  Retry,
  TimeLimiter
} from "../../../src/index.ts"
import { configOf, linesOf } from "../settings/support.ts"
import { advance, after, idempotent, logsOf, outcome, scripted, start, status, timed } from "../../support.ts"

const defectOf = <A, R>(effect: Effect.Effect<A, never, R>) =>
  Effect.map(Effect.exit(effect), (exit) => {
    const defect = Exit.isFailure(exit) && Cause.hasDies(exit.cause) ? Cause.squash(exit.cause) : exit
    expect(defect).toBeInstanceOf(InvalidOptions)
    return defect as InvalidOptions
  })

const make = (options: unknown) => Policy.make("p", options as Policy.Options)
const down = Effect.fail("down")

describe("bad options in code", () => {
  it.effect("are a defect that names the policy, and each path, value and what is allowed", () =>
    Effect.gen(function* () {
      const error = yield* defectOf(
        Policy.make("inventory", { circuitBreaker: { failurePercent: 0.5 }, bulkhead: { maxConcurrent: 0 } })
      )
      expect(error.message).toBe(
        [
          'Invalid options for policy "inventory":',
          "  circuitBreaker.failurePercent: expected a percentage from 1 to 100, got 0.5 (for 50%, write 50)",
          "  bulkhead.maxConcurrent: expected a whole number from 1 to 1000000, got 0"
        ].join("\n")
      )
    })
  )

  it.effect.each([
    [{ retry: { maxAtempts: 3 } }, /^retry.maxAtempts: unknown option; the options here are maxAttempts, /],
    [{ maxAttempts: 3 }, /^maxAttempts: unknown option; the options here are deadline, retry, /],
    [{ retry: { backoff: { bas: 1 } } }, /^retry.backoff.bas: unknown option; the options here are base, /],
    [{ retry: { backoff: "1 second" } }, /^retry.backoff: expected a Schedule or \{ base, .*got "1 second"$/],
    [{ retry: { backoff: Duration.seconds(1) } }, /^retry.backoff: expected a Schedule or /],
    [{ retry: { backoff: { jitter: "some" } } }, /^retry.backoff.jitter: expected "full", .*got "some"$/],
    [{ retry: { backoff: { base: 2000, max: 1000 } } }, /^retry.backoff.max: expected at least as long as base/],
    [{ retry: { maxAttempts: 0 } }, /^retry.maxAttempts: expected a whole number from 1 .*got 0$/],
    [{ retry: { maxAttempts: Infinity } }, /^retry.maxAttempts: .*got Infinity$/],
    [{ retry: { maxAttempts: "3" } }, /^retry.maxAttempts: .*got "3"$/],
    [{ retry: { budget: true } }, /^retry.budget: expected false or \{ percent, minPerSecond \}, got true$/],
    [{ retry: { when: true } }, /^retry.when: expected a function, got true$/],
    [{ retry: true }, /^retry: expected an object \(the options here are maxAttempts, .*got true$/],
    [{ retry: null }, /^retry: expected an object .*got null$/],
    [{ retry: [] }, /^retry: expected an object .*got \[\]$/],
    [{ retry: Schedule.recurs(3) }, /^retry: expected an object \(.*backoff.*got a Schedule$/],
    [{ bulkhead: {} }, /^bulkhead.maxConcurrent: missing; expected a whole number/],
    [{ bulkhead: { maxConcurrent: NaN } }, /^bulkhead.maxConcurrent: .*got NaN$/],
    [{ bulkhead: { maxConcurrent: 2.5 } }, /^bulkhead.maxConcurrent: .*got 2.5$/],
    [{ circuitBreaker: { slowPercent: 0 } }, /^circuitBreaker.slowPercent: expected a percentage .*got 0$/],
    [{ circuitBreaker: { failurePercent: 101 } }, /^circuitBreaker.failurePercent: .*got 101$/],
    [{ circuitBreaker: { window: Duration.seconds(9) } }, /^circuitBreaker.window: expected an object .*calls, time/],
    [{ circuitBreaker: { window: 10 } }, /^circuitBreaker.window: expected an object .*calls, time.*got 10$/],
    [{ circuitBreaker: { window: { calls: 5, time: 5 } } }, /^circuitBreaker.window: expected either calls or time/],
    [{ circuitBreaker: { openFor: Infinity } }, /^circuitBreaker.openFor: expected a finite duration above zero/],
    [{ circuitBreaker: { openFor: Duration.zero } }, /^circuitBreaker.openFor: expected a finite duration above zero/],
    [{ hedge: { after: { percentile: 0.95 } } }, /^hedge.after.percentile: .*\(for 95%, write 95\)$/],
    [{ rateLimit: { limit: 5, per: 0 } }, /^rateLimit.per: expected a finite duration above zero/],
    [{ timeout: 0 }, /^timeout: expected a duration above zero, such as "2 seconds", got 0$/],
    [{ timeout: -1 }, /^timeout: expected a duration above zero/],
    [{ timeout: NaN }, /^timeout: .*got NaN$/],
    [{ timeout: "5s" }, /^timeout: .*got "5s"$/],
    [{ timeout: Duration.zero }, /^timeout: expected a duration above zero/],
    [{ timeout: { seconds: 0 } }, /^timeout: expected a duration above zero/],
    [{ timeout: { abandonAfter: 1 } }, /^timeout.duration: missing; expected a duration/],
    [{ deadline: { second: 5 } }, /^deadline: expected a duration above zero.*"second"/],
    [undefined, /^options: expected an object .*got undefined$/]
  ] as const)("refuses %o", ([options, line]) =>
    Effect.gen(function* () {
      expect(linesOf(yield* defectOf(make(options)))).toEqual([expect.stringMatching(line)])
    })
  )

  it.effect("refuses an empty name, and a section's missing value", () =>
    Effect.gen(function* () {
      expect(linesOf(yield* defectOf(Retry.make("", {})))).toEqual(['name: expected 1 to 256 characters, got ""'])
      expect(linesOf(yield* defectOf(TimeLimiter.make("t", undefined as never)))).toEqual([
        expect.stringMatching(/^timeout: expected a duration/)
      ])
    })
  )

  it.effect("surface when a service's layer is built, not when it is declared", () =>
    Effect.gen(function* () {
      class Bad extends Bulkhead.Service<Bad>()("bad", { maxConcurrent: -1 }) {}
      class Blank extends Policy.Service<Blank>()("blank", undefined as never) {}
      expect((yield* defectOf(Effect.provide(Bad, Bad.layer))).policy).toBe("bad")
      expect((yield* defectOf(Effect.provide(Blank, Blank.layer))).policy).toBe("blank")
    })
  )

  it("are thrown by the constructors that are not effects", () => {
    expect(() => Backoff.fullJitter({ factor: 0.5 })).toThrow(/factor: expected a number from 1 to 1000, got 0.5/)
  })

  it.effect.each(
    [2000, "2 seconds", Duration.seconds(2), { seconds: 2 }, [2, 0], 2_000_000_000n].map((it) => ({ it }))
  )("do not include the duration %o", ({ it: timeout }) =>
    Effect.gen(function* () {
      expect((yield* configOf(Effect.succeed(yield* make({ timeout })))).timeout.duration).toBe(2000)
    })
  )
})

describe("warnings", () => {
  it.effect.each([
    [{ timeout: 3000, deadline: 2000 }, "the timeout (3s) is above the deadline (2s)"],
    [{ bulkhead: { maxConcurrent: 10, maxQueue: 41 } }, "a queue of 41 is over four times the limit of 10"],
    [{ circuitBreaker: {}, retry: {} }, "nothing bounds time"],
    [{ circuitBreaker: {}, bulkhead: { maxConcurrent: 1 } }, "nothing bounds time"]
  ] as const)("one for %j, at build time and not for each call", ([options, text]) =>
    Effect.gen(function* () {
      const call = Effect.flatMap(make(options), (policy) => policy.protect(Effect.void, idempotent))
      expect(yield* logsOf(call)).toEqual([expect.stringContaining(`Warn: Policy "p": ${text}`)])
    })
  )

  it.effect.each([
    { timeout: 2000, deadline: 2000 },
    { deadline: 2000 },
    { bulkhead: { maxConcurrent: 10, maxQueue: 40 } },
    { circuitBreaker: {} },
    { circuitBreaker: {}, retry: {}, timeout: 1000 },
    { circuitBreaker: {}, retry: {}, deadline: 1000 },
    { circuitBreaker: { slowCall: 1000 }, bulkhead: { maxConcurrent: 1 } }
  ])("none for %j", (options) =>
    Effect.gen(function* () {
      expect(yield* logsOf(make(options))).toEqual([])
    })
  )
})

describe("reconfigure", () => {
  const changed = (options: Policy.Options, overrides: Policy.Overrides) =>
    Effect.flatMap(make(options), (policy) =>
      Effect.andThen(policy.reconfigure(overrides), configOf(Effect.succeed(policy)))
    )

  it.effect.each([
    [{ timeout: { duration: 5, abandonAfter: 1 } }, { timeout: 9 }, { timeout: { duration: 9, abandonAfter: 1 } }],
    [{ timeout: 5 }, { timeout: { abandonAfter: 1 } }, { timeout: { duration: 5, abandonAfter: 1 } }],
    [{ timeout: { seconds: 5 } }, { timeout: { milliseconds: 9 } }, { timeout: { duration: 9 } }],
    [{ retry: { maxAttempts: 5 } }, { retry: { maxAttempts: undefined } }, { retry: { maxAttempts: 5 } }],
    [
      { retry: { budget: false } },
      { retry: { budget: { percent: 5 } } },
      { retry: { budget: { percent: 5, minPerSecond: 10 } } }
    ],
    [
      { circuitBreaker: { window: { calls: 5 } } },
      { circuitBreaker: { window: { time: 9 } } },
      { circuitBreaker: { windowCalls: undefined, windowTime: 9 } }
    ],
    [
      { circuitBreaker: { openFor: 30_000 } },
      { circuitBreaker: { openFor: { max: 60_000 } } },
      { circuitBreaker: { openBase: 30_000, openMax: 60_000 } }
    ]
  ] as const)("over %j, %j changes only what it names", ([options, overrides, expected]) =>
    Effect.gen(function* () {
      expect(yield* changed(options, overrides as Policy.Overrides)).toMatchObject(expected)
    })
  )

  it.effect("builds on earlier changes", () =>
    Effect.gen(function* () {
      const policy = yield* Bulkhead.make("b", { maxConcurrent: 1 })
      yield* policy.reconfigure({ bulkhead: { maxConcurrent: 4 } })
      yield* policy.reconfigure({ bulkhead: { maxQueue: 4 } })
      expect((yield* policy.snapshot).bulkhead).toMatchObject({ maxConcurrent: 4, maxQueue: 4 })
    })
  )

  it.effect.each([
    [{ bulkhead: { maxConcurrent: 5, maxQueue: -1 } }, /^bulkhead.maxQueue: expected/],
    [{ bulkhead: { maxConcurrent: 5, maxQeue: 1 } }, /^bulkhead.maxQeue: unknown option/],
    [{ bulkhead: { maxConcurrent: 5 }, timeout: 1 }, /^timeout: the code does not declare this section/],
    [{ bulkhead: null }, /^bulkhead: expected an object/],
    [null, /^options: expected an object, got null/]
  ] as const)("fails for %j and changes nothing", ([overrides, line]) =>
    Effect.gen(function* () {
      const policy = yield* Bulkhead.make("b", { maxConcurrent: 1 })
      expect(linesOf(yield* Effect.flip(policy.reconfigure(overrides as never)))).toEqual([expect.stringMatching(line)])
      expect((yield* policy.snapshot).bulkhead.limit).toBe(1)
    })
  )

  it.effect("leaves an open circuit its remaining time, and uses the new period next", () =>
    Effect.gen(function* () {
      const policy = yield* CircuitBreaker.make("c", { window: { calls: 1 }, openFor: 30_000, trialCalls: 1 })
      yield* outcome(policy.protect(down))
      yield* advance(10_000)
      yield* policy.reconfigure({ circuitBreaker: { openFor: 2000 } })
      expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ state: "Open", retryAfterMillis: 20_000 })
      yield* advance(20_000)
      yield* outcome(policy.protect(down))
      expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ state: "Open", retryAfterMillis: 2000 })
    })
  )

  it.effect("keeps a closed circuit's results, and judges them by the new threshold", () =>
    Effect.gen(function* () {
      const policy = yield* CircuitBreaker.make("c", { minimumCalls: 10 })
      for (let i = 0; i < 3; i++) yield* outcome(policy.protect(down))
      yield* policy.reconfigure({ circuitBreaker: { minimumCalls: 4 } })
      yield* outcome(policy.protect(down))
      expect((yield* policy.snapshot).circuitBreaker.state).toBe("Open")
    })
  )

  it.effect("stops no running call when the limit is cut from 10 to 5, and admits none until fewer than 5 run", () =>
    Effect.gen(function* () {
      const policy = yield* Bulkhead.make("b", { maxConcurrent: 10 })
      const calls = yield* Effect.forEach([1, 2, 3, 4, 5, 6, 7, 8], (n) =>
        start(policy.protect(after(n * 100, Effect.succeed("done"))))
      )
      yield* policy.reconfigure({ bulkhead: { maxConcurrent: 5 } })
      yield* advance(300)
      expect(yield* outcome(policy.protect(Effect.succeed("in")))).toBe("BulkheadFull")
      yield* advance(100)
      expect(yield* outcome(policy.protect(Effect.succeed("in")))).toBe("in")
      yield* advance(400)
      expect(calls.map(status)).toEqual(Array(8).fill("done"))
    })
  )

  it.effect("gives a new timeout to new calls only", () =>
    Effect.gen(function* () {
      const policy = yield* TimeLimiter.make("t", 1000)
      const running = yield* start(policy.protect(after(500, Effect.succeed("done"))))
      yield* policy.reconfigure({ timeout: 100 })
      expect(yield* timed(policy.protect(Effect.never))).toMatchObject({ result: "Timeout", took: 100 })
      expect(status(running)).toBe("done")
    })
  )

  it.effect("changes attempts and backoff", () =>
    Effect.gen(function* () {
      const policy = yield* Retry.make("r", { backoff: { base: 100, jitter: "none" } })
      yield* policy.reconfigure({ retry: { maxAttempts: 4, backoff: { factor: 3 } } })
      const { call, starts } = scripted(down)
      yield* timed(policy.protect(call, idempotent))
      expect(starts).toEqual([0, 100, 400, 1300])
    })
  )

  it.effect("serves a waiting call at the new rate, and refills no tokens", () =>
    Effect.gen(function* () {
      const policy = yield* RateLimiter.make("r", { limit: 1, burst: 1, maxWait: 5000 })
      yield* policy.protect(Effect.void)
      const waiting = yield* start(policy.protect(Effect.succeed("in")))
      yield* policy.reconfigure({ rateLimit: { limit: 10 } })
      yield* advance(99)
      expect(status(waiting)).toBe("running")
      yield* advance(2)
      expect(status(waiting)).toBe("in")
    })
  )

  it.effect("is an event", () =>
    Effect.gen(function* () {
      const policy = yield* TimeLimiter.make("t", 1000)
      const events = yield* start(Stream.runCollect(Stream.take(policy.events, 1)))
      yield* policy.reconfigure({ timeout: 100 })
      expect(yield* Fiber.join(events)).toMatchObject([{ _tag: "Reconfigured", policy: "t" }])
    })
  )
})
