// Who gets a slot when it comes free.
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Schedule, Scheduler } from "effect"
import { Bulkhead, Policy, Priority } from "../../src/index.ts"
import { advance, after, idempotent, scripted, start, status } from "../support.ts"

const ok = Effect.succeed("ok")

it.effect("forgets lesser work once it has ended", () =>
  Effect.gen(function* () {
    const bulkhead = yield* Bulkhead.make("db", { maxConcurrent: 1 })
    yield* Priority.with(bulkhead.protect(ok), "low")
    yield* start(bulkhead.protect(Effect.never))
    expect(status(yield* start(bulkhead.protect(ok)))).toBe("BulkheadFull")
  })
)

it.effect("lets one call wait for each slot that a retry holds, and no retry", () =>
  Effect.gen(function* () {
    const db = yield* Policy.make("db", { bulkhead: { maxConcurrent: 2 }, retry: { backoff: Schedule.spaced(10) } })
    const failsOnce = () =>
      start(db.protect(scripted<string, string, never>(Effect.fail("reset"), after(100, ok)).call, idempotent))
    const retried = yield* failsOnce()
    yield* advance(5)
    const notRetried = yield* failsOnce()
    yield* start(db.protect(Effect.never))
    yield* advance(10)
    const calls = [retried, notRetried, ...(yield* Effect.replicateEffect(start(db.protect(ok)), 2))]
    expect(calls.map(status)).toEqual(["running", "reset", "running", "BulkheadFull"])
    yield* advance(95)
    expect(calls.map(status)).toEqual(["ok", "reset", "ok", "BulkheadFull"])
    yield* start(db.protect(Effect.never))
    expect(status(yield* start(db.protect(ok)))).toBe("BulkheadFull")
  })
)

it.effect.each([2, 3, 4, 5, 6, 7, 8])("loses no grant to a waiter that yields every %i steps", (steps) =>
  Effect.gen(function* () {
    const bulkhead = yield* Bulkhead.make("db", { maxConcurrent: 1, maxQueue: 1 })
    for (let turns = 0; turns < 6; turns++) {
      const holder = yield* start(bulkhead.protect(Effect.never))
      const waiter = yield* start(Effect.provideService(bulkhead.protect(ok), Scheduler.MaxOpsBeforeYield, steps))
      yield* Effect.replicateEffect(Effect.yieldNow, turns)
      yield* Fiber.interrupt(holder)
      yield* Effect.replicateEffect(Effect.yieldNow, 30)
      expect(status(waiter)).toBe("ok")
    }
  })
)
