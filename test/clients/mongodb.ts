// MongoDB's driver, against a real server. Its own fail points give the errors that only a sick cluster would.
import { type ChildProcess, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { after, before, describe, it } from "node:test"
import { type Collection, MongoClient, type MongoClientOptions, ObjectId } from "mongodb"
import { freePort } from "../../examples/fleet/RedisServer.ts"
import { abortAfter, check, checkFlood, type Expected } from "../clientChecks.ts"
import { breakAt, closedPort } from "./servers.ts"

type Items = Collection<{ _id: number | string }>

const connect = (port: number, options?: MongoClientOptions) =>
  new MongoClient(`mongodb://127.0.0.1:${port}`, {
    directConnection: true,
    retryReads: false,
    retryWrites: false,
    ...options
  })

const call = async (port: number, use: (items: Items) => Promise<unknown>, options?: MongoClientOptions) => {
  const client = connect(port, options)
  try {
    return await use(client.db("test").collection("items"))
  } finally {
    void client.close().catch(() => {})
  }
}

const find = (items: Items) => items.findOne({ _id: "BREAK" })

describe("MongoDB", () => {
  const folder = mkdtempSync(join(tmpdir(), "mongodb-"))
  let server: ChildProcess
  let admin: MongoClient
  let port = 0
  before(async () => {
    port = await freePort()
    const flags = [
      "--bind_ip=127.0.0.1",
      `--port=${port}`,
      `--dbpath=${folder}`,
      "--nounixsocket",
      "--wiredTigerCacheSizeGB=0.25"
    ]
    server = spawn("mongod", [...flags, "--setParameter=enableTestCommands=1"], { stdio: "ignore" })
    await once(server, "spawn")
    admin = await connect(port).connect()
    await call(port, (items) => items.insertOne({ _id: 1 }))
  })
  after(async () => {
    await admin?.close()
    if (server.kill("SIGKILL")) await once(server, "exit")
    rmSync(folder, { recursive: true })
  })

  const answers: Readonly<Record<string, (items: Items) => Promise<unknown>>> = {
    "not found": (items) => items.db.collection("missing").rename("other"),
    "bad input": (items) => items.findOne({ _id: { $nonsense: 1 } as never }),
    "a bad id": async (items) => items.findOne({ _id: new ObjectId("x") as never }),
    "an update that the driver will not send": (items) => items.updateOne({}, { plain: 1 }),
    "an empty batch": (items) => items.insertMany([]),
    "a document that is too large": (items) => items.insertOne({ _id: "x".repeat(18 * 2 ** 20) }),
    "a conflict": (items) => items.insertOne({ _id: 1 }),
    "a conflict in a batch": (items) => items.insertMany([{ _id: 1 }])
  }
  for (const [title, use] of Object.entries(answers)) it(title, () => check(() => call(port, use), "answer"))
  it("a flood of duplicates", () => checkFlood(() => call(port, answers["a conflict"]!)))

  const faults: ReadonlyArray<readonly [string, object, Expected]> = [
    ["transactions that clash", { errorCode: 112 }, "contention"],
    ["throttling", { errorCode: 462, errorLabels: ["SystemOverloadedError"] }, "failure"],
    ["an internal error", { errorCode: 1 }, "failure"],
    ["a statement timeout", { errorCode: 50 }, "failure"],
    ["a shutdown", { errorCode: 91 }, "outage"],
    ["a primary that has stepped down", { errorCode: 10107 }, "outage"],
    ["a connection that closes", { closeConnection: true }, "failure"]
  ]
  for (const [title, fault, expected] of faults) {
    it(title, async (t) => {
      const failPoint = (mode: string) =>
        admin
          .db("admin")
          .command({ configureFailPoint: "failCommand", mode, data: { failCommands: ["find"], ...fault } })
      await failPoint("alwaysOn")
      t.after(() => failPoint("off"))
      await check(() => call(port, find), expected)
    })
  }
  it("a refused connection", async () => {
    const closed = await closedPort()
    await check(() => call(closed, find, { serverSelectionTimeoutMS: 200 }), "outage")
  })
  it("a reset", async (t) => {
    const proxy = await breakAt(t, port, "BREAK", "reset")
    await check(() => call(proxy.port, find), "failure")
  })
  it("its own timeout", async (t) => {
    const proxy = await breakAt(t, port, "BREAK", "silence")
    await check(() => call(proxy.port, find, { socketTimeoutMS: 200 }), "failure")
  })
  it("the caller's abort", async (t) => {
    const proxy = await breakAt(t, port, "BREAK", "silence")
    await check(
      () => call(proxy.port, (items) => items.findOne({ _id: "BREAK" }, { signal: abortAfter(proxy.reached) })),
      "aborted"
    )
  })
})
