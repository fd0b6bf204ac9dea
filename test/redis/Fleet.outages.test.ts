import { setTimeout as sleep } from "node:timers/promises"
import { Effect, Layer } from "effect"
import { Redis } from "effect/persistence"
import { it } from "vitest"
import { counting, describeRedis, eventually, setUp, shortLease } from "./support.ts"

const options = {
  rateLimit: { limit: 1_000_000 },
  bulkhead: { maxConcurrent: 12 },
  circuitBreaker: { window: { calls: 2 }, slowCall: 30_000 }
}
const FAILURES = "resilience_fleet_sync_failures_total"

type Rig = Awaited<ReturnType<typeof setUp>>

const outages: Record<string, { begin: (rig: Rig) => unknown; end: (rig: Rig) => unknown; lasts?: number }> = {
  "is restarted empty": { begin: ({ server }) => server.stop(), end: ({ server }) => server.start() },
  "is frozen for longer than the lease": {
    begin: ({ server }) => server.signal("SIGSTOP"),
    end: ({ server }) => server.signal("SIGCONT"),
    lasts: shortLease.lease * 0.75
  },
  "is slow": {
    begin: ({ command }) => command("CLIENT", "PAUSE", 60_000, "WRITE"),
    end: ({ command }) => command("CLIENT", "UNPAUSE")
  },
  "has become a read-only replica": {
    begin: ({ command, server }) => command("REPLICAOF", "127.0.0.1", server.port),
    end: ({ command }) => command("REPLICAOF", "NO", "ONE")
  }
}

/** An instance that notes what Redis last granted it. A share can move until the very moment that an outage begins. */
const joinNoting = async ({ join, redis }: Rig) => {
  let granted: number | undefined
  const note = (reply: unknown) => Effect.sync(() => (granted = JSON.parse(reply as string)?.slots.share ?? granted))
  const noting = Effect.map(Redis.Redis, (real) => ({
    ...real,
    eval:
      (script: never) =>
      (...params: Array<never>) =>
        Effect.tap(real.eval(script)(...params), note)
  }))
  const layer = Layer.provide(Layer.effect(Redis.Redis, noting as never), redis)
  return { ...(await join(options, { ...shortLease, redis: layer as typeof redis })), granted: () => granted }
}

describeRedis("a fleet", () => {
  for (const [name, { begin, end, lasts = 0 }] of Object.entries(outages)) {
    it(`keeps its shares, says so and rejoins when Redis ${name}`, async (test) => {
      const rig = await setUp(test)
      const all = await Promise.all([joinNoting(rig), joinNoting(rig), joinNoting(rig)])
      const allHaveMet = () =>
        test
          .expect(all.map(({ state }) => state().fleet))
          .toMatchObject(all.map(() => ({ connected: true, instances: 3 })))
      await eventually(allHaveMet)
      const [first, second, idle] = all
      const { seen, work } = counting()
      first.load(12, work)
      second.load(12, work)
      await eventually(() => test.expect([first.limit() * second.limit(), idle.limit()]).toEqual([30, 1]))

      await begin(rig)
      test.expect(idle.callNow()).toBe("ok")
      await eventually(() => test.expect(all.map(({ connected }) => connected())).toEqual([false, false, false]))
      test.expect(all.map(({ limit }) => limit())).toEqual(all.map(({ granted }) => granted()))
      test.expect(idle.callNow()).toBe("ok")
      test.expect(await idle.counter(FAILURES)).toBeGreaterThan(0)
      await sleep(lasts)

      await end(rig)
      idle.load(12, work)
      await eventually(() => test.expect(all.map(({ limit }) => limit())).toEqual([4, 4, 4]))
      await eventually(() => {
        allHaveMet()
        test.expect(idle.logs.at(-1)).toBe('Fleet of "db": Redis answers again')
      })
      test.expect(seen.peak).toBeLessThanOrEqual(12)
      // A loaded machine can add an outage of its own. Each is logged once.
      idle.logs.forEach((line, index) => test.expect(line).toContain(index % 2 ? "answers again" : "cannot reach"))
    })
  }

  it("holds its ceiling through flushes of the data and of the scripts", async (test) => {
    const { command, exchanges, fleet } = await setUp(test)
    const all = await fleet(3, options)
    const { seen, work } = counting()
    for (const instance of all) instance.load(12, work)
    for (let flush = 0; flush < 3; flush++) {
      await command("FLUSHALL")
      await command("SCRIPT", "FLUSH")
      await eventually(async () => test.expect(await command("ZCARD", "resilience:v1:{db}:leases")).toBe(3))
      await exchanges()
    }
    await eventually(() => test.expect(all.map((i) => i.connected() && i.limit())).toEqual([4, 4, 4]))
    await eventually(() => test.expect(seen.peak).toBe(12))
    test.expect(await all[0].counter(FAILURES)).toBe(0)
  })

  it("starts while Redis is down, on its guess at a share, and joins later", async (test) => {
    const { join, server } = await setUp(test, { down: true })
    const all = await Promise.all([join(options), join(options, { expectedInstances: 4 })])
    test.expect(all.map((i) => [i.connected(), i.limit(), i.callNow()])).toEqual([
      [false, 12, "ok"],
      [false, 3, "ok"]
    ])
    await server.start()
    await eventually(() => test.expect(all.map((i) => i.connected() && i.limit())).toEqual([6, 6]))
  })

  it("starts and stops while Redis is frozen, with its own breaker at work", async (test) => {
    const { join, server } = await setUp(test)
    const earlier = await join(options, shortLease)
    server.signal("SIGSTOP")
    const [later] = await Promise.all([join(options, shortLease), earlier.leave()])
    const down = Effect.fail("down")
    test.expect([down, down, down].map(later.callNow)).toEqual(["down", "down", "CircuitOpen"])
    await later.leave()
  })

  it("reports unreadable state, and carries on", async (test) => {
    const { command, join } = await setUp(test)
    const instance = await join(options)
    await command("SET", "resilience:v1:{db}:state", "not a hash")
    await eventually(async () => test.expect(await instance.counter("resilience_fleet_unreadable_total")).toBe(1))
    test.expect(instance.callNow()).toBe("ok")
    await eventually(() => test.expect(instance.connected()).toBe(true))
    test.expect(instance.logs).toEqual(['Fleet of "db": its state in Redis was unreadable, and is being rebuilt'])
  })
})
