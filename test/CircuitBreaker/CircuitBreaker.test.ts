import { describe, expect, it } from "@effect/vitest"
import { Clock, Duration, Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { CircuitBreaker, Deadline, Policy, TimeLimiter } from "../../src/index.ts"
import { advance, after, idempotent, logsOf, outcome, scripted, start, status, timed } from "../support.ts"

type Breaker = Pick<CircuitBreaker.CircuitBreaker, "snapshot"> & {
  protect: <A, E>(effect: Effect.Effect<A, E>) => Effect.Effect<A, unknown>
}

const down = Effect.fail("down")
const ok = Effect.succeed("ok")
const circuit = (breaker: Pick<Breaker, "snapshot">) => Effect.map(breaker.snapshot, (s) => s.circuitBreaker)
const state = (breaker: Pick<Breaker, "snapshot">) => Effect.map(circuit(breaker), (c) => c.state)
const repeat = (breaker: Breaker, times: number, work: Effect.Effect<unknown, unknown>) =>
  Effect.forEach(Array.from({ length: times }), () => outcome(breaker.protect(work)))

const halfOpen = (options: CircuitBreaker.Options) =>
  Effect.gen(function* () {
    const breaker = yield* CircuitBreaker.make("b", {
      window: { calls: 10 },
      minimumCalls: 10,
      openFor: 1000,
      ...options
    })
    yield* repeat(breaker, 10, down)
    yield* advance(1000)
    expect(yield* state(breaker)).toBe("HalfOpen")
    return breaker
  })

describe("closed and open", () => {
  it.effect("opens with a window at half of 20 calls, and says how long is left", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("b", { window: { calls: 50 } })
      yield* repeat(breaker, 10, down)
      yield* repeat(breaker, 9, ok)
      expect(yield* state(breaker)).toBe("Closed")
      yield* breaker.protect(ok)
      yield* advance(250)
      const work = scripted(ok)
      const error = yield* Effect.flip(breaker.protect(work.call))
      expect(error).toMatchObject({ _tag: "CircuitOpen", policy: "b", retryAfter: Duration.millis(750) })
      expect(work.starts).toEqual([])
      expect(yield* circuit(breaker)).toMatchObject({ calls: 20, failurePercent: 50, retryAfterMillis: 750 })
    })
  )

  it.effect("doubles the open period after each failed round, up to 15 s, and starts over once closed", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("b", { window: { calls: 5 } })
      const periods: Array<number> = []
      for (let round = 0; round < 6; round++) {
        yield* repeat(breaker, 5, down)
        periods.push((yield* circuit(breaker)).retryAfterMillis)
        yield* advance(periods.at(-1)!)
      }
      expect(periods).toEqual([1000, 2000, 4000, 8000, 15_000, 15_000])
      yield* repeat(breaker, 5, ok)
      yield* repeat(breaker, 5, down)
      expect((yield* circuit(breaker)).retryAfterMillis).toBe(1000)
    })
  )

  it.effect("lets a result from before the transition change nothing", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("b", { window: { calls: 2 }, openFor: 10_000, trialCalls: 1 })
      const whileOpen = yield* start(breaker.protect(after(4000, down)))
      const whileHalfOpen = yield* start(breaker.protect(after(11_000, ok)))
      yield* repeat(breaker, 2, down)
      yield* advance(4000)
      expect(status(whileOpen)).toBe("down")
      expect(yield* circuit(breaker)).toMatchObject({ state: "Open", retryAfterMillis: 6000 })
      yield* advance(6000)
      yield* start(breaker.protect(Effect.never))
      yield* advance(1000)
      expect(status(whileHalfOpen)).toBe("ok")
      expect(yield* circuit(breaker)).toMatchObject({ state: "HalfOpen", calls: 0 })
    })
  )

  it.effect("forgets results that have left a time window", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("b", { window: { time: 1000 }, minimumCalls: 4 })
      yield* repeat(breaker, 3, down)
      yield* advance(850)
      expect((yield* circuit(breaker)).calls).toBe(3)
      yield* advance(200)
      yield* repeat(breaker, 3, down)
      expect(yield* circuit(breaker)).toMatchObject({ state: "Closed", calls: 3 })
    })
  )

  it.effect("is unaffected when the wall clock steps an hour either way", () =>
    Effect.gen(function* () {
      const real = yield* TestClock.testClockWith(Effect.succeed)
      let offset = 0
      const stepping = { ...real, currentTimeMillisUnsafe: () => real.currentTimeMillisUnsafe() + offset }
      const options = { circuitBreaker: { window: { time: 10_000 }, minimumCalls: 2, openFor: 5000 }, deadline: 1000 }
      for (const step of [3_600_000, -7_200_000]) {
        const policy = yield* Effect.provideService(Policy.make("b", options), Clock.Clock, stepping)
        const slow = yield* start(policy.protect(Effect.never))
        yield* repeat(policy, 1, down)
        offset += step
        yield* repeat(policy, 1, down)
        offset += step
        yield* advance(999)
        expect(status(slow)).toBe("running")
        yield* advance(1)
        expect(status(slow)).toBe("Timeout")
        expect(yield* circuit(policy)).toMatchObject({ state: "Open", retryAfterMillis: 4000 })
      }
    })
  )
})

describe("half-open", () => {
  it.effect("gives an ignored or interrupted trial's place to the next call", () =>
    Effect.gen(function* () {
      const breaker = yield* halfOpen({ trialCalls: 1 })
      yield* repeat(breaker, 1, Effect.fail({ isRetryable: false }))
      yield* Fiber.interrupt(yield* start(breaker.protect(Effect.never)))
      expect(yield* circuit(breaker)).toMatchObject({ state: "HalfOpen", calls: 0 })
      expect(yield* breaker.protect(ok)).toBe("ok")
      expect(yield* state(breaker)).toBe("Closed")
    })
  )

  it.effect("admits another trial once a hung one outlasts trialTimeout", () =>
    Effect.gen(function* () {
      const breaker = yield* halfOpen({ trialCalls: 1 })
      yield* start(breaker.protect(Effect.never))
      yield* advance(9999)
      expect(yield* repeat(breaker, 1, ok)).toEqual(["CircuitOpen"])
      yield* advance(1)
      expect(yield* repeat(breaker, 1, ok)).toEqual(["ok"])
      expect(yield* state(breaker)).toBe("Closed")
    })
  )

  it.effect("closes even if every healthy call outlasts trialTimeout", () =>
    Effect.gen(function* () {
      const breaker = yield* halfOpen({ trialCalls: 2, trialTimeout: 100 })
      for (let call = 0; call < 10; call++) {
        yield* start(breaker.protect(after(500, ok)))
        yield* advance(60)
      }
      expect(yield* state(breaker)).toBe("Closed")
    })
  )

  it.effect("counts trials that are further apart than the time window", () =>
    Effect.gen(function* () {
      const breaker = yield* halfOpen({ window: { time: 1000 }, trialCalls: 3 })
      const states: Array<string> = []
      for (let trial = 0; trial < 3; trial++) {
        yield* breaker.protect(ok)
        states.push(yield* state(breaker))
        yield* advance(2000)
      }
      expect(states).toEqual(["HalfOpen", "HalfOpen", "Closed"])
    })
  )

  it.effect("runs exactly 3 of 100 calls that arrive as the open period ends, with one transition", () =>
    Effect.gen(function* () {
      const breaker = yield* halfOpen({ trialCalls: 3 })
      const { call, starts } = scripted(Effect.never)
      for (let caller = 0; caller < 100; caller++) yield* start(breaker.protect(call))
      expect(starts).toHaveLength(3)
      expect((yield* breaker.snapshot).totals).toMatchObject({
        transitions: { Open: 1, HalfOpen: 1, Closed: 0 },
        refusals: { CircuitOpen: 97 }
      })
    })
  )
})

describe("hangs", () => {
  const options = { window: { calls: 4 } }

  it.effect("open the circuit with the timeout inside the breaker, outside it, or beyond other fibers", () =>
    Effect.gen(function* () {
      const limiter = yield* TimeLimiter.make("t", 100)
      const orders = [
        (breaker: Breaker) => breaker.protect(limiter.protect(Effect.never)),
        (breaker: Breaker) => limiter.protect(breaker.protect(Effect.never)),
        (breaker: Breaker) => limiter.protect(Effect.all([breaker.protect(Effect.never), ok], { concurrency: 2 }))
      ]
      for (const order of orders) {
        const breaker = yield* CircuitBreaker.make("b", options)
        for (let call = 0; call < 4; call++) expect((yield* timed(order(breaker), 100)).result).toBe("Timeout")
        expect(yield* state(breaker)).toBe("Open")
      }
    })
  )

  it.effect("count against a dependency that had half of an outer limit, and not one that had less", () =>
    Effect.gen(function* () {
      const limiter = yield* TimeLimiter.make("t", 1000)
      for (const [earlierStep, calls] of [
        [990, 0],
        [501, 0],
        [500, 1]
      ] as const) {
        const outer = yield* CircuitBreaker.make("outer", options)
        yield* timed(limiter.protect(after(earlierStep, outer.protect(Effect.never))))
        expect((yield* circuit(outer)).calls).toBe(calls)
      }
    })
  )

  it.effect("count against a dependency only if it had half of its own policy's deadline", () =>
    Effect.gen(function* () {
      const retry = { backoff: { base: 600, jitter: "none" } } as const
      const policy = yield* Policy.make("b", { deadline: 1000, retry, circuitBreaker: options })
      yield* timed(policy.protect(scripted(down, Effect.never).call, idempotent))
      expect((yield* circuit(policy)).calls).toBe(1)
      yield* timed(policy.protect(Effect.never, idempotent))
      expect(yield* circuit(policy)).toMatchObject({ calls: 2, failurePercent: 100 })
    })
  )

  it.effect("are not recorded when callers are interrupted or run out of their own time", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("b", { retry: {}, circuitBreaker: options, timeout: 1000 })
      const call = policy.protect(Effect.never, idempotent)
      const callers = yield* Effect.forEach(Array.from({ length: 20 }), () => start(call))
      yield* advance(900)
      yield* Fiber.interruptAll(callers)
      yield* timed(Deadline.within(call, 900))
      expect(yield* policy.snapshot).toMatchObject({
        circuitBreaker: { calls: 0 },
        totals: {
          attempts: 21,
          retries: 0,
          timeouts: { attempt: 0, deadline: 0 },
          calls: { cancelled: 21, failure: 0 }
        }
      })
    })
  )

  it.effect("count as slow when a caller gives up past slowCall", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("b", { ...options, slowCall: 100 })
      yield* timed(Deadline.within(breaker.protect(Effect.never), 100))
      expect((yield* circuit(breaker)).calls).toBe(0)
      yield* timed(Deadline.within(breaker.protect(Effect.never), 101))
      expect(yield* circuit(breaker)).toMatchObject({ calls: 1, slowPercent: 100, failurePercent: 0 })
    })
  )

  it.effect("trip the breaker with no timeout set, when the next call asks to enter", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("b", { ...options, slowCall: 100 })
      for (let call = 0; call < 4; call++) yield* start(breaker.protect(Effect.never))
      yield* advance(101)
      expect(yield* state(breaker)).toBe("Closed")
      expect(yield* repeat(breaker, 1, ok)).toEqual(["CircuitOpen"])
    })
  )

  it.effect.each([{ calls: 10 }, { time: 10_000 }])("count once, in both rates, if they later fail (%o)", (window) =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("b", { window, slowCall: 100 })
      yield* start(breaker.protect(after(3000, down)))
      yield* advance(200)
      yield* breaker.protect(ok)
      expect(yield* circuit(breaker)).toMatchObject({ calls: 2, slowPercent: 50, failurePercent: 0 })
      yield* advance(2800)
      expect(yield* circuit(breaker)).toMatchObject({ calls: 2, slowPercent: 50, failurePercent: 50 })
    })
  )
})

describe("beside a bulkhead", () => {
  const sections = { circuitBreaker: { window: { calls: 4 }, slowCall: 100 }, bulkhead: { maxConcurrent: 2 } }

  it.effect("stays closed for a dependency that is only busy", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("b", { ...sections, bulkhead: { maxConcurrent: 1 } })
      const calls = yield* Effect.forEach(Array.from({ length: 20 }), () => start(policy.protect(after(50, ok))))
      yield* advance(50)
      expect(calls.map(status)).toEqual(["ok", ...Array(19).fill("BulkheadFull")])
      expect(yield* circuit(policy)).toMatchObject({ state: "Closed", calls: 1 })
    })
  )

  it.effect("opens only when every slot is stuck", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("b", sections)
      yield* start(policy.protect(Effect.never))
      yield* advance(101)
      yield* start(policy.protect(Effect.never))
      expect(new Set(yield* repeat(policy, 10, ok))).toEqual(new Set(["BulkheadFull"]))
      yield* advance(101)
      expect(yield* repeat(policy, 3, ok)).toEqual(["BulkheadFull", "BulkheadFull", "CircuitOpen"])
    })
  )

  it.effect("treats a slot as stuck while timed-out work holds it, and no longer", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("b", { circuitBreaker: {}, bulkhead: { maxConcurrent: 1 }, timeout: 100 })
      yield* start(policy.protect(Effect.uninterruptible(after(1000, ok))))
      yield* advance(100)
      yield* repeat(policy, 2, ok)
      expect(yield* circuit(policy)).toMatchObject({ calls: 3, failurePercent: 100 })
      yield* advance(900)
      yield* start(policy.protect(Effect.never))
      yield* repeat(policy, 2, ok)
      expect((yield* circuit(policy)).calls).toBe(3)
    })
  )

  it.effect("refuses queued calls once it opens, and counts no queueing as slowness", () =>
    Effect.gen(function* () {
      const bulkhead = { maxConcurrent: 1, maxQueue: 4 }
      const policy = yield* Policy.make("b", { circuitBreaker: { window: { calls: 3 }, slowCall: 100 }, bulkhead })
      const works = [after(90, ok), after(90, down), after(90, down), ok]
      const calls = yield* Effect.forEach(works, (work) => start(policy.protect(work)))
      yield* advance(270)
      expect(calls.map(status)).toEqual(["ok", "down", "down", "CircuitOpen"])
      expect(yield* policy.snapshot).toMatchObject({ circuitBreaker: { slowPercent: 0 }, bulkhead: { running: 0 } })
    })
  )
})

describe("manual control", () => {
  it.effect("holds a forced state until reset", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("b", { window: { calls: 2 } })
      yield* breaker.circuit.forceOpen
      yield* advance(3_600_000)
      expect(yield* repeat(breaker, 1, ok)).toEqual(["CircuitOpen"])
      expect(yield* circuit(breaker)).toMatchObject({ state: "Open", forced: true })
      yield* breaker.circuit.forceClosed
      expect(yield* repeat(breaker, 3, down)).toEqual(["down", "down", "down"])
      yield* breaker.circuit.reset
      expect(yield* circuit(breaker)).toMatchObject({ state: "Closed", forced: false, calls: 0 })
      expect(yield* repeat(breaker, 3, down)).toEqual(["down", "down", "CircuitOpen"])
    })
  )

  it.effect("observeOnly goes through the states and refuses nothing, unless forced open", () =>
    Effect.gen(function* () {
      const lines = yield* logsOf(
        Effect.gen(function* () {
          const retry = { backoff: { base: 0 } }
          const circuitBreaker = { window: { calls: 2 }, trialCalls: 1, observeOnly: true }
          const policy = yield* Policy.make("b", { circuitBreaker, retry, timeout: 100 })
          const { call, starts } = scripted(down)
          expect(yield* outcome(policy.protect(call, idempotent))).toBe("down")
          expect(starts).toHaveLength(3)
          yield* advance(1000)
          yield* policy.protect(ok, idempotent)
          yield* policy.circuit.forceOpen
          expect(yield* outcome(policy.protect(ok, idempotent))).toBe("CircuitOpen")
        })
      )
      expect(lines.flatMap((line) => /\w+ -> \w+/.exec(line)?.[0] ?? [])).toEqual([
        "Closed -> Open",
        "Open -> HalfOpen",
        "HalfOpen -> Closed",
        "Closed -> Open"
      ])
    })
  )
})
