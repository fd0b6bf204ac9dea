// The script by itself, one command at a time, so that the order of events is exact.
import { mkdtempSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { Effect, Exit, Random, Scope } from "effect"
import { it, type TestContext } from "vitest"
import { freePort } from "../../examples/fleet/RedisServer.ts"
import { connect } from "../../src/redis/internal/connection.ts"
import { type CircuitReport, keysOf, type Request } from "../../src/redis/internal/protocol.ts"
import { describeRedis, setUp, sum, times } from "./support.ts"

const [STATE, LEASES, ORDER] = keysOf("resilience", "db") as [string, string, string]

const circuit: CircuitReport = {
  order: { at: 0, mode: "Reset" },
  round: 0,
  tripped: false,
  wantsTrials: false,
  results: { calls: 0, failures: 0, slow: 0 },
  quorumPercent: 50,
  trialCalls: 4,
  fewestTrials: 4,
  judgesEarly: false,
  hasSlowCall: false,
  trialTimeout: 60_000,
  failurePercent: 50,
  slowPercent: 50,
  openBase: 1000,
  openMax: 15_000
}

const slots = (ceiling: number, wants: number, share = 0) => ({
  slots: { ceiling, wants, share, holds: share, uses: 0 }
})

const open = async (test: TestContext) => {
  const rig = await setUp(test)
  const scope = Scope.makeUnsafe()
  test.onTestFinished(() => Effect.runPromise(Scope.close(scope, Exit.void)))
  const send = await Effect.runPromise(Scope.provide(connect(rig.redis), scope))
  let sequence = 100
  const exchange = (id: string, request: Partial<Request>, policy = "db") => {
    const base = {
      id,
      sequence: ++sequence,
      interval: 0,
      lease: 60_000,
      stateCreatedAt: 0,
      instances: 1,
      leaving: false,
      attempts: 0,
      ceilings: {}
    }
    return Effect.runPromise(send(keysOf("resilience", policy), { ...base, ...request }))
  }
  return { ...rig, exchange }
}

describeRedis("the script", () => {
  it("never grants more than the ceiling, and converges on max-min fair shares", async (test) => {
    const { exchange } = await open(test)
    const chances = Effect.runSync(Random.withSeed(Effect.all(times(2000, () => Random.next)), "shares"))
    const below = (bound: number) => Math.floor(chances.pop()! * bound)
    for (let trial = 0; trial < 12; trial++) {
      const ceiling = 1 + below(trial % 2 ? 12 : 200)
      const shares = times(1 + below(8), () => 0)
      for (let phase = 0; phase < 2; phase++) {
        const wants = shares.map(() => (below(3) === 0 ? 0 : below(ceiling + 1)))
        for (let step = 0; step < 6 * shares.length; step++) {
          const index = step % shares.length
          const reply = await exchange(`m${index}`, slots(ceiling, wants[index]!, shares[index]), `trial${trial}`)
          shares[index] = reply.slots!.share
          test.expect(sum(shares)).toBeLessThanOrEqual(ceiling)
        }
        const story = JSON.stringify({ ceiling, wants, shares })
        for (const share of shares.filter((share, index) => share < wants[index]!)) {
          test.expect(share, story).toBeGreaterThanOrEqual(Math.max(...shares) - 1)
          test.expect(sum(shares), story).toBe(ceiling)
        }
      }
    }
  })

  it("does the same work for one exchange among 1,000 instances as among 3", async (test) => {
    const { command, exchange } = await open(test)
    const work = async (size: number) => {
      await Promise.all(times(size, (index) => exchange(`m${index}`, { ...slots(5000, 9), circuit }, `of${size}`)))
      await command("CONFIG", "RESETSTAT")
      test.expect((await exchange("m0", { ...slots(5000, 9), circuit }, `of${size}`)).instances).toBe(size)
      const stats = await command("INFO", "commandstats")
      return [...stats.matchAll(/cmdstat_(?!client|hello|config)(\w+):calls=(\d+)/g)].map(([line]) => line).toSorted()
    }
    const small = await work(3)
    test.expect(small).toContain("cmdstat_evalsha:calls=1")
    test.expect(await work(1000)).toEqual(small)
  })

  it("ends a round early only for a member that judges early, beside one that waits for every trial", async (test) => {
    const { exchange } = await open(test)
    const early = { judgesEarly: true, failurePercent: 100 }
    const isOpenAfter = async (policy: string, ...reports: ReadonlyArray<Partial<CircuitReport>>) => {
      let news = (await exchange("a", { circuit }, policy)).circuit!
      for (const [index, report] of [{ tripped: true }, { tripped: true }, ...reports].entries()) {
        const request = { circuit: { ...circuit, round: news.round, ...report } }
        news = (await exchange(index % 2 ? "b" : "a", request, policy)).circuit!
      }
      return news.open
    }
    const good = { results: { calls: 1, failures: 0, slow: 0 } }
    const bad = { results: { calls: 2, failures: 2, slow: 0 } }
    test.expect(await isOpenAfter("waits", good)).toBe(true)
    test.expect(await isOpenAfter("undecided", { ...early, ...bad })).toBe(true)
    test.expect(await isOpenAfter("mayBeSlow", { ...early, ...good, hasSlowCall: true })).toBe(true)
    test.expect(await isOpenAfter("mixed", bad, { ...early, ...good })).toBe(false)
  })

  it("ignores a command that arrives after a later one", async (test) => {
    const { exchange } = await open(test)
    await exchange("a", { ...slots(10, 10), sequence: 2 })
    await test.expect(exchange("a", { ...slots(10, 0), sequence: 1, leaving: true })).rejects.toThrow()
    test.expect(await exchange("b", slots(10, 10))).toMatchObject({ instances: 2, slots: { share: 0, fair: 5 } })
  })

  it("takes nothing from the others for an instance that returns with a lapsed share", async (test) => {
    const { exchange } = await open(test)
    await exchange("a", slots(10, 10))
    test.expect((await exchange("back", slots(10, 10, 10))).slots!.share).toBe(0)
    test.expect((await exchange("a", slots(10, 10, 10))).slots!.share).toBe(5)
  })

  it("moves no share after a flush until all who held one are back", async (test) => {
    const { exchange } = await open(test)
    const veteran = { stateCreatedAt: 1, instances: 2 }
    test.expect(await exchange("a", { ...slots(10, 10, 3), ...veteran })).toMatchObject({ rebuilding: true })
    test.expect(await exchange("new", slots(10, 10))).toMatchObject({ rebuilding: true, slots: { share: 0 } })
    test.expect(await exchange("b", { ...slots(10, 10, 7), ...veteran })).toMatchObject({ rebuilding: false })
  })

  it("lets no lease lapse over a time in which nobody got through", async (test) => {
    const { command, exchange } = await open(test)
    await exchange("a", slots(10, 10))
    await command("ZADD", LEASES, (await exchange("b", slots(10, 10))).now, "a")
    await sleep(250)
    const reply = await exchange("b", { ...slots(10, 10), lease: 600 })
    test.expect(reply).toMatchObject({ instances: 2, slots: { share: 0 } })
  })

  it("dates leases by its own clock, and gives every key an expiry", async (test) => {
    const { command, exchange } = await open(test)
    const { now } = await exchange("a", { circuit: { ...circuit, order: { at: 5, mode: "Open" } } })
    test.expect(Number(await command("ZSCORE", LEASES, "a"))).toBe(now + 60_000)
    test.expect((await command<Array<string>>("KEYS", "*")).toSorted()).toEqual([LEASES, ORDER, STATE])
    for (const key of [STATE, LEASES, ORDER]) test.expect(await command<number>("PTTL", key)).toBeGreaterThan(0)
  })

  it("keeps a policy's keys in one cluster slot, and apart from other policies', whatever its name", async (test) => {
    const { command, server } = await setUp(test, { down: true })
    const directory = mkdtempSync(join(tmpdir(), "fleet-"))
    test.onTestFinished(() => rmSync(directory, { recursive: true }))
    await server.start("--cluster-enabled", "yes", "--dir", directory, "--cluster-port", String(await freePort()))
    const names = ["db", "}", "{}", "a}:state", "a b\r\n", "%007d", "\ud800", "\ud801", "支付"]
    for (const name of names) {
      const slotsOfKeys = await Promise.all(keysOf("app:prod", name).map((key) => command("CLUSTER", "KEYSLOT", key)))
      test.expect(new Set(slotsOfKeys).size).toBe(1)
    }
    test.expect(new Set(names.flatMap((name) => keysOf("p", name))).size).toBe(3 * names.length)
  })

  it("drops and reports each kind of unreadable state", async (test) => {
    const { command, exchange } = await open(test)
    const request = { ...slots(10, 10), circuit }
    const altered = async (change: object) =>
      command(
        "HSET",
        STATE,
        "fleet",
        JSON.stringify({ ...JSON.parse(await command("HGET", STATE, "fleet")), ...change })
      )
    const damages = [
      () => command("SET", STATE, "text"),
      () => command("SET", LEASES, "text"),
      () => command("DEL", LEASES),
      () => command("DEL", STATE),
      () => command("HSET", STATE, "fleet", "{"),
      () => command("HSET", STATE, "a", "[]"),
      () => altered({ votes: "many" }),
      () => altered({ votes: -1 }),
      () => altered({ slots: null }),
      () => altered({ seenAt: Date.now() + 3_600_000 }),
      () => command("SET", ORDER, '{"at":1,"mode":"Ajar"}'),
      () => command("SET", ORDER, '{"at":1,"mode":"Open","endsAt":"soon"}'),
      () => command("LPUSH", ORDER, "list")
    ]
    for (const damage of damages) {
      test.expect(await exchange("a", request)).toMatchObject({ unreadable: false })
      await damage()
      test
        .expect(await exchange("a", request), String(damage))
        .toMatchObject({ unreadable: true, slots: { share: 10 } })
    }
  })

  // Each of these could fail before a write, or between two.
  for (const lacking of "time get set pexpire hget hlen hexists hset hdel zcard zrangebyscore zadd zrem pexpireat".split(
    " "
  )) {
    it(`changes nothing, and says why, for a user who may not run ${lacking}`, async (test) => {
      const { command, exchange } = await open(test)
      const request = { ...slots(10, 10), circuit }
      await exchange("healthy", request)
      await exchange("lapsed", { ...request, lease: 1 })
      await sleep(5)
      const stored = () => Promise.all([STATE, LEASES, ORDER].map((key) => command("DUMP", key)))
      const before = await stored()
      await command("ACL", "SETUSER", "default", `-${lacking}`)
      // A lease this short makes the script look for its caller too.
      const narrow = { ...request, lease: 3, circuit: { ...circuit, order: { at: 5, mode: "Open" } } } as const
      await test
        .expect(exchange("narrow", narrow))
        .rejects.toMatchObject({ cause: { message: test.expect.stringMatching(/NOPERM|ACL/) } })
      test.expect(await stored()).toEqual(before)
      await command("ACL", "SETUSER", "default", `+${lacking}`)
      test.expect(await exchange("healthy", request)).toMatchObject({ unreadable: false, instances: 1 })
    })
  }

  it("deletes nothing when Redis is out of memory", async (test) => {
    const { command, exchange } = await open(test)
    const { stateCreatedAt } = await exchange("a", slots(10, 10))
    await command("CONFIG", "SET", "maxmemory", 1)
    await test.expect(exchange("b", slots(10, 10))).rejects.toThrow()
    await command("CONFIG", "SET", "maxmemory", 0)
    test.expect(await exchange("a", slots(10, 10))).toMatchObject({ unreadable: false, stateCreatedAt, instances: 1 })
  })

  // Instances of two releases run side by side in every deployment. Never edit this fixture: add another.
  it("reads format version 1, and keeps fields that it does not know", async (test) => {
    const { command, exchange } = await open(test)
    const text = readFileSync(new URL("fixtures/state-v1.json", import.meta.url), "utf8")
    const shift = Date.now() - JSON.parse(text).writtenAt
    const stored = JSON.parse(text, (_, value) => (value > 1e12 ? value + shift : value))
    const { busy, fleet, quiet } = stored[STATE]
    const records = Object.entries({ busy, quiet, fleet: { ...fleet, fromLater: "kept" } })
    await command("HSET", STATE, ...records.flatMap(([field, record]) => [field, JSON.stringify(record)]))
    await command("ZADD", LEASES, stored[LEASES].busy, "busy", stored[LEASES].quiet, "quiet")
    await command("SET", ORDER, JSON.stringify(stored[ORDER]))

    const reply = await exchange("new", {
      ...slots(12, 12),
      rate: { ceiling: 1_000_000, wants: 1_000_000, share: 0, holds: 0 },
      circuit: { ...circuit, round: fleet.round, wantsTrials: true }
    })
    test.expect(reply).toMatchObject({
      unreadable: false,
      stateCreatedAt: fleet.born,
      instances: 3,
      slots: { fair: 5, share: 3 },
      rate: { fair: 450_000, share: 300_000 },
      circuit: { open: true, openFor: 0, places: 1, order: stored[ORDER] }
    })
    test.expect(await exchange("busy", slots(12, 12, 7))).toMatchObject({ unreadable: false, slots: { share: 5 } })

    const fieldsOf = (record: object): unknown =>
      Object.fromEntries(Object.entries(record).map(([k, v]) => [k, typeof v === "object" ? fieldsOf(v) : typeof v]))
    const written = async (field: string) => fieldsOf(JSON.parse(await command("HGET", STATE, field)))
    test.expect(await written("fleet")).toMatchObject(fieldsOf({ ...fleet, fromLater: "kept" }))
    test.expect(await written("new")).toMatchObject(fieldsOf(busy))
  })
})
