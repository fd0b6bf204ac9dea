// Which connections are used again, what a connection that fails means for a policy, and whose time limit comes first.
import { describe, expect, it, vi } from "@effect/vitest"
import { Effect, Exit, Schedule, Tracer } from "effect"
import { HttpClient } from "effect/http"
import type { ServerResponse } from "node:http"
import { ResilientClient } from "../../../src/http/index.ts"
import { Deadline, Policy } from "../../../src/index.ts"
import { limitsFor } from "../../../src/node/internal/transport/limits.ts"
import {
  type Answer,
  closedPort,
  eventually,
  hang,
  pem,
  reply,
  reset,
  routes,
  transport,
  upstream
} from "../../http/upstream.ts"
import { start } from "../../support.ts"

const retry = { backoff: Schedule.spaced(0) }

/** Moves the wall clock on while no timer rings, as a freeze does. */
const wallClock = Effect.gen(function* () {
  let now = Date.now()
  yield* Effect.acquireRelease(
    Effect.sync(() => vi.spyOn(Date, "now").mockImplementation(() => now)),
    (spy) => Effect.sync(() => spy.mockRestore())
  )
  return (millis: number) => void (now += millis)
})

const read = (client: HttpClient.HttpClient, url: string) => Effect.flatMap(client.post(url), ({ text }) => text)

describe("reuse", () => {
  it.live("ends after a minute, whether requests are spaced out or queued", () =>
    Effect.gen(function* () {
      const pass = yield* wallClock
      for (const concurrency of [1, 10]) {
        const { sockets, url } = yield* upstream((response) => (pass(10_000), response.end()))
        const client = yield* transport({ maxConnections: 1 })
        yield* Effect.forEach(Array(19), () => read(client, url), { concurrency })
        expect(sockets).toHaveLength(3)
      }
    })
  )

  it.live.each([
    ["its own", { idleTimeout: 20_000 }, 120_000],
    ["the server's", { idleTimeout: 120_000 }, 20_000]
  ] as const)("ends after a freeze that outlasts %s idle time, and the limit holds", ([, options, serversIdleTime]) =>
    Effect.gen(function* () {
      const pass = yield* wallClock
      const { server, sockets, url } = yield* upstream(reply(200))
      server.keepAliveTimeout = serversIdleTime
      const client = yield* transport({ ...options, maxConnections: 3 })
      const burst = Effect.andThen(Effect.replicateEffect(read(client, url), 9, { concurrency: 9 }), Effect.sleep(2))
      for (const [freeze, opened] of [
        [0, 3],
        [15_000, 3],
        [25_000, 6]
      ] as const) {
        pass(freeze)
        yield* burst
        expect(sockets).toHaveLength(opened)
      }
    })
  )

  it.live.each(["before", "after"])("takes back an unread response's connection for a request that came %s", (when) =>
    Effect.gen(function* () {
      const { url } = yield* upstream(reply(200, Buffer.alloc(20e6)), reply(200))
      const client = yield* transport({ maxConnections: 1, readTimeout: 500 })
      const unread = yield* client.get(url)
      if (when === "after") yield* Effect.sleep(800)
      expect(yield* read(client, url)).toBe("200")
      expect(Exit.isFailure(yield* Effect.exit(unread.text))).toBe(true)
    })
  )
})

describe.each(routes)("a POST with $name", ({ connect, isFetch, secure, serve }) => {
  const attemptsAt = (url: string, wrap = (client: HttpClient.HttpClient) => client, streaming = false) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("api", { retry })
      yield* Effect.flip(ResilientClient.make(policy, wrap(yield* connect()), { streaming }).post(url))
      return (yield* policy.snapshot).totals.attempts
    })

  it.live("is repeated after a refused connection, unless a redirect could have gone unseen", () =>
    Effect.gen(function* () {
      const url = (yield* closedPort).replace("http", secure ? "https" : "http")
      for (const streaming of [false, true]) {
        expect(yield* attemptsAt(url, HttpClient.followRedirects(), streaming)).toBe(isFetch ? 1 : 3)
      }
    })
  )

  it.live("is not repeated if the connection was refused to a redirect, or to the wrapped client's own repeat", () =>
    Effect.gen(function* () {
      const moved = yield* serve(reply(303, "", { location: yield* closedPort }))
      expect(yield* attemptsAt(moved.url, HttpClient.followRedirects())).toBe(1)
      const crash: Answer = (...exchange) => (crashing.server.close(), reset(...exchange))
      const crashing = yield* serve(crash)
      expect(yield* attemptsAt(crashing.url, HttpClient.retry({ times: 1 }) as never)).toBe(1)
    })
  )
})

it.live("what cannot heal counts as a failure, and is not retried", () =>
  Effect.gen(function* () {
    const secure = yield* routes[2]!.serve(reply(200))
    const plain = yield* upstream(reply(302, "", { location: "/" }))
    const notTls = plain.url.replace("http", "https")
    const [node, fetch] = [yield* transport({ connect: {} }), yield* routes[0]!.connect()]
    const misnamed = yield* transport({ connect: { ca: pem, servername: "other.test" } })
    for (const [client, url] of [
      [node, secure.url],
      [misnamed, secure.url],
      [node, notTls],
      [fetch, notTls],
      [fetch, plain.url]
    ] as const) {
      const policy = yield* Policy.make("api", { retry })
      const error = yield* Effect.flip(ResilientClient.make(policy, client).get(url))
      expect((yield* policy.snapshot).totals, String(error.cause)).toMatchObject({ attempts: 1, calls: { failure: 1 } })
    }
  })
)

it.live("a full queue and a request that cannot be written are no defects, even to a tracer", () =>
  Effect.gen(function* () {
    const { requests, url } = yield* upstream(hang)
    const client = yield* transport({ maxConnections: 1, maxQueue: 0 })
    yield* start(client.get(url))
    yield* eventually(() => requests.length === 1)
    const spans: Array<Tracer.Span> = []
    const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1]! })
    const bad = [client.get(url, { headers: { a: "\n" } }), client.get(url.replace("//", "//a%:b@")), client.get(url)]
    const errors = yield* Effect.withTracer(Effect.forEach(bad, Effect.flip), tracer)
    expect(errors.map(({ reason }) => reason._tag)).toEqual(["EncodeError", "EncodeError", "TransportError"])
    expect(spans.map(({ status }) => status._tag === "Ended" && Exit.hasDies(status.exit))).toEqual([false])
  })
)

describe("default time limits", () => {
  const limits = (own = {}) => Effect.map(Effect.fiber, (fiber) => limitsFor(own, fiber))

  it.effect("give way to any longer limit around the request, and the user's own do not", () =>
    Effect.gen(function* () {
      const defaults = { queue: 10_000, connect: 2000, write: 30_000, read: 30_000 }
      const later = { queue: 121_000, connect: 121_000, write: 121_000, read: 121_000 }
      const under = (options: Policy.Options, own = {}) =>
        Effect.flatMap(Policy.make("api", options), (policy) => policy.protect(limits(own), { idempotent: true }))
      expect(yield* limits()).toEqual(defaults)
      expect(yield* under({ hedge: { after: 10 } })).toEqual(defaults)
      expect(yield* under({ timeout: 500 })).toEqual(defaults)
      expect(yield* under({ timeout: "2 minutes" })).toEqual(later)
      expect(yield* under({ deadline: "2 minutes" }, { readTimeout: 5 })).toEqual({ ...later, read: 5 })
      expect(yield* Deadline.within(limits(), "2 minutes")).toEqual(later)
    })
  )

  it.live.each([false, true])("let a slow name look-up finish under a longer timeout (streaming: %s)", (streaming) =>
    Effect.gen(function* () {
      const { url } = yield* upstream((response: ServerResponse) => response.end("answer"))
      const found = [{ address: "127.0.0.1", family: 4 }]
      const slow = yield* transport({
        connectTimeout: undefined,
        connect: { lookup: (_name, _options, answer) => void setTimeout(answer, 2200, null, found) }
      })
      const client = ResilientClient.make(yield* Policy.make("api", { timeout: "2 minutes" }), slow, { streaming })
      expect(yield* (yield* client.get(url.replace("127.0.0.1", "localhost"))).text).toBe("answer")
    })
  )
})
