import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Metric, Stream } from "effect"
import { Balancer, KeyedPolicy, Policy, Priority, Tenant } from "../../src/index.ts"
import { Shares } from "../../src/internal/collections/Shares.ts"
import { advance, after, idempotent, outcome, scripted, start, status } from "../support.ts"

describe("Tenant.with", () => {
  it.effect("sets the tenant of an effect or a stream, but not of the stream's consumer", () =>
    Effect.gen(function* () {
      expect(yield* Tenant.current).toBeUndefined()
      expect(yield* Tenant.current.pipe(Tenant.with("acme", { weight: 3 }))).toEqual({ id: "acme", weight: 3 })
      expect(yield* Tenant.with(Tenant.current, 7)).toEqual({ id: "7", weight: 1 })
      const both = Stream.fromEffect(Tenant.current).pipe(
        Tenant.with("acme"),
        Stream.mapEffect((inside) => Effect.map(Tenant.current, (outside) => [inside?.id, outside]))
      )
      expect(yield* Stream.runCollect(both)).toEqual([["acme", undefined]])
    })
  )

  it.effect("takes a missing id for no tenant, and shortens long ones without merging them", () =>
    Effect.gen(function* () {
      for (const id of [undefined, ""]) {
        expect(yield* Tenant.current.pipe(Tenant.with(id), Tenant.with("outer"))).toBeUndefined()
      }
      const long = (end: string) => Tenant.with(Tenant.current, "x".repeat(100_000) + end)
      const [a, b] = [yield* long("a"), yield* long("b")]
      expect(a!.id.length).toBeLessThan(150)
      expect(a!.id).not.toBe(b!.id)
    })
  )

  it.effect("dies of a bad id or weight, and says which", () =>
    Effect.gen(function* () {
      const problem = (id, weight?) =>
        Effect.map(Effect.exit(Tenant.with(Effect.void, id, { weight })), (exit) => Exit.hasDies(exit) && String(exit))
      expect(yield* problem({ id: 1 })).toContain("expected the id to be a string")
      for (const weight of [0, -1, NaN, Infinity, "3"]) expect(yield* problem("a", weight)).toContain("a weight from")
    })
  )
})

describe("queues", () => {
  /** Makes calls of 10 ms for these tenants, all at once, and gives the order in which they ran. */
  const orderOf = (protect, calls: ReadonlyArray<string>) =>
    Effect.gen(function* () {
      const order: Array<string> = []
      for (const id of calls) {
        const work = Effect.suspend(() => after(10, Effect.succeed(order.push(id))))
        const call = protect(work).pipe(Tenant.with(id === "none" ? undefined : id.replace("!", "")))
        yield* start(id.endsWith("!") ? Priority.with(call, "high") : call)
      }
      yield* advance(60_000)
      return order
    })
  const many = (id: string, count: number) => Array.from({ length: count }, () => id)

  it.effect("gives a full queue's last place to a tenant that has had less", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("db", { bulkhead: { maxConcurrent: 1, maxQueue: 4 } })
      const order = yield* orderOf(policy.protect, [...many("noisy", 9), "quiet"])
      expect(order).toEqual(["noisy", "quiet", "noisy", "noisy", "noisy"])
    })
  )

  it.effect("leaves no slot idle for a quiet tenant whose bursts overflow a queue that moves", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("db", { bulkhead: { maxConcurrent: 2, maxQueue: 2 } })
      let served = 0
      const work = Effect.map(Effect.sleep(100), () => served++)
      const all = (count: number, effect) => Effect.replicateEffect(effect, count, { concurrency: "unbounded" })
      const call = (tenant: string) => Effect.ignore(Tenant.with(policy.protect(work), tenant))
      yield* start(all(2, Effect.forever(Effect.delay(call("busy"), 1))))
      yield* start(Effect.forever(Effect.delay(all(5, call("quiet")), 1030)))
      yield* advance(10_000)
      // Two slots have time for 200.
      expect(served).toBeGreaterThanOrEqual(190)
    })
  )

  it.effect("puts priority before fairness", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("db", { bulkhead: { maxConcurrent: 1, maxQueue: 4 } })
      const order = yield* orderOf(policy.protect, ["noisy", "quiet", "noisy!", "noisy!"])
      expect(order).toEqual(["noisy", "noisy!", "noisy!", "quiet"])
    })
  )

  it.effect("refuses a lone tenant at once when there is no queue", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("db", { bulkhead: { maxConcurrent: 2 } })
      const call = start(Tenant.with(policy.protect(Effect.never), "lone"))
      expect((yield* Effect.all([call, call, call])).map(status)).toEqual(["running", "running", "BulkheadFull"])
    })
  )

  for (const options of [{ bulkhead: { maxConcurrent: 2 } }, { rateLimit: { limit: 5 } }]) {
    for (const backlog of ["noisy", "none"]) {
      it.effect(`lets a tenant pass a backlog of ${backlog} in the line for a ${Object.keys(options)[0]}`, () =>
        Effect.gen(function* () {
          const policy = yield* Policy.make("jobs", options)
          const protect = (work) => policy.protect(work, { wait: true })
          const order = yield* orderOf(protect, [...many(backlog, 200), ...many("quiet", 3)])
          expect(order).toHaveLength(203)
          expect(order.lastIndexOf("quiet")).toBeLessThan(15)
        })
      )
    }
  }
})

/** For 20 s, a busy tenant calls every 5 ms and a quiet one every 330 ms. Gives what the quiet one got. */
const beside = (protect, busy: Effect.Effect<unknown, unknown>, quiet: () => Effect.Effect<unknown, unknown>) =>
  Effect.gen(function* () {
    const flood = yield* start(Effect.forever(after(5, start(Tenant.with(protect(busy), "busy")))))
    const call = after(
      330,
      Effect.suspend(() => outcome(Tenant.with(protect(quiet()), "quiet")))
    )
    const fiber = yield* start(Effect.replicateEffect(call, 60))
    while (status(fiber) === "running") yield* advance(1000)
    // Work that cannot be interrupted ends only as time passes.
    flood.interruptUnsafe()
    yield* advance(10_000)
    return (yield* Fiber.join(fiber)).filter((result) => result === "ok").length
  })

describe("a tenant whose calls all fail", () => {
  const ok = () => Effect.succeed("ok")
  const breakers = { default: {}, threshold: { failurePercent: 50 }, window: { window: { calls: 50 } } }

  for (const [name, circuitBreaker] of Object.entries(breakers)) {
    it.effect(`does not open the ${name} circuit for others`, () =>
      Effect.gen(function* () {
        const policy = yield* Policy.make("api", { circuitBreaker })
        expect(yield* beside(policy.protect, Effect.fail("bad"), ok)).toBe(60)
        const { circuitBreaker: circuit, totals } = yield* policy.snapshot
        expect([circuit.state, totals.transitions.Open]).toEqual(["Closed", 1])
      })
    )

    it.effect(`does not hide an outage from the ${name} circuit`, () =>
      Effect.gen(function* () {
        const policy = yield* Policy.make("api", { circuitBreaker })
        let calls = 0
        yield* beside(policy.protect, Effect.fail("bad"), () => (++calls > 20 ? Effect.fail("down") : ok()))
        const { calls: ended, refusals } = (yield* policy.snapshot).totals
        expect(refusals.CircuitOpen).toBeGreaterThan(ended.failure)
      })
    )
  }

  const hangs = {
    "time out": { circuitBreaker: {}, timeout: "1 second" },
    "are slow, and then time out": { circuitBreaker: { slowCall: "200 millis" }, timeout: "1 second" },
    "are slow, and never end": { circuitBreaker: { slowCall: "200 millis" } },
    "are slow in a window": { circuitBreaker: { slowCall: "200 millis", window: { calls: 50 } }, timeout: "1 second" }
  } as const

  for (const [name, options] of Object.entries(hangs)) {
    it.effect(`does not open the circuit for others with calls that ${name}`, () =>
      Effect.gen(function* () {
        const policy = yield* Policy.make("api", options)
        expect(yield* beside(policy.protect, Effect.never, ok)).toBe(60)
      })
    )

    it.effect(`does not hide from the circuit that everyone's calls ${name}`, () =>
      Effect.gen(function* () {
        const policy = yield* Policy.make("api", options)
        let calls = 0
        yield* beside(policy.protect, Effect.never, () => (++calls > 20 ? Effect.sleep("5 seconds") : ok()))
        expect((yield* policy.snapshot).circuitBreaker.state).not.toBe("Closed")
      })
    )
  }

  for (const circuitBreaker of [{}, { slowCall: "200 millis" }] as const) {
    it.effect(
      `costs others no more under ${JSON.stringify(circuitBreaker)} than with no breaker, when it is stuck in every slot`,
      () =>
        Effect.gen(function* () {
          const servedWith = (more: object) =>
            Policy.make("api", { ...more, bulkhead: { maxConcurrent: 10 }, timeout: "1 second" }).pipe(
              Effect.flatMap((policy) => beside(policy.protect, Effect.uninterruptible(Effect.sleep("8 seconds")), ok))
            )
          const without = yield* servedWith({})
          expect(without).toBeGreaterThan(50)
          expect(yield* servedWith({ circuitBreaker })).toBeGreaterThanOrEqual(without)
        })
    )
  }

  it.effect("does not get others past a circuit that is forced open", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("api", { circuitBreaker: {} })
      yield* Effect.replicateEffect(outcome(Tenant.with(policy.protect(Effect.fail("bad")), "busy")), 30)
      yield* policy.circuit.forceOpen
      expect(yield* outcome(Tenant.with(policy.protect(Effect.void), "quiet"))).toBe("CircuitOpen")
    })
  )

  it.effect("does not spend the others' retries", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("api", { retry: {} })
      const flaky = () => scripted(Effect.fail("once"), Effect.succeed("ok")).call
      const served = yield* beside((work) => policy.protect(work, idempotent), Effect.fail("bad"), flaky)
      expect(served).toBeGreaterThanOrEqual(57)
      expect((yield* policy.snapshot).totals.retriesSkipped.budget).toBeGreaterThan(1000)
    })
  )
})

describe("snapshots", () => {
  const options = { rateLimit: { limit: 5, per: "1 hour" } } as const
  const kinds = {
    policy: Effect.map(Policy.make("api", options), (made) => [made, made.protect(Effect.void)] as const),
    keyed: Effect.map(KeyedPolicy.make("api", options), (made) => [made, made.protect("key", Effect.void)] as const),
    balancer: Effect.map(
      Balancer.make("api", options, { endpoints: ["a"] }),
      (made) => [made, made.protect(() => Effect.void)] as const
    )
  }

  for (const [name, make] of Object.entries(kinds)) {
    it.effect(`of a ${name} name who calls most and who is refused most, for a while, and metrics do not`, () =>
      Effect.gen(function* () {
        const [policy, call] = yield* make
        expect(yield* policy.snapshot).not.toHaveProperty("tenants")
        yield* Effect.replicateEffect(outcome(Tenant.with(call, "modest")), 2)
        yield* Effect.replicateEffect(outcome(Tenant.with(call, "greedy")), 10)
        expect((yield* policy.snapshot).tenants).toEqual({
          busiest: [
            { id: "greedy", calls: 10 },
            { id: "modest", calls: 2 }
          ],
          refused: [{ id: "greedy", refusals: 7 }]
        })
        expect(JSON.stringify(yield* Metric.snapshot)).not.toContain("greedy")
        yield* advance(60_000)
        expect((yield* policy.snapshot).tenants).toEqual({ busiest: [], refused: [] })
      })
    )
  }

  it.effect("find the busy tenant among thousands", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("api", { timeout: "1 second" })
      for (let call = 0; call < 20_000; call++) {
        yield* Tenant.with(policy.protect(Effect.void), call % 4 === 0 ? "busy" : call)
      }
      const { busiest } = (yield* policy.snapshot).tenants!
      expect(busiest.length).toBeLessThanOrEqual(5)
      expect(busiest[0]!.id).toBe("busy")
      expect(Math.abs(busiest[0]!.calls - 5000)).toBeLessThan(1000)
    })
  )
})

it("forgets accounts under a flood and with time, but not one that holds something", () => {
  const shares = new Shares({ capacity: 10 })
  const accountOf = (id: string, now = 0) => shares.accountOf({ id, weight: 1 }, true, now)!
  const [idle, holder] = [accountOf("idle"), accountOf("holder")]
  holder.hold(0)
  for (let count = 0; count < 150_000; count++) accountOf(`invented ${count}`)
  expect(accountOf("holder")).toBe(holder)
  const again = accountOf("idle")
  expect(again).not.toBe(idle)
  accountOf("other", 400_000)
  expect(accountOf("idle", 800_000)).not.toBe(again)
})
