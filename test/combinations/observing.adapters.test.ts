// Each adapter under a policy that only observes, whose limits every call here goes beyond.
import { expect, it } from "@effect/vitest"
import { Duration, Effect, Layer, Stream } from "effect"
import { Deadline, KeyedPolicy, Policy } from "../../src/index.ts"
import { HttpClient, HttpClientResponse, HttpRouter } from "effect/http"
import { RpcTest } from "effect/rpc"
import { SqlClient } from "effect/sql"
import { isBuiltin } from "node:module"
import { setTimeout } from "node:timers/promises"
import { vi } from "vitest"
import { Ingress, ResilientClient } from "../../src/http/index.ts"
import { NodeIngress } from "../../src/node/index.ts"
import { ResilientRpc } from "../../src/rpc/index.ts"
import { ResilientSql } from "../../src/sql/index.ts"
import { Simulation } from "../../src/testing/index.ts"
import { get, serve } from "../http/serving.ts"
import { reply, upstream } from "../http/upstream.ts"
import { gate, listen, makeResilience } from "../node/guard/frameworks.ts"
import { Api, handlers } from "../rpc/support.ts"
import { after, outcome, scripted, timed } from "../support.ts"

const observeOnly = true
const options = { bulkhead: { maxConcurrent: 1 }, timeout: 100, observeOnly } as const
const counted = { totals: { wouldRefuse: { BulkheadFull: 1 }, wouldTimeOut: { attempt: 1 } } }
const twice = <A, E>(call: Effect.Effect<A, E>) =>
  Effect.map(timed(Effect.replicateEffect(outcome(call), 2, { concurrency: 2 })), ({ result }) => result)

it.effect("an HttpClient gives every response, and repeats no request", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("client", options)
    const { call, starts } = scripted(
      after(
        1000,
        Effect.sync(() => new Response("", { status: 503 }))
      )
    )
    const plain = HttpClient.make((request) => Effect.map(call, (web) => HttpClientResponse.fromWeb(request, web)))
    const client = ResilientClient.make(policy, plain)
    const request = ResilientClient.withRequestOptions(client.get("http://127.0.0.1/"), { timeout: 50 })
    expect(yield* twice(Effect.map(request, ({ status }) => status))).toEqual([503, 503])
    expect(starts).toHaveLength(2)
    expect(yield* policy.snapshot).toMatchObject(counted)
  })
)

const observedKey = { optionsFor: () => ({ observeOnly }) }

it.live("a fetch leaves an SDK its own retries", () =>
  Effect.gen(function* () {
    const { url } = yield* upstream(reply(503))
    const policies = [
      yield* Policy.make("api", { retry: {}, observeOnly }),
      yield* KeyedPolicy.make("apis", { retry: {} }, observedKey)
    ]
    for (const policy of policies) {
      const fetch = yield* ResilientClient.makeFetch(policy)
      const { headers, status } = yield* Effect.promise(() => fetch(url))
      expect([status, headers.get("x-should-retry")]).toEqual([503, null])
    }
  })
)

it.live("a server leaves its callers their retries, though the policy would have given up", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("db", { classify: () => ({ health: "failure", retry: false }), observeOnly })
    const route = HttpRouter.add("GET", "/", policy.protect(Effect.fail("down")))
    const { headers, status } = yield* get(yield* serve(Layer.provide(route, Ingress.layer())))
    expect([status, headers["x-should-retry"]]).toEqual([500, undefined])
  })
)

it.effect("an RPC client tells the server of no timeout for a key that is observed", () =>
  Effect.gen(function* () {
    const policy = yield* KeyedPolicy.make("client", { timeout: 100 }, observedKey)
    const Read = () => Effect.map(Deadline.remaining, Duration.toMillis)
    const context = yield* Layer.build(Layer.merge(handlers({ Read }), ResilientRpc.layer()))
    const plain = yield* Effect.provideContext(RpcTest.makeClient(Api), context)
    const client = yield* ResilientRpc.protectClient(policy, Api, plain, { key: () => "acme" })
    expect(yield* Deadline.within(client.Read(), 5000)).toBeGreaterThan(4000)
  })
)

it.effect("an RPC client and server let calls and streams run, and tell the server of no timeout", () =>
  Effect.gen(function* () {
    const [own, front] = [yield* Policy.make("client", options), yield* Policy.make("front", options)]
    const Read = () => Effect.tap(Effect.map(Deadline.remaining, Duration.toMillis), () => Effect.sleep(1000))
    const Watch = () => Stream.fromEffect(after(1000, Effect.succeed(1)))
    const context = yield* Layer.build(Layer.merge(handlers({ Read, Watch }), ResilientRpc.layer({ policy: front })))
    const plain = yield* Effect.provideContext(RpcTest.makeClient(Api), context)
    const client = yield* ResilientRpc.protectClient(own, Api, plain, { calls: { Read: { timeout: 50 } } })
    const left = (yield* twice(Deadline.within(client.Read(), 5000))) as Array<number>
    for (const millis of left) expect(millis).toBeGreaterThan(4000)
    for (const policy of [own, front]) expect(yield* policy.snapshot).toMatchObject(counted)
    expect(yield* twice(Stream.runCount(client.Watch()))).toEqual([1, 1])
  })
)

it.effect.skipIf(!isBuiltin("node:sqlite"))("a transaction commits, with a statement of the same policy inside", () =>
  Effect.gen(function* () {
    const { SqliteClient } = yield* Effect.promise(() => import("@effect/sql-sqlite-node"))
    const context = yield* Layer.build(SqliteClient.layer({ filename: ":memory:" }))
    const sql = yield* Effect.provideContext(SqlClient.SqlClient, context)
    const policy = yield* Policy.make("db", options)
    yield* sql`CREATE TABLE orders (note TEXT)`
    const body = after(1000, policy.protect(sql`INSERT INTO orders VALUES ('')`))
    yield* twice(Effect.provideContext(ResilientSql.transaction(policy, body), context))
    expect(yield* sql`SELECT * FROM orders`).toHaveLength(2)
    expect(yield* policy.snapshot).toMatchObject(counted)
  })
)

it.effect("a keyed policy can act for some keys and observe the others", () =>
  Effect.gen(function* () {
    const optionsFor = (key: string) => (key === "early" ? { observeOnly: false } : undefined)
    const policy = yield* KeyedPolicy.make("k", options, { optionsFor })
    const slow = after(1000, Effect.succeed("slow"))
    expect(yield* twice(policy.protect("early", slow))).toEqual(["Timeout", "BulkheadFull"])
    expect(yield* twice(policy.protect("other", slow))).toEqual(["slow", "slow"])
    expect(yield* policy.snapshot).toMatchObject(counted)
  })
)

class Quotas extends KeyedPolicy.Service<Quotas>()("quotas", { rateLimit: { limit: 1, per: "1 hour" }, observeOnly }) {}

it("a guard, its quota and the promises inside it answer every request, and can be recorded", async () => {
  const stockOptions = { ...options, timeout: 1 }
  const { resilience } = await makeResilience({
    front: { bulkhead: { maxConcurrent: 1 }, observeOnly },
    stock: stockOptions,
    quotas: Quotas
  })
  const { front, quotas, stock } = resilience.policies
  const token = "a-token-for-these-tests"
  const operations = await listen(NodeIngress.operations(resilience, { token, record: true }))
  const answer = gate<string>()
  // Both calls begin in one step. Otherwise the first could time out, and free its slot, before the second came.
  const together = gate()
  let arrived = 0
  const { send } = await listen(
    NodeIngress.guard(
      resilience,
      async (_, response) => {
        if (++arrived === 2) together.open()
        await together
        response.end(await stock.run(async (signal) => `${await answer} ${signal.aborted}`))
      },
      { policy: "front", quota: "quotas", tenant: () => "acme", shed: false, drain: 0 }
    )
  )
  const responses = Promise.all([send(), send()])
  await vi.waitFor(
    () => expect(stock.snapshot()).toMatchObject({ inFlight: 2, totals: { wouldTimeOut: { attempt: 1 } } }),
    20_000
  )
  answer.open("aborted:")
  for (const { body, headers, status } of await responses) {
    expect([status, body, headers.ratelimit]).toEqual([200, "aborted: false", undefined])
  }
  expect(stock.snapshot()).toMatchObject(counted)
  expect([front, quotas].map((each) => each.snapshot().totals.wouldRefuse)).toMatchObject([
    { BulkheadFull: 1 },
    { RateLimited: 1 }
  ])

  const headers = { authorization: `Bearer ${token}` }
  const { body } = await operations.send({ path: "/resilience/recording?policy=stock", headers })
  const { totals } = await Effect.runPromise(Simulation.run({ policy: {}, recording: body }))
  expect(totals).toMatchObject({ offered: 2, successes: 2 })
})

it("an async iterable is read to its end", async () => {
  const { stock } = (await makeResilience({ stock: { timeout: 1, observeOnly } })).resilience.policies
  const read: Array<number> = []
  const slowly = async function* () {
    for (const element of [1, 2]) yield await setTimeout(30, element)
  }
  for await (const element of stock.stream(slowly)) read.push(element)
  expect(read).toEqual([1, 2])
})
