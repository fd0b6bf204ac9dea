// Real time, with the event loop blocked on purpose.
import { expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { Policy } from "../../../src/index.ts"
import { outcome, start } from "../../support.ts"
import { block } from "../../process.ts"

const stall = (millis: number) => Effect.sync(() => block(millis))
const window = { calls: 9 }

it.live("a stall of our own makes no call slow, whether it has ended or is still running", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { circuitBreaker: { window, slowCall: 500 } })
    const call = yield* start(policy.protect(Effect.sleep(10)))
    yield* stall(1000)
    yield* policy.protect(Effect.void)
    yield* Fiber.join(call)
    expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ calls: 2, slowPercent: 0 })
  })
)

it.live("a timeout that a stall used up is the caller's error, but not the dependency's fault", () =>
  Effect.gen(function* () {
    // A busy machine's own pauses are stalls too, and must not take half of the second call's time.
    const policy = yield* Policy.make("p", { circuitBreaker: { window }, timeout: 2000 })
    const call = yield* start(outcome(policy.protect(Effect.never)))
    yield* stall(2500)
    expect(yield* Fiber.join(call)).toBe("Timeout")
    expect((yield* policy.snapshot).circuitBreaker.calls).toBe(0)
    yield* outcome(policy.protect(Effect.never))
    expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ calls: 1, failurePercent: 100 })
  })
)
