import { expect, it } from "@effect/vitest"
import { Effect, Exit, identity, Scope, Stream } from "effect"
import { Balancer, KeyedPolicy, Policy, Sizing, Tenant, Traffic } from "../../src/index.ts"
import { stateOf, untyped } from "../../src/internal/kit.ts"
import { advance, after, idempotent, outcome, scripted, start, timed } from "../support.ts"
import { live, WORLDS } from "../world.ts"

const ok = (millis: number) => after(millis, Effect.void)
const together = (...calls: Array<Effect.Effect<unknown, unknown>>) =>
  timed(Effect.forEach(calls, outcome, { concurrency: "unbounded" }))

/** The steps added up. */
const summed = ({ recording }: Traffic.Recorder) =>
  Effect.map(recording, ({ steps }) => {
    const attempts: Record<string, Array<Traffic.Times>> = {}
    for (const [name, times] of steps.flatMap((step) => Object.entries(step.attempts))) {
      ;(attempts[name] ??= []).push(...times)
    }
    const calls = steps.reduce((sum, step) => sum + step.calls, 0)
    return { calls, inFlight: Math.max(...steps.map((step) => step.inFlight)), attempts }
  })

it.effect("tells how each attempt ended and how long it took, and nothing that a caller or an error said", () =>
  Effect.gen(function* () {
    const policy = yield* KeyedPolicy.make("p", { timeout: 500 })
    const recorder = yield* Traffic.record(policy)
    const answers = [200, 404, 500, 504, 502, 503, 429].map((status, index) =>
      after(10 * (index + 1), Effect.succeed(new Response("secret body", { status })))
    )
    const works = [...answers, Effect.never, after(200, Effect.fail(new Error("secret message")))]
    yield* together(...works.map((work) => Tenant.with(policy.protect("secret key", work), "secret tenant")))
    expect(yield* summed(recorder)).toEqual({
      calls: 9,
      inFlight: 9,
      attempts: {
        success: [[1, 10, 10]],
        ignored: [[1, 20, 20]],
        failure: [
          [1, 30, 30],
          [1, 40, 40],
          [1, 200, 200]
        ],
        down: [[1, 50, 50]],
        overload: [[1, 60, 60]],
        throttled: [[1, 70, 70]],
        cutOff: [[1, 500, 500]]
      }
    })
    expect(JSON.stringify(yield* recorder.recording)).not.toContain("secret")
  })
)

it.effect("counts a call once, whether it is retried, queued, made to wait or refused", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { retry: {}, bulkhead: { maxConcurrent: 1, maxQueue: 1 } })
    const recorder = yield* Traffic.record(policy)
    yield* timed(policy.protect(scripted(Effect.fail("broken"), ok(10)).call, idempotent))
    const [call, waiting] = [policy.protect(ok(10)), policy.protect(ok(10), { wait: true })]
    yield* together(call, call, call, waiting, waiting)
    const { attempts, ...counts } = yield* summed(recorder)
    expect(counts).toEqual({ calls: 6, inFlight: 1 })
    expect([attempts.failure, attempts.success!.reduce((sum, [count]) => sum + count, 0)]).toEqual([[[1, 0, 0]], 5])
  })
)

it.effect("keeps the edges of an outage, so that a replay finds no success inside it", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", {})
    const recorder = yield* Traffic.record(policy)
    for (let at = 0; at < 4000; at += 25) {
      yield* outcome(policy.protect(at >= 1050 && at < 2950 ? Effect.fail("down") : Effect.void))
      yield* advance(25)
    }
    const { steps } = yield* recorder.recording
    const outage = steps.findIndex(({ attempts }) => attempts.failure && !attempts.success)
    expect([steps[outage - 1]?.until, steps[outage]?.until]).toEqual([1250, 2750])
  })
)

it.effect("changes nothing for the callers", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", {})
    yield* Traffic.record(policy)
    const world = WORLDS["partial failures"]
    expect(yield* live(world, policy.protect)).toEqual(yield* live(world, identity))
  })
)

it.effect("goes on through a reload, adds up a balancer's endpoints, and stops with its scope", () =>
  Effect.gen(function* () {
    const balancer = yield* Balancer.make("b", { timeout: 100, observeOnly: true }, { endpoints: ["a", "b"] })
    const scope = yield* Scope.make()
    const recorder = yield* Scope.provide(Traffic.record(balancer), scope)
    const call = balancer.protect(() => ok(300))
    yield* together(call, call)
    yield* balancer.reconfigure({ observeOnly: false })
    yield* together(call)
    yield* Scope.close(scope, Exit.void)
    const recording = yield* recorder.recording
    yield* together(call)
    expect(yield* recorder.recording).toEqual(recording)
    expect(recording).toMatchObject({ policy: "b", kind: "balanced" })
    expect((yield* summed(recorder)).attempts).toEqual({ success: [[2, 300, 300]], cutOff: [[1, 100, 100]] })
  })
)

it.effect("has a stream's start and its life apart, and an attempt that is still running as cut off", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", {})
    const recorder = yield* Traffic.record(policy)
    yield* start(
      Stream.runDrain(policy.protectStream(Stream.concat(Stream.fromEffect(ok(20)), Stream.fromEffect(ok(700)))))
    )
    yield* start(policy.protect(Effect.never))
    yield* advance(5250)
    expect((yield* summed(recorder)).attempts).toEqual({ success: [[1, 20, 20]], cutOff: [[1, 5000, 5000]] })
    expect((yield* recorder.recording).streamMillis).toBe(700)
  })
)

it.effect("advice does not blame a timeout that is only observed", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { timeout: 100, observeOnly: true })
    yield* together(...Array.from({ length: 100 }, () => policy.protect(ok(300))))
    expect(yield* Sizing.advise(policy)).toMatchObject({ _tag: "Advice", warnings: [] })
  })
)

it.effect("counts a task once, though a worker's start put its timeout off", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { timeout: 1000 })
    const recorder = yield* Traffic.record(policy)
    const workerIsReadyAt = stateOf(policy).reporter.timer.now() + 900
    const task = untyped(policy).protect(ok(1500), { delay: { until: () => workerIsReadyAt } })
    yield* together(task, after(500, policy.protect(ok(10))))
    yield* advance(60_000)
    expect((yield* summed(recorder)).attempts).toEqual({ success: expect.arrayContaining([[1, 600, 600]]) })
  })
)

it.effect("records the later calls of a key that was waiting for room when the recording began", () =>
  Effect.gen(function* () {
    const policy = yield* KeyedPolicy.make("p", { bulkhead: { maxConcurrent: 5 } }, { capacity: 1 })
    yield* start(policy.protect("first", ok(100)))
    yield* start(policy.protect("second", ok(100), { wait: true }))
    const recorder = yield* Traffic.record(policy)
    yield* advance(200)
    yield* together(policy.protect("second", ok(10)))
    expect(yield* summed(recorder)).toMatchObject({ calls: 1, attempts: { success: [[1, 10, 10]] } })
  })
)
