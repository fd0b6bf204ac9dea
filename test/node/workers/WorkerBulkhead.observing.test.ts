import { expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { advance, start } from "../../support.ts"
import { begin, letGo, makePool, newFlags } from "./workerSupport.ts"

it.effect("a pool that only observes keeps its size, and makes every call wait for a worker", () =>
  Effect.gen(function* () {
    const pool = yield* makePool({ isolation: "thread", maxQueue: 1, timeout: 100, observeOnly: true })
    const flags = newFlags()
    const held = yield* begin(pool, "hold", flags)
    const others = yield* Effect.forEach([1, 2, 3], (input) => start(pool.run("double", input)))
    yield* advance(100_000)
    letGo(flags)
    yield* Fiber.join(held)
    expect(yield* Fiber.joinAll(others)).toEqual([2, 4, 6])
    const { threads, totals } = yield* pool.snapshot
    expect([threads.idle, totals.wouldRefuse.BulkheadFull, totals.wouldTimeOut.attempt]).toEqual([1, 2, 1])
  })
)
