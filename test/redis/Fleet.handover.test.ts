// What a rate limit has spent and saved, as instances come and go and as shares move. In virtual time.
import { Effect, Exit, Scope } from "effect"
import { it, type TestContext } from "vitest"
import type { Policy } from "../../src/index.ts"
import { outcome } from "../support.ts"
import { describeRedis } from "./support.ts"
import { setUpWorld } from "./virtual.ts"

const setUp = async (test: TestContext, options: Policy.Options, call?: { cost: number }) => {
  const world = await setUpWorld(test)
  const wait = (millis: number) => world.play(Effect.sleep(millis))
  const join = async () => {
    const scope = await world.play(Effect.flatMap(Effect.scope, Scope.fork))
    const policy = await world.play(Scope.provide(world.join(options), scope))
    await wait(2000)
    const once = outcome(policy.protect(Effect.succeed("ok"), call as never))
    return {
      policy,
      leave: () => world.play(Scope.close(scope, Exit.void)),
      /** How many of these calls, all made at once, get through. */
      passes: async (calls: number) =>
        (await world.play(Effect.replicateEffect(once, calls, { concurrency: "unbounded" }))).filter(
          (result) => result === "ok"
        ).length
    }
  }
  return { ...world, join, wait }
}

const HOUR = 3_600_000
const DAY = 24 * HOUR

describeRedis("a quota", () => {
  for (const [name, options, call] of [
    ["of calls", { rateLimit: { limit: 100, per: HOUR } }],
    ["of costs", { rateLimit: { limit: 10_000, maxCost: 1000, per: HOUR } }, { cost: 10 }],
    ["with a burst", { rateLimit: { limit: 100, burst: 100, per: HOUR } }]
  ] as const) {
    it(`${name} gives the next instance what the last one left, no more and no less`, async (test) => {
      const { join, wait } = await setUp(test, options, call)
      const old = await join()
      test.expect(await old.passes(60)).toBe(60)
      const next = await join()
      await old.leave()
      await wait(1000)
      const passed = await next.passes(100)
      test.expect(passed).toBeGreaterThanOrEqual(39)
      test.expect(passed).toBeLessThanOrEqual(41)
    })

    it(`${name} that is unused can be used at once by a newcomer`, async (test) => {
      const { join } = await setUp(test, options, call)
      await join()
      test.expect(await (await join()).passes(45)).toBe(45)
    })
  }

  for (const [name, options, call] of [
    ["for an hour", { rateLimit: { limit: 300, per: HOUR } }],
    ["for a day", { rateLimit: { limit: 300, per: DAY } }],
    ["of costs", { rateLimit: { limit: 10_000, maxCost: 3000, per: DAY } }, { cost: 10 }],
    ["with a burst", { rateLimit: { limit: 300, burst: 300, per: DAY } }]
  ] as const) {
    for (const together of [1, 130]) {
      it(`${name} leaves an instance what idle ones have not used, ${together} at a time`, async (test) => {
        const { join, wait } = await setUp(test, options, call)
        const [first, second, busy] = [await join(), await join(), await join()]
        test.expect([await first.passes(20), await second.passes(20)]).toEqual([20, 20])
        await wait(2000)
        let passed = 0
        for (let made = together; made <= 390; made += together) {
          passed += await busy.passes(together)
          // An idle instance keeps up to a tenth of an equal share.
          test.expect(passed).toBeGreaterThanOrEqual(Math.min(made, 240))
          await wait(100)
        }
        test.expect(passed).toBeLessThanOrEqual(260)
      })
    }
  }

  it("keeps no call waiting that follows an instance's own burst, or that finds it all spent", async (test) => {
    const { join, time, wait } = await setUp(test, { rateLimit: { limit: 3000, per: 600_000 } })
    const [first, second] = [await join(), await join()]
    test.expect(await first.passes(1500)).toBe(1500)
    await wait(30_000)
    const afterBurst = time.now
    test.expect([await first.passes(1), time.now]).toEqual([1, afterBurst])

    await second.passes(1500)
    await wait(30_000)
    await second.passes(1500)
    const whenSpent = time.now
    test.expect([await second.passes(1), time.now]).toEqual([0, whenSpent])
  })

  it("counts the calls of an instance that died, until their window has passed", async (test) => {
    const { join, network, stored, wait } = await setUp(test, { rateLimit: { limit: 100, per: 32_000 } })
    const [dying, other] = [await join(), await join()]
    test.expect(await dying.passes(40)).toBe(40)
    await wait(500)
    network.cutOff.add(dying.policy)
    await wait(6000)
    test.expect(await other.passes(100)).toBe(60)
    await wait(36_000)
    test.expect(await stored()).not.toHaveProperty("left")
    test.expect(await other.passes(100)).toBe(100)
  })

  it("counts them once, however often it is cut off and returns", async (test) => {
    const { join, network, wait } = await setUp(test, { rateLimit: { limit: 100, per: HOUR } })
    const [flaky, other] = [await join(), await join()]
    test.expect(await flaky.passes(30)).toBe(30)
    for (let times = 0; times < 3; times++) {
      await wait(1000)
      network.cutOff.add(flaky.policy)
      await wait(6000)
      network.cutOff.clear()
    }
    await wait(2000)
    test.expect(await other.passes(50)).toBe(50)
  })

  it("moves a bucket's saved tokens to the instance that needs them", async (test) => {
    const { join } = await setUp(test, { rateLimit: { limit: 100, burst: 100, per: HOUR } })
    const [first] = [await join(), await join(), await join(), await join()]
    test.expect(await first!.passes(70)).toBe(70)
  })
})
