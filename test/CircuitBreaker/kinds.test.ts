// What opens and closes a breaker that has no window.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { CircuitBreaker, Policy } from "../../src/index.ts"
import { advance, after, outcome, scripted, seeded, start } from "../support.ts"

type Breaker = CircuitBreaker.CircuitBreaker
type Work = Effect.Effect<unknown, unknown>

const ok = Effect.succeed("ok")
/** No request can cause this, so the circuit that it opens lets no probe through. */
const down = Effect.fail(Object.assign(new Error("connect"), { code: "ECONNREFUSED", syscall: "connect" }))
const notFound = Effect.fail({ isRetryable: false })
const make = (options: CircuitBreaker.Options = {}) => CircuitBreaker.make("b", options)
const circuit = (breaker: Pick<Breaker, "snapshot">) => Effect.map(breaker.snapshot, (s) => s.circuitBreaker)
const state = (breaker: Pick<Breaker, "snapshot">) => Effect.map(circuit(breaker), (c) => c.state)
const repeat = (breaker: Breaker, times: number, work: Work) =>
  Effect.replicateEffect(outcome(breaker.protect(work)), times)

/** How many calls run before one is refused. */
const callsUntilRefused = (breaker: Breaker, work: Work) =>
  Effect.gen(function* () {
    let calls = 0
    while (calls < 1000 && (yield* outcome(breaker.protect(work))) !== "CircuitOpen") calls++
    return calls
  })

const halfOpen = (options: CircuitBreaker.Options = {}) =>
  Effect.gen(function* () {
    const breaker = yield* make(options)
    yield* callsUntilRefused(breaker, down)
    yield* advance((yield* circuit(breaker)).retryAfterMillis)
    return breaker
  })

const failing = (percent: number, seed: number): Work => {
  const random = seeded(seed)
  return Effect.suspend((): Work => (random() * 100 < percent ? down : ok))
}

describe("with no options", () => {
  it.effect("opens at 20 failures in a row, when new and when healthy again", () =>
    Effect.gen(function* () {
      const breaker = yield* make()
      expect(yield* callsUntilRefused(breaker, down)).toBe(20)
      yield* advance(1000)
      yield* repeat(breaker, 21, ok)
      expect(yield* callsUntilRefused(breaker, down)).toBe(20)
    })
  )

  it.effect("needs four times the longest run that the dependency has come out of", () =>
    Effect.gen(function* () {
      const breaker = yield* make()
      yield* repeat(breaker, 10, down)
      const runs: Array<number> = []
      for (let outage = 0; outage < 3; outage++) {
        yield* breaker.protect(ok)
        runs.push(yield* callsUntilRefused(breaker, down))
        yield* advance(1000)
      }
      expect(runs).toEqual([40, 160, 640])
      yield* breaker.circuit.reset
      expect(yield* callsUntilRefused(breaker, down)).toBe(20)
    })
  )

  it.effect("takes an ignored answer as a sign of life, while closed and on trial", () =>
    Effect.gen(function* () {
      const breaker = yield* make()
      yield* repeat(breaker, 100, scripted<never, unknown, never>(...Array(50).fill([notFound, down]).flat()).call)
      expect(yield* circuit(breaker)).toMatchObject({ state: "Closed", calls: 50, failurePercent: 100 })
      const onTrial = yield* halfOpen()
      yield* repeat(onTrial, 1, notFound)
      expect(yield* state(onTrial)).toBe("Closed")
    })
  )

  it.effect("stays closed when the hung half of a batch times out together, and opens if all of it hangs", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("b", { circuitBreaker: {}, timeout: 100 })
      for (let call = 0; call < 200; call++) yield* start(policy.protect(call % 2 ? after(10, ok) : Effect.never))
      yield* advance(100)
      expect(yield* state(policy)).toBe("Closed")
      for (let call = 0; call < 20; call++) yield* start(policy.protect(Effect.never))
      yield* advance(100)
      expect(yield* state(policy)).toBe("Open")
    })
  )

  it.effect.each([
    { options: {}, percent: 30, answerTime: 50 },
    { options: {}, percent: 90, answerTime: 50 },
    { options: {}, percent: 30, answerTime: 5000 },
    { options: { failurePercent: 50 }, percent: 30, answerTime: 50 }
  ])("stays closed when the failing part of each batch comes back first: %o", ({ answerTime, options, percent }) =>
    Effect.gen(function* () {
      const breaker = yield* make(options)
      for (let batch = 0; batch < 3; batch++) {
        for (let call = 0; call < 200; call++) {
          yield* start(breaker.protect(call % 10 < percent / 10 ? after(2, down) : after(answerTime, ok)))
        }
        yield* advance(2)
        expect(yield* state(breaker)).toBe("Closed")
        yield* advance(answerTime)
      }
    })
  )

  it.effect(
    "stays closed while the start of a burst is served and the rest is shed, after slow and quick answers",
    () =>
      Effect.gen(function* () {
        const breaker = yield* make()
        yield* start(breaker.protect(after(50, ok)))
        yield* advance(50)
        yield* breaker.protect(ok)
        for (let call = 0; call < 3000; call++) yield* start(breaker.protect(call < 10 ? after(50, ok) : down))
        expect(yield* state(breaker)).toBe("Closed")
      })
  )

  it.effect(
    "waits only for the calls that were unanswered when the run grew long, not for those that keep coming",
    () =>
      Effect.gen(function* () {
        const breaker = yield* make()
        // The twentieth fails at 29 ms, and the last of those that were then running at 38.
        for (let time = 0; time < 40; time++) {
          if (time === 35) expect(yield* state(breaker)).toBe("Closed")
          yield* start(breaker.protect(after(10, down)))
          yield* advance(1)
        }
        expect(yield* state(breaker)).toBe("Open")
      })
  )

  it.effect("does not take the end of an old stream for a sign of life", () =>
    Effect.gen(function* () {
      const breaker = yield* make()
      yield* start(
        Stream.runDrain(breaker.protectStream(Stream.concat(Stream.make("a"), Stream.fromEffect(after(200, ok)))))
      )
      yield* advance(100)
      yield* repeat(breaker, 10, down)
      yield* advance(100)
      expect(yield* callsUntilRefused(breaker, down)).toBe(10)
    })
  )

  it.effect("opens when a whole batch fails at once, and waits only a little for calls that hang among failures", () =>
    Effect.gen(function* () {
      const whole = yield* make()
      for (let call = 0; call < 100; call++) yield* start(whole.protect(after(2 + ((call * 7) % 10), down)))
      yield* advance(12)
      expect(yield* state(whole)).toBe("Open")

      const mixed = yield* make()
      yield* start(mixed.protect(after(50, ok)))
      yield* advance(50)
      for (let call = 0; call < 100; call++) yield* start(mixed.protect(call % 2 ? Effect.never : down))
      yield* advance(99)
      yield* repeat(mixed, 1, down)
      expect(yield* state(mixed)).toBe("Closed")
      yield* advance(1)
      yield* repeat(mixed, 1, down)
      expect(yield* state(mixed)).toBe("Open")
    })
  )

  it.effect("closes at the first trial that succeeds", () =>
    Effect.gen(function* () {
      const breaker = yield* halfOpen({ trialCalls: 20 })
      yield* repeat(breaker, 19, down)
      expect(yield* state(breaker)).toBe("HalfOpen")
      yield* breaker.protect(ok)
      expect(yield* state(breaker)).toBe("Closed")
    })
  )

  it.effect.each([
    [{}, [1, 1, 1, 1, 1, 1, 10, 100]],
    [{ slowCall: 1000 }, [20, 10, 5, 2, 1, 1, 10, 100]]
  ] as const)(
    "tries one call for every 50 refused, or more for a threshold, and stays open for at most 2 s: %j",
    ([options, sizes]) =>
      Effect.gen(function* () {
        const breaker = yield* halfOpen(options)
        const rounds: Array<[trials: number, openFor: number]> = []
        for (const refused of [0, 0, 0, 0, 0, 500, 6000, 0]) {
          const trials = yield* callsUntilRefused(breaker, down)
          rounds.push([trials, (yield* circuit(breaker)).retryAfterMillis])
          yield* repeat(breaker, refused, ok)
          yield* advance(2000)
        }
        expect(rounds).toEqual(sizes.map((trials) => [trials, 2000]))
      })
  )

  it.effect("replaces hung trials one at a time", () =>
    Effect.gen(function* () {
      const breaker = yield* halfOpen({ trialCalls: 20 })
      const { call, starts } = scripted(Effect.never)
      const started: Array<number> = []
      for (const wait of [749, 1, 750, 750]) {
        for (let caller = 0; caller < 30; caller++) yield* start(breaker.protect(call))
        started.push(starts.length)
        yield* advance(wait)
      }
      expect(started).toEqual([20, 20, 21, 22])
      yield* breaker.protect(ok)
      expect(yield* state(breaker)).toBe("Closed")
    })
  )
})

describe("with a threshold", () => {
  it.effect.each([10, 30, 50, 70, 90])(
    "opens within 300 calls, 99 times in 100, at 10 points above %i percent",
    (failurePercent) =>
      Effect.gen(function* () {
        let late = 0
        for (let seed = 0; seed < 2000; seed++) {
          const breaker = yield* make({ failurePercent })
          if ((yield* callsUntilRefused(breaker, failing(failurePercent + 10, seed))) > 300) late++
        }
        expect(late).toBeLessThanOrEqual(20)
      })
  )

  it.effect.each([20, 50, 70, 90])(
    "refuses under a hundredth of 2,000 calls a second at 10 points below %i percent",
    (failurePercent) =>
      Effect.gen(function* () {
        const breaker = yield* make({ failurePercent })
        const work = failing(failurePercent - 10, failurePercent)
        for (let second = 0; second < 25; second++) {
          yield* repeat(breaker, 2000, work)
          yield* advance(1000)
        }
        expect((yield* breaker.snapshot).totals.refusals.CircuitOpen).toBeLessThan(500)
      })
  )

  it.effect("still opens at 20 failures in a row, and ends a round as soon as its verdict is certain", () =>
    Effect.gen(function* () {
      const breaker = yield* make({ failurePercent: 50, trialCalls: 5 })
      expect(yield* callsUntilRefused(breaker, down)).toBe(20)
      yield* advance(1000)
      expect(yield* callsUntilRefused(breaker, down)).toBe(3)
      yield* advance(2000)
      yield* repeat(breaker, 2, ok)
      expect(yield* state(breaker)).toBe("HalfOpen")
      yield* repeat(breaker, 1, ok)
      expect(yield* state(breaker)).toBe("Closed")
    })
  )

  it.effect.each([
    [{ slow: 60, failed: 0 }, true],
    [{ slow: 40, failed: 0 }, false],
    [{ slow: 0, failed: 70 }, false]
  ] as const)("slowCall is a threshold for slow calls alone (%o)", ([{ failed, slow }, opens]) =>
    Effect.gen(function* () {
      const breaker = yield* make({ slowCall: 10 })
      const random = seeded(1)
      const work = failing(failed, 2)
      for (let call = 0; call < 300; call++) {
        yield* start(breaker.protect(random() * 100 < slow ? after(20, work) : work))
        yield* advance(20)
      }
      expect((yield* breaker.snapshot).totals.transitions.Open > 0).toBe(opens)
    })
  )
})

describe("the other options, with no window", () => {
  it.effect.each([5, 100, 500])("minimumCalls of %i is the run that opens it", (minimumCalls) =>
    Effect.gen(function* () {
      expect(yield* callsUntilRefused(yield* make({ minimumCalls }), down)).toBe(minimumCalls)
      expect(yield* callsUntilRefused(yield* make({ minimumCalls, failurePercent: 50 }), down)).toBe(minimumCalls)
    })
  )

  it.effect("trialCalls and openFor hold as written", () =>
    Effect.gen(function* () {
      const breaker = yield* halfOpen({ trialCalls: 3, openFor: { base: 5000, max: 60_000 } })
      expect(yield* callsUntilRefused(breaker, down)).toBe(3)
      expect((yield* circuit(breaker)).retryAfterMillis).toBe(10_000)
    })
  )

  it.effect("new settings change the kind", () =>
    Effect.gen(function* () {
      const breaker = yield* make()
      yield* repeat(breaker, 100, failing(70, 1))
      expect(yield* state(breaker)).toBe("Closed")
      yield* breaker.reconfigure({ circuitBreaker: { window: { calls: 50 } } })
      expect(yield* callsUntilRefused(breaker, failing(70, 1))).toBeLessThanOrEqual(20)
    })
  )
})
