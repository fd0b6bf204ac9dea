import { expect, it } from "@effect/vitest"
import { Effect, type Scope } from "effect"
import { Deadline, Policy } from "../../../src/index.ts"
import { advance, after, idempotent, start } from "../../support.ts"
import { collectGarbage } from "../../process.ts"

const heapInUse = Effect.sync(() => {
  collectGarbage()
  return process.memoryUsage().heapUsed
})

type Work = Effect.Effect<unknown, unknown, Scope.Scope>

const under = (options: Policy.Options) =>
  Effect.map(
    Policy.make("relay", options),
    (policy) =>
      (work: Work): Work =>
        policy.protect(work, idempotent)
  )

const within = Effect.succeed((work: Work): Work => Deadline.within(work, 100))
const detached = (work: Work): Work => Effect.forkDetach(work)
const scoped = (work: Work): Work => Effect.forkScoped(work)

it.effect.each([
  ["Deadline.within", within, detached],
  ["Deadline.within, in its scope", within, scoped],
  ["a policy's deadline", under({ deadline: 100 }), detached],
  ["a retry", under({ retry: {} }), detached],
  ["a retry, in its scope", under({ retry: {} }), scoped],
  ["a bulkhead", under({ bulkhead: { maxConcurrent: 5 } }), detached]
] as const)("background work keeps no chain of ended calls alive, under %s", ([, protection, fork]) =>
  Effect.gen(function* () {
    const protect = yield* protection
    const CALLS = 10_000
    // Less than the smallest object that could link one call to the one before it.
    const MOST_BYTES_FOR_EACH_CALL = 24
    let calls = 0
    // Each call starts the next in the background, and ends soon after that one has begun.
    const relay: Work = Effect.suspend(() =>
      ++calls > 2 * CALLS ? Effect.void : protect(Effect.andThen(fork(after(10, relay)), Effect.sleep(15)))
    )
    yield* start(relay)
    yield* advance(10 * CALLS - 5)
    const before = yield* heapInUse
    yield* advance(10 * CALLS)
    const grown = (yield* heapInUse) - before
    expect(calls).toBe(2 * CALLS)
    expect(grown / CALLS).toBeLessThan(MOST_BYTES_FOR_EACH_CALL)
    yield* advance(1000)
  })
)
