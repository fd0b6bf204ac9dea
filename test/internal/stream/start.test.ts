// A stream's start, its failed elements and its three limits.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Stream } from "effect"
import { Policy } from "../../../src/index.ts"
import { advance, idempotent, outcome, start, timed } from "../../support.ts"

/** Elements, pauses in milliseconds, and "!" for an error. Each run takes the next script. */
const source = (...scripts: Array<Array<string | number>>) => {
  const seen = { runs: 0, open: 0 }
  const step = (part: string | number) =>
    typeof part === "number"
      ? Stream.fromEffectDrain(Effect.sleep(part))
      : part === "!"
        ? Stream.fail("broke")
        : Stream.make(part)
  const stream = Stream.suspend(() => {
    seen.open++
    const script = scripts[Math.min(seen.runs++, scripts.length - 1)]!
    return Stream.ensuring(
      Stream.flatMap(Stream.fromArray(script), step),
      Effect.sync(() => seen.open--)
    )
  })
  return { seen, stream }
}
const read = (stream: Stream.Stream<string, unknown>, pause = 0) => {
  const got: Array<unknown> = []
  const all = Stream.runForEach(stream, (element) => (got.push(element), pause ? Effect.sleep(pause) : Effect.void))
  return Effect.map(timed(all), ({ result, took }) => ({ got: result === undefined ? got : [...got, result], took }))
}
const startedWhen = (element: string) => element !== "meta"
const classify = (exit: Exit.Exit<string, unknown>) =>
  Exit.isSuccess(exit) && exit.value === "bad" ? "overload" : undefined
const make = Policy.make("llm", {
  retry: { maxAttempts: 2, backoff: { base: 10, jitter: "none" } },
  circuitBreaker: {},
  rateLimit: { limit: 100, per: "1 hour", maxCost: 100 },
  bulkhead: { maxConcurrent: 1 },
  timeout: 100
})

it.effect.each([
  {
    scripts: [
      ["meta", 500, "late"],
      ["meta", "a", "b"]
    ],
    got: ["meta", "a", "b"],
    runs: 2,
    calls: { success: 1 }
  },
  { scripts: [["meta", "!"]], got: ["broke"], runs: 2, calls: { failure: 1 } },
  { scripts: [["meta", "a", "!"]], got: ["meta", "a", "broke"], runs: 1, calls: { failure: 1 } },
  { scripts: [["meta", "meta"]], got: ["meta", "meta"], runs: 1, calls: { success: 1 } },
  { scripts: [[]], got: [], runs: 2, calls: { failure: 1 } },
  { scripts: [[], ["a"]], got: ["a"], runs: 2, calls: { success: 1 } },
  {
    scripts: [
      ["meta", "bad", 5000],
      ["meta", "a"]
    ],
    got: ["meta", "a"],
    runs: 2,
    calls: { success: 1 }
  },
  { scripts: [["meta", "bad", "end"]], got: ["meta", "bad", "end"], runs: 2, calls: { failure: 1 } },
  { scripts: [["a", "bad", "end"]], got: ["a", "bad", "end"], runs: 1, calls: { failure: 1 } }
])("can be retried until it has started: $scripts", ({ calls, got, runs, scripts }) =>
  Effect.gen(function* () {
    const policy = yield* make
    const { seen, stream } = source(...scripts)
    expect((yield* read(policy.protectStream(stream, { ...idempotent, classify, startedWhen }))).got).toEqual(got)
    expect(seen).toEqual({ runs, open: 0 })
    expect(yield* policy.snapshot).toMatchObject({
      inFlight: 0,
      bulkhead: { running: 0 },
      circuitBreaker: { calls: runs },
      totals: { calls }
    })
  })
)

it.effect("gives what it held back if the retry after a failed element is refused", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("llm", { retry: {}, rateLimit: { limit: 1, per: "1 hour" } })
    const { seen, stream } = source(["meta", "bad"])
    expect((yield* read(policy.protectStream(stream, { ...idempotent, classify, startedWhen }))).got).toEqual([
      "meta",
      "bad"
    ])
    expect([seen.open, (yield* policy.snapshot).totals.calls.failure]).toEqual([0, 1])
  })
)

describe("the clean-up of a stream that began with a failed element", () => {
  const retry = { maxAttempts: 2, backoff: { base: 50, jitter: "none" } } as const
  const byAttempt = (...streams: Array<Stream.Stream<string, string>>) =>
    Stream.unwrap(Effect.map(Policy.attempt, (attempt) => streams[attempt - 1]!))
  const bad = (cleanUp: Effect.Effect<void>) => Stream.ensuring(Stream.make("bad"), cleanUp)

  it.effect.each([
    { name: "runs during the pause", cleanUp: Effect.sleep(70), deadline: 100, got: ["a"], took: 70 },
    { name: "holds nobody past the deadline", cleanUp: Effect.sleep(5000), deadline: 200, got: ["bad"], took: 290 },
    { name: "is not joined by a retry", cleanUp: Effect.sleep(5000), deadline: 3000, got: ["bad"], took: 1000 },
    { name: "does not die unseen", cleanUp: Effect.die("bug"), deadline: 200, got: ["defect"], took: 50 }
  ])("$name", ({ cleanUp, deadline, got, took }) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("llm", { deadline, retry, bulkhead: { maxConcurrent: 2 } })
      const stream = byAttempt(bad(cleanUp), Stream.make("a"))
      expect(yield* read(policy.protectStream(stream, { ...idempotent, classify }))).toEqual({ got, took })
      expect(yield* policy.snapshot).toMatchObject({ inFlight: 0, lingering: 0, bulkhead: { running: 0 } })
    })
  )

  it.effect("holds nobody past the deadline when `when` throws", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("llm", { deadline: 200, retry: { when: () => JSON.parse("{") } })
      const stream = policy.protectStream(bad(Effect.sleep(5000)), { ...idempotent, classify })
      expect(yield* read(stream)).toEqual({ got: ["defect"], took: 290 })
      expect(yield* policy.snapshot).toMatchObject({ inFlight: 0, lingering: 0, totals: { calls: { failure: 1 } } })
    })
  )

  it.effect("holds nobody past the deadline when an earlier error is the result", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("llm", { deadline: 200, retry })
      const stream = policy.protectStream(byAttempt(Stream.fail("broke"), bad(Effect.sleep(5000))), {
        ...idempotent,
        classify: (exit) => (Exit.isSuccess(exit) ? { health: "overload", notApplied: true } : undefined)
      })
      expect(yield* read(stream)).toEqual({ got: ["broke"], took: 290 })
      expect(yield* policy.snapshot).toMatchObject({ inFlight: 0, lingering: 0, totals: { calls: { failure: 1 } } })
    })
  )
})

it.effect("holds back a bounded number of elements", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", {})
    const endless = policy.protectStream(Stream.forever(Stream.make("meta")), { startedWhen })
    expect(yield* Stream.runCount(Stream.take(endless, 2000))).toBe(2000)
  })
)

it.effect("shows elements to the call's classify only, whose bugs are not the dependency's", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { circuitBreaker: {}, classify: () => "failure" })
    const throws = () => JSON.parse("{")
    expect(yield* outcome(Stream.runDrain(policy.protectStream(Stream.make("a"), { classify: throws })))).toBe("defect")
    yield* Stream.runDrain(policy.protectStream(Stream.make("a")))
    expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ calls: 1, failurePercent: 0 })
  })
)

it.effect.each([
  { script: ["a", 300, "b"], limits: { idleTimeout: 400 }, got: ["a", "b"], took: 300, failurePercent: 0 },
  { script: [90, "a", 30, "b"], limits: { idleTimeout: 20 }, got: ["a", "Timeout"], took: 110, failurePercent: 100 },
  {
    script: ["a", 80, "b", 80, "c"],
    limits: { totalTimeout: 150 },
    got: ["a", "b", "Timeout"],
    took: 150,
    failurePercent: 100
  },
  { script: [500, "a"], limits: { totalTimeout: 50 }, got: ["Timeout"], took: 50, failurePercent: 100 },
  { script: ["a", "b"], pause: 200, limits: { totalTimeout: 150 }, got: ["a", "Timeout"], took: 200, failurePercent: 0 }
])("has its own limits: $limits", ({ failurePercent, got, limits, pause, script, took }) =>
  Effect.gen(function* () {
    const policy = yield* make
    expect(yield* read(policy.protectStream(source(script).stream, { ...idempotent, ...limits }), pause)).toEqual({
      got,
      took
    })
    expect(yield* policy.snapshot).toMatchObject({ bulkhead: { running: 0 }, circuitBreaker: { failurePercent } })
  })
)

it.effect("is charged the last cost that an element gives, when it ends", () =>
  Effect.gen(function* () {
    const policy = yield* make
    const actualCost = (element: string) => Number(element) || undefined
    const left = Effect.map(policy.snapshot, ({ rateLimit }) => rateLimit.availableCost)
    yield* start(
      Stream.runDrain(
        policy.protectStream(source(["5", 50, "12", "end"]).stream, { ...idempotent, cost: 60, actualCost })
      )
    )
    expect(yield* left).toBe(40)
    yield* advance(50)
    expect(yield* left).toBe(88)
  })
)
