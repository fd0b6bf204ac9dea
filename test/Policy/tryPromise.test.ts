import { expect, it } from "@effect/vitest"
import { Cause, Effect, Exit, Fiber } from "effect"
import { AsyncLocalStorage } from "node:async_hooks"
import { KeyedPolicy, Policy } from "../../src/index.ts"
import { TestPolicy } from "../../src/testing/index.ts"
import { advance, idempotent, outcome, start, status } from "../support.ts"

const ticks = Effect.promise(() => new Promise((resolve) => setImmediate(resolve)))
const untilAborted = (signal: AbortSignal) =>
  new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)))

it.effect("gives the value, the caught error, an UnknownError, or a defect if `catch` throws", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { bulkhead: { maxConcurrent: 1 } })
    const rejects = () => Promise.reject("no")
    const throws = (): never => JSON.parse("{") as never
    expect(yield* policy.tryPromise(async () => 1)).toBe(1)
    expect(yield* outcome(policy.tryPromise({ try: rejects, catch: (error) => `${String(error)}!` }))).toBe("no!")
    expect(yield* Effect.flip(policy.tryPromise(rejects))).toMatchObject({ _tag: "UnknownError", cause: "no" })
    expect(yield* outcome(policy.tryPromise(throws))).toBe("UnknownError")
    // The wrapper is made without a stack trace, and must leave other errors theirs.
    expect(new Error("later").stack).toContain("tryPromise.test.ts")
    expect(yield* outcome(policy.tryPromise({ try: rejects, catch: throws }))).toBe("defect")
    expect(() => policy.tryPromise(Promise.resolve() as never)).toThrow("expected a function that returns a promise")
    expect(yield* policy.snapshot).toMatchObject({ inFlight: 0, bulkhead: { running: 0 } })
  })
)

it.effect.each(["timeout", "interruption"])("keeps the slot of a promise that ignores its signal, after a %s", (kind) =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { bulkhead: { maxConcurrent: 5 }, timeout: 100 })
    const pending: Array<(error: unknown) => void> = []
    const deaf = policy.tryPromise((_signal) => new Promise((_, reject) => pending.push(reject)))
    for (let round = 0; round < 18; round++) {
      const calls = yield* Effect.replicateEffect(start(deaf), 5)
      if (kind === "interruption") yield* start(Fiber.interruptAll(calls))
      yield* advance(125)
      expect(calls.map(status)).not.toContain("running")
    }
    expect(pending.length).toBe(5)
    expect(yield* policy.snapshot).toMatchObject({ lingering: 5, bulkhead: { running: 5 } })
    for (const reject of pending) reject("late")
    yield* ticks
    expect(yield* policy.snapshot).toMatchObject({ lingering: 0, bulkhead: { running: 0 } })
  })
)

it.effect("aborts the signal, and keeps the rejection that follows from the caller", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { circuitBreaker: {} })
    const call = yield* start(policy.tryPromise(untilAborted))
    yield* Fiber.interrupt(call)
    const exit = call.pollUnsafe()!
    expect(Exit.isFailure(exit) && Cause.hasInterruptsOnly(exit.cause)).toBe(true)
    expect(yield* policy.snapshot).toMatchObject({ lingering: 0, totals: { calls: { cancelled: 1 } } })
  })
)

it.live("retries after a timeout with a new signal, in the caller's async context", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", {
      retry: { backoff: { base: 1 } },
      timeout: { duration: 5, abandonAfter: 5000 }
    })
    const storage = new AsyncLocalStorage<string>()
    const seen: Array<unknown> = []
    const call = policy.tryPromise(
      (signal) => (seen.push([storage.getStore(), signal.aborted]) < 2 ? untilAborted(signal) : Promise.resolve("ok")),
      idempotent
    )
    expect(yield* Effect.promise(() => storage.run("mine", () => Effect.runPromise(call)))).toBe("ok")
    expect(seen).toEqual([
      ["mine", false],
      ["mine", false]
    ])
  })
)

it.effect("hedges, and aborts the loser", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { hedge: { after: 50 } })
    const signals: Array<AbortSignal> = []
    const work = (signal: AbortSignal) => (signals.push(signal) < 2 ? untilAborted(signal) : Promise.resolve("ok"))
    const call = yield* start(policy.tryPromise(work, idempotent))
    yield* advance(50)
    expect([yield* Fiber.join(call), signals.map(({ aborted }) => aborted)]).toEqual(["ok", [true, false]])
  })
)

it.effect("hears an SDK's 429 through the error that wraps it", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { rateLimit: { limit: 100 } })
    yield* outcome(
      policy.tryPromise(() => Promise.reject({ status: 429, headers: new Headers({ "retry-after": "1" }) }))
    )
    expect(yield* outcome(policy.tryPromise(async () => "ok"))).toBe("RateLimited")
  })
)

it.effect("works for keys, services and test layers", () =>
  Effect.gen(function* () {
    class Api extends Policy.Service<Api>()("api", { rateLimit: { limit: 1 } }) {}
    class Hosts extends KeyedPolicy.Service<Hosts>()("hosts", { rateLimit: { limit: 1 } }) {}
    const ok = async () => "ok"
    const twice = Effect.replicateEffect(outcome(Api.tryPromise(ok)), 2)
    expect(yield* Effect.provide(twice, Api.layer)).toEqual(["ok", "RateLimited"])
    expect(yield* Effect.provide(twice, TestPolicy.passthrough(Api))).toEqual(["ok", "ok"])
    expect(yield* Effect.provide(twice, TestPolicy.limited(Api))).toEqual(["RateLimited", "RateLimited"])
    const byKey = Effect.forEach(["a", "b", "a"], (key) => outcome(Hosts.tryPromise(key, ok)))
    expect(yield* Effect.provide(byKey, Hosts.layer)).toEqual(["ok", "ok", "RateLimited"])
  })
)
