// The manual's narrow user, and the example's clients for a cluster and sentinels, against real servers.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as NodeRedis from "@effect/platform-node/NodeRedis"
import { createClient } from "redis"
import { it, type TestContext } from "vitest"
import { cluster, sentinel } from "../../examples/fleet/clients.ts"
import { freePort, RedisServer } from "../../examples/fleet/RedisServer.ts"
import { describeRedis, eventually, setUp, shortLease } from "./support.ts"

const root = join(import.meta.dirname, "../..")
const manual = readFileSync(join(root, "docs/fleet.md"), "utf8")
const options = { bulkhead: { maxConcurrent: 12 }, circuitBreaker: {} }

const scratch = (test: TestContext) => {
  const directory = mkdtempSync(join(tmpdir(), "fleet-"))
  test.onTestFinished(() => rmSync(directory, { recursive: true, maxRetries: 5 }))
  return directory
}

const newServer = async (test: TestContext) => {
  const server = new RedisServer(await freePort())
  test.onTestFinished(() => server.stop())
  return server
}

const ask = async <A = string>({ url }: RedisServer, ...args: ReadonlyArray<string | number>) => {
  const client = await createClient({ url }).connect()
  return client.sendCommand<A>(args.map(String)).finally(() => client.destroy())
}

const startReplicable = async (test: TestContext, ...more: ReadonlyArray<string>) =>
  (await newServer(test)).start("--dir", scratch(test), "--repl-diskless-sync-delay", "0", ...more)

const isInSync = (test: TestContext, replica: RedisServer) =>
  eventually(async () => test.expect(await ask(replica, "INFO", "replication")).toContain("master_link_status:up"))

/** Two instances share the slots. After `failOver`, an order still gets through, and shares still follow demand. */
const survives = async (test: TestContext, redis: never, failOver: () => Promise<unknown>) => {
  const { fleet } = await setUp(test, { down: true })
  const [first, second] = await fleet(2, options, { ...shortLease, redis })
  await eventually(() => test.expect([first.limit(), second.limit()]).toEqual([6, 6]))
  await failOver()
  await first.run(first.policy.circuit.forceClosed)
  await eventually(() => test.expect(second.state().circuitBreaker.forced).toBe(true))
  first.load(30)
  await eventually(() => test.expect([first.limit(), second.limit()]).toEqual([11, 1]))
}

describeRedis("the manual's recipe", () => {
  it("for a user grants all that a fleet needs", async (test) => {
    const { command, fleet, server } = await setUp(test)
    const line = /^ACL SETUSER .*/m.exec(manual)![0].replace("PREFIX", "resilience")
    await command("ACL", ...line.split(" ").slice(1))
    const redis = NodeRedis.layer({ url: server.url, username: "fleet", password: "PASSWORD" })
    const [first, second] = await fleet(2, options, { redis })
    await first.run(first.policy.circuit.forceOpen)
    await eventually(() => test.expect(second.circuit()).toBe("Open"))
    await command("SET", "resilience:v1:{db}:state", "not a hash")
    await eventually(async () => test.expect(await command("TYPE", "resilience:v1:{db}:state")).toBe("hash"))
    await first.leave()
    test.expect(await command("ZCARD", "resilience:v1:{db}:leases")).toBeLessThan(2)
    test.expect([...first.logs, ...second.logs].filter((log) => log.includes("cannot reach"))).toEqual([])
  })

  it("for a cluster finds the policy's shard, and its replica after a failover", async (test) => {
    const node = async () => {
      const bus = await freePort()
      const server = await startReplicable(test, "--cluster-enabled", "yes", "--cluster-port", String(bus))
      return Object.assign(server, { bus })
    }
    const [other, owner, replica] = await Promise.all([node(), node(), node()])
    const nodes = [replica, other, owner]
    // Left to chance, the replica can have the owner's epoch. It then takes over without a higher one, and nobody believes it.
    for (const [index, each] of nodes.entries()) await ask(each, "CLUSTER", "SET-CONFIG-EPOCH", index + 1)
    const slot = await ask<number>(other, "CLUSTER", "KEYSLOT", "db")
    await ask(owner, "CLUSTER", "ADDSLOTS", slot)
    await ask(other, "CLUSTER", "ADDSLOTSRANGE", 0, slot - 1, slot + 1, 16_383)
    for (const from of nodes) for (const to of nodes) await ask(from, "CLUSTER", "MEET", "127.0.0.1", to.port, to.bus)
    await eventually(async () => ask(replica, "CLUSTER", "REPLICATE", await ask(owner, "CLUSTER", "MYID")))
    for (const each of nodes) {
      await eventually(async () => test.expect(await ask(each, "CLUSTER", "INFO")).toContain("cluster_state:ok"))
    }
    await isInSync(test, replica)
    await survives(test, cluster([other.url]), async () => {
      await owner.stop()
      await ask(replica, "CLUSTER", "FAILOVER", "TAKEOVER")
    })
  })

  it("for sentinels follows them to the new primary", async (test) => {
    const primary = await startReplicable(test)
    const replica = await startReplicable(test, "--replicaof", "127.0.0.1", String(primary.port))
    await isInSync(test, replica)
    const file = join(scratch(test), "sentinel.conf")
    const settings = [
      `monitor main 127.0.0.1 ${primary.port} 1`,
      "down-after-milliseconds main 1500",
      "failover-timeout main 3000"
    ]
    writeFileSync(file, settings.map((line) => `sentinel ${line}\n`).join(""))
    const watcher = await (await newServer(test)).startSentinel(file)
    await eventually(async () => test.expect(await ask(watcher, "INFO", "sentinel")).toContain("slaves=1"))
    const redis = sentinel("main", [{ host: "127.0.0.1", port: watcher.port }])
    await survives(test, redis, () => primary.stop())
  })
})
