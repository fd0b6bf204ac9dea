// An Express service through a hang, an open circuit and a shutdown. It imports nothing from Effect.
import assert from "node:assert/strict"
import { once } from "node:events"
import { createServer, type Server } from "node:http"
import type { AddressInfo } from "node:net"
import { setTimeout as sleep } from "node:timers/promises"
import { NodeIngress } from "effect-resilience/node"
import { Resilience } from "effect-resilience/promise"
import express from "express"

// Made once for the process, so that every request, the probes and the live page all meet the same circuit.
const resilience = await Resilience.make({
  front: { bulkhead: { maxConcurrent: 200 }, deadline: "10 seconds" },
  users: {
    retry: {},
    // It opens after three failed attempts, to keep the example short. `{}` suits most services.
    circuitBreaker: { window: { calls: 3 }, failurePercent: 100, openFor: "30 seconds" },
    timeout: "1 second"
  }
})
const { users } = resilience.policies

let isHanging = false
const findUser = async (id: string, signal: AbortSignal) => {
  if (isHanging) await sleep(60_000, undefined, { signal })
  if (id !== "1") throw Object.assign(new Error(`No user ${id}`), { status: 404 })
  return { id, name: "first" }
}

const app = express().set("env", "test") // so that Express does not print each 404
app.get("/users/:id", async ({ params }, response) => {
  response.json(await users.run((signal) => findUser(params.id, signal), { idempotent: true }))
})
app.get("/greeting", async (_, response) => {
  const user = await users.run((signal) => findUser("1", signal), { idempotent: true, fallback: () => undefined })
  response.send(`Hello, ${user?.name ?? "stranger"}`)
})
app.use(NodeIngress.errorHandler)

const service = createServer(NodeIngress.guard(resilience, app, { policy: "front", drain: "100 millis" }))
const operations = createServer(NodeIngress.operations(resilience, { token: crypto.randomUUID() }))
await Promise.all([service, operations].map((server) => once(server.listen(0, "127.0.0.1"), "listening")))

const get = async (server: Server, path: string) => {
  const response = await fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`)
  console.log(`GET ${path}: ${response.status}`)
  return { status: response.status, headers: response.headers, body: await response.text() }
}

assert.equal((await get(service, "/users/1")).status, 200)
// A 404 is the caller's mistake, so however many there are, the circuit stays closed.
for (let times = 0; times < 4; times++) assert.equal((await get(service, "/users/2")).status, 404)

isHanging = true
const late = await get(service, "/users/1")
assert.deepEqual([late.status, late.headers.get("x-should-retry")], [504, "false"])
const refused = await get(service, "/users/1")
assert.deepEqual([refused.status, refused.headers.has("retry-after")], [503, true])
assert.equal((await get(service, "/greeting")).body, "Hello, stranger")

assert.equal(JSON.parse((await get(operations, "/healthz")).body).status, "degraded")
assert.match((await get(operations, "/metrics")).body, /^resilience_\w+\{.*policy="users"/m)

await resilience.close()
assert.equal((await get(operations, "/readyz")).status, 503)
service.close()
operations.close()
