// Work that an inner time limit gave up on still loads the dependency, so every enclosing policy must count it.
import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Scope, Stream } from "effect"
import { Deadline, KeyedPolicy, Policy } from "../../../src/index.ts"
import { advance, idempotent, outcome, scripted, start, status, timed } from "../../support.ts"

type Work = Effect.Effect<unknown, unknown>

const LIFE = 5000
const stubborn = Effect.uninterruptible(Effect.sleep(LIFE))

const limit = (duration: number, abandonAfter: number) => (work: Work) =>
  Effect.map(Policy.make("inner", { timeout: { duration, abandonAfter } }), (policy): Work => policy.protect(work))
const plain = (wrap: (work: Work) => Work) => (work: Work) => Effect.succeed(wrap(work))
const detach = plain(Deadline.detach)
const within = plain(Deadline.within(10))
const streamed = (work: Work) =>
  Effect.map(Policy.make("stream", { timeout: { duration: 10, abandonAfter: 0 } }), (policy): Work =>
    Stream.runDrain(policy.protectStream(Stream.concat(Stream.make(1), Stream.fromEffect(work))))
  )

/** Innermost first. */
const nestings = {
  "a limit that expires first": [limit(10, 0)],
  "a limit that is cut off": [limit(1000, 20)],
  "two limits that are cut off": [limit(1000, 40), limit(1000, 20)],
  "three limits that are cut off": [limit(1000, 60), limit(1000, 40), limit(1000, 20)],
  "three limits that expire from the inside out": [limit(10, 0), limit(20, 0), limit(30, 0)],
  "three limits that expire from the outside in": [limit(30, 30), limit(20, 10), limit(10, 0)],
  "a limit inside Deadline.detach": [limit(10, 0), detach],
  "Deadline.detach between two limits": [limit(10, 0), detach, limit(20, 0)],
  "Deadline.within": [within],
  "Deadline.within inside Deadline.detach": [within, detach],
  "a stream's read timeout": [streamed]
}

describe.each(Object.entries(nestings))("work abandoned by %s", (_name, layers) => {
  const nest = Effect.fn(function* (work: Work) {
    for (const wrap of layers) work = yield* wrap(work)
    return work
  })

  it.effect.each([{ timeout: 50 }, { deadline: 50 }, {}])("keeps the slot of a policy with %j", (options) =>
    Effect.gen(function* () {
      const outer = yield* Policy.make("outer", { bulkhead: { maxConcurrent: 1 }, ...options } as Policy.Options)
      const caller = yield* start(outer.protect(yield* nest(stubborn), idempotent))
      yield* advance(LIFE - 1)
      expect(status(caller)).toBe("Timeout")
      expect((yield* outer.snapshot).bulkhead?.running).toBe(1)
      yield* advance(1)
      expect((yield* outer.snapshot).bulkhead?.running).toBe(0)
    })
  )

  it.effect("keeps its key", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("outer", { bulkhead: { maxConcurrent: 1 }, timeout: 50 }, { capacity: 1 })
      yield* timed(keyed.protect("a", yield* nest(stubborn)), LIFE - 1)
      for (const key of ["a", "b"]) expect(yield* outcome(keyed.protect(key, Effect.void))).toBe("BulkheadFull")
      yield* advance(1)
      expect(yield* keyed.protect("b", Effect.succeed("ok"))).toBe("ok")
    })
  )

  it.effect("has no retry started beside it", () =>
    Effect.gen(function* () {
      const outer = yield* Policy.make("outer", { retry: { backoff: { base: 1 } }, timeout: 50 })
      const { call, starts } = scripted(stubborn)
      expect((yield* timed(outer.protect(yield* nest(call), idempotent))).result).toBe("Timeout")
      expect(starts).toEqual([0])
    })
  )
})

describe.each([
  ["a policy", { timeout: 50 }],
  ["a policy that retries", { timeout: 50, retry: {} }],
  ["a deadline", undefined]
] as const)("what work under %s has acquired", (_name, options) => {
  const begin = Effect.gen(function* () {
    const policy = options && (yield* Policy.make("p", options as Policy.Options))
    const limit = <R>(work: Effect.Effect<unknown, unknown, R>) =>
      policy ? policy.protect(work, idempotent) : Deadline.within(work, 50)
    const steps: Array<string> = []
    const note = (step: string) => Effect.sync(() => void steps.push(step))
    const acquire = (name: string) => Effect.addFinalizer(() => note(`${name} released`))
    const use = Effect.all([Effect.sleep(2000), acquire("late"), Effect.sleep(LIFE - 2000), note("used")])
    return { acquire, limit, steps, work: Effect.andThen(acquire("early"), Effect.uninterruptible(use)) }
  })

  it.effect.each(["times out", "is interrupted"])("outlasts the scope of a caller who %s, until the work ends", (how) =>
    Effect.gen(function* () {
      const { limit, steps, work } = yield* begin
      const caller = yield* start(Effect.scoped(limit(work)))
      if (how === "is interrupted") caller.interruptUnsafe()
      yield* advance(LIFE - 1)
      expect([caller.pollUnsafe()?._tag, steps]).toEqual(["Failure", []])
      yield* advance(1)
      expect(steps).toEqual(["used", "late released", "early released"])
    })
  )

  it.effect("is released by a caller's scope that outlasts the work", () =>
    Effect.gen(function* () {
      const { limit, steps, work } = yield* begin
      yield* timed(Effect.scoped(Effect.andThen(Effect.ignore(limit(work)), Effect.sleep(LIFE))), 2 * LIFE)
      expect(steps).toEqual(["used", "late released", "early released"])
    })
  )

  it.effect.each([1, 2])("is released if it ends in the background, %i deep, while the scope is closing", (depth) =>
    Effect.gen(function* () {
      const { acquire, limit, steps } = yield* begin
      const ended = limit(Effect.forkDetach(limit(Effect.andThen(acquire("socket"), Effect.sleep(20)))))
      // Two deep, the outermost work is still running, and its scope holds nothing but the socket.
      const background = depth === 1 ? ended : Effect.forkDetach(limit(Effect.andThen(ended, Effect.sleep(30))))
      const slowToClose = Effect.addFinalizer(() => Effect.sleep(100))
      yield* timed(Effect.scoped(Effect.all([background, Effect.sleep(10), slowToClose])), LIFE)
      expect(steps).toEqual(["socket released"])
    })
  )

  it.effect("is not kept for abandoned work inside, which its release may be what ends", () =>
    Effect.gen(function* () {
      const { acquire, limit, steps } = yield* begin
      const inner = Deadline.within(Effect.uninterruptible(Effect.sleep(LIFE)), 10, { abandonAfter: 0 })
      yield* start(Effect.scoped(limit(Effect.andThen(acquire("socket"), inner))))
      yield* advance(10)
      expect(steps).toEqual(["socket released"])
      yield* advance(LIFE)
    })
  )
})

it.effect("deeply nested limits find out at once that their scope has closed", () =>
  Effect.gen(function* () {
    const closed = yield* Effect.scoped(Effect.scope)
    const { state } = closed
    let reads = 0
    Object.defineProperty(closed, "state", { get: () => (reads++, state) })
    let work = Effect.addFinalizer(() => Effect.void)
    for (let depth = 0; depth < 16; depth++) work = Effect.orDie(Deadline.within(work, 50))
    yield* Scope.provide(work, closed)
    expect(reads).toBeLessThan(100)
  })
)

it.effect("Deadline.detach hides the deadline and leaves the attempt's number alone", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { retry: { backoff: { base: 1 } }, deadline: 1000 })
    const seen: Array<unknown> = []
    const look = Effect.gen(function* () {
      seen.push([yield* Policy.attempt, Duration.toMillis(yield* Deadline.remaining)])
      return yield* Effect.fail("down")
    })
    yield* timed(policy.protect(Deadline.detach(look), idempotent))
    expect(seen).toEqual([1, 2, 3].map((attempt) => [attempt, Infinity]))
  })
)
