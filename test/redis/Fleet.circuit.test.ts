import { setTimeout as sleep } from "node:timers/promises"
import { Effect, Latch } from "effect"
import { it } from "vitest"
import { Tenant } from "../../src/index.ts"
import { outcome } from "../support.ts"
import { describeRedis, eventually, setUp, shortLease, sum, times } from "./support.ts"

const down = Effect.fail("down")
const breaker = (openFor: number, more = {}) => ({ circuitBreaker: { window: { calls: 2 }, openFor, ...more } })
const trip = (...instances: ReadonlyArray<{ callNow: (work: typeof down) => unknown }>) =>
  instances.forEach(({ callNow }) => times(2, () => callNow(down)))
const circuits = (all: ReadonlyArray<{ circuit: () => string }>) => new Set(all.map(({ circuit }) => circuit()))

describeRedis("a shared breaker", () => {
  it("opens everywhere at a quorum and not before, and a new instance starts open", async (test) => {
    const { exchanges, fleet, join } = await setUp(test)
    const [first, second, third, ...rest] = await fleet(5, breaker(60_000))
    trip(first, second)
    await exchanges()
    test.expect(circuits([third, ...rest])).toEqual(new Set(["Closed"]))

    trip(third)
    await eventually(() => test.expect(rest.map(({ callNow }) => callNow())).toEqual(["CircuitOpen", "CircuitOpen"]))
    test.expect(rest[0]!.state().circuitBreaker.byFleet).toBe(true)
    test.expect(rest[0]!.state().circuitBreaker.retryAfterMillis).toBeGreaterThan(30_000)
    test.expect(first.state().circuitBreaker.byFleet).toBe(false)
    test.expect((await join(breaker(60_000))).callNow()).toBe("CircuitOpen")
  })

  for (const circuitBreaker of [{}, { failurePercent: 50 }, { slowCall: 60_000 }]) {
    it(`opens and closes everywhere with ${JSON.stringify(circuitBreaker)}, beside one with a window`, async (test) => {
      const { fleet, join } = await setUp(test)
      const [first, second, idle] = await fleet(3, { circuitBreaker })
      const classic = await join({ circuitBreaker: { window: { calls: 50 } } })
      const stops = [first, second].map(({ load }) => load(2, Effect.delay(down, 1)))
      await eventually(() =>
        test.expect([idle, classic].map(({ callNow }) => callNow(down))).toEqual(["CircuitOpen", "CircuitOpen"])
      )
      for (const stop of stops) stop()
      first.load(2)
      await eventually(() => test.expect(circuits([first, second, idle, classic])).toEqual(new Set(["Closed"])))
    })
  }

  it("serves a tenant whose calls succeed, where the failures that opened it were never seen", async (test) => {
    const [first, second, third] = await (await setUp(test)).fleet(3, breaker(60_000))
    trip(first, second)
    await eventually(() => test.expect(third.circuit()).toBe("Open"))
    const callAs = (tenant: string, work: Effect.Effect<unknown, unknown>) =>
      Effect.runSync(outcome(Tenant.with(third.policy.protect(work), tenant)))
    test.expect(times(4, () => callAs("busy", down))).toEqual(["down", "down", "CircuitOpen", "CircuitOpen"])
    test.expect(new Set(times(50, () => callAs("quiet", Effect.succeed("ok"))))).toEqual(new Set(["ok"]))
    const inAnOutage = times(50, (index) => callAs(`tenant-${index}`, down))
    test.expect(inAnOutage.filter((each) => each === "down")).toHaveLength(10)
    test.expect(third.circuit()).toBe("Open")
  })

  it("is never opened by one instance, whatever the quorum", async (test) => {
    const [sick, healthy] = await (await setUp(test)).fleet(2, breaker(50), { quorumPercent: 1 })
    sick.load(1, down)
    await eventually(() => test.expect(sick.state().totals.transitions.Open).toBeGreaterThan(8))
    test.expect(healthy.state().totals.transitions.Open).toBe(0)
  })

  it("does not count an instance that tripped long ago and has been quiet since", async (test) => {
    const { exchanges, fleet } = await setUp(test)
    const [quiet, sick, healthy] = await fleet(3, breaker(200, { trialTimeout: 200 }))
    trip(quiet)
    await sleep(450)
    await exchanges()
    trip(sick)
    await exchanges()
    test.expect(healthy.state().totals.transitions.Open).toBe(0)
  })

  it("runs one round of trials for the whole fleet, and then closes everywhere", async (test) => {
    const { exchanges, fleet } = await setUp(test)
    const all = await fleet(4, breaker(500, { trialCalls: 3, trialTimeout: 60_000 }))
    trip(all[0], all[1])
    await eventually(() => test.expect(all.filter(({ circuit }) => circuit() === "Closed")).toEqual([]))
    await exchanges()
    const finish = Latch.makeUnsafe()
    const running = () => sum(all.map(({ state }) => state().inFlight))
    for (const instance of all) instance.load(5, Effect.andThen(finish.await, Effect.sleep(10)))
    await eventually(() => test.expect(running()).toBe(3))
    await exchanges()
    test.expect(running()).toBe(3)
    finish.openUnsafe()
    await eventually(() => test.expect(circuits(all)).toEqual(new Set(["Closed"])))
  })

  it("stays open for longer after failed trials", async (test) => {
    const options = { circuitBreaker: { window: { calls: 2 }, trialCalls: 2, openFor: { base: 600, max: 60_000 } } }
    const [first, second, third] = await (await setUp(test)).fleet(3, options)
    first.load(1, down)
    second.load(1, down)
    await eventually(() => test.expect(third.state().circuitBreaker.retryAfterMillis).toBeGreaterThan(600))
    test.expect(third.state().totals.transitions.Closed).toBe(0)
  })

  for (const [sickness, work] of [
    ["fails", down],
    ["hangs", Effect.never]
  ] as const) {
    it(`closes for the healthy although one instance ${sickness} in every trial`, async (test) => {
      const options = breaker(300, { trialCalls: 1, trialTimeout: 1000 })
      const { exchanges, fleet } = await setUp(test)
      const [sick, healthy] = await fleet(2, options)
      trip(sick, healthy)
      await exchanges()
      sick.load(10, work)
      await eventually(() => test.expect(sick.state().totals.attempts).toBeGreaterThan(2))
      healthy.load(1)
      await eventually(() => test.expect(healthy.state().totals.calls.success).toBeGreaterThan(20))
      test.expect(healthy.circuit()).toBe("Closed")
    })
  }

  it("runs its own trials when Redis goes away while the fleet is open", async (test) => {
    const { fleet, server } = await setUp(test)
    const [first, second, third] = await fleet(3, breaker(1000), shortLease)
    trip(first, second)
    await eventually(() => test.expect(third.circuit()).not.toBe("Closed"))
    await server.stop()
    third.load(1)
    await eventually(() => test.expect(third.circuit()).toBe("Closed"))
  })

  it("does not take a flush for a recovery", async (test) => {
    const { command, fleet, join } = await setUp(test)
    const all = await fleet(3, breaker(60_000))
    trip(all[0], all[1])
    await eventually(() => test.expect(all[2].circuit()).toBe("Open"))
    await command("FLUSHALL")
    const newcomer = await join(breaker(60_000))
    await eventually(() => test.expect(newcomer.circuit()).toBe("Open"))
    test.expect(all.map(({ state }) => state().totals.transitions.Closed)).toEqual([0, 0, 0])
  })
})

describeRedis("an operator's order", () => {
  it("reaches everyone, outlives a flush and its giver, and ends with a reset anywhere", async (test) => {
    const { command, fleet, join } = await setUp(test)
    const [operator, ...rest] = await fleet(3, breaker(100))
    await operator.run(operator.policy.circuit.forceOpen)
    await operator.leave()
    await eventually(() => test.expect(circuits(rest)).toEqual(new Set(["Open"])))
    await eventually(() => test.expect(rest.map(({ state }) => state().fleet!.instances)).toEqual([2, 2]))

    await command("FLUSHALL")
    await eventually(async () => test.expect(await command("EXISTS", "resilience:v1:{db}:order")).toBe(1))
    const newcomer = await join(breaker(100))
    test.expect(newcomer.state().circuitBreaker).toMatchObject({ state: "Open", forced: true, byFleet: true })

    await newcomer.run(newcomer.policy.circuit.reset)
    await eventually(() => test.expect(rest.map(({ callNow }) => callNow())).toEqual(["ok", "ok"]))
  })

  it("closes a circuit that the fleet has opened", async (test) => {
    const { exchanges, fleet } = await setUp(test)
    const all = await fleet(3, breaker(60_000))
    for (const order of ["reset", "forceClosed"] as const) {
      trip(all[0], all[1])
      await eventually(() => test.expect(all[2].circuit()).toBe("Open"))
      await all[2].run(all[2].policy.circuit[order])
      await eventually(() => test.expect(circuits(all)).toEqual(new Set(["Closed"])))
      await exchanges()
    }
    trip(...all)
    test.expect(circuits(all)).toEqual(new Set(["Closed"]))
  })

  it("applies at once while Redis is down, and the latest wins when it is back", async (test) => {
    const { fleet, server } = await setUp(test)
    const all = await fleet(3, breaker(100), shortLease)
    await server.stop()
    await all[0].run(all[0].policy.circuit.forceClosed)
    // Each instance dates its order by its last reading of Redis's clock, which a loaded machine makes late.
    await sleep(2000)
    await all[1].run(all[1].policy.circuit.forceOpen)
    test.expect(all.map(({ circuit }) => circuit())).toEqual(["Closed", "Open", "Closed"])
    await server.start()
    await eventually(() => test.expect(circuits(all)).toEqual(new Set(["Open"])))
  })
})
