import { describe, expect, it } from "@effect/vitest"
import { Data, Duration, Effect, Exit, Random, Stream } from "effect"
import { BulkheadFull, KeyedPolicy, LastKnownGood, Policy } from "../../../src/index.ts"
import { advance, after, idempotent, outcome, scripted, timed } from "../../support.ts"

class NotFound extends Data.TaggedError("NotFound") {}
class Down extends Data.TaggedError("Down")<{ readonly cause?: unknown }> {}

const ok = Effect.succeed("ok")
const script = (...answers: Array<Effect.Effect<unknown, unknown>>) => scripted(...answers)
const always = (verdict: Policy.Verdict) => (exit: Exit.Exit<unknown, unknown>) =>
  Exit.isFailure(exit) ? verdict : undefined
const judged = { retry: {}, circuitBreaker: { window: { calls: 9 } }, timeout: 1000 } as const

describe("expected errors", () => {
  const missing: Effect.Effect<never, NotFound | Down> = Effect.fail(new NotFound())

  it.effect("are successes, whether the policy or the call names them", () =>
    Effect.gen(function* () {
      const named = yield* Policy.make("p", { ...judged, expected: ["NotFound"] })
      const plain = yield* Policy.make("p", judged)
      yield* timed(named.protect(missing, idempotent))
      yield* timed(named.protect(missing, { ...idempotent, expected: ["Down"] }))
      yield* timed(missing.pipe(plain.protect({ ...idempotent, expected: ["NotFound"] })))
      yield* timed(
        Stream.runDrain(plain.protectStream(Stream.fromEffect(missing), { ...idempotent, expected: ["NotFound"] }))
      )
      for (const policy of [named, plain]) {
        expect(yield* policy.snapshot).toMatchObject({
          totals: { attempts: 2 },
          circuitBreaker: { calls: 2, failurePercent: 0 }
        })
      }
    })
  )

  it.effect("may be strings, work by key, and give way to classify", () =>
    Effect.gen(function* () {
      const keyed = yield* KeyedPolicy.make("p", { retry: {}, expected: ["missing"] })
      const { call, starts } = script(Effect.fail("missing"))
      yield* timed(keyed.protect("a", call, idempotent))
      expect(starts).toHaveLength(1)
      yield* timed(keyed.protect("a", call, { ...idempotent, classify: always("failure") }))
      expect(starts).toHaveLength(4)
    })
  )

  it.effect("must be a list", () =>
    Effect.gen(function* () {
      expect(yield* outcome(Policy.make("p", { expected: "NotFound" as never }))).toBe("defect")
      const policy = yield* Policy.make("p", {})
      expect(yield* outcome(policy.protect(missing, { expected: "NotFound" as never }))).toBe("defect")
    })
  )
})

describe("a verdict", () => {
  it.effect.each([
    [{ health: "failure", retry: false }, true, 1, 1],
    [{ health: "ignore", retry: true }, true, 3, 0],
    ["overload", true, 3, 3],
    [{ health: "failure" }, false, 1, 1],
    [{ health: "failure", notApplied: true }, false, 3, 3],
    [{ health: "ignore", notApplied: true }, false, 1, 0]
  ] as const)("of %j, idempotent %s, gives %i attempts and %i results", ([verdict, idempotent, attempts, calls]) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", judged)
      yield* timed(policy.protect(Effect.fail("down"), { idempotent, classify: always(verdict) }))
      expect(yield* policy.snapshot).toMatchObject({ totals: { attempts }, circuitBreaker: { calls } })
    })
  )

  it.effect("of notApplied covers only its own attempt", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { ...judged, classify: always({ health: "failure", notApplied: true }) })
      const { call, starts } = script(Effect.fail("refused"), Effect.never, ok)
      expect((yield* timed(policy.protect(call, { idempotent: false }))).result).toBe("Timeout")
      expect(starts).toHaveLength(2)
    })
  )

  it.effect.each([{ health: "fine" }, { health: "failure", retry: 1 }, { health: "failure", retryAfter: "soon" }, 7])(
    "of %j is a defect",
    (verdict) =>
      Effect.gen(function* () {
        const policy = yield* Policy.make("p", { classify: always(verdict as never) })
        expect(yield* outcome(policy.protect(Effect.fail("down")))).toBe("defect")
      })
  )

  it.effect("binds hedges and later retries by its wait", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { retry: {}, hedge: { after: 10, maxHedges: 3 } })
      const busy = Effect.fail({ retryAfter: Duration.seconds(5) })
      const { call, starts } = script(after(100, Effect.fail("down")), busy, ok)
      expect((yield* timed(policy.protect(call, idempotent))).result).toBe("ok")
      expect(starts.slice(0, 2)).toEqual([0, 10])
      expect(starts[2]).toBeGreaterThanOrEqual(5010)
    })
  )

  it.effect("reaches LastKnownGood, for an error and for a bad value", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", {})
      const memory = yield* LastKnownGood.make<object>("memory")
      const good = { price: 1 }
      const ask = (work: Effect.Effect<object, unknown>, verdict: Policy.Verdict) =>
        outcome(
          Effect.map(memory.protect(policy.protect(work, { classify: () => verdict }), "key"), ({ value }) => value)
        )
      yield* ask(Effect.succeed(good), "success")
      expect(yield* ask(Effect.fail(new Down({})), "overload")).toBe(good)
      expect(yield* ask(Effect.succeed({ error: "busy" }), "failure")).toBe(good)
      expect(yield* ask(Effect.fail({ _tag: "Forbidden", isRetryable: true }), "success")).toBe("Forbidden")
      expect(yield* memory.size).toBe(0)
    })
  )
})

describe("doubt", () => {
  const refusal = new BulkheadFull({ policy: "pool", limit: 1, reason: "queueFull" })
  const NOTHING_HAPPENED = [refusal, new Down({ cause: refusal }), new Down({ cause: { code: "ECONNREFUSED" } })]

  it.effect.each(NOTHING_HAPPENED)("outlasts a retry that reads as nothing having happened (%#)", (error) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", judged)
      expect((yield* timed(policy.protect(script(Effect.never, Effect.fail(error)).call, idempotent))).result).toBe(
        "Timeout"
      )
    })
  )

  it.effect.each(NOTHING_HAPPENED)("outlasts a twin that reads so (%#)", (error) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { hedge: { after: 10 }, timeout: 100 })
      const { call } = script(after(20, Effect.fail(error)), Effect.never)
      expect((yield* timed(policy.protect(call, idempotent))).result).toBe("Timeout")
    })
  )

  it.effect("does not stop the retries, and ends with a real answer", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", judged)
      const { call } = script(Effect.never, Effect.fail({ code: "ECONNREFUSED" }), ok)
      expect((yield* timed(policy.protect(call, idempotent))).result).toBe("ok")
    })
  )
})

describe("the retry budget", () => {
  /** 2,000 calls in 5 s, each of whose first attempts ends as given. */
  const mended = (first: Effect.Effect<never, unknown>, options: Policy.Options) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { retry: {}, timeout: 5, ...options })
      const work = Effect.flatMap(Policy.attempt, (attempt) => (attempt === 1 ? first : ok))
      for (let step = 0; step < 100; step++) {
        yield* Effect.replicateEffect(
          Effect.forkChild(policy.protect(work, idempotent), { startImmediately: true }),
          20
        )
        yield* advance(50)
      }
      yield* advance(1000)
      return (yield* policy.snapshot).totals.calls.success
    }).pipe(Random.withSeed(1))
  const CAP = 2000 * 0.2 + 100

  const overload = { classify: always("overload") }

  it.effect.each([
    ["a plain failure", Effect.fail("down"), {}],
    ["an overload", Effect.fail("busy"), overload],
    ["a timeout", Effect.never, {}],
    ["a failure, with the defaults written out", Effect.fail("down"), { retry: { budget: { percent: 20 } } }]
  ] as const)("pays back a retry that mends %s", ([, first, options]) =>
    Effect.map(mended(first, options), (successes) => expect(successes).toBe(2000))
  )

  it.effect.each([
    ["a plain failure", {}],
    ["an overload", overload]
  ] as const)("with `hardCap`, charges one for a retry that mends %s", ([, options]) =>
    Effect.map(mended(Effect.fail("down"), { ...options, retry: { budget: { hardCap: true } } }), (successes) =>
      expect(successes).toBe(CAP)
    )
  )
})
