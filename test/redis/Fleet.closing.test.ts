import { Effect, Exit, Scope } from "effect"
import { it } from "vitest"
import { Resilience } from "../../src/promise/index.ts"
import { counting, describeRedis, setUp, times } from "./support.ts"
import { setUpWorld, type Shared } from "./virtual.ts"

const options = { bulkhead: { maxConcurrent: 8 } }

describeRedis("an instance that closes with a backlog", () => {
  it("starts no more of it, so the fleet keeps its ceiling", async (test) => {
    const { join, play } = await setUpWorld(test)
    const { seen, work } = counting(500)
    const consume = (policy: Shared) =>
      Effect.replicateEffect(Effect.forkScoped(policy.protect(work, { wait: true })), 250)
    const scope = await play(Effect.flatMap(Effect.scope, Scope.fork))
    const [closing, staying] = [await play(Scope.provide(join(options), scope)), await play(join(options))]
    const backlog = await play(Effect.tap(consume(closing), consume(staying)))
    await play(Effect.all([Effect.sleep(3000), Scope.close(scope, Exit.void), Effect.sleep(10_000)]))
    test.expect([seen.peak, seen.running]).toEqual([8, 8])
    test.expect(backlog.filter((call) => call.pollUnsafe() === undefined)).toHaveLength(0)
  })

  it("gives its shares back at once, if it is a Resilience with no call running", async (test) => {
    const { command, redis } = await setUp(test)
    const { close, policies } = await Resilience.make(
      { db: { circuitBreaker: {}, ...options } },
      { fleet: { policies: ["db"], redis, prefix: "shop", expectedInstances: 1, lease: 180_000 }, log: () => {} }
    )
    await policies.db.circuit.forceOpen()
    const backlog = Promise.allSettled(times(3, () => policies.db.run(() => "ran", { wait: true })))
    await close()
    test.expect(await command("ZCARD", "shop:v1:{db}:leases")).toBe(0)
    test.expect((await backlog).map(({ status }) => status)).toEqual(times(3, () => "rejected"))
  })
})
