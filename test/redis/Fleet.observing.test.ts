// A fleet whose policies only observe, in virtual time.
import { Effect, Fiber } from "effect"
import { it } from "vitest"
import { outcome } from "../support.ts"
import { describeRedis, sum } from "./support.ts"
import { circuitsOf, setUpWorld, type Shared } from "./virtual.ts"

const observeOnly = true

/** Gives each policy a call every 20 ms for this long, and returns the different ways in which they ended. */
const offer = (policies: ReadonlyArray<Shared>, millis: number, work: Effect.Effect<string, string>) =>
  Effect.gen(function* () {
    const calls = []
    for (let time = 0; time < millis; time += 20) {
      for (const policy of policies) calls.push(yield* Effect.forkChild(outcome(policy.protect(work))))
      yield* Effect.sleep(20)
    }
    const results = yield* Fiber.joinAll(calls)
    return { results, kinds: [...new Set(results)] }
  })

const snapshotsOf = (policies: ReadonlyArray<Shared>) => policies.map((policy) => Effect.runSync(policy.snapshot))
const answer = Effect.delay(Effect.succeed("ok"), 200)

describeRedis("a fleet that only observes", () => {
  for (const [error, options] of [
    ["BulkheadFull", { bulkhead: { maxConcurrent: 15 } }],
    ["RateLimited", { rateLimit: { limit: 75 } }]
  ] as const) {
    it(`counts each ${error} of one that acts, and refuses none until a reload`, async (test) => {
      const world = await setUpWorld(test)
      const fleet = await world.play(world.fleet(3, { ...options, observeOnly }))
      const counted = () => sum(snapshotsOf(fleet).map(({ totals }) => totals.wouldRefuse[error]))
      await world.play(offer(fleet, 3000, answer))
      const before = counted()
      test.expect((await world.play(offer(fleet, 10_000, answer))).kinds).toEqual(["ok"])
      const would = counted() - before

      await world.play(Effect.forEach(fleet, (policy) => policy.reconfigure({ observeOnly: false })))
      const { results } = await world.play(offer(fleet, 10_000, answer))
      const refused = results.filter((result) => result === error).length
      test.expect(refused).toBeGreaterThan(600)
      test.expect(Math.abs(would / refused - 1)).toBeLessThan(0.02)
    })
  }

  it("opens and closes its shared circuit, and refuses only on an order", async (test) => {
    const world = await setUpWorld(test)
    const fleet = await world.play(world.fleet(3, { circuitBreaker: {}, observeOnly }))
    const [first, second, idle] = fleet as [Shared, Shared, Shared]
    test.expect((await world.play(offer([first, second], 3000, Effect.fail("down")))).kinds).toEqual(["down"])
    test.expect(circuitsOf([idle])[0]).toMatchObject({ byFleet: true })
    test.expect((await world.play(offer(fleet, 15_000, answer))).kinds).toEqual(["ok"])
    test.expect(circuitsOf(fleet).map(({ state }) => state)).toEqual(["Closed", "Closed", "Closed"])
    await world.play(Effect.andThen(first.circuit.forceOpen, Effect.sleep(1000)))
    test.expect((await world.play(offer(fleet, 100, answer))).kinds).toEqual(["CircuitOpen"])
  })

  it("lets the one instance that acts meet the circuit that all would have shared", async (test) => {
    const world = await setUpWorld(test)
    const observing = await world.play(world.fleet(2, { circuitBreaker: {}, observeOnly }))
    const acting = await world.play(world.join({ circuitBreaker: {} }))
    await world.play(offer(observing, 1500, Effect.fail("down")))
    test.expect((await world.play(offer([acting], 20, answer))).kinds).toEqual(["CircuitOpen"])
  })
})
