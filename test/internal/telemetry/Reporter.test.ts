import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Latch, Schedule, Stream, type Tracer } from "effect"
import { CircuitBreaker, Policy, Retry } from "../../../src/index.ts"
import { stateOf } from "../../../src/internal/policy/handle.ts"
import { advance, idempotent, logsOf, outcome, scripted, start, timed } from "../../support.ts"
import { closable, isolated } from "./support.ts"

const down = Effect.fail("down")
const touchy = { window: { calls: 1 }, trialCalls: 1, openFor: 1000 }

const spanOf = <A, E>(effect: Effect.Effect<A, E>, options?: Tracer.SpanOptions) =>
  Effect.andThen(timed(effect, 1000), Effect.currentSpan).pipe(
    Effect.withSpan("request", options),
    Effect.map((span) => ({
      events: (span as Tracer.NativeSpan).events.map(([name, nanos]) => `${Number(nanos) / 1e6} ${name}`),
      attributes: Object.fromEntries(span.attributes)
    }))
  )

describe("the caller's span", () => {
  it.effect("gets each decision as an event, and the last of each kind as attributes", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { retry: { maxAttempts: 2, backoff: Schedule.spaced(30) }, timeout: 100 })
      expect(yield* spanOf(policy.protect(scripted(Effect.never, down).call, idempotent))).toEqual({
        events: ["100 resilience.TimedOut", "130 resilience.Retried", "130 resilience.RetrySkipped"],
        attributes: {
          "resilience.timeout.policy": "p",
          "resilience.timeout.phase": "attempt",
          "resilience.retry.policy": "p",
          "resilience.retry.attempt": 2,
          "resilience.retry.error": "Timeout",
          "resilience.retry.delay_ms": 30,
          "resilience.retry_skipped.policy": "p",
          "resilience.retry_skipped.reason": "attempts"
        }
      })
    })
  )

  it.effect("tells which of several policies decided what", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("inner", touchy)
      const retry = yield* Retry.make("outer", { backoff: Schedule.spaced(0) })
      const { attributes } = yield* spanOf(down.pipe(breaker.protect(), retry.protect(idempotent)))
      expect(attributes).toMatchObject({
        "resilience.circuit.policy": "inner",
        "resilience.circuit.state": "Open",
        "resilience.refusal.policy": "inner",
        "resilience.refusal.reason": "CircuitOpen",
        "resilience.retry_skipped.policy": "outer"
      })
    }).pipe(isolated)
  )

  it.effect("gets the opening of the circuit when its own timeout caused it", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { circuitBreaker: touchy, timeout: 100 })
      const { events } = yield* spanOf(policy.protect(Effect.never))
      expect(events).toEqual(["100 resilience.TimedOut", "100 resilience.StateChanged"])
    }).pipe(isolated)
  )

  it.effect("gets a hedge and its win", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { hedge: { after: 50 } })
      const span = yield* spanOf(policy.protect(scripted(Effect.never, Effect.sleep(20)).call, idempotent))
      expect(span.events).toEqual(["50 resilience.Hedged", "70 resilience.HedgeWon"])
      expect(span.attributes).toMatchObject({ "resilience.hedge.attempt": 2, "resilience.hedge_won.attempt": 2 })
    })
  )

  it.effect("gets nothing for a plain success, or when it is not sampled", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("p", touchy)
      expect(yield* spanOf(breaker.protect(Effect.void))).toEqual({ events: [], attributes: {} })
      expect(yield* spanOf(breaker.protect(down), { sampled: false })).toEqual({ events: [], attributes: {} })
    }).pipe(isolated)
  )

  it.effect("stops growing at 128 events", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("p", {})
      yield* breaker.circuit.forceOpen
      const { attributes, events } = yield* spanOf(Effect.replicateEffect(outcome(breaker.protect(down)), 1000))
      expect(events).toHaveLength(128)
      expect(attributes["resilience.dropped_events"]).toBe(872)
    }).pipe(isolated)
  )
})

describe("the log", () => {
  it.effect("has one line for each transition and none for a call", () =>
    Effect.gen(function* () {
      const story = Effect.gen(function* () {
        const breaker = yield* CircuitBreaker.make('a"\nb', touchy)
        yield* Effect.replicateEffect(outcome(breaker.protect(down)), 50)
        yield* advance(1000)
        yield* Effect.replicateEffect(breaker.protect(Effect.void), 50)
        yield* breaker.circuit.forceOpen
      })
      expect(yield* logsOf(story)).toEqual([
        'Warn: Circuit "a\\"\\nb": Closed -> Open (1 of 1 attempts failed, 100%)',
        'Info: Circuit "a\\"\\nb": Open -> HalfOpen',
        'Info: Circuit "a\\"\\nb": HalfOpen -> Closed (1 of 1 trials succeeded)',
        'Warn: Circuit "a\\"\\nb" is forced open until it is reset',
        'Warn: Circuit "a\\"\\nb": Closed -> Open (forced)'
      ])
    })
  )
})

describe("events", () => {
  const subscribers = (policy: Policy.Any) => stateOf(policy).reporter["subscribers"].size

  it.effect("reach every subscriber in order, and end when the policy closes", () =>
    Effect.gen(function* () {
      const [policy, close] = yield* closable(
        Policy.make("p", {
          retry: { backoff: Schedule.spaced(10) },
          circuitBreaker: { window: { calls: 2 } },
          bulkhead: { maxConcurrent: 1 },
          timeout: 100
        })
      )
      const readers = yield* Effect.replicateEffect(start(Stream.runCollect(policy.events)), 2)
      yield* timed(policy.protect(scripted(Effect.never, down).call, idempotent), 200)
      yield* outcome(policy.protect(down, idempotent))
      yield* policy.reconfigure({ bulkhead: { maxConcurrent: 2 } })
      yield* close
      for (const reader of readers) {
        expect(yield* Fiber.join(reader)).toMatchObject([
          { _tag: "TimedOut", policy: "p", at: 100, error: { phase: "attempt" } },
          { _tag: "Retried", at: 110, attempt: 2, delay: Duration.millis(10) },
          { _tag: "StateChanged", from: "Closed", to: "Open", forced: false },
          { _tag: "RetrySkipped", reason: "circuitOpen" },
          { _tag: "Refused", at: 200, error: { _tag: "CircuitOpen" } },
          { _tag: "LimitChanged", from: 1, to: 2 },
          { _tag: "Reconfigured" }
        ])
      }
      expect(yield* Stream.runCollect(policy.events)).toEqual([])
    }).pipe(isolated)
  )

  it.effect("hold up no call for a stuck subscriber, which keeps the newest 1,024", () =>
    Effect.gen(function* () {
      const [breaker, close] = yield* closable(CircuitBreaker.make("p", {}))
      const stuck = yield* Latch.make()
      const reader = yield* start(Stream.runCollect(Stream.tap(breaker.events, () => stuck.await)))
      yield* breaker.circuit.forceOpen
      yield* advance(1)
      yield* Effect.replicateEffect(outcome(breaker.protect(Effect.void)), 10_000)
      yield* breaker.circuit.reset
      yield* close
      yield* stuck.open
      const events = yield* Fiber.join(reader)
      expect(events).toHaveLength(2 + 1024)
      expect(events.at(-1)).toMatchObject({ _tag: "StateChanged", to: "Closed" })
    }).pipe(isolated)
  )

  it.effect("forget a subscriber that ends, fails or is interrupted", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("p", {})
      yield* start(Stream.runHead(breaker.events))
      yield* start(Stream.runForEach(breaker.events, () => down))
      const endless = yield* start(Stream.runDrain(breaker.events))
      expect(subscribers(breaker)).toBe(3)
      yield* breaker.circuit.forceOpen
      yield* advance(1)
      yield* Fiber.interrupt(endless)
      expect(subscribers(breaker)).toBe(0)
    }).pipe(isolated)
  )
})
