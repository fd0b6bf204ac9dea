// Waiting, costs, streams, keys and a changing list of endpoints, mixed at random with interruptions and orders.
import { expect, it } from "@effect/vitest"
import { Clock, Effect, type Fiber, Logger, Random, Scheduler, Stream } from "effect"
import { Balancer, Deadline, KeyedPolicy, Policy, Priority } from "../../src/index.ts"
import { advance, after, seeded, start, status } from "../support.ts"

const SEEDS = Array.from({ length: 90 }, (_, seed) => seed)
const PLACES = ["a", "b", "c", "d"]
const REFUSALS = ["CircuitOpen", "BulkheadFull", "RateLimited"]
const [LIMIT, MAX_COST, PER] = [6, 20, 50]

it.effect.each(SEEDS)("loses no call, repeats no write and keeps every limit (seed %i)", (seed) =>
  Effect.gen(function* () {
    const next = seeded(seed)
    const upTo = (most: number) => Math.floor(next() * (most + 1))
    const pick = <const A>(...choices: ReadonlyArray<A>) => choices[upTo(choices.length - 1)]!
    const maybe = <const A>(value: A) => pick(value, undefined)
    const maxConcurrent = 1 + upTo(2)
    const options: Policy.Options = {
      deadline: pick(undefined, undefined, 20 + upTo(200)),
      retry: maybe({ backoff: { base: upTo(10) } }),
      hedge: maybe({ after: upTo(10) }),
      circuitBreaker: { window: { calls: 4 }, openFor: 20, trialCalls: 1 + upTo(2) },
      rateLimit: maybe({ limit: LIMIT, maxCost: MAX_COST, per: PER, maxWait: pick(0, upTo(80)) }),
      bulkhead: maybe({ maxConcurrent, maxQueue: upTo(3), maxWait: upTo(30), adaptive: pick(true, false) }),
      timeout: maybe({ duration: 5 + upTo(30), abandonAfter: upTo(5) })
    }
    const kind = (["single", "keyed", "balanced"] as const)[seed % 3]!
    const single = yield* Policy.make("single", options)
    const keyed = yield* KeyedPolicy.make("keyed", options, { capacity: 1 + upTo(2) })
    const balancer = yield* Balancer.make("balanced", options, { endpoints: PLACES })
    // An endpoint that comes back is a new one, with limits of its own.
    let endpoints = PLACES
    let joined = 0
    const sent = new Map<string, { running: number; most: number; starts: Array<{ at: number; cost: number }> }>()
    const calls: Array<{
      call: { idempotent: boolean; wait: boolean }
      runs: Array<string>
      fiber: Fiber.Fiber<unknown, unknown>
    }> = []

    for (let index = 0; index < 60; index++) {
      const call = { idempotent: pick(true, false), wait: pick(true, false), cost: pick(0, upTo(5), upTo(MAX_COST)) }
      const runs: Array<string> = []
      const work = (place: string) =>
        Effect.acquireUseRelease(
          Effect.map(Clock.currentTimeMillis, (at) => {
            if (!sent.has(place)) sent.set(place, { running: 0, most: 0, starts: [] })
            const there = sent.get(place)!
            runs.push(place)
            there.starts.push({ at, cost: call.cost })
            there.most = Math.max(there.most, ++there.running)
            return there
          }),
          () => {
            const ending = pick<Effect.Effect<unknown, unknown>>(
              ...Array(4).fill(Effect.succeed("ok")),
              Effect.fail("down"),
              Effect.fail({ status: 429, headers: { "retry-after-ms": "40" } }),
              Effect.die("bug")
            )
            return pick(ending, after(upTo(30), ending), Effect.uninterruptible(after(upTo(40), ending)))
          },
          (there) => Effect.sync(() => there.running--)
        )
      const stream = (place: string) =>
        Stream.concat(Stream.make(1), Stream.fromEffect(after(upTo(5), Effect.void))).pipe((rest) =>
          Stream.concat(Stream.fromEffect(work(place)), rest)
        )
      const key = pick(...PLACES)
      const [effect, streamed] = {
        single: () => [single.protect(work("only"), call), single.protectStream(stream("only"), call)] as const,
        keyed: () => [keyed.protect(key, work(key), call), keyed.protectStream(key, stream(key), call)] as const,
        balanced: () => [balancer.protect(work, call), balancer.protectStream(stream, call)] as const
      }[kind]()
      const guarded = pick<Effect.Effect<unknown, unknown>>(effect, effect, Stream.runDrain(streamed))
      const fiber = yield* pick(guarded, guarded, Deadline.within(guarded, upTo(100))).pipe(
        Priority.with(pick("low", "normal", "normal", "critical")),
        Effect.provideService(Scheduler.MaxOpsBeforeYield, pick(3, 7, 2048, 2048)),
        start
      )
      calls.push({ call, runs, fiber })

      if (upTo(5) === 0) pick(...calls).fiber.interruptUnsafe()
      if (upTo(9) === 0) {
        endpoints = [...endpoints.filter(() => upTo(2) > 0), ...(upTo(1) === 0 ? [] : [`new${joined++}`])]
        yield* balancer.setEndpoints(endpoints.map((endpoint) => ({ endpoint, tier: pick(1, 1, 2) })))
      }
      if (upTo(14) === 0) {
        const order = { state: pick("Open", "Closed"), for: 1 + upTo(200) }
        yield* single.circuit!.force(order)
        yield* Effect.ignore(keyed.circuit!.force(key, order))
        yield* Effect.ignore(balancer.circuit!.force(pick("none", ...endpoints), order))
      }
      if (upTo(1) === 0) for (let step = upTo(15); step > 0; step--) yield* tick(1)
    }

    if (endpoints.length === 0) yield* balancer.setEndpoints(["last"])
    const stuck = () => calls.filter(({ fiber }) => status(fiber) === "running").map(({ call }) => call)
    for (let round = 0, spare = 10; round < 5000 && spare > 0; round++) {
      yield* tick(10)
      if (stuck().length === 0) spare--
    }
    expect(stuck()).toEqual([])
    for (const { call, fiber, runs } of calls) {
      if (!call.idempotent) expect(runs.length).toBeLessThanOrEqual(1)
      if (call.wait || runs.length > 0) expect(REFUSALS).not.toContain(status(fiber))
    }
    for (const { most, running, starts } of sent.values()) {
      expect(running).toBe(0)
      if (options.bulkhead) expect(most).toBeLessThanOrEqual(maxConcurrent)
      for (const { at } of options.rateLimit ? starts : []) {
        const together = starts.filter((other) => other.at >= at && other.at < at + PER - LATEST_START)
        expect(together.length).toBeLessThanOrEqual(LIMIT)
        expect(together.reduce((sum, { cost }) => sum + cost, 0)).toBeLessThanOrEqual(MAX_COST)
      }
    }
    const [own, keys, pool] = yield* Effect.all([single.snapshot, keyed.snapshot, balancer.snapshot])
    const left = [own, keys, pool].flatMap(({ inFlight, lingering }) => [inFlight, lingering])
    for (const { bulkhead, inFlight, rateLimit } of [own, ...pool.endpoints]) {
      left.push(inFlight, bulkhead?.running ?? 0, bulkhead?.queued ?? 0, rateLimit?.queued ?? 0)
      if (rateLimit) expect(rateLimit).toMatchObject({ available: LIMIT, availableCost: MAX_COST })
    }
    expect(new Set([...left, pool.queued])).toEqual(new Set([0]))
  }).pipe(Random.withSeed(seed), Effect.provide(Logger.layer([])))
)

/** A fiber that yields at every step notes its start up to one `tick` after the gates let it go. */
const LATEST_START = 10
const tick = (millis: number) => Effect.andThen(Effect.replicateEffect(Effect.yieldNow, 20), advance(millis))
