import { expect, it } from "@effect/vitest"
import { Clock, Duration, Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { Bulkhead, Deadline, Policy } from "../../src/index.ts"
import { advance, after, idempotent, outcome, scripted, start, timed } from "../support.ts"

const ok = Effect.succeed("ok")
const left = Effect.map(Deadline.remaining, Duration.toMillis)

it.effect("interrupts the effect when the time is up, and does not start one that has none", () =>
  Effect.gen(function* () {
    const { exit, took } = yield* timed(Effect.flip(Effect.never.pipe(Deadline.within("1 second"))))
    expect({ exit, took }).toMatchObject({ exit: { value: { _tag: "Timeout", phase: "deadline" } }, took: 1000 })
    const { call, starts } = scripted(ok)
    expect(yield* outcome(Deadline.within(call, 0))).toBe("Timeout")
    expect(yield* outcome(Deadline.within(call, "15s" as never))).toBe("defect")
    expect(starts).toEqual([])
  })
)

it.effect("tells everything inside the earliest deadline, a policy's included", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { deadline: 500, timeout: 400 })
    const read = (effect: Effect.Effect<number, unknown>) => Effect.map(timed(effect), ({ result }) => result)
    expect(yield* left).toBe(Infinity)
    expect(yield* read(Deadline.within(after(300, left), 1000))).toBe(700)
    expect(yield* read(left.pipe(Deadline.within(5000), Deadline.within(1000)))).toBe(1000)
    expect(yield* read(left.pipe(Deadline.within(200), Deadline.within(1000)))).toBe(200)
    expect(yield* read(policy.protect(after(100, left)))).toBe(400)
    expect(yield* read(Deadline.within(policy.protect(left), 300))).toBe(300)
    expect(yield* read(Deadline.within(Deadline.detach(left), 300))).toBe(Infinity)
  })
)

it.effect("lets a finalizer make a protected refund after it expires", () =>
  Effect.gen(function* () {
    const outer = yield* Policy.make("checkout", { deadline: 1000 })
    const payments = yield* Policy.make("payments", {
      deadline: 5000,
      retry: { backoff: { base: 100, jitter: "none" } }
    })
    // A policy holds its caller at most 100 ms past its deadline, and the refund then goes on in the background.
    for (const [bound, took] of [
      [Deadline.within(1000), 1150],
      [outer.protect(), 1090]
    ] as const) {
      const refund = scripted<string, string, never>(Effect.fail("down"), after(50, ok))
      const work = Effect.onInterrupt(Effect.never, () => Effect.orDie(payments.protect(refund.call, idempotent)))
      expect(yield* timed(bound(work))).toMatchObject({ result: "Timeout", took })
      expect(refund.starts).toHaveLength(2)
    }
  })
)

it.effect("does not bind a fiber that outlives it, though an outer one still does", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { timeout: 100 })
    const background = Deadline.within(Effect.forkDetach(after(2000, policy.protect(left))), 1000)
    const joined = Effect.flatMap(background, Fiber.join)
    expect((yield* timed(joined)).result).toBe(Infinity)
    expect((yield* timed(Deadline.within(joined, 5000))).result).toBe(3000)
  })
)

it.effect("starts no call once it has passed, even before its timer has fired", () =>
  Effect.gen(function* () {
    const real = yield* TestClock.testClockWith(Effect.succeed)
    let stalled = 0n
    const clock = { ...real, monotonicTimeNanosUnsafe: () => real.monotonicTimeNanosUnsafe() + stalled }
    const stall = Effect.sync(() => (stalled += 2_000_000_000n))
    yield* Effect.gen(function* () {
      const bulkhead = yield* Bulkhead.make("db", { maxConcurrent: 1 })
      for (const before of [stall, Effect.andThen(Effect.yieldNow, stall)]) {
        const { call, starts } = scripted(ok)
        const refund = scripted(ok)
        const work = Effect.ensuring(
          Effect.andThen(before, bulkhead.protect(call)),
          Effect.orDie(bulkhead.protect(refund.call))
        )
        expect(yield* outcome(Deadline.within(work, 1000))).toBe("Timeout")
        expect([starts.length, refund.starts.length]).toEqual([0, 1])
      }
    }).pipe(Effect.provideService(Clock.Clock, clock))
  })
)

it.effect("interrupts the effect with its caller, and waits for it", () =>
  Effect.gen(function* () {
    let cleaned = false
    const cleanUp = after(
      10,
      Effect.sync(() => (cleaned = true))
    )
    const caller = yield* start(Deadline.within(Effect.ensuring(Effect.never, cleanUp), 1000))
    yield* advance(1)
    expect((yield* timed(Fiber.interrupt(caller))).took).toBe(10)
    expect(cleaned).toBe(true)
  })
)
