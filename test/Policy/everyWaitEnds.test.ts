import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Stream } from "effect"
import { Balancer, Policy, Priority } from "../../src/index.ts"
import { advance, after, start, status, timed } from "../support.ts"

const waiting = { idempotent: true, wait: true } as const
const all = <E>(count: number, job: Effect.Effect<unknown, E>) =>
  Effect.all(Array(count).fill(job) as Array<typeof job>, { concurrency: "unbounded", discard: true })

type Work = Effect.Effect<unknown, unknown>
type Rows = Stream.Stream<number, unknown>

const bulkhead = { maxConcurrent: 2 }
const single = Effect.map(Policy.make("db", { bulkhead }), (db) => ({
  call: (work: Work): Work => db.protect(work, waiting),
  read: (rows: Rows): Rows => db.protectStream(rows, waiting),
  running: Effect.map(db.snapshot, (it) => it.bulkhead.running)
}))
const balanced = Effect.map(Balancer.make("db", { bulkhead }, { endpoints: ["only"] }), (db) => ({
  call: (work: Work): Work => db.protect(() => work, waiting),
  read: (rows: Rows): Rows => db.protectStream(() => rows, waiting),
  running: Effect.map(db.snapshot, (it) => it.endpoints[0]!.bulkhead.running)
}))

const rows: Rows = Stream.range(1, 20).pipe(
  Stream.rechunk(1),
  Stream.tap(() => Effect.sleep(1))
)

describe.each([
  ["a policy", single],
  ["a balancer", balanced]
] as const)("under %s, when the slots are all held by", (_, make) => {
  type Db = Effect.Success<typeof single>
  const jobs: Record<string, (db: Db, write: Work) => Work> = {
    "callers of waiting calls": (db, write) => db.call(after(5, Effect.orDie(write))),
    "callers three deep": (db, write) => db.call(after(5, Effect.orDie(db.call(after(5, Effect.orDie(write)))))),
    "streams whose rows are written back": (db, write) => Stream.runForEach(db.read(rows), () => write),
    "streams whose rows are written on other fibers": (db, write) =>
      Stream.runDrain(Stream.mapEffect(db.read(rows), () => write, { concurrency: 3 })),
    "streams whose rows open streams": (db) => Stream.runDrain(Stream.flatMap(db.read(rows), () => db.read(rows)))
  }

  it.effect.each(Object.keys(jobs))("%s, all go on, and close to the limit", (name) =>
    Effect.gen(function* () {
      const db = yield* make
      let most = 0
      const look = Effect.map(db.running, (running) => (most = Math.max(most, running)))
      const { exit, took } = yield* timed(all(9, jobs[name]!(db, db.call(after(5, look)))), 20_000)
      expect(exit._tag).toBe("Success")
      expect(took).toBeLessThan(10_000)
      expect(most).toBeLessThanOrEqual(bulkhead.maxConcurrent + 3)
      expect(yield* db.running).toBe(0)
    })
  )

  it.effect("slow calls or streams that are being read, the limit holds", () =>
    Effect.gen(function* () {
      const db = yield* make
      yield* start(db.call(Effect.sleep(9000)))
      yield* start(Stream.runForEach(db.read(rows), () => Effect.sleep(450)))
      expect((yield* timed(db.call(Effect.void))).took).toBeGreaterThanOrEqual(9000)
    })
  )

  it.effect("slow calls, the limit holds for waiting calls whose own callers have ended", () =>
    Effect.gen(function* () {
      const db = yield* make
      let most = 0
      const write = db.call(Effect.map(db.running, (running) => (most = Math.max(most, running))))
      yield* start(
        all(2, db.call(Effect.andThen(Effect.sleep(5), Effect.forkDetach(write, { startImmediately: true }))))
      )
      yield* start(all(2, Priority.with(db.call(Effect.sleep(9000)), "critical")))
      yield* timed(Effect.sleep(10_000), 10_000)
      expect(most).toBeOneOf([1, 2])
    })
  )

  it.effect("a slow call, and an idle stream with a waiting call inside it, the limit holds", () =>
    Effect.gen(function* () {
      const db = yield* make
      let most = 0
      const write = db.call(Effect.map(db.running, (running) => (most = Math.max(most, running))))
      const writing = Stream.unwrap(Effect.as(Effect.forkScoped(Effect.delay(write, 5)), rows))
      yield* start(db.call(Effect.sleep(9000)))
      yield* start(Stream.runForEach(db.read(writing), () => Effect.sleep(20_000)))
      yield* timed(Effect.sleep(10_000), 10_000)
      expect(most).toBe(2)
    })
  )
})

it.effect.each([10, 15_000, 29_000])("a lesser call that costs %i gets its turn beside steady use", (cost) =>
  Effect.gen(function* () {
    const model = yield* Policy.make("model", { rateLimit: { limit: 500, maxCost: 30_000, per: "1 minute" } })
    const steady = cost === 10 ? 9000 : 100
    yield* start(Effect.forever(Effect.andThen(model.protect(Effect.void, { cost: steady }), Effect.sleep(30_000))))
    yield* advance(40_000)
    const job = Priority.with(model.protect(Effect.void, { cost, wait: true }), "low")
    expect((yield* timed(all(3, job), 300_000)).took).toBeLessThanOrEqual(180_000)
  })
)

describe("while the circuit is open", () => {
  const options = { retry: {}, circuitBreaker: { window: { calls: 2 }, openFor: 1000, trialCalls: 1 } }

  it.effect.each([1, 5])("a waiting call does not spend its attempts on the outage, in rounds of %i", (trialCalls) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { ...options, circuitBreaker: { ...options.circuitBreaker, trialCalls } })
      const work = Effect.flatMap(Clock.currentTimeMillis, (now) =>
        now < 300_000
          ? Effect.fail(Object.assign(new Error("refused"), { code: "ECONNREFUSED", syscall: "connect" }))
          : Effect.void
      )
      expect((yield* timed(all(4, policy.protect(work, waiting)), 400_000)).exit._tag).toBe("Success")
    })
  )

  it.effect("a few bad messages neither take all the trials nor stay for ever", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { ...options, retry: { maxAttempts: 50, backoff: { base: 0 } } })
      const bad = yield* Effect.forEach([1, 2, 3], () => start(policy.protect(Effect.fail("poison"), waiting)))
      expect((yield* timed(policy.protect(Effect.void, waiting), 400_000)).took).toBeLessThanOrEqual(4000)
      expect(bad.map(status)).toEqual(["poison", "poison", "poison"])
    })
  )
})
