import { Effect, Latch } from "effect"
import { it } from "vitest"
import { coreOf, RateGate } from "../../src/internal/kit.ts"
import { counting, describeRedis, eventually, setUp, shortLease, sum, times } from "./support.ts"

const slots = (maxConcurrent: number) => ({ bulkhead: { maxConcurrent } })

describeRedis("a shared bulkhead", () => {
  it("is split equally while idle, goes where the demand is, and is never exceeded", async (test) => {
    const all = await (await setUp(test)).fleet(3, slots(12))
    const limits = () => all.map(({ limit }) => limit())
    const { seen, work } = counting()
    await eventually(() => test.expect(limits()).toEqual([4, 4, 4]))

    all[0].load(20, work)
    await eventually(() => test.expect(limits()).toEqual([10, 1, 1]))
    test.expect(all[2].callNow()).toBe("ok")

    all[1].load(40, work)
    await eventually(() => test.expect(limits().toSorted((a, b) => a - b)).toEqual([1, 5, 6]))
    all[2].load(20, work)
    await eventually(() => test.expect(limits()).toEqual([4, 4, 4]))
    await eventually(() => test.expect(seen.peak).toBe(12))
  })

  it("hands a share on only once the calls in it have ended", async (test) => {
    const { exchanges, fleet } = await setUp(test)
    const [first, second] = await fleet(2, slots(10))
    const finish = Latch.makeUnsafe()
    first.load(20, Effect.andThen(finish.await, Effect.sleep(10)))
    await eventually(() => test.expect(first.state().bulkhead.running).toBe(9))

    second.load(20)
    await eventually(() => test.expect(first.limit()).toBe(5))
    await exchanges()
    test.expect([first.state().bulkhead.running, second.limit()]).toEqual([9, 1])
    finish.openUnsafe()
    await eventually(() => test.expect(second.limit()).toBe(5))
  })

  it("takes turns when there are fewer slots than busy instances", async (test) => {
    const all = await (await setUp(test)).fleet(5, slots(2))
    const { seen, work } = counting()
    for (const instance of all) instance.load(2, work)
    await eventually(() => test.expect(all.filter(({ state }) => state().totals.calls.success < 5)).toEqual([]))
    test.expect(seen.peak).toBe(2)
  })

  it("fetches a free slot for a call on an instance that has none", async (test) => {
    const all = await (await setUp(test)).fleet(4, slots(2))
    for (const { attempt, limit } of all) {
      // A loaded machine can make one exchange too late for its call.
      await eventually(async () => {
        await eventually(() => test.expect(limit()).toBe(0))
        test.expect(await attempt(Effect.succeed("ok"))).toBe("ok")
      })
    }
  })

  it("gives a newcomer a share before its layer is built, and takes it back when it leaves", async (test) => {
    const { command, join } = await setUp(test)
    const first = await join(slots(10))
    test.expect(first.limit()).toBe(10)
    const second = await join(slots(10))
    test.expect([first.limit(), second.limit()]).toEqual([5, 5])

    await second.leave()
    test.expect(await command("ZCARD", "resilience:v1:{db}:leases")).toBe(1)
    await eventually(() => test.expect(first.limit()).toBe(10))
  })

  it("lets the lease lapse instead when an instance leaves with calls running", async (test) => {
    const { command, fleet } = await setUp(test)
    const [first, second] = await fleet(2, slots(10), shortLease)
    await eventually(() => test.expect(second.limit()).toBe(5))
    void second.attempt(Effect.never)
    await second.leave()
    test.expect(await command("ZCARD", "resilience:v1:{db}:leases")).toBe(2)
    await eventually(() => test.expect(first.limit()).toBe(10))
  })

  it("follows `reconfigure`", async (test) => {
    const all = await (await setUp(test)).fleet(2, slots(20))
    for (const { policy, run } of all) await run(policy.reconfigure(slots(4)))
    test.expect(Math.max(...all.map(({ limit }) => limit()))).toBeLessThanOrEqual(4)
    await eventually(() => test.expect(all.map(({ limit }) => limit())).toEqual([2, 2]))
    for (const { policy, run } of all) await run(policy.reconfigure(slots(60)))
    await eventually(() => test.expect(all.map(({ limit }) => limit())).toEqual([30, 30]))
  })

  it("gives the others what an adaptive limit will not use", async (test) => {
    const options = { bulkhead: { maxConcurrent: 20, adaptive: true }, timeout: 1000 }
    const { join } = await setUp(test)
    const [sick, healthy] = await Promise.all([join({ ...options, timeout: 20 }), join(options)])
    sick.load(20, Effect.never)
    healthy.load(30)
    await eventually(() => test.expect([sick.limit(), healthy.limit()]).toEqual([1, 19]))
  })
})

describeRedis("a shared rate limit", () => {
  it("lets through no more than its rate and burst, in equal parts", async (test) => {
    const all = await (await setUp(test)).fleet(3, { rateLimit: { limit: 90, burst: 30 } })
    const made = () => all.map(({ state }) => state().totals.attempts)
    const began = performance.now()
    for (const instance of all) instance.load(3, Effect.sleep(1))
    await eventually(() => test.expect(Math.min(...made())).toBeGreaterThan(70))
    test.expect(sum(made())).toBeLessThanOrEqual(30 + 0.09 * (performance.now() - began) + 2 * 3)
    test.expect(Math.max(...made()) / Math.min(...made())).toBeLessThan(1.5)
  })

  it("moves to the busy instance, and leaves an idle one its first call", async (test) => {
    const all = await (await setUp(test)).fleet(2, { rateLimit: { limit: 100 } })
    const perSecond = () => all.map(({ policy }) => Math.round(coreOf(policy)!.gate(RateGate)!.limit["share"] * 100))
    await eventually(() => test.expect(perSecond()).toEqual([50, 50]))
    const stop = all[0].load(10, Effect.sleep(1))
    await eventually(() => test.expect(perSecond()).toEqual([95, 5]))
    test.expect(all[1].callNow()).toBe("ok")
    stop()
    await eventually(() => test.expect(perSecond()).toEqual([50, 50]))
  })

  it("does not give a newcomer a burst that the fleet has spent", async (test) => {
    const { join } = await setUp(test)
    const options = { rateLimit: { limit: 20, per: "1 hour" } } as const
    const passed = ({ callNow }: { callNow: () => unknown }) => times(30, () => callNow()).filter((r) => r === "ok")
    test.expect(passed(await join(options))).toHaveLength(20)
    test.expect(passed(await join(options))).toHaveLength(1)
  })
})

describeRedis("the traffic to Redis", () => {
  it("is at most two commands an interval, however many calls are made or refused", async (test) => {
    const { command, fleet } = await setUp(test)
    const all = await fleet(3, { ...slots(2), circuitBreaker: { slowCall: 5000 }, rateLimit: { limit: 1_000_000 } })
    const began = performance.now()
    await command("CONFIG", "RESETSTAT")
    for (const instance of all) instance.load(30, Effect.sleep(1))
    await eventually(() => test.expect(all[0].state().totals.refusals.BulkheadFull).toBeGreaterThan(2000))
    const commands = Number(/cmdstat_evalsha:calls=(\d+)/.exec(await command("INFO", "commandstats"))![1])
    test.expect(commands).toBeLessThanOrEqual(3 * 2 * ((performance.now() - began) / 45 + 1))
  })
})
