// Which results a breaker's window holds.
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { CircuitBreaker, Policy } from "../../src/index.ts"
import { advance, start } from "../support.ts"

it.effect("a breaker keeps its results through new settings, unless its window changes while it is closed", () =>
  Effect.gen(function* () {
    const breaker = yield* CircuitBreaker.make("b", { window: { calls: 4 } })
    const callsAfter = (circuitBreaker: CircuitBreaker.Options, failures: number) =>
      Effect.replicateEffect(Effect.ignore(breaker.protect(Effect.fail("down"))), failures).pipe(
        Effect.andThen(breaker.reconfigure({ circuitBreaker })),
        Effect.andThen(breaker.snapshot),
        Effect.map((snapshot) => snapshot.circuitBreaker.calls)
      )
    expect(yield* callsAfter({ failurePercent: 90 }, 2)).toBe(2)
    expect(yield* callsAfter({ window: { calls: 3 } }, 0)).toBe(0)
    expect(yield* callsAfter({ window: { time: 1000 } }, 3)).toBe(3)
  })
)

it.effect("a breaker sees that every slot became stuck while a call waited for one", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("b", {
      circuitBreaker: { slowCall: 100 },
      bulkhead: { maxConcurrent: 1, maxQueue: 1 }
    })
    for (let call = 0; call < 2; call++) yield* start(policy.protect(Effect.never))
    yield* advance(1000)
    expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ calls: 2, failurePercent: 50 })
  })
)
