// A fleet beside one policy for all its traffic, and beside a fixed split, in virtual time.
import { Effect, Fiber } from "effect"
import { it } from "vitest"
import { outcome } from "../support.ts"
import { describeRedis, sum, times } from "./support.ts"
import { compare, INSTANCES, spreads, type Traffic } from "./traffic.ts"
import { keepBusy, limitsOf, setUpWorld } from "./virtual.ts"

type Result = Effect.Success<ReturnType<typeof compare>>

interface Kind extends Omit<Traffic, "pick" | "calls"> {
  /** The most that the dependency saw, and the most that the manual promises. */
  readonly most: (result: Result) => readonly [number, number]
}

const busiestSecond = ({ starts }: Result) =>
  Math.max(
    ...starts.map(({ at: from }) => sum(starts.filter(({ at }) => at >= from && at < from + 999.99).map((s) => s.cost)))
  )

const slots = (ceiling: number, latency: number): Kind => ({
  options: (fraction) => ({ bulkhead: { maxConcurrent: Math.round(ceiling * fraction) } }),
  perSecond: (ceiling * 1000) / latency,
  latency,
  most: ({ peak }) => [peak, ceiling]
})

/** `perSecond` is at the ceiling. */
const kinds: Record<string, Kind> = {
  "30 slots": slots(30, 100),
  "30 slots and calls of a second": slots(30, 1000),
  "20 slots and quick calls": slots(20, 40),
  "40 calls a second": {
    options: (fraction) => ({ rateLimit: { limit: Math.round(40 * fraction) } }),
    perSecond: 40,
    latency: 10,
    most: (result) => [busiestSecond(result), 40 + 2 * INSTANCES]
  },
  "100 calls a second with a burst of 10": {
    options: (fraction) => ({ rateLimit: { limit: Math.round(100 * fraction), burst: Math.round(10 * fraction) } }),
    perSecond: 100,
    latency: 10,
    most: (result) => [busiestSecond(result), 110 + 2 * INSTANCES]
  },
  "a cost of 4,000 a second": {
    options: (fraction) => ({ rateLimit: { limit: 1_000_000, maxCost: Math.round(4000 * fraction) } }),
    perSecond: 40,
    latency: 10,
    cost: (chance) => 20 + Math.floor(160 * chance),
    most: (result) => [busiestSecond(result), 4000 + 180 * INSTANCES]
  }
}

/** As multiples of the ceiling. Even traffic over it is where a fixed split is hardest to match. */
const LOADS = { even: [0.5, 2], lopsided: [0.5, 1], "on one": [0.5] }

describeRedis("a fleet of ten", () => {
  for (const [name, kind] of Object.entries(kinds)) {
    for (const spread of ["even", "lopsided", "on one"] as const) {
      for (const load of LOADS[spread]) {
        it(`with ${name}, at ${load} times the ceiling, ${spread}, refuses little and keeps its promise`, async (test) => {
          const world = await setUpWorld(test)
          const perSecond = kind.perSecond * load
          const calls = Math.max(400, 5 * perSecond)
          const result = await world.play(compare(world, { ...kind, perSecond, calls, pick: spreads[spread] }))
          test.expect(result.fleet).toBeLessThanOrEqual(load === 0.5 ? result.one + 1 : result.split)
          test.expect(result.split).toBeGreaterThan(result.one + 1)
          test.expect(result.waited(100)).toBeLessThanOrEqual(1002)
          const [most, promised] = kind.most(result)
          test.expect(most).toBeLessThanOrEqual(promised)
          test.expect(world.network.commands).toBeLessThanOrEqual(2 * INSTANCES * (world.time.now / 225 + 1))
        })
      }
    }
  }
})

describeRedis("a call that finds its instance's share used up", () => {
  const together = <A>(count: number, call: Effect.Effect<A>) =>
    Effect.replicateEffect(call, count, { concurrency: "unbounded" })
  const oks = (results: ReadonlyArray<unknown>) => results.filter((result) => result === "ok").length
  const slow = Effect.as(Effect.sleep(3000), "ok")

  for (const options of [{ bulkhead: { maxConcurrent: 100 } }, { rateLimit: { limit: 100, per: 60_000 } }]) {
    it(`waits for a larger one, with ${JSON.stringify(options)}`, async (test) => {
      const world = await setUpWorld(test)
      const [first] = await world.play(Effect.tap(world.fleet(5, options), Effect.sleep(2000)))
      test.expect(oks(await world.play(together(60, outcome(first!.protect(slow)))))).toBe(60)
    })
  }

  it("is refused at once if the fleet is full, if maxWait is 0, or if Redis is away", async (test) => {
    const world = await setUpWorld(test)
    const [first, second] = await world.play(
      Effect.tap(world.fleet(2, { bulkhead: { maxConcurrent: 4 } }), Effect.sleep(2000))
    )
    const refusedAtOnce = Effect.gen(function* () {
      const calls = yield* Effect.forEach(
        times(3, () => first!.protect(slow)),
        (call) => Effect.forkScoped(outcome(call), { startImmediately: true })
      )
      const refused = calls.filter((call) => call.pollUnsafe() !== undefined).length
      yield* Effect.andThen(Fiber.interruptAll(calls), Effect.sleep(20_000))
      return refused
    })
    test.expect(await world.play(refusedAtOnce)).toBe(0)

    const busy = await world.play(Effect.tap(keepBusy(second!, 2, Effect.never), Effect.sleep(1000)))
    test.expect(await world.play(refusedAtOnce)).toBeGreaterThan(0)
    await world.play(Effect.andThen(Fiber.interrupt(busy), Effect.sleep(20_000)))

    await world.play(first!.reconfigure({ bulkhead: { maxWait: 0 } }))
    test.expect(await world.play(refusedAtOnce)).toBe(1)

    world.network.isUp = false
    await world.play(Effect.andThen(first!.reconfigure({ bulkhead: { maxWait: 1000 } }), Effect.sleep(500)))
    test.expect(await world.play(refusedAtOnce)).toBe(1)
  })

  it("gets the whole fleet's slots within 3 s if it is one of many workers", async (test) => {
    const world = await setUpWorld(test)
    const all = await world.play(Effect.tap(world.fleet(10, { bulkhead: { maxConcurrent: 100 } }), Effect.sleep(2000)))
    await world.play(Effect.andThen(keepBusy(all[0]!, 90), Effect.sleep(3000)))
    test.expect(limitsOf(all)[0]).toBeGreaterThanOrEqual(90)
  })
})
