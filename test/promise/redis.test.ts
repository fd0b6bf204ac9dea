// What instances that use promises share through a real Redis.
import { Layer, Metric } from "effect"
import { RateLimiter } from "effect/persistence"
import { expect, it } from "vitest"
import { NodeIngress } from "../../src/node/index.ts"
import { redis } from "../../src/node/redis.ts"
import { Resilience } from "../../src/promise/index.ts"
import { listen } from "../node/guard/frameworks.ts"
import { describeRedis, eventually, setUp } from "../redis/support.ts"

const ownMetrics = () => Layer.succeed(Metric.MetricRegistry, new Map())

describeRedis("two instances", { concurrent: false }, () => {
  it("share an order to a circuit", async (test) => {
    const { url } = (await setUp(test)).server
    const fleet = {
      policies: ["stock"],
      redis: redis({ url }),
      prefix: "shop",
      expectedInstances: 2,
      interval: 50,
      lease: 60_000
    } as const
    const make = () =>
      Resilience.make({ stock: { circuitBreaker: {} } }, { fleet, provide: ownMetrics(), log: () => {} })
    const [one, other] = await Promise.all([make(), make()])
    for (const { close } of [one, other]) test.onTestFinished(close)
    await one.policies.stock.circuit.forceOpen()
    await eventually(() => expect(other.policies.stock.run(() => 1)).rejects.toMatchObject({ _tag: "CircuitOpen" }))
  })

  it("share a quota", async (test) => {
    const { url } = (await setUp(test)).server
    const provide = RateLimiter.layer.pipe(Layer.provide(RateLimiter.layerStoreRedis()), Layer.provide(redis({ url })))
    const serve = async () => {
      const resilience = await Resilience.make({}, { provide })
      test.onTestFinished(resilience.close)
      const quota = { limiter: RateLimiter.RateLimiter, limit: 1, per: "1 hour" } as const
      return listen(
        NodeIngress.guard(resilience, (_, response) => response.end(), { tenant: () => "a", quota, drain: 0 })
      )
    }
    const [one, other] = [await serve(), await serve()]
    await eventually(async () => expect((await one.send()).status).toBe(429))
    // A request for which the store is slow goes through uncounted, with no such header.
    const firstCounted = await eventually(async () => {
      const answer = await other.send()
      expect(answer.headers.ratelimit).toBeDefined()
      return answer
    })
    expect([firstCounted.status, firstCounted.headers.ratelimit]).toEqual([429, expect.stringMatching(/;r=0;/)])
  })
})
