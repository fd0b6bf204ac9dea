import { AsyncLocalStorage } from "node:async_hooks"
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Schedule } from "effect"
import { Deadline, Policy } from "../../../../src/index.ts"
import { advance, after, idempotent, scripted, start, status, timed } from "../../../support.ts"

const answer = (millis: number, value: string) => after(millis, Effect.succeed(value))
const failure = (millis: number, error: unknown) => after(millis, Effect.fail(error))
const script = (...answers: Array<Effect.Effect<string, unknown>>) => scripted(...answers)

it.effect("takes the hedge's answer at 70 ms, and interrupts the loser without scoring it", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("h", { hedge: { after: 50 }, circuitBreaker: {} })
    let interrupted = false
    const slow = Effect.onInterrupt(answer(500, "first"), () => Effect.sync(() => (interrupted = true)))
    const work = Effect.flatMap(Policy.attempt, (number) => (number === 1 ? slow : answer(20, "second")))
    expect(yield* timed(policy.protect(work, idempotent))).toMatchObject({ result: "second", took: 70 })
    expect(interrupted).toBe(true)
    expect(yield* policy.snapshot).toMatchObject({
      circuitBreaker: { calls: 1, failurePercent: 0 },
      totals: { hedges: 1, hedgesWon: 1, attempts: 2, calls: { success: 1, cancelled: 0 } }
    })
  })
)

it.effect("hedges no call that is quick, not idempotent or opted out", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("h", { hedge: { after: 50 } })
    yield* timed(policy.protect(answer(49, "ok"), idempotent))
    yield* timed(policy.protect(answer(500, "ok"), { idempotent: false }))
    yield* timed(policy.protect(answer(500, "ok"), { idempotent: true, hedge: false }))
    expect((yield* policy.snapshot).totals).toMatchObject({ attempts: 3, hedges: 0 })
  })
)

it.effect("lets the first attempt win when the hedge fails, is refused or cannot be paid for", () =>
  Effect.gen(function* () {
    const hedge = { after: 50 }
    const cases = [
      [{ hedge }, failure(1, "down"), 2],
      [{ hedge }, failure(1, { isRetryable: false }), 2],
      [{ hedge, bulkhead: { maxConcurrent: 1, maxQueue: 1 } }, answer(1, "second"), 1],
      [{ hedge, retry: { budget: { percent: 1, minPerSecond: 0 } } }, answer(1, "second"), 1]
    ] as const
    for (const [options, second, attempts] of cases) {
      const policy = yield* Policy.make("h", options as Policy.Options)
      const { call, starts } = script(answer(500, "first"), second)
      expect(yield* timed(policy.protect(call, idempotent))).toMatchObject({ result: "first", took: 500 })
      expect(starts).toHaveLength(attempts)
    }
  })
)

it.effect("waits for the hedge when the first attempt fails, and retries when both do", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("h", {
      hedge: { after: 50 },
      retry: { maxAttempts: 2, backoff: Schedule.spaced(10) }
    })
    const rescued = script(failure(60, "down"), answer(100, "second"))
    expect(yield* timed(policy.protect(rescued.call, idempotent))).toMatchObject({ result: "second", took: 150 })
    const retried = script(failure(60, "a"), failure(100, "b"), answer(500, "third"))
    expect(yield* timed(policy.protect(retried.call, idempotent))).toMatchObject({ result: "third", took: 660 })
    expect(retried.starts).toHaveLength(3)
  })
)

it.effect("starts up to maxHedges, one delay apart, all within the deadline", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("h", { hedge: { after: 50, maxHedges: 2 }, deadline: 1000 })
    const { call, starts } = script(Effect.never)
    expect(yield* timed(policy.protect(call, idempotent))).toMatchObject({ result: "Timeout", took: 1000 })
    expect(starts).toEqual([0, 50, 100])
  })
)

it.effect("releases what the losers acquired, and keeps what the winner did", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("h", { hedge: { after: 50, maxHedges: 2 } })
    const open = new Set<number>()
    const work = Effect.gen(function* () {
      const number = yield* Policy.attempt
      yield* Effect.acquireRelease(
        Effect.sync(() => open.add(number)),
        () => Effect.sync(() => open.delete(number))
      )
      return yield* [answer(500, "slow"), answer(1, "bad"), answer(1, "good")][number - 1]!
    })
    const call = policy.protect(work, {
      idempotent: true,
      classify: (exit) => (exit._tag === "Success" && exit.value === "bad" ? "failure" : undefined)
    })
    expect((yield* timed(call)).result).toBe("good")
    expect([...open]).toEqual([3])
  })
)

it.effect("stops every attempt with its caller", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("h", { hedge: { after: 50, maxHedges: 3 }, bulkhead: { maxConcurrent: 9 } })
    const caller = yield* start(policy.protect(Effect.never, idempotent))
    yield* advance(60)
    yield* Fiber.interrupt(caller)
    yield* advance(1000)
    expect(status(caller)).toBe("interrupted")
    expect(yield* policy.snapshot).toMatchObject({ inFlight: 0, bulkhead: { running: 0 }, totals: { attempts: 2 } })
  })
)

it.effect("hedges at a percentile only once it has seen enough calls", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("h", { hedge: { after: { percentile: 90 } } })
    const slow = () => timed(policy.protect(script(answer(900, "first"), answer(10, "second")).call, idempotent), 900)
    expect((yield* slow()).result).toBe("first")
    for (let call = 0; call < 40; call++) yield* timed(policy.protect(answer(10, "ok"), idempotent), 10)
    expect(yield* slow()).toMatchObject({ result: "second", took: 20 })
  })
)

it.effect("neither counts nor charges for a hedge that finds no room", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("h", { hedge: { after: 50 }, bulkhead: { maxConcurrent: 1 } })
    yield* timed(policy.protect(answer(100, "ok"), idempotent), 100)
    expect(yield* policy.snapshot).toMatchObject({
      retry: { budget: 100 },
      totals: { hedges: 0, refusals: { BulkheadFull: 0 } }
    })
  })
)

it.effect.each([49, 50, 51])("leaves no hedge behind when the caller's deadline is %i ms", (deadline) =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("h", { hedge: { after: 50 }, bulkhead: { maxConcurrent: 9 } })
    // Each call's hedge comes due in the same tick as the deadlines of the calls around it.
    const call = Deadline.within(policy.protect(Effect.never, idempotent), deadline)
    const callers = yield* Effect.replicateEffect(start(call), 4)
    yield* advance(100)
    expect(new Set(callers.map(status))).toEqual(new Set(["Timeout"]))
    expect(yield* policy.snapshot).toMatchObject({ inFlight: 0, bulkhead: { running: 0 } })
  })
)

it.live("runs a hedge in its own caller's async context", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("h", { hedge: { after: 5 } })
    const user = new AsyncLocalStorage<string>()
    const work = Effect.flatMap(Policy.attempt, (n) => (n === 1 ? Effect.never : Effect.sync(() => user.getStore())))
    const as = (name: string) => user.run(name, () => Effect.runPromise(policy.protect(work, idempotent)))
    expect(yield* Effect.promise(() => Promise.all([as("first"), as("second")]))).toEqual(["first", "second"])
  })
)
