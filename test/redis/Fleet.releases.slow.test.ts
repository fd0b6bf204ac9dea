// An earlier release and this one in one fleet, as during a deployment or a rollback.
import { Effect, Exit, Scope } from "effect"
import { it, type TestContext } from "vitest"
import { importCommit, lacksHistory, RELEASES } from "../releases.ts"
import { counting, describeRedis, sum, times } from "./support.ts"
import { circuitsOf, keepBusy, limitsOf, setUpWorld } from "./virtual.ts"

const options = {
  bulkhead: { maxConcurrent: 24 },
  rateLimit: { limit: 100_000, burst: 10_000 },
  circuitBreaker: { window: { calls: 4 } }
}

const importRelease = (test: TestContext, commit: string) => {
  test.skip(lacksHistory, "the git history is missing")
  return importCommit(commit)
}

const fleetWith = (commit: string) => async (test: TestContext) => {
  const earlier = await importRelease(test, commit)
  const world = await setUpWorld(test)
  const old = await world.play(world.fleet(2, options, earlier))
  const recent = await world.play(Effect.tap(world.fleet(2, options), Effect.sleep(1000)))
  const all = [...old, ...recent]
  const after = (millis: number, effect: Effect.Effect<unknown, unknown, Scope.Scope> = Effect.void) =>
    world.play(Effect.andThen(effect, Effect.sleep(millis)))
  const states = () => circuitsOf(all).map(({ state }) => state)
  test.onTestFinished(() => test.expect(world.logs.filter((line) => line.includes("unreadable"))).toEqual([]))
  return { ...world, old, recent, all, after, states }
}

describeRedis.each(Object.entries(RELEASES))("a fleet with release %s in it", (_, commit) => {
  const mixedFleet = fleetWith(commit)

  it("moves slots between the releases, within the ceiling, and through a flush", async (test) => {
    const { after, all, flush, old, recent } = await mixedFleet(test)
    const { seen, work } = counting(50)
    test.expect(limitsOf(all)).toEqual([6, 6, 6, 6])
    await after(3000, keepBusy(old[0]!, 40, work))
    test.expect(limitsOf(all)).toEqual([21, 1, 1, 1])
    await after(4000, keepBusy(recent[0]!, 40, work))
    test.expect(limitsOf(all)).toEqual([11, 1, 11, 1])
    await flush()
    await after(
      4000,
      Effect.forEach(all, (policy) => keepBusy(policy, 20, work))
    )
    test.expect(limitsOf(all)).toEqual([6, 6, 6, 6])
    test.expect(seen.peak).toBe(24)
  })

  it("shares one rate", async (test) => {
    const { after, all } = await mixedFleet(test)
    await after(
      2000,
      Effect.forEach(all, (policy) =>
        Effect.andThen(policy.reconfigure({ rateLimit: { limit: 80, burst: 8 } }), keepBusy(policy, 5, Effect.sleep(5)))
      )
    )
    const made = () => all.map(({ snapshot }) => Effect.runSync(snapshot).totals.attempts)
    const before = made()
    await after(5000)
    const each = made().map((count, index) => count - before[index]!)
    test.expect(sum(each)).toBeLessThanOrEqual(8 + 400)
    test.expect(Math.min(...each)).toBeGreaterThan(90)
  })

  it("opens at a quorum of both, and closes after their trials", async (test) => {
    const { after, old, recent, states } = await mixedFleet(test)
    let isDown = true
    const work = Effect.suspend(() => (isDown ? Effect.fail("down") : Effect.sleep(20)))
    await after(
      800,
      Effect.forEach([old[0]!, recent[0]!], (policy) => keepBusy(policy, 1, work))
    )
    test.expect(states()).toEqual(times(4, () => "Open"))
    isDown = false
    await after(4000)
    test.expect(states()).toEqual(times(4, () => "Closed"))
  })

  it("carries orders both ways, and ends one on 0.1.0 too, even after a flush", async (test) => {
    const { after, all, flush, join, old, play, recent, states } = await mixedFleet(test)
    await after(600, old[0]!.circuit.forceOpen)
    test.expect(states()).toEqual(times(4, () => "Open"))
    await after(600, recent[0]!.circuit.reset)
    test.expect(states()).toEqual(times(4, () => "Closed"))

    await after(600, recent[0]!.circuit.force({ state: "Open", for: "20 seconds", reason: "migration" }))
    // Either release can be the first to store the order again.
    for (let flushes = 0; flushes < 6; flushes++) await flush().then(() => after(1100))
    test.expect(states()).toEqual(times(4, () => "Open"))
    test.expect(circuitsOf([await play(join(options))])[0]!.order).toMatchObject({ reason: "migration" })
    await after(14_000)
    test.expect(circuitsOf(all)).toMatchObject(times(4, () => ({ state: "Closed", forced: false })))
    await after(600, old[0]!.circuit.forceClosed)
    test.expect(circuitsOf(all).map(({ forced }) => forced)).toEqual(times(4, () => true))
  })
})

describeRedis("a fleet with release 0.1.0 in it", () => {
  const mixedFleet = fleetWith(RELEASES["0.1.0"])

  it("keeps its shares without Redis, since 0.1.0 would not shrink", async (test) => {
    const { after, all, network, old } = await mixedFleet(test)
    await after(3000, keepBusy(old[0]!, 40))
    network.isUp = false
    await after(20_000)
    test.expect(limitsOf(all)).toEqual([21, 1, 1, 1])
  })

  it("forgets the usage of an instance that 0.1.0 removed", async (test) => {
    const earlier = await importRelease(test, RELEASES["0.1.0"])
    const { join, play, stored } = await setUpWorld(test)
    const scope = Scope.makeUnsafe()
    await play(join(options, earlier))
    const leaver = await play(Scope.provide(join(options), scope))
    await play(Effect.andThen(keepBusy(leaver, 5, Effect.never), Effect.sleep(2000)))
    await play(Effect.andThen(Scope.close(scope, Exit.void), Effect.sleep(6000)))
    test.expect((await stored()).usage).toMatchObject({ members: 1, slots: 5 })
    await play(Effect.andThen(join(options), Effect.sleep(1000)))
    test.expect((await stored()).usage).toMatchObject({ members: 1, slots: 0 })
  })
})
