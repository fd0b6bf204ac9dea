import { describe, expect, it } from "@effect/vitest"
import { Cause, Effect, Option } from "effect"
import { KeyedPolicy } from "../../src/index.ts"
import { advance, outcome, start, status } from "../support.ts"

const ok = Effect.succeed("ok")
const hourly = { rateLimit: { limit: 2, per: "1 hour" } } as const

/** How many of 20 calls get through. */
const served = (keyed, key: string) =>
  Effect.map(
    Effect.replicateEffect(outcome(keyed.protect(key, ok)), 20),
    (results) => results.filter((result) => result === "ok").length
  )

describe("optionsFor", () => {
  it.effect("lays a key's plan over the options, and follows a change without forgetting what was spent", () =>
    Effect.gen(function* () {
      const limits = new Map([["paying", 5]])
      const optionsFor = (key: string) => (limits.has(key) ? { rateLimit: { limit: limits.get(key) } } : undefined)
      const keyed = yield* KeyedPolicy.make("quotas", hourly, { optionsFor })
      expect([yield* served(keyed, "free"), yield* served(keyed, "paying")]).toEqual([2, 5])
      limits.set("free", 7).delete("paying")
      expect([yield* served(keyed, "free"), yield* served(keyed, "paying")]).toEqual([5, 0])
    })
  )

  it.effect("keeps a plan's values when the policy is reconfigured, and takes the others", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("quotas", hourly, { optionsFor: () => ({ rateLimit: { limit: 5 } }) })
      yield* served(keyed, "a")
      yield* keyed.reconfigure({ rateLimit: { limit: 9, per: "1 second" } })
      expect(Option.getOrThrow(yield* keyed.snapshotOf("a")).settings["rateLimit.limit"]!.value).toBe(5)
      yield* advance(1000)
      expect(yield* served(keyed, "a")).toBe(5)
    })
  )

  const throwing = () => {
    throw new Error("no database")
  }
  it.effect("forgets nothing that a key has spent when its plan cannot be read during a reload", () =>
    Effect.gen(function* () {
      let isDown = false
      const optionsFor = () => (isDown ? throwing() : hourly)
      const keyed = yield* KeyedPolicy.make("quotas", { rateLimit: { limit: 2 } }, { optionsFor })
      expect(yield* served(keyed, "a")).toBe(2)
      isDown = true
      yield* keyed.reconfigure({ rateLimit: { limit: 3 } })
      yield* advance(2000)
      yield* keyed.snapshotOf("a")
      isDown = false
      expect(yield* served(keyed, "a")).toBe(0)
    })
  )

  it.effect.each([
    [() => ({ rateLimit: { limit: -1 } }), "rateLimit.limit: expected"],
    [() => ({ rateLimit: { limt: 1 } }), "limt: unknown option"],
    [() => ({ retry: {} }), "does not declare this section"],
    [() => "gold", "expected an object"],
    [async () => ({}), "got a promise or an effect"],
    [() => Effect.succeed({}), "got a promise or an effect"],
    [throwing, "no database"]
  ] as const)("makes a bad plan a defect of that key's calls alone (%#)", ([plan, message]) =>
    Effect.gen(function* () {
      const optionsFor = (key: string) => (key === "bad" ? (plan() as never) : undefined)
      const keyed = yield* KeyedPolicy.make("quotas", hourly, { optionsFor })
      const cause = yield* Effect.flip(Effect.sandbox(keyed.protect("bad", ok)))
      expect([Cause.hasDies(cause), Cause.pretty(cause)]).toEqual([true, expect.stringContaining(message)])
      expect(yield* keyed.protect("good", ok)).toBe("ok")
      expect((yield* keyed.snapshot).keys.size).toBe(1)
    })
  )
})

describe("a flood of invented keys", () => {
  let invented = 0
  const flood = (keyed, count: number) =>
    Effect.replicateEffect(
      Effect.suspend(() => outcome(keyed.protect(`invented ${invented++}`, ok))),
      count
    )
  const optionsFor = (key: string) => (key.startsWith("customer") ? {} : undefined)

  it.effect("is bounded, lifts no limit, and never takes the room of customers with a plan", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("quotas", hourly, { capacity: 50, optionsFor })
      expect(yield* served(keyed, "spent")).toBe(2)
      expect((yield* flood(keyed, 200)).at(-1)).toBe("BulkheadFull")
      expect((yield* keyed.snapshot).keys.size).toBe(50)
      expect(yield* served(keyed, "spent")).toBe(0)
      for (let hour = 0; hour < 3; hour++) {
        for (let each = 0; each < 50; each++) expect(yield* keyed.protect(`customer ${hour} ${each}`, ok)).toBe("ok")
        yield* advance(3_600_000)
        yield* flood(keyed, 200)
        expect((yield* keyed.snapshot).keys.size).toBe(50)
      }
    })
  )

  it.effect("does not put a customer behind strangers who wait for room", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("quotas", hourly, { capacity: 1, optionsFor })
      yield* flood(keyed, 1)
      const stranger = yield* start(keyed.protect("stranger", ok, { wait: true }))
      expect([status(stranger), yield* outcome(keyed.protect("customer", ok))]).toEqual(["running", "ok"])
    })
  )

  it.effect("leaves the whole capacity to keys with calls, though an idle one is kept", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("hosts", { bulkhead: { maxConcurrent: 1 } }, { capacity: 10 })
      yield* served(keyed, "regular")
      const calls = yield* Effect.forEach("abcdefghijk".split(""), (key) => start(keyed.protect(key, Effect.never)))
      expect(calls.filter((call) => status(call) === "running")).toHaveLength(10)
    })
  )

  it.effect("does not push out a key that keeps coming back, though its limit is whole in between", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("quotas", { rateLimit: { limit: 2 } }, { capacity: 50 })
      yield* served(keyed, "regular")
      for (let round = 0; round < 5; round++) {
        yield* advance(2000)
        expect((yield* flood(keyed, 200)).at(-1)).toBe("BulkheadFull")
        expect(yield* served(keyed, "regular")).toBe(2)
      }
    })
  )
})
