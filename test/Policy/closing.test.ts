// What becomes of calls with `wait: true` when their policy's scope closes.
import { describe, expect, it } from "@effect/vitest"
import { Cause, Effect, Exit, Fiber, Layer, Scope, Stream } from "effect"
import { Balancer, isRefusal, KeyedPolicy, Policy, Priority } from "../../src/index.ts"
import { TestPolicy } from "../../src/testing/index.ts"
import { advance, after, start, status } from "../support.ts"

const waiting = { idempotent: true, wait: true } as const
const hourly = { rateLimit: { limit: 1, per: "1 hour" } } as const
const oneSlot = { bulkhead: { maxConcurrent: 1 } }

type Work = Effect.Effect<unknown, unknown>

const opened = <A, E>(make: Effect.Effect<A, E, Scope.Scope>) =>
  Effect.gen(function* () {
    const scope = yield* Scope.fork(yield* Effect.scope)
    return [yield* Scope.provide(make, scope), Scope.close(scope, Exit.void)] as const
  })

const defectOf = (exit: Exit.Exit<unknown, unknown> | undefined) =>
  exit?._tag === "Failure" && Cause.hasDies(exit.cause) ? Cause.squash(exit.cause) : exit

const expectTurnedAway = (fiber: Fiber.Fiber<unknown, unknown>) => {
  const defect = defectOf(fiber.pollUnsafe())
  expect(isRefusal(defect)).toBe(true)
  expect(String(defect)).toContain(`"db" was closed before this call's turn came, so the call was never started`)
}

const single = (options: Policy.Options) =>
  Effect.map(Policy.make("db", options), (db) => (work: Work) => db.protect(work, waiting))

/** Each lets one call in, and holds up the next. */
const limits: Record<string, Effect.Effect<(work: Work) => Work, unknown, Scope.Scope>> = {
  "a rate limit": single(hourly),
  "a bulkhead": single(oneSlot),
  "a stream's bulkhead": Effect.map(
    Policy.make("db", oneSlot),
    (db) => (work) => Effect.map(Stream.runCollect(db.protectStream(Stream.fromEffect(work), waiting)), ([it]) => it)
  ),
  "a key's limit": Effect.map(KeyedPolicy.make("db", hourly), (db) => (work) => db.protect("a", work, waiting)),
  "a full table of keys": Effect.map(KeyedPolicy.make("db", hourly, { capacity: 1 }), (db) => {
    let keys = 0
    return (work) => db.protect(String(keys++), work, waiting)
  }),
  "a balancer": Effect.map(
    Balancer.make("db", oneSlot, { endpoints: ["only"] }),
    (db) => (work) => db.protect(() => work, waiting)
  )
}

describe("when a policy closes", () => {
  it.effect.each(Object.keys(limits))("calls that wait at %s fail unstarted, and a running one goes on", (name) =>
    Effect.gen(function* () {
      const [call, close] = yield* opened(limits[name]!)
      let started = 0
      const work = Effect.suspend(() => after(100, Effect.succeed(++started)))
      const running = yield* start(call(work))
      const backlog = yield* Effect.forEach(["low", "normal", "normal", "normal"] as const, (priority) =>
        start(Priority.with(call(work), priority))
      )
      yield* advance(10)
      yield* close
      const late = yield* start(call(work))
      yield* advance(1)
      for (const fiber of [...backlog, late]) expectTurnedAway(fiber)
      yield* advance(7_200_000)
      expect([status(running), started]).toEqual([1, 1])
      expect(status(yield* Effect.tap(start(call(work)), advance(100)))).toBe(2)
    })
  )

  it.effect("a long backlog at an open circuit ends, and leaves nothing behind", () =>
    Effect.gen(function* () {
      const [db, close] = yield* opened(Policy.make("db", { circuitBreaker: {}, ...oneSlot }))
      yield* db.circuit.forceOpen
      const backlog = yield* Effect.replicateEffect(start(db.protect(Effect.void, waiting)), 5000)
      yield* close
      yield* Fiber.awaitAll(backlog)
      backlog.forEach(expectTurnedAway)
      expect(yield* db.snapshot).toMatchObject({ inFlight: 0, bulkhead: { running: 0, queued: 0 } })
    })
  )

  it.effect("a call that waits to be retried fails with its own error, since it did start", () =>
    Effect.gen(function* () {
      const [call, close] = yield* opened(single({ ...hourly, retry: {} }))
      const fiber = yield* start(call(Effect.fail("down")))
      yield* advance(60_000)
      expect(fiber.pollUnsafe()).toBeUndefined()
      yield* close
      yield* advance(1)
      expect(fiber.pollUnsafe()).toEqual(Exit.fail("down"))
    })
  )

  it.effect("calls that it only observes go on", () =>
    Effect.gen(function* () {
      const [call, close] = yield* opened(single({ ...oneSlot, observeOnly: true }))
      const calls = yield* Effect.replicateEffect(start(call(after(100, Effect.succeed("ok")))), 3)
      yield* close
      yield* advance(100)
      expect(calls.map(status)).toEqual(["ok", "ok", "ok"])
    })
  )

  it.effect("a call that waits at the double `limited` ends too", () =>
    Effect.gen(function* () {
      class Db extends Policy.Service<Db>()("db", hourly) {}
      const [context, close] = yield* opened(Layer.build(TestPolicy.limited(Db)))
      const fiber = yield* start(Effect.provide(Db.protect(Effect.void, waiting), context))
      yield* close
      yield* advance(1)
      expect(defectOf(fiber.pollUnsafe())).toMatchObject({ _tag: "RateLimited" })
    })
  )
})
