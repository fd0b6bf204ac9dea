// A policy that is switched between observing and acting in the middle of calls of every kind, while it is recorded.
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { Balancer, Deadline, KeyedPolicy, Policy, Traffic } from "../../src/index.ts"
import { advance, logsOf, outcome, seeded, start } from "../support.ts"

const options = {
  retry: {},
  hedge: { after: 30 },
  circuitBreaker: {},
  rateLimit: { limit: 60, maxWait: 200 },
  bulkhead: { maxConcurrent: 4, maxQueue: 4 },
  timeout: 100,
  observeOnly: true
} as const

type Call = { readonly idempotent: boolean; readonly wait: boolean }
type Work = Effect.Effect<string, string>

const kinds = {
  single: Effect.map(Policy.make("p", options), (policy) => ({
    policy,
    protect: (work: Work, call: Call) => policy.protect(work, call),
    stream: (work: Stream.Stream<string, string>, call: Call) => policy.protectStream(work, call),
    slots: Effect.map(policy.snapshot, (snapshot) => [snapshot.bulkhead])
  })),
  keyed: Effect.map(KeyedPolicy.make("p", options), (policy) => ({
    policy,
    protect: (work: Work, call: Call) => policy.protect("a", work, call),
    stream: (work: Stream.Stream<string, string>, call: Call) => policy.protectStream("a", work, call),
    slots: Effect.map(Effect.flatMap(policy.snapshotOf("a"), Effect.fromOption), (snapshot) => [snapshot.bulkhead])
  })),
  balanced: Effect.map(Balancer.make("p", options, { endpoints: ["a", "b"] }), (policy) => ({
    policy,
    protect: (work: Work, call: Call) => policy.protect(() => work, call),
    stream: (work: Stream.Stream<string, string>, call: Call) => policy.protectStream(() => work, call),
    slots: Effect.map(policy.snapshot, ({ endpoints }) => endpoints.map(({ bulkhead }) => bulkhead))
  }))
}

const CALLS = 300

it.effect.each(Object.keys(kinds) as Array<keyof typeof kinds>)("a %s policy loses no call and no slot", (kind) =>
  Effect.gen(function* () {
    const random = seeded(1)
    const run = Effect.gen(function* () {
      const { policy, protect, slots, stream } = yield* kinds[kind]
      const recorder = yield* Traffic.record(policy)
      const observed = []
      const all = []
      let observeOnly = true
      for (let index = 0; index < CALLS; index++) {
        if (random() < 0.04) yield* policy.reconfigure({ observeOnly: (observeOnly = !observeOnly) })
        const expected = (["ok", "ok", "broken", "Timeout"] as const)[Math.floor(random() * 4)]!
        const ending = { ok: Effect.succeed("ok"), broken: Effect.fail("broken"), Timeout: Effect.never }[expected]
        const work = Effect.delay(ending as Work, random() * 150)
        const call = { idempotent: random() < 0.5, wait: random() < 0.3 }
        const twice = Stream.concat(Stream.fromEffect(work), Stream.fromEffect(work))
        const made = random() < 0.8 ? protect(work, call) : Effect.as(Stream.runDrain(stream(twice, call)), "ok")
        const fiber = yield* start(outcome(Deadline.within(made, 1000)))
        all.push(fiber)
        if (observeOnly) observed.push({ expected, fiber })
        yield* advance(10)
      }
      yield* advance(2000)
      yield* Fiber.joinAll(all)
      expect(observed.length).toBeGreaterThan(CALLS / 5)
      for (const { expected, fiber } of observed) expect(yield* Fiber.join(fiber)).toBe(expected)
      for (const bulkhead of yield* slots) expect(bulkhead).toMatchObject({ running: 0, queued: 0 })

      const { inFlight, totals } = yield* policy.snapshot
      const { steps } = yield* recorder.recording
      const rows = steps.flatMap(({ attempts }) => Object.values(attempts).flat())
      expect(inFlight).toBe(0)
      expect(steps.reduce((sum, { calls }) => sum + calls, 0)).toBe(CALLS)
      expect(rows.reduce((sum, [count]) => sum + count, 0)).toBe(totals.attempts)
    })
    expect((yield* logsOf(run)).filter((line) => /died|^Error/.test(line))).toEqual([])
  })
)
