// Random policies, alone, nested and keyed, under random work, scheduling, interruptions and reloads.
import { expect, it } from "@effect/vitest"
import { Cause, Context, Effect, Exit, type Fiber, Random, References, Scheduler, Scope, Stream } from "effect"
import { Deadline, isRefusal, isUnavailable, KeyedPolicy, Policy, Priority } from "../../src/index.ts"
import { advance, after, seeded, start, status } from "../support.ts"

const SEEDS = Array.from({ length: 150 }, (_, seed) => seed)

const dice = (seed: number) => {
  const next = seeded(seed)
  const upTo = (most: number) => Math.floor(next() * (most + 1))
  const pick = <const A>(...choices: ReadonlyArray<A>) => choices[upTo(choices.length - 1)]!
  return { upTo, pick, maybe: <const A>(value: A) => pick(value, undefined) }
}

type Dice = ReturnType<typeof dice>
type Work = Effect.Effect<unknown, unknown, Scope.Scope>

const randomOptions = ({ maybe, pick, upTo }: Dice): Policy.Options => ({
  deadline: maybe(20 + upTo(60)),
  retry: maybe({ backoff: { base: upTo(10) } }),
  hedge: maybe({ after: upTo(10), maxHedges: 1 + upTo(1) }),
  circuitBreaker: {
    window: { calls: 4 },
    openFor: 20,
    trialCalls: 1 + upTo(2),
    trialTimeout: 1e9,
    slowCall: maybe(15)
  },
  rateLimit: maybe({ limit: 300, burst: 3, maxWait: upTo(20) }),
  bulkhead: { maxConcurrent: 1 + upTo(3), maxQueue: upTo(4), maxWait: upTo(30), adaptive: pick(true, false) },
  timeout: maybe({ duration: 5 + upTo(20), abandonAfter: maybe(upTo(5)) })
})

/** Fibers that yield at every step need scheduler turns as well as time. */
const runOut = (isOver: () => boolean) =>
  Effect.gen(function* () {
    for (let round = 0, spare = 5; round < 500 && spare > 0; round++) {
      yield* Effect.replicateEffect(Effect.yieldNow, 20)
      yield* advance(100)
      if (isOver()) spare--
    }
  })

it.effect.each(SEEDS)("keeps its promises and leaks nothing (seed %i)", (seed) =>
  Effect.gen(function* () {
    const die = dice(seed)
    const { pick, upTo } = die
    const options = randomOptions(die)
    const policy = yield* Policy.make("inner", options)
    const outer = yield* Policy.make("outer", { timeout: 10 + upTo(40), bulkhead: { maxConcurrent: 5, maxQueue: 5 } })
    const keyed = yield* KeyedPolicy.make("keyed", randomOptions(die), { capacity: 2 })
    const scope = yield* Scope.make()
    const live = { running: 0, most: 0, resources: 0 }
    const calls: Array<{ record: { idempotent: boolean; starts: number }; fiber: Fiber.Fiber<unknown, unknown> }> = []

    for (let index = 0; index < 50; index++) {
      const record = { idempotent: pick(true, false), starts: 0 }
      const work = Effect.acquireUseRelease(
        Effect.sync(() => {
          record.starts++
          live.most = Math.max(live.most, ++live.running)
        }),
        () => {
          const ending = pick<Effect.Effect<unknown, unknown>>(
            Effect.succeed("ok"),
            Effect.succeed("ok"),
            Effect.fail("down"),
            Effect.fail({ isRetryable: false }),
            Effect.die("bug"),
            Effect.interrupt
          )
          const resource = Effect.acquireRelease(
            Effect.sync(() => live.resources++),
            () =>
              after(
                upTo(2),
                Effect.sync(() => live.resources--)
              )
          )
          const body = pick(ending, after(upTo(30), ending), Effect.uninterruptible(after(upTo(40), ending)))
          return pick<Work>(body, Effect.andThen(resource, body))
        },
        () =>
          after(
            upTo(3),
            Effect.sync(() => live.running--)
          )
      )
      const classify = pick(undefined, undefined, () => {
        if (upTo(9) === 0) throw new Error("classify")
        return pick("success", "failure", "ignore", undefined)
      })
      const call = { idempotent: record.idempotent, classify }
      const guarded = pick<Work>(
        policy.protect(work, call),
        policy.protect(work, call),
        Stream.runDrain(policy.protectStream(Stream.concat(Stream.fromEffect(work), Stream.make(1)), call))
      )
      const key = pick("a", "b", "c")
      const fiber = yield* pick<Work>(
        guarded,
        outer.protect(guarded),
        Deadline.within(guarded, upTo(40)),
        keyed.protect(key, guarded, { idempotent: record.idempotent }),
        Stream.runDrain(keyed.protectStream(key, Stream.fromEffect(outer.protect(guarded)), { idempotent: false }))
      ).pipe(
        Priority.with(pick("low", "normal", "critical")),
        Effect.provideService(Scheduler.MaxOpsBeforeYield, pick(2, 3, 7, 2048)),
        Scope.provide(scope),
        start
      )
      calls.push({ record, fiber })
      yield* Effect.replicateEffect(Effect.yieldNow, upTo(5))
      if (upTo(2) === 0) pick(...calls.slice(-4)).fiber.interruptUnsafe()
      if (upTo(20) === 0) yield* policy.reconfigure({ bulkhead: { maxQueue: upTo(4) } })
      yield* advance(upTo(8))
    }
    yield* runOut(() => live.running === 0 && calls.every(({ fiber }) => status(fiber) !== "running"))

    expect(calls.map(({ fiber }) => status(fiber))).not.toContain("running")
    expect(live.running).toBe(0)
    expect(live.most).toBeLessThanOrEqual(options.bulkhead!.maxConcurrent)
    for (const { fiber, record } of calls) {
      const error = Exit.findErrorOption(fiber.pollUnsafe()!)
      if (!record.idempotent) expect(record.starts).toBeLessThanOrEqual(1)
      if (error._tag === "Some" && isRefusal(error.value)) expect(record.starts).toBe(0)
    }
    for (const each of [policy, outer]) {
      expect(yield* each.snapshot).toMatchObject({ inFlight: 0, lingering: 0, bulkhead: { running: 0, queued: 0 } })
    }
    expect(yield* keyed.snapshot).toMatchObject({ inFlight: 0, lingering: 0, keys: { full: [] } })

    const closing = yield* start(Scope.close(scope, Exit.void))
    yield* runOut(() => status(closing) !== "running")
    expect(live.resources).toBe(0)

    // A leaked trial place would keep the circuit half-open for ever.
    for (let call = 0; call < 8; call++) {
      yield* Effect.ignore(policy.protect(Effect.void, { idempotent: false }))
      yield* advance(100)
    }
    expect((yield* policy.snapshot).circuitBreaker?.state).toBe("Closed")
  }).pipe(Random.withSeed(seed))
)

class Why extends Context.Service<Why, string>()("Why") {}

const describeExit = (exit: Exit.Exit<unknown, unknown>) =>
  Exit.isSuccess(exit)
    ? { value: exit.value }
    : {
        reasons: exit.cause.reasons.map((reason) =>
          reason._tag === "Interrupt" ? reason._tag : [reason._tag, Cause.squash(Cause.fromReasons([reason]))]
        ),
        why: Context.getOrUndefined(Cause.annotations(exit.cause), Why)
      }

/** Work that does the same in every attempt, and so has one right result however often it is tried. */
const randomScript = ({ pick, upTo }: Dice) => ({
  takes: pick(0, 1 + upTo(20)),
  annotates: pick(true, false),
  cleanUp: pick<Effect.Effect<unknown, string>>(Effect.void, Effect.void, Effect.fail("rollback"), Effect.die("leak")),
  ending: pick<Effect.Effect<unknown, unknown> | "is interrupted">(
    Effect.succeed(upTo(100)),
    Effect.succeed(upTo(100)),
    Effect.fail("down"),
    Effect.die("bug"),
    Effect.failCause(Cause.annotate(Cause.combine(Cause.fail("down"), Cause.die("bug")), Context.make(Why, "noted"))),
    Effect.interrupt,
    "is interrupted",
    "is interrupted"
  ),
  stepsPerTurn: pick(2, 2, 3, 5, 2048)
})

/** Runs the script as a caller would, and tells all that the caller and the work could see. */
const observe = Effect.fn(function* (script: ReturnType<typeof randomScript>, protect: (work: Work) => Work) {
  const seen = { unreleased: 0, annotations: [] as Array<unknown>, interruptedWith: undefined as unknown }
  const noteAnnotations = References.CurrentLogAnnotations.useSync((now) => seen.annotations.push({ ...now }))
  let waiting = 0
  let interrupting = false

  const waitForInterruption = Effect.acquireUseRelease(
    Effect.sync(() => waiting++),
    () => Effect.never,
    (_, exit) =>
      Effect.suspend(() => {
        waiting--
        if (!interrupting) return Effect.void
        seen.interruptedWith = describeExit(exit)
        return script.cleanUp
      })
  )
  const work = Effect.gen(function* () {
    yield* Effect.acquireRelease(
      Effect.sync(() => seen.unreleased++),
      () => Effect.sync(() => seen.unreleased--)
    )
    if (script.annotates) yield* Effect.annotateLogsScoped({ user: 1 })
    if (script.takes > 0) yield* Effect.sleep(script.takes)
    return yield* script.ending === "is interrupted" ? waitForInterruption : script.ending
  })

  let heldOnSuccess: number | undefined
  const caller = yield* protect(work).pipe(
    Effect.tap(() => Effect.sync(() => (heldOnSuccess = seen.unreleased))),
    Effect.tap(noteAnnotations),
    Effect.scoped,
    Effect.ensuring(noteAnnotations),
    Effect.provideService(Scheduler.MaxOpsBeforeYield, script.stepsPerTurn),
    start
  )
  for (let round = 0; round < 2000 && status(caller) === "running"; round++) {
    // Time stands still until the fibers have had their turns, so that their slowness causes no timeout.
    yield* Effect.replicateEffect(Effect.yieldNow, script.stepsPerTurn < 2048 ? 60 : 2)
    if (waiting === 0 || interrupting) yield* advance(5)
    else {
      interrupting = true
      caller.interruptUnsafe(-1, Context.make(Why, "the client left"))
    }
  }
  const exit = caller.pollUnsafe()
  return {
    byPolicy: exit?._tag === "Failure" && exit.cause.reasons.some((r) => r._tag === "Fail" && isUnavailable(r.error)),
    seen: { ...seen, heldOnSuccess, exit: exit ? describeExit(exit) : "running" }
  }
})

/** Limits that the scripts seldom meet, so that most calls can be compared. */
const roomyOptions = ({ maybe, upTo }: Dice): Policy.Options => ({
  deadline: maybe(60_000),
  retry: maybe({ maxAttempts: 2, backoff: { base: upTo(10) } }),
  hedge: maybe({ after: 1 + upTo(20) }),
  circuitBreaker: maybe({}),
  rateLimit: maybe({ limit: 100, burst: 2, maxWait: 1000 }),
  bulkhead: maybe({ maxConcurrent: 1 + upTo(3), maxQueue: 4 }),
  timeout: maybe(30_000)
})

const asStream = (work: Work, protect: (source: Stream.Stream<unknown, unknown>) => Stream.Stream<unknown, unknown>) =>
  Stream.runCollect(protect(Stream.concat(Stream.make("first"), Stream.scoped(Stream.fromEffect(work)))))

it.effect.each(SEEDS.slice(0, 60))("shows the caller what it would have seen unprotected (seed %i)", (seed) =>
  Effect.gen(function* () {
    const die = dice(seed)
    const [inner, outer] = [
      yield* Policy.make("inner", roomyOptions(die)),
      yield* Policy.make("outer", roomyOptions(die))
    ]
    const keyed = yield* KeyedPolicy.make("keyed", roomyOptions(die))
    const bare = (work: Work) => work
    const bareStream = (work: Work) => asStream(work, (source) => source)
    let compared = 0

    for (let index = 0; index < 8; index++) {
      const script = randomScript(die)
      const call = { idempotent: die.pick(true, true, false) }
      const [shape, unprotected, protect] = die.pick<[string, typeof bare, typeof bare]>(
        ["alone", bare, inner.protect(call)],
        ["nested", bare, (work) => outer.protect(inner.protect(work, call), call)],
        ["keyed", bare, keyed.protect("key", call)],
        [
          "keyed and nested",
          bare,
          (work) => keyed.protect("key", Deadline.within(inner.protect(work, call), 60_000), call)
        ],
        ["streamed", bareStream, (work) => asStream(work, inner.protectStream(call))],
        ["streamed by key", bareStream, (work) => asStream(work, keyed.protectStream("key", call))]
      )
      const expected = yield* observe(script, unprotected)
      const got = yield* observe(script, protect)
      expect(expected.seen.exit).not.toBe("running")
      expect(got.seen.unreleased).toBe(0)
      if (got.byPolicy) continue
      expect(got.seen, `call ${index}, ${shape}, ${script.stepsPerTurn} steps a turn`).toEqual(expected.seen)
      compared++
    }
    expect(compared).toBeGreaterThanOrEqual(4)
  }).pipe(Random.withSeed(seed))
)
