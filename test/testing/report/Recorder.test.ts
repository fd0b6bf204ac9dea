import { expect, it } from "@effect/vitest"
import { Clock, Effect } from "effect"
import { Balancer, KeyedPolicy, Policy, Priority } from "../../../src/index.ts"
import { Chaos, Incident, Recorder } from "../../../src/testing/index.ts"
import { advance, outcome, start } from "../../support.ts"
import { simulate } from "../support.ts"

it.effect("gives the simulator's report for the same events", () =>
  Effect.gen(function* () {
    const options = { timeout: 95, circuitBreaker: { window: { calls: 10 }, openFor: 1000 } }
    const point = Chaos.point("dependency")
    const recorder = yield* Recorder.make("policy", { interval: 500 })
    const policy = yield* Policy.make("policy", options)
    yield* recorder.watch(policy)
    const call = Effect.sleep(5).pipe(point.inject, recorder.request, policy.protect(), recorder.call)
    const second = Effect.replicateEffect(Effect.andThen(start(call), advance(10)), 100)
    yield* second
    yield* Effect.all([Chaos.set([point.hang()]), second]).pipe(recorder.incident("hang"))
    yield* Chaos.set([])
    yield* second
    const real = yield* recorder.report

    const phases = Incident.hang({ from: 1000, until: 2000 })
    const simulated = yield* Effect.promise(() => simulate({ policy: options, duration: 3000, interval: 500, phases }))
    const shared = ({ incidents, totals, timeline, phases, ...rest }: typeof real) => ({
      ...rest,
      // Only a simulation has one.
      scenario: undefined,
      incidents: incidents.map(({ summary: _summary, ...times }) => times),
      summaries: [incidents[0]!.summary, totals, ...timeline, phases.hang!].map(({ concurrency, ...summary }) => ({
        ...summary,
        callers: concurrency.callers,
        // Only a simulated dependency knows these.
        capacity: undefined,
        wasted: undefined
      }))
    })
    expect(real.timeToDetect).toBe(135)
    expect(shared(real)).toEqual(shared(simulated))
  }).pipe(Effect.provide(Chaos.layer()))
)

it.effect("leaves results alone, and counts every kind of ending", () =>
  Effect.gen(function* () {
    const recorder = yield* Recorder.make("run")
    const calls: Array<Effect.Effect<string, unknown>> = [
      Effect.succeed("fresh"),
      Effect.succeed("stale"),
      Effect.fail({ _tag: "__proto__" }),
      Effect.fail(42),
      Effect.die("bug"),
      Effect.interrupt
    ]
    const isFallback = (value: string) => value === "stale"
    const results = yield* Effect.forEach(calls, (call) => outcome(recorder.call(call, { isFallback })))
    yield* start(Priority.with(recorder.call(Effect.never), "low"))
    yield* advance(700)
    const { totals } = yield* recorder.report
    expect(results).toEqual(["fresh", "stale", "__proto__", 42, "defect", "interrupted"])
    expect(totals).toMatchObject({ offered: 7, successes: 2, fallbacks: 1, latency: { max: 700 } })
    expect(Object.keys(totals.errors)).toEqual(["__proto__", "Error", "Defect", "Interrupted", "Unfinished"])
    expect(totals.byPriority.low!.errors).toEqual({ Unfinished: 1 })
  })
)

it.effect("follows a circuit from the state that it is in until the scope closes, beside another recorder", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("policy", { circuitBreaker: {} })
    const [long, short] = [yield* Recorder.make("long"), yield* Recorder.make("short")]
    yield* long.watch(policy)
    yield* policy.circuit.forceOpen
    yield* Effect.scoped(Effect.andThen(short.watch(policy), policy.circuit.reset))
    yield* policy.circuit.forceOpen
    yield* policy.circuit.forceOpen
    const states = ({ report }: Recorder.Recorder) =>
      Effect.map(report, ({ transitions }) => transitions.map(({ to }) => to))
    expect(yield* states(long)).toEqual(["Open", "Closed", "Open"])
    expect(yield* states(short)).toEqual(["Open", "Closed"])
  })
)

it.effect("keeps the set of error tags bounded", () =>
  Effect.gen(function* () {
    const recorder = yield* Recorder.make("run")
    for (let index = 0; index < 80; index++) yield* Effect.exit(recorder.call(Effect.fail(`error ${index}`)))
    const { errors } = (yield* recorder.report).totals
    expect([Object.keys(errors).length, errors.Other]).toEqual([51, 30])
  })
)

it.effect("sees no recovery while half of the calls never end", () =>
  Effect.gen(function* () {
    const recorder = yield* Recorder.make("run")
    const calls = (work: Effect.Effect<void>) =>
      Effect.replicateEffect(Effect.all([recorder.call(Effect.void), start(recorder.call(work)), advance(10)]), 50)
    yield* calls(Effect.void)
    yield* recorder.incident(advance(100), "hang")
    yield* calls(Effect.never)
    expect((yield* recorder.report).timeToRecover).toBeUndefined()
  })
)

it("refuses bad options, and a keyed policy", () => {
  const watch = Effect.flatMap(KeyedPolicy.make("hosts", {}), Effect.runSync(Recorder.make("run")).watch)
  expect(() => Effect.runSync(Effect.scoped(watch))).toThrow('watches policies and balancers, and "hosts" is keyed')
  expect(() => Effect.runSync(Recorder.make("run", { interval: 0 }))).toThrow("interval: expected a finite duration")
})

it.effect("follows a balancer's retries, and each endpoint's circuit", () =>
  Effect.gen(function* () {
    const balancer = yield* Balancer.make("search", { retry: {}, circuitBreaker: {} }, { endpoints: ["a", "b"] })
    const recorder = yield* Recorder.make("run")
    yield* recorder.watch(balancer)
    const failsOnce = Effect.flatMap(Policy.attempt, (attempt) => (attempt === 1 ? Effect.fail("down") : Effect.void))
    yield* recorder.call(balancer.protect(() => failsOnce, { idempotent: true }))
    yield* balancer.circuit.forceOpen("b")
    expect(yield* recorder.report).toMatchObject({
      totals: { successes: 1, retries: 1 },
      circuits: ["a", "b"],
      transitions: [{ circuit: 1, from: "Closed", to: "Open" }],
      options: [{ label: "policy", text: "search" }, { label: "retry" }, { label: "circuitBreaker" }]
    })
  })
)

it.effect("keeps each replica's requests, and each service's calls, apart", () =>
  Effect.gen(function* () {
    const recorder = yield* Recorder.make("run", { dependency: "front" })
    const inner = recorder.service("back").call(recorder.service("back").request(Effect.fail("down")))
    for (const replica of ["a", "a", "a", "b"])
      yield* recorder.call(recorder.request(Effect.ignore(inner), { replica }))
    expect(yield* recorder.report).toMatchObject({
      dependency: "front",
      totals: { successes: 4, sent: 4, replicas: { a: { sharePercent: 75 }, b: { sent: 1 } } },
      services: { back: { totals: { sent: 4, errors: { down: 4 } } } }
    })
    expect(() => Array.from({ length: 20 }, (_, index) => recorder.service(String(index)))).toThrow(
      "at most 20 services"
    )
  })
)

it.effect("gives shares that add up, though a real clock moves on while a request is noted", () => {
  let nanos = 0n
  const clock = Object.assign(Object.create(Clock.Clock.defaultValue()), {
    monotonicTimeNanosUnsafe: () => (nanos += 7_000_000n)
  })
  return Effect.gen(function* () {
    const recorder = yield* Recorder.make("run", { interval: 100 })
    yield* Effect.replicateEffect(recorder.request(Effect.void, { replica: "a" }), 100)
    const busy = (yield* recorder.report).timeline.filter(({ sent }) => sent > 0)
    expect(new Set(busy.map(({ replicas }) => replicas.a!.sharePercent))).toEqual(new Set([100]))
  }).pipe(Effect.provideService(Clock.Clock, clock))
})
