import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import * as https from "node:https"
import type { TLSSocket } from "node:tls"
import { ResilientClient } from "../../src/http/index.ts"
import { Balancer } from "../../src/index.ts"
import { Dns } from "../../src/node/index.ts"
import { eventually, fetchAgent, listening, pem, reply, transport, upstream } from "../http/upstream.ts"
import { logsOf, start } from "../support.ts"
import { nameServer } from "./nameServer.ts"

it.live("follows A records, and keeps the last list through failures and empty answers", () =>
  Effect.gen(function* () {
    const { servers, zone } = yield* nameServer({ a: { "search.test": ["127.0.0.2", "127.0.0.1"] } })
    const lists: Array<Array<string | undefined>> = []
    const moreQuestions = Effect.suspend(() => {
      const enough = zone.questions + 12
      return eventually(() => zone.questions > enough)
    })
    const logs = yield* logsOf(
      Effect.gen(function* () {
        const stream = Dns.endpoints("http://search.test:8080", { servers, every: 2 })
        yield* start(Stream.runForEach(stream, (list) => Effect.succeed(lists.push(list.map(({ name }) => name)))))
        yield* moreQuestions
        zone.a = { "search.test": ["127.0.0.1", "127.0.0.2", "127.0.0.1"] }
        yield* moreQuestions
        zone.isBroken = true
        yield* moreQuestions
        Object.assign(zone, { isBroken: false, a: {} })
        yield* moreQuestions
        zone.a = { "search.test": ["127.0.0.3"] }
        yield* eventually(() => lists.length === 2)
      })
    )
    expect(lists).toEqual([["127.0.0.1:8080", "127.0.0.2:8080"], ["127.0.0.3:8080"]])
    expect(logs).toEqual([expect.stringMatching(/^Warn.*its last list stays/), expect.stringContaining("works again")])
  })
)

it.live("reads ports, tiers and weights from SRV records, and leaves out a target that has gone", () =>
  Effect.gen(function* () {
    const srv = "_http._tcp.search.test"
    const { servers } = yield* nameServer({
      a: { "one.test": ["127.0.0.1"], "two.test": ["127.0.0.2"] },
      srv: {
        [srv]: [
          { priority: 0, weight: 30, port: 81, target: "one.test" },
          { priority: 10, weight: 0, port: 82, target: "two.test" },
          { priority: 0, weight: 30, port: 83, target: "gone.test" }
        ]
      }
    })
    const lists = yield* Stream.runCollect(Stream.take(Dns.endpoints("http://search.test/v1", { servers, srv }), 1))
    expect(lists[0]).toEqual([
      { endpoint: { url: "http://127.0.0.1:81/v1", host: "search.test" }, name: "127.0.0.1:81", tier: 1, weight: 30 },
      { endpoint: { url: "http://127.0.0.2:82/v1", host: "search.test" }, name: "127.0.0.2:82", tier: 11, weight: 0.1 }
    ])
  })
)

const SRV = "_http._tcp.search.test"
const record = (target: string, weight = 1, port = 80) => ({ priority: 0, weight, port, target })

it.live("gives a weight to its target, however many addresses that has or shares", () =>
  Effect.gen(function* () {
    const { servers } = yield* nameServer({
      a: {
        "one.test": ["127.0.0.1"],
        "three.test": ["127.0.0.2", "127.0.0.3", "127.0.0.4"],
        "alias.test": ["127.0.0.1"]
      },
      srv: {
        [SRV]: [record("one.test", 60), record("three.test", 60), record("alias.test", 5), record("one.test", 9, 0)]
      }
    })
    const [list] = yield* Stream.runCollect(Stream.take(Dns.endpoints("http://search.test", { servers, srv: SRV }), 1))
    expect(list!.map(({ weight }) => weight)).toEqual([65, 20, 20, 20])
  })
)

it.live('lists nothing for a service whose only target is "."', () =>
  Effect.gen(function* () {
    const { servers } = yield* nameServer({ srv: { [SRV]: [record(".", 0, 0)] } })
    const stream = Dns.endpoints("http://search.test", { servers, srv: SRV })
    expect(yield* Stream.runCollect(Stream.take(stream, 1))).toEqual([[]])
  })
)

it.live.each(["failing", "silent"] as const)("follows the other targets beside one whose zone is %s", (trouble) =>
  Effect.gen(function* () {
    const { servers, zone } = yield* nameServer({
      a: { "one.test": ["127.0.0.1"], "two.test": ["127.0.0.2"] },
      srv: { [SRV]: [record("one.test"), record("two.test"), record("never.test")] },
      [trouble]: ["never.test"]
    })
    const lists: Array<Array<string | undefined>> = []
    const logs = yield* logsOf(
      Effect.gen(function* () {
        const stream = Dns.endpoints("http://search.test", { servers, srv: SRV, every: 2 })
        yield* start(Stream.runForEach(stream, (list) => Effect.succeed(lists.push(list.map(({ name }) => name)))))
        yield* eventually(() => lists.at(-1)?.length === 2)
        zone[trouble].push("two.test")
        zone.a = { "one.test": ["127.0.0.3"] }
        yield* eventually(() => lists.at(-1)!.includes("127.0.0.3:80"))
      })
    )
    // The addresses of a target that has only stopped answering are kept.
    expect(lists.at(-1)).toEqual(["127.0.0.2:80", "127.0.0.3:80"])
    if (trouble === "failing") expect(logs.filter((line) => line.includes('"never.test" failed'))).toHaveLength(1)
  })
)

it.live("sends the name as the Host and the TLS server name, and checks the certificate against it", () =>
  Effect.gen(function* () {
    const server = https.createServer({ key: pem, cert: pem }, (request, response) =>
      response.end(`${request.headers.host} ${(request.socket as TLSSocket).servername} ${request.url}`)
    )
    const port = (yield* listening(server)).host.split(":")[1]
    const { servers } = yield* nameServer({ a: { "search.test": ["127.0.0.1"] } })
    const url = `https://search.test:${port}`
    const balancer = yield* Balancer.make("search", {}, { endpoints: Dns.endpoints(url, { servers }) })

    // The test certificate is for the address alone.
    const error = yield* Effect.flip(ResilientClient.make(balancer, yield* transport()).get("/"))
    expect(error.cause).toMatchObject({ code: "ERR_TLS_CERT_ALTNAME_INVALID", host: "search.test" })

    const checkServerIdentity = (name: string) => (name === "search.test" ? undefined : new Error())
    const client = ResilientClient.make(balancer, yield* transport({ connect: { ca: pem, checkServerIdentity } }))
    for (const target of ["/a", `${url}/a`]) {
      expect(yield* (yield* client.get(target)).text).toBe(`search.test:${port} search.test /a`)
    }

    const fetch = yield* ResilientClient.makeFetch(balancer)
    const init = { dispatcher: yield* fetchAgent({ ca: pem, checkServerIdentity }) } as RequestInit
    expect(yield* Effect.promise(async () => (await fetch(`${url}/b`, init)).text())).toBe(
      `search.test:${port} search.test /b`
    )
  })
)

it.live("sends the name as the Host through the platform's fetch, but not on to where it redirects", () =>
  Effect.gen(function* () {
    const elsewhere = yield* upstream(reply(200))
    const server = yield* upstream(reply(302, "", { location: elsewhere.url }))
    const endpoints = [{ name: "pod", endpoint: { url: server.url, host: "search.test" } }]
    const fetch = yield* ResilientClient.makeFetch(yield* Balancer.make("search", {}, { endpoints }))
    yield* Effect.promise(async () => (await fetch("http://search.test/a")).text())
    expect([server, elsewhere].map(({ requests }) => requests[0]!.headers.host)).toEqual([
      "search.test",
      new URL(elsewhere.url).host
    ])
  })
)

it.live("takes an IPv6 address for a name that stands for itself", () =>
  Effect.gen(function* () {
    const [list] = yield* Stream.runCollect(Stream.take(Dns.endpoints("http://[::1]:8080"), 1))
    expect(list!.map(({ name }) => name)).toEqual(["[::1]:8080"])
  })
)

it.each([
  ["search:8080", {}, "url: expected a base URL"],
  ["http://search.test", { servers: ["dns.test"] }, "servers: expected a list of addresses"],
  ["http://search.test", { every: 0 }, "every: expected a finite duration above zero"]
])("refuses %s with %j", (url, options, message) => expect(() => Dns.endpoints(url, options)).toThrow(message))
