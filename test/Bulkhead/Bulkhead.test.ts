import { describe, expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Scheduler } from "effect"
import { Bulkhead, Policy, Priority, TimeLimiter } from "../../src/index.ts"
import { advance, after, outcome, scripted, start, status, timed } from "../support.ts"

const ok = Effect.succeed("ok")
const slots = (policy: Pick<Bulkhead.Bulkhead, "snapshot">) => Effect.map(policy.snapshot, (s) => s.bulkhead)

it.effect("refuses at once by default, naming the limit and the reason", () =>
  Effect.gen(function* () {
    const bulkhead = yield* Bulkhead.make("db", { maxConcurrent: 1 })
    yield* start(bulkhead.protect(Effect.never))
    const work = scripted(ok)
    expect(yield* Effect.flip(bulkhead.protect(work.call))).toMatchObject({
      policy: "db",
      limit: 1,
      reason: "queueFull"
    })
    expect(work.starts).toEqual([])
  })
)

it.effect("bounds the queue in length and, at 1 s by default, in time", () =>
  Effect.gen(function* () {
    const bulkhead = yield* Bulkhead.make("db", { maxConcurrent: 1, maxQueue: 1 })
    yield* start(bulkhead.protect(Effect.never))
    const reason = Effect.map(Effect.flip(bulkhead.protect(ok)), (error) => error.reason)
    const waiting = yield* start(reason)
    expect(yield* reason).toBe("queueFull")
    yield* advance(999)
    expect(status(waiting)).toBe("running")
    yield* advance(1)
    expect(status(waiting)).toBe("waitExpired")
    expect(yield* slots(bulkhead)).toMatchObject({ running: 1, queued: 0 })
  })
)

it.effect("drops a cancelled waiter at once, and lets no newcomer pass the rest", () =>
  Effect.gen(function* () {
    const bulkhead = yield* Bulkhead.make("db", { maxConcurrent: 1, maxQueue: 2 })
    const order: Array<string> = []
    const call = (name: string) => bulkhead.protect(Effect.suspend(() => after(100, Effect.succeed(order.push(name)))))
    yield* start(Effect.andThen(call("A"), call("newcomer")))
    const b = yield* start(call("B"))
    yield* start(call("C"))
    yield* Fiber.interrupt(b)
    expect((yield* slots(bulkhead)).queued).toBe(1)
    yield* advance(200)
    expect(order).toEqual(["A", "C", "newcomer"])
  })
)

it.effect("counts time in the queue against the deadline, and not against the timeout", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("db", {
      bulkhead: { maxConcurrent: 1, maxQueue: 4 },
      timeout: 100,
      deadline: 200
    })
    const calls = yield* Effect.forEach([1, 2, 3, 4], () =>
      start(Effect.catchTag(policy.protect(after(90, ok)), "Timeout", (error) => Effect.succeed(error.phase)))
    )
    yield* advance(200)
    expect(calls.map(status)).toEqual(["ok", "ok", "deadline", "deadline"])
    expect((yield* policy.snapshot).totals.attempts).toBe(3)
  })
)

it.effect("serves a long queue of instant work without deepening the stack", () =>
  Effect.gen(function* () {
    const bulkhead = yield* Bulkhead.make("db", { maxConcurrent: 1, maxQueue: 20_000 })
    yield* start(bulkhead.protect(after(1, ok)))
    const calls = yield* Effect.forEach(Array.from({ length: 20_000 }), () => start(bulkhead.protect(ok)))
    yield* advance(1)
    expect(new Set(calls.map(status))).toEqual(new Set(["ok"]))
  })
)

it.effect.each([{}, { timeout: 1000 }, { timeout: 1000, retry: {}, circuitBreaker: {}, rateLimit: { limit: 99 } }])(
  "frees every slot at whichever scheduler step a caller is interrupted (%o)",
  (more) =>
    Effect.gen(function* () {
      const endings = new Set<unknown>()
      for (let steps = 0; steps < 40; steps++) {
        const policy = yield* Policy.make("db", { bulkhead: { maxConcurrent: 1, maxQueue: 1 }, ...more })
        const protect = (work: Effect.Effect<unknown>) =>
          Effect.provideService(policy.protect(work, { idempotent: true }), Scheduler.MaxOpsBeforeYield, 2)
        const holder = yield* start(protect(Effect.replicateEffect(Effect.yieldNow, 2)))
        const victim = yield* start(protect(Effect.as(Effect.yieldNow, "ok")))
        yield* Effect.replicateEffect(Effect.yieldNow, steps)
        yield* Fiber.interrupt(victim)
        yield* Fiber.await(holder)
        endings.add(status(victim))
        expect(yield* policy.snapshot).toMatchObject({ inFlight: 0, lingering: 0, bulkhead: { running: 0, queued: 0 } })
      }
      expect(endings).toContain("ok")
      expect(endings).toContain("interrupted")
    })
)

it.effect("keeps timed-out work that will not stop inside the limit, while its callers leave", () =>
  Effect.gen(function* () {
    const timeout = { duration: 100, abandonAfter: 50 }
    const policy = yield* Policy.make("db", { bulkhead: { maxConcurrent: 2 }, timeout })
    let running = 0
    let most = 0
    const stubborn = Effect.uninterruptible(
      Effect.suspend(() => {
        most = Math.max(most, ++running)
        return after(
          1000,
          Effect.sync(() => running--)
        )
      })
    )
    const calls = []
    for (let call = 0; call < 60; call++) {
      calls.push(yield* start(policy.protect(stubborn)))
      yield* advance(50)
      expect(calls.slice(0, -2).map(status)).not.toContain("running")
    }
    expect(most).toBe(2)
    expect(yield* policy.snapshot).toMatchObject({ lingering: running, bulkhead: { running } })
    yield* advance(1000)
    expect(yield* policy.snapshot).toMatchObject({ lingering: 0, bulkhead: { running: 0 } })
  })
)

it.effect("stops nothing when its limit is cut, and admits waiters when it is raised", () =>
  Effect.gen(function* () {
    const bulkhead = yield* Bulkhead.make("db", { maxConcurrent: 10 })
    const ends = yield* Effect.replicateEffect(Deferred.make<string>(), 8)
    const calls = yield* Effect.forEach(ends, (end) => start(bulkhead.protect(Deferred.await(end))))
    yield* bulkhead.reconfigure({ bulkhead: { maxConcurrent: 5 } })
    const entered = []
    for (const end of ends.slice(0, 4)) {
      yield* Deferred.succeed(end, "ok")
      entered.push(yield* outcome(bulkhead.protect(ok)))
    }
    expect(entered).toEqual(["BulkheadFull", "BulkheadFull", "BulkheadFull", "ok"])
    expect(calls.map(status)).toEqual([...Array(4).fill("ok"), ...Array(4).fill("running")])

    yield* bulkhead.reconfigure({ bulkhead: { maxConcurrent: 1, maxQueue: 1 } })
    const waiting = yield* start(bulkhead.protect(ok))
    yield* bulkhead.reconfigure({ bulkhead: { maxConcurrent: 5 } })
    expect(status(waiting)).toBe("ok")
  })
)

describe("priority", () => {
  const at = (bulkhead: Bulkhead.Bulkhead, level: Priority.Level, work: Effect.Effect<unknown>) =>
    start(Priority.with(bulkhead.protect(work), level))

  it.effect("is normal by default, and inherited by forked fibers", () =>
    Effect.gen(function* () {
      expect(yield* Priority.current).toBe("normal")
      expect(yield* Effect.flatMap(start(Priority.current), Fiber.join).pipe(Priority.with("low"))).toBe("low")
      expect(yield* outcome(Priority.with(ok, "urgent" as never))).toBe("defect")
    })
  )

  it.effect("serves the important first, and sheds the newest of the least important from a full queue", () =>
    Effect.gen(function* () {
      const bulkhead = yield* Bulkhead.make("db", { maxConcurrent: 1, maxQueue: 3 })
      const order: Array<string> = []
      yield* at(bulkhead, "critical", after(10, ok))
      const levels = ["low", "low", "normal", "high", "low"] as const
      const calls = yield* Effect.forEach(levels, (level) =>
        at(
          bulkhead,
          level,
          Effect.sync(() => order.push(level))
        )
      )
      expect(calls.map(status)).toEqual(["running", "BulkheadFull", "running", "running", "BulkheadFull"])
      yield* advance(10)
      expect(order).toEqual(["high", "normal", "low"])
    })
  )

  it.effect("lets a limit's worth of important calls wait, with no queue, while lesser work runs", () =>
    Effect.gen(function* () {
      const bulkhead = yield* Bulkhead.make("db", { maxConcurrent: 2 })
      yield* at(bulkhead, "normal", after(10, ok))
      yield* at(bulkhead, "critical", Effect.never)
      const calls = yield* Effect.forEach(["normal", "critical", "critical", "critical"] as const, (level) =>
        at(bulkhead, level, ok)
      )
      yield* advance(10)
      expect(calls.map(status)).toEqual(["BulkheadFull", "ok", "ok", "BulkheadFull"])
    })
  )

  it.effect("makes nobody wait when maxWait is zero", () =>
    Effect.gen(function* () {
      const bulkhead = yield* Bulkhead.make("db", { maxConcurrent: 1, maxQueue: 1, maxWait: 0 })
      yield* at(bulkhead, "low", Effect.never)
      expect(yield* timed(Priority.with(bulkhead.protect(ok), "critical"))).toMatchObject({
        result: "BulkheadFull",
        took: 0
      })
    })
  )
})

it.effect("lets other fibers run while callers with instant work hand a slot round", () =>
  Effect.gen(function* () {
    const bulkhead = yield* Bulkhead.make("db", { maxConcurrent: 1, maxQueue: 3 })
    let calls = 0
    const looping = Effect.whileLoop({
      while: () => calls < 100_000,
      body: () => bulkhead.protect(ok),
      step: () => calls++
    })
    const holder = yield* start(Effect.map(bulkhead.protect(after(1, ok)), () => calls))
    const loops = yield* Effect.replicateEffect(start(looping), 3)
    yield* start(advance(1))
    expect(yield* Fiber.join(holder)).toBeLessThan(1000)
    yield* Fiber.interruptAll(loops)
  })
)

it.effect.each([{}, { timeout: 5000 }])("keeps its slot for work that a nested policy abandoned (%o)", (more) =>
  Effect.gen(function* () {
    const outer = yield* Policy.make("shared", { bulkhead: { maxConcurrent: 1 }, retry: {}, ...more })
    const limiter = yield* TimeLimiter.make("inner", { duration: 100, abandonAfter: 0 })
    const { call, starts } = scripted(Effect.uninterruptible(after(1000, ok)))
    const guarded = outer.protect(Effect.all([limiter.protect(call), ok], { concurrency: 2 }), { idempotent: true })
    expect(yield* timed(guarded, 999)).toMatchObject({ result: "Timeout", took: 100 })
    expect(yield* outcome(guarded)).toBe("BulkheadFull")
    expect(starts).toEqual([0])
    yield* advance(1)
    expect(yield* outer.snapshot).toMatchObject({ lingering: 0, bulkhead: { running: 0 } })
  })
)

describe("an adaptive limit", () => {
  const bulkhead = { maxConcurrent: 20, adaptive: true }
  const repeat = (times: number, call: Effect.Effect<unknown, unknown>) =>
    Effect.replicateEffect(Effect.andThen(Effect.ignore(call), advance(100)), times)

  it.effect("is not cut by a breaker that only observes", () =>
    Effect.gen(function* () {
      const circuitBreaker = { window: { calls: 2 }, observeOnly: true }
      const policy = yield* Policy.make("db", { bulkhead, circuitBreaker, timeout: 1000 })
      yield* repeat(2, policy.protect(Effect.fail("down")))
      expect(yield* policy.snapshot).toMatchObject({ circuitBreaker: { state: "Open" }, bulkhead: { limit: 20 } })
    })
  )

  it.effect("grows back on answers that the breaker ignores", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("db", { bulkhead, timeout: 100 })
      yield* Effect.replicateEffect(Effect.forkChild(policy.protect(Effect.never), { startImmediately: true }), 3)
      yield* advance(500)
      expect((yield* slots(policy)).limit).toBe(1)
      yield* repeat(40, policy.protect(Effect.fail({ isRetryable: false })))
      expect((yield* slots(policy)).limit).toBe(20)
    })
  )
})
