import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { Balancer, CircuitBreaker, Health, KeyedPolicy, Policy, Retry } from "../../src/index.ts"
import { advance, after, idempotent, logsOf, outcome, scripted, seeded, start, timed } from "../support.ts"

const ok = Effect.succeed("ok")
const declined = Effect.fail({ _tag: "GatewayDown", message: "card 4111" })

/** Starts a call every `gap` milliseconds, of which a share are `bad`. */
const traffic = (
  protect: (work: Effect.Effect<unknown, unknown>, turn: number) => Effect.Effect<unknown, unknown>,
  { bad = declined as Effect.Effect<unknown, unknown>, gap = 200, percent = 26, seconds = 60 }
) =>
  Effect.gen(function* () {
    const random = seeded(17)
    for (let turn = 0; turn < (seconds * 1000) / gap; turn++) {
      yield* start(outcome(protect(random() * 100 < percent ? bad : ok, turn)))
      yield* advance(gap)
    }
  })

describe("calls that keep failing", () => {
  it.effect("give one log line and a degraded finding when 26% time out, and one line when that ends", () =>
    Effect.gen(function* () {
      const story = Effect.gen(function* () {
        const payments = yield* Policy.make("payments", { circuitBreaker: {}, timeout: "2 seconds" })
        const health = yield* Health.make({ unreadyWhenOpen: [payments], maxOpenCircuits: 0 })
        for (const seconds of [15, 105, 300]) {
          yield* traffic((work) => payments.protect(work), { bad: Effect.never, seconds })
          expect(yield* health.report).toMatchObject({
            status: "degraded",
            findings: [{ reason: "callsFailing", name: "payments" }],
            policies: [{ circuitBreaker: { state: "Closed" }, failing: { lastError: "Timeout" } }]
          })
        }
        yield* traffic((work) => payments.protect(work), { percent: 0, seconds: 25 })
        expect((yield* health.report).status).toBe("ready")
      })
      expect(yield* logsOf(story)).toEqual([
        expect.stringMatching(
          /^Warn: Policy "payments" is failing: \d+ of \d+ calls \(\d+%\) failed in 1\ds; the last error was "Timeout"$/
        ),
        'Info: Policy "payments" is no longer failing'
      ])
    })
  )

  const linesFor = (...phases: Array<Parameters<typeof traffic>[1]>) =>
    logsOf(
      Effect.flatMap(Policy.make("p", { timeout: 1000 }), (policy) =>
        Effect.forEach(phases, (phase) => traffic((work) => policy.protect(work), phase))
      )
    )

  it.effect("are logged with nobody probing, also at one call in 10 s", () =>
    Effect.gen(function* () {
      expect(yield* linesFor({ gap: 10_000, seconds: 420 })).toEqual([expect.stringMatching(/failing.*"GatewayDown"$/)])
    })
  )

  it.effect("are not a few failures, a short burst, or failures far apart", () =>
    Effect.gen(function* () {
      expect(yield* linesFor({ percent: 2, gap: 50, seconds: 120 })).toEqual([])
      expect(
        yield* linesFor(
          { percent: 100, gap: 20, seconds: 0.4 },
          { percent: 0, gap: 20, seconds: 15 },
          { percent: 1, gap: 20, seconds: 15 }
        )
      ).toEqual([])
      expect(yield* linesFor({ percent: 100, gap: 400_000, seconds: 8000 })).toEqual([])
    })
  )

  it.effect("are forgotten without traffic", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { timeout: 1000 })
      yield* traffic((work) => policy.protect(work), { seconds: 15 })
      expect((yield* policy.snapshot).failing).toBeDefined()
      yield* advance(300_000)
      expect(yield* policy.snapshot).not.toHaveProperty("failing")
    }).pipe(logsOf)
  )

  it.effect("are found in one key among many, and spread thinly over all of them", () =>
    Effect.gen(function* () {
      const one = yield* KeyedPolicy.make("one", { timeout: 1000 })
      yield* traffic((_, turn) => one.protect(`k${turn % 20}`, turn % 20 === 3 ? declined : ok), { seconds: 30 })
      expect(yield* one.snapshot).toMatchObject({ keys: { failing: ["k3"] } })
      expect(yield* one.snapshot).not.toHaveProperty("failing")
      const all = yield* KeyedPolicy.make("all", { timeout: 1000 })
      yield* traffic((work, turn) => all.protect(`k${turn}`, work), { seconds: 30 })
      expect(yield* all.snapshot).toMatchObject({ failing: { lastError: "GatewayDown" }, keys: { failing: [] } })
    }).pipe(logsOf)
  )
})

describe("a transition", () => {
  it.effect("tells its counts, its rates and the last error's tag, and never the error's message", () =>
    Effect.gen(function* () {
      const story = Effect.gen(function* () {
        const db = yield* CircuitBreaker.make("db", { trialCalls: 1 })
        const events = yield* start(Stream.runCollect(Stream.take(db.events, 3)))
        yield* Effect.replicateEffect(db.protect(ok), 30)
        yield* Effect.replicateEffect(outcome(db.protect(declined)), 20)
        yield* advance(1000)
        yield* outcome(db.protect(Effect.fail(new RangeError("secret"))))
        yield* db.circuit.reset
        expect(yield* Fiber.join(events)).toMatchObject([
          { to: "Open", by: "results", calls: 50, failures: 20, failurePercent: 40, lastError: "GatewayDown" },
          { to: "HalfOpen", by: "time", calls: 0, lastError: undefined },
          { to: "Open", by: "results", calls: 1, failures: 1, lastError: "RangeError" }
        ])
      })
      expect((yield* logsOf(story)).map((line) => line.replace(/.*"db":? /, ""))).toEqual([
        'Closed -> Open (20 of 50 attempts failed, 40%; 20 bad in a row; the last error was "GatewayDown")',
        "Open -> HalfOpen",
        'HalfOpen -> Open (1 of 1 trials failed, 100%; the last error was "RangeError")',
        "was reset",
        "Open -> Closed (reset)"
      ])
    })
  )

  const refused = Object.assign(new Error("connect 10.0.0.7"), { code: "ECONNREFUSED" })
  const looping: { _tag: string; cause?: unknown } = { _tag: "Loop" }
  looping.cause = looping
  it.effect.each<[string, unknown]>([
    ["Error: ECONNREFUSED", refused],
    ["SqlError: ECONNREFUSED", { _tag: "SqlError", cause: { _tag: "ConnectionError", cause: refused } }],
    ["SqlError: AuthError", { _tag: "SqlError", cause: { _tag: "AuthError", cause: new Error("secret") } }],
    ["MailError: Error 500", { _tag: "MailError", cause: Object.assign(new Error("secret"), { status: 500 }) }],
    ["BadCoupon", Object.assign(new Error(), { _tag: "BadCoupon", code: "SAVE20", cause: "secret" })],
    ["Error", Object.assign(new Error(), { code: "card 4111" })],
    ["Loop", looping]
  ])("names what is behind the error, as in %s", ([lastError, error]) =>
    Effect.gen(function* () {
      const db = yield* CircuitBreaker.make("db", { window: { calls: 1 } })
      yield* outcome(db.protect(Effect.fail(error), { classify: () => "failure" }))
      expect((yield* db.snapshot).circuitBreaker.lastError).toBe(lastError)
    })
  )

  it.effect("leaves its error in the health finding, until the circuit closes or is forced", () =>
    Effect.gen(function* () {
      const db = yield* CircuitBreaker.make("db", { window: { calls: 1 }, trialCalls: 1, openFor: 1000 })
      const health = yield* Health.make({ policies: [db] })
      const messages = Effect.map(health.report, ({ findings }) => findings.map(({ message }) => message))
      yield* outcome(db.protect(declined))
      expect(yield* messages).toEqual(['the circuit is open; the last error was "GatewayDown"'])
      yield* advance(1000)
      expect(yield* messages).toEqual([
        'the circuit is waiting for trial calls to succeed; the last error was "GatewayDown"'
      ])
      yield* db.protect(ok)
      expect((yield* db.snapshot).circuitBreaker).not.toHaveProperty("lastError")
      yield* outcome(db.protect(declined))
      yield* db.circuit.forceOpen
      expect(yield* messages).toEqual(["the circuit is open (forced)"])
    })
  )

  it.effect("of a balancer's endpoint tells the error too", () =>
    Effect.gen(function* () {
      const story = Effect.flatMap(
        Balancer.make("search", { circuitBreaker: { window: { calls: 1 } } }, { endpoints: ["a"] }),
        (search) => outcome(search.protect(() => declined))
      )
      expect(yield* logsOf(story)).toEqual([expect.stringMatching(/Closed -> Open .*"GatewayDown"/)])
    })
  )

  it.effect("tells of slow calls, and of a bad response's status", () =>
    Effect.gen(function* () {
      const story = Effect.gen(function* () {
        const db = yield* CircuitBreaker.make("db", { window: { calls: 2 }, slowCall: 100 })
        yield* db.protect(Effect.succeed({ status: 503 }), { classify: () => "failure" })
        yield* timed(db.protect(after(200, ok)), 200)
      })
      expect(yield* logsOf(story)).toEqual([
        'Warn: Circuit "db": Closed -> Open (1 of 2 attempts failed, 50%; 1 slow, 50%; the last error was "status 503")'
      ])
    })
  )
})

it.effect("retry events carry the error that came before them", () =>
  Effect.gen(function* () {
    const retry = yield* Retry.make("r", { maxAttempts: 3 })
    const events = yield* start(Stream.runCollect(Stream.take(retry.events, 3)))
    yield* timed(retry.protect(scripted(Effect.fail("a"), Effect.fail("b"), Effect.fail("c")).call, idempotent))
    expect(yield* Fiber.join(events)).toMatchObject([
      { _tag: "Retried", error: "a" },
      { _tag: "Retried", error: "b" },
      { _tag: "RetrySkipped", reason: "attempts", error: "c" }
    ])
  })
)
