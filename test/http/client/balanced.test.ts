import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { HttpClient, HttpClientRequest } from "effect/http"
import { ResilientClient } from "../../../src/http/index.ts"
import { Balancer } from "../../../src/index.ts"
import { closedPort, reply, transport, upstream } from "../upstream.ts"

const over = (...endpoints: Array<string>) => Balancer.make("search", { retry: {} }, { endpoints })

it.live.each([false, true])("loses no read to a failing replica (streaming: %s)", (streaming) =>
  Effect.gen(function* () {
    const servers = yield* Effect.all([upstream(reply(200)), upstream(reply(500)), upstream(reply(200))])
    const balancer = yield* over(...servers.map(({ url }) => `${url}/v1`))
    const client = ResilientClient.make(balancer, yield* transport(), { streaming })
    const read = Effect.scoped(Effect.flatMap(client.get("/items", { urlParams: { q: "a" } }), ({ text }) => text))
    expect(yield* Effect.replicateEffect(read, 60)).toEqual(Array(60).fill("200"))
    expect(servers[1].requests.length).toBeLessThan(10)
    expect(new Set(servers.flatMap(({ requests }) => requests.map(({ url }) => url)))).toEqual(
      new Set(["/v1/items?q=a"])
    )
  })
)

it.live("moves a write on only if it never left", () =>
  Effect.gen(function* () {
    const refusing = yield* closedPort
    const [failing, last] = yield* Effect.all([upstream(reply(500)), upstream(reply(200))])
    const endpoints = [refusing, failing.url, last.url].map((endpoint, index) => ({ endpoint, tier: index + 1 }))
    const balancer = yield* Balancer.make("orders", { retry: {} }, { endpoints })
    expect((yield* ResilientClient.make(balancer, yield* transport()).post("/orders")).status).toBe(500)
    expect([failing.requests.length, last.requests.length]).toEqual([1, 0])
  })
)

it.live("moves on from a provider that is over its quota, and leaves it alone for as long as it asked", () =>
  Effect.gen(function* () {
    const [spent, backup] = yield* Effect.all([
      upstream(reply(429, "", { "retry-after": "600" })),
      upstream(reply(200))
    ])
    const endpoints = [spent.url, { endpoint: backup.url, tier: 2 }]
    const balancer = yield* Balancer.make("models", { retry: {}, rateLimit: { limit: 100 } }, { endpoints })
    yield* Effect.replicateEffect(ResilientClient.make(balancer, yield* transport()).get("/"), 10)
    expect([spent.requests.length, backup.requests.length]).toEqual([1, 10])
  })
)

it.live("gives an SDK a fetch whose URLs go to any endpoint", () =>
  Effect.gen(function* () {
    const [bad, good] = yield* Effect.all([upstream(reply(503)), upstream(reply(200, "found"))])
    const balancer = yield* over(`${bad.url}/v1/`, `${good.url}/api`)
    const fetch = yield* ResilientClient.makeFetch(balancer, { baseUrl: `${bad.url}/alias` })
    const read = (url: string) => Effect.promise(() => fetch(url).then((response) => response.text()))
    for (const url of [`${bad.url}/v1/a?b=1`, `${bad.url}/alias/a?b=1`, "/a?b=1"])
      expect(yield* read(url)).toBe("found")
    yield* balancer.setEndpoints([`${good.url}/api`])
    expect(yield* read(`${bad.url}/v1/a?b=1`)).toBe("found")
    expect(good.requests.map(({ url }) => url)).toEqual(Array(4).fill("/api/a?b=1"))
  })
)

it.live("follows a redirect within the service, and sends nobody else's URL to an endpoint", () =>
  Effect.gen(function* () {
    const other = yield* upstream(reply(200))
    const server = yield* upstream(reply(302, "", { location: "/next" }), reply(200))
    const client = ResilientClient.make(yield* over(server.url), yield* transport())
    expect((yield* HttpClient.followRedirects(client).get("/first")).status).toBe(200)
    const error = yield* Effect.flip(client.execute(HttpClientRequest.get(`${other.url}/file`)))
    expect(error.message).toContain("takes a path, or a URL under its baseUrl or one of its endpoints")
    expect([server.requests.map(({ url }) => url), other.requests]).toEqual([["/first", "/next"], []])
  })
)

it.live("refuses endpoints that are not base URLs", () =>
  Effect.gen(function* () {
    const [balancer, inner] = [yield* over("localhost:8080"), yield* transport()]
    expect(() => ResilientClient.make(balancer, inner)).toThrow(/expected a base URL .* got "localhost:8080"/)
  })
)

it.live("sends the name as the Host through `followRedirects` only within its origin", () =>
  Effect.gen(function* () {
    const elsewhere = yield* upstream(reply(200))
    const server = yield* upstream(reply(302, "", { location: "/b" }), reply(302, "", { location: elsewhere.url }))
    const endpoints = [{ name: "pod", endpoint: { url: server.url, host: "search.test" } }]
    const balancer = yield* Balancer.make("search", {}, { endpoints })
    yield* ResilientClient.make(balancer, HttpClient.followRedirects(yield* transport())).get("/a")
    const hosts = [...server.requests, ...elsewhere.requests].map(({ headers }) => headers.host)
    expect(hosts).toEqual(["search.test", "search.test", new URL(elsewhere.url).host])
  })
)
