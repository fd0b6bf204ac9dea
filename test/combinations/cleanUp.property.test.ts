// Effects, promises and streams whose clean-up hangs or dies, mixed at random with callbacks that throw.
import { expect, it } from "@effect/vitest"
import { Clock, Effect, Exit, type Fiber, Logger, Random, Stream } from "effect"
import { KeyedPolicy, type Policy } from "../../src/index.ts"
import { advance, after, seeded, start, status } from "../support.ts"

const SEEDS = Array.from({ length: 40 }, (_, seed) => seed)
const DEADLINE = 150
const VERDICTS: Record<string, Policy.Verdict> = {
  bad: "failure",
  ignored: "ignore",
  unapplied: { health: "failure", notApplied: true }
}

const classify = (exit: Exit.Exit<string, unknown>) => {
  const answer = Exit.isSuccess(exit) ? exit.value : String(exit.cause.reasons.find((r) => r._tag === "Fail")?.error)
  if (answer === "bug") throw new Error("classify")
  return VERDICTS[answer]
}

it.effect.each(SEEDS)("holds nobody past the deadline, and releases everything (seed %i)", (seed) =>
  Effect.gen(function* () {
    const next = seeded(seed)
    const upTo = (most: number) => Math.floor(next() * (most + 1))
    const pick = <const A>(...choices: ReadonlyArray<A>) => choices[upTo(choices.length - 1)]!
    const options: Policy.Options = {
      deadline: DEADLINE,
      retry: { backoff: { base: upTo(60) }, when: () => upTo(9) > 0 || JSON.parse("{") },
      hedge: pick(undefined, { after: upTo(20), maxHedges: 2 }),
      bulkhead: { maxConcurrent: 4 + upTo(8), maxQueue: upTo(3) },
      timeout: pick(undefined, 10 + upTo(60))
    }
    const policy = yield* KeyedPolicy.make("keyed", options, { capacity: 2 })
    const clock = yield* Clock.Clock
    const runPromise = Effect.runPromiseWith(yield* Effect.context<never>())
    let unreleased = 0
    const calls: Array<{ writes: number; took?: number; fiber?: Fiber.Fiber<unknown, unknown> }> = []

    for (let index = 0; index < 40; index++) {
      const seen: (typeof calls)[number] = { writes: 0 }
      const call = { idempotent: pick(true, true, false), wait: pick(true, false), classify }
      const release = Effect.suspend(() =>
        after(
          pick(0, 0, upTo(30), 1500),
          Effect.suspend(() => (unreleased--, upTo(20) === 0 ? Effect.die("finalizer") : Effect.void))
        )
      )
      const work = Effect.gen(function* () {
        const answer = pick("ok", "ok", "bad", "bad", "unapplied", "ignored", "bug")
        if (!call.idempotent && answer !== "unapplied") seen.writes++
        yield* Effect.acquireRelease(
          Effect.sync(() => unreleased++),
          () => release
        )
        const ending = pick<Effect.Effect<string, string>>(Effect.succeed(answer), Effect.fail(answer))
        return yield* pick(ending, after(upTo(40), ending), Effect.uninterruptible(after(pick(30, 1200), ending)))
      })
      const began = clock.currentTimeMillisUnsafe()
      const answered = Effect.sync(() => (seen.took ??= clock.currentTimeMillisUnsafe() - began))
      const key = pick("a", "b", "c")
      const stream = policy.protectStream(key, Stream.unwrap(Effect.map(work, Stream.succeed)), call)
      const guarded = pick(
        policy.protect(key, work, call),
        policy.tryPromise(key, () => runPromise(Effect.scoped(work)), call),
        Stream.runForEach(stream, () => answered)
      )
      seen.fiber = yield* start(
        Effect.scoped(Effect.ensuring(pick(guarded, Effect.uninterruptible(guarded)), answered))
      )
      calls.push(seen)
      yield* advance(upTo(15))
    }

    for (let step = 0; step < 150; step++) yield* Effect.andThen(promisesSettle, advance(step < 50 ? 5 : 100))
    expect(calls.filter(({ fiber }) => status(fiber!) === "running")).toEqual([])
    expect(Math.max(...calls.map(({ took }) => took!))).toBeLessThanOrEqual(DEADLINE + 100)
    expect(Math.max(...calls.map(({ writes }) => writes))).toBeLessThanOrEqual(1)
    expect(unreleased).toBe(0)
    expect(yield* policy.snapshot).toMatchObject({ inFlight: 0, lingering: 0, keys: { full: [] } })
    // Both places in the table of keys are free again.
    const others = yield* Effect.forEach(["y", "z"], (key) => start(policy.protect(key, Effect.never)))
    expect(others.map(status)).toEqual(["running", "running"])
  }).pipe(Random.withSeed(seed), Effect.provide(Logger.layer([])))
)

const promisesSettle = Effect.promise(() => Promise.resolve())
