// ioredis and node-redis, against a real server.
import { after, before, describe, it } from "node:test"
import { Redis } from "ioredis"
import { createClient } from "redis"
import { freePort, RedisServer } from "../../examples/fleet/RedisServer.ts"
import { abortAfter, check, checkFlood, type Expected } from "../clientChecks.ts"
import { breakAt, closedPort } from "./servers.ts"

interface Setup {
  readonly port: number
  readonly timeout?: number
  readonly signal?: AbortSignal
}

const CLIENTS = {
  ioredis: async ({ port, timeout }: Setup, [command, ...values]: Array<string>) => {
    const options = { commandTimeout: timeout, maxRetriesPerRequest: 0, autoResendUnfulfilledCommands: false }
    const client = new Redis(port, "127.0.0.1", options).on("error", () => {})
    try {
      return await client.call(command!, ...values)
    } finally {
      client.disconnect()
    }
  },
  "node-redis": async ({ port, signal, timeout }: Setup, command: Array<string>) => {
    const client = createClient({ socket: { host: "127.0.0.1", port, reconnectStrategy: false } }).on("error", () => {})
    try {
      await client.connect()
      return await client.sendCommand(command, { abortSignal: signal, timeout, rejectInFlight: true })
    } finally {
      if (client.isOpen) client.destroy()
    }
  }
}

const replyOf = (error: string) => ["EVAL", `return redis.error_reply("${error}")`, "0"]

const COMMANDS: ReadonlyArray<readonly [string, Array<string>, Expected]> = [
  ["not found", ["RENAME", "missing", "other"], "answer"],
  ["bad input", ["INCR", "text"], "answer"],
  ["a key of another type", ["LPUSH", "text", "x"], "answer"],
  ["a conflict", ["XGROUP", "CREATE", "stream", "group", "$"], "answer"],
  ["a wrong password", ["AUTH", "nobody", "dummy"], "answer"],
  ["a server that is loading", replyOf("LOADING Redis is loading the dataset in memory"), "outage"]
]

describe("Redis", () => {
  let server: RedisServer
  let admin: Redis
  let port = 0
  before(async () => {
    server = await new RedisServer((port = await freePort())).start()
    admin = new Redis(port, "127.0.0.1")
    await admin.set("text", "x")
    await admin.xgroup("CREATE", "stream", "group", "$", "MKSTREAM")
  })
  after(async () => {
    admin.disconnect()
    await server.stop()
  })

  it("node-redis: a value that it will not send", () =>
    checkFlood(() => CLIENTS["node-redis"]({ port }, ["SET", "key", {} as never])))

  for (const [name, call] of Object.entries(CLIENTS)) {
    describe(name, () => {
      for (const [title, command, expected] of COMMANDS) it(title, () => check(() => call({ port }, command), expected))
      it("a flood of bad input", () => checkFlood(() => call({ port }, ["INCR", "text"])))
      for (const [title, setting, bad, usual] of [
        ["no memory", "maxmemory", "1", "0"],
        ["too few replicas", "min-replicas-to-write", "1", "0"],
        ["too many connections", "maxclients", "1", "100"]
      ] as const) {
        it(title, async (t) => {
          await admin.config("SET", setting, bad)
          t.after(() => admin.config("SET", setting, usual))
          await check(() => call({ port }, ["SET", "key", "x"]), "outage")
        })
      }
      it("a refused connection", async () => {
        const closed = await closedPort()
        await check(() => call({ port: closed }, ["GET", "key"]), "outage")
      })
      it("a reset", async (t) => {
        const proxy = await breakAt(t, port, "BREAK", "reset")
        // ioredis has one error for every connection that it gave up on.
        await check(() => call(proxy, ["GET", "BREAK"]), name === "ioredis" ? "outage" : "failure")
      })
      it("its own timeout", async (t) => {
        const proxy = await breakAt(t, port, "BREAK", "silence")
        await check(() => call({ ...proxy, timeout: 200 }, ["GET", "BREAK"]), "failure")
      })
      it("the caller's abort", { skip: name === "ioredis" && "it takes no signal" }, async (t) => {
        const proxy = await breakAt(t, port, "BREAK", "silence")
        await check(() => call({ ...proxy, signal: abortAfter(proxy.reached) }, ["GET", "BREAK"]), "aborted")
      })
    })
  }
})
