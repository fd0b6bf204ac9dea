// The same random calls go to instances that share a policy and to instances that do not, while the dependency is down.
import { Effect, Random } from "effect"
import { it } from "vitest"
import type { Policy } from "../../src/index.ts"
import { describeRedis } from "./support.ts"
import { circuitsOf, setUpWorld, type Shared, type World } from "./virtual.ts"

const HEALTHY_FOR = 3000
const DOWN_FOR = 45_000
/** By then the last answers have come. */
const SILENT_AFTER = 50

const outages = { hangs: Effect.never, fails: Effect.delay(Effect.fail("down"), 5) }

const compare = Effect.fnUntraced(function* (
  { fleet, make, time }: World,
  options: Policy.Options,
  { instances, outage, perSecond }: { instances: number; outage: keyof typeof outages; perSecond: number }
) {
  const tally = (policies: ReadonlyArray<Shared>) => ({ policies, sent: 0, waited: 0, longestWait: 0, foundOpen: 0 })
  const alone = tally(yield* Effect.replicateEffect(make(options), instances))
  const shared = tally(yield* fleet(instances, options))
  const downAt = time.now + HEALTHY_FOR
  while (time.now < downAt + DOWN_FOR) {
    yield* Effect.sleep((-Math.log(1 - (yield* Random.next)) * 1000) / perSecond)
    const index = Math.floor((yield* Random.next) * instances)
    const askedAt = time.now
    for (const way of [alone, shared]) {
      const policy = way.policies[index]!
      if (circuitsOf([policy])[0]!.state === "Open") way.foundOpen++
      const work = askedAt < downAt ? Effect.sleep(20) : Effect.suspend(() => (way.sent++, outages[outage]))
      const timed = Effect.map(Effect.exit(policy.protect(work)), () => {
        way.waited += time.now - askedAt
        if (askedAt > downAt + SILENT_AFTER) way.longestWait = Math.max(way.longestWait, Math.round(time.now - askedAt))
      })
      yield* Effect.forkScoped(timed, { startImmediately: true })
    }
  }
  yield* Effect.sleep(4000)
  return { alone, shared }
})

describeRedis("a dependency that becomes slow, and still answers within the timeout", () => {
  it("times out no call that had to wait for a share", async (test) => {
    const world = await setUpWorld(test)
    const snapshots = await world.play(
      Effect.gen(function* () {
        const policies = yield* world.fleet(3, { bulkhead: { maxConcurrent: 40 }, timeout: 2000 })
        for (let call = 0; call < 300; call++) {
          // All the load moves to one instance as the calls become slow.
          const work =
            call < 60 ? policies[call % 3]!.protect(Effect.sleep(20)) : policies[0]!.protect(Effect.sleep(1950))
          yield* Effect.andThen(Effect.forkScoped(Effect.exit(work), { startImmediately: true }), Effect.sleep(50))
        }
        yield* Effect.sleep(4000)
        return yield* Effect.forEach(policies, (policy) => policy.snapshot)
      })
    )
    test.expect(snapshots[0]!.totals.calls.success).toBeGreaterThan(200)
    test.expect(snapshots.map(({ totals }) => totals.timeouts.attempt)).toEqual([0, 0, 0])
  })
})

describeRedis("a fleet in an outage, beside the same instances alone", () => {
  for (const [outage, options] of [
    ["hangs", { circuitBreaker: {}, bulkhead: { maxConcurrent: 20 } }],
    ["hangs", { circuitBreaker: {} }],
    ["hangs", { circuitBreaker: { failurePercent: 50 } }],
    ["hangs", { circuitBreaker: { window: { calls: 20 } } }],
    ["fails", { circuitBreaker: {} }]
  ] as const) {
    for (const [instances, perSecond] of [
      [3, 20],
      [3, 100],
      [8, 50]
    ] as const) {
      const name = `${JSON.stringify(options)} on ${instances} at ${perSecond} a second`
      it(`sends no more, and has nobody wait longer, when it ${outage}: ${name}`, async (test) => {
        const world = await setUpWorld(test)
        const traffic = { instances, outage, perSecond }
        const { alone, shared } = await world.play(compare(world, { ...options, timeout: 2000 }, traffic))
        test.expect(shared.sent).toBeLessThanOrEqual(alone.sent)
        test.expect(shared.waited).toBeLessThanOrEqual(alone.waited)
        test.expect(shared.longestWait).toBeLessThanOrEqual(alone.longestWait)
        // Its rounds do end: it is not half-open for ever.
        test.expect(shared.foundOpen).toBeGreaterThan(alone.foundOpen / 4)
      })
    }
  }
})
