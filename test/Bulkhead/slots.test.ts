// Who gets a slot when it comes free.
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Scheduler } from "effect"
import { Bulkhead, Priority } from "../../src/index.ts"
import { start, status } from "../support.ts"

const ok = Effect.succeed("ok")

it.effect("forgets lesser work once it has ended", () =>
  Effect.gen(function* () {
    const bulkhead = yield* Bulkhead.make("db", { maxConcurrent: 1 })
    yield* Priority.with(bulkhead.protect(ok), "low")
    yield* start(bulkhead.protect(Effect.never))
    expect(status(yield* start(bulkhead.protect(ok)))).toBe("BulkheadFull")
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
