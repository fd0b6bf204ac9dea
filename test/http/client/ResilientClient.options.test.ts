import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Exit, Layer, Schedule, Schema, Stream } from "effect"
import { HttpBody, HttpClient, HttpClientError, HttpClientRequest, HttpClientResponse } from "effect/http"
import { HttpApi, HttpApiClient, HttpApiEndpoint, HttpApiGroup } from "effect/http-api"
import { ResilientClient } from "../../../src/http/index.ts"
import { Fallback, findRefusal, KeyedPolicy, Policy, Priority, Timeout } from "../../../src/index.ts"
import { TestPolicy } from "../../../src/testing/index.ts"
import { outcome, timed } from "../../support.ts"

const { withRequestOptions } = ResilientClient
const retry = { backoff: Schedule.spaced(0) }
const url = "http://a.test/"

/** A client that sends nothing. It answers after `delay` of virtual time. */
const fake = (answer: (url: URL) => Response, delay = 0) => {
  const sent: Array<HttpClientRequest.HttpClientRequest> = []
  const client = HttpClient.make((request, url) => {
    sent.push(request)
    const response = Effect.succeed(HttpClientResponse.fromWeb(request, answer(url)))
    return delay === 0 ? response : Effect.delay(response, delay)
  })
  return { client, sent }
}

const status = (status: number) => () => new Response(null, { status })

describe("hedging", () => {
  const copiesOf = (request: HttpClientRequest.HttpClientRequest, options: ResilientClient.RequestOptions = {}) =>
    Effect.gen(function* () {
      const { client, sent } = fake(status(200), 500)
      const hedged = ResilientClient.make(yield* Policy.make("h", { hedge: { after: 50 } }), client)
      yield* timed(withRequestOptions(hedged.execute(request), options), 1000)
      return sent.length
    })

  it.effect("is for GET, HEAD and OPTIONS", () =>
    Effect.gen(function* () {
      const methods = ["GET", "HEAD", "OPTIONS", "PUT", "DELETE", "POST", "PATCH"] as const
      const copies = yield* Effect.forEach(methods, (method) => copiesOf(HttpClientRequest.make(method)(url)))
      expect(copies).toEqual([2, 2, 2, 1, 1, 1, 1])
    })
  )

  it.effect("can be turned on or off for one request, but never for a write that is keyed or not idempotent", () =>
    Effect.gen(function* () {
      const post = HttpClientRequest.post(url)
      expect(yield* copiesOf(HttpClientRequest.get(url), { hedge: false })).toBe(1)
      expect(yield* copiesOf(post, { hedge: true, idempotent: true })).toBe(2)
      expect(yield* copiesOf(post, { hedge: true })).toBe(1)
      expect(yield* copiesOf(post, { hedge: true, serverDeduplicates: true })).toBe(1)
    })
  )
})

it.effect("a 409 is a real conflict when the earlier attempt never connected", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { retry })
    const slow = new Timeout({ policy: "a.test", phase: "connect", limit: Duration.seconds(2) })
    for (const cause of [slow, new TypeError("fetch failed", { cause: { code: "ECONNREFUSED" } })]) {
      const { client, sent } = fake(status(409))
      const refusedAtFirst = HttpClient.filterOrFail(
        client,
        () => sent.length > 1,
        ({ request }) =>
          new HttpClientError.HttpClientError({ reason: new HttpClientError.TransportError({ request, cause }) })
      )
      const response = yield* ResilientClient.make(policy, refusedAtFirst, { serverDeduplicates: true }).post(url)
      expect([response.status, sent.length]).toEqual([409, 2])
    }
  })
)

it.effect("a 409 stands for an earlier timeout, a CDN's error or an error of the wrapped client's own", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { retry, timeout: 1000 })
    const firsts: ReadonlyArray<readonly [Effect.Effect<number, string>, unknown]> = [
      [Effect.never, "Timeout"],
      [Effect.succeed(524), 524],
      [Effect.fail("lost"), "lost"]
    ]
    for (const streaming of [false, true]) {
      for (const [first, expected] of firsts) {
        let sent = 0
        const inner = HttpClient.transform(fake(status(409)).client, (conflict, request) =>
          sent++ > 0 ? conflict : Effect.map(first, (code) => HttpClientResponse.fromWeb(request, status(code)()))
        )
        const post = ResilientClient.make(policy, inner, { serverDeduplicates: true, streaming }).post(url)
        const { result } = yield* timed(Effect.map(post, ({ status }) => status))
        expect([result, sent]).toEqual([expected, 3])
      }
    }
  })
)

describe("with redirects followed after wrapping", () => {
  /** Each of `statuses` redirects to the next, and the policy refuses the last hop. */
  const refusedAfter = (method: "get" | "post", ...statuses: ReadonlyArray<number>) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { rateLimit: { limit: statuses.length, per: "1 hour" } })
      const { client, sent } = fake(
        () => new Response(null, { status: statuses[sent.length - 1]!, headers: { location: `/${sent.length}?a#b` } })
      )
      const following = HttpClient.followRedirects(ResilientClient.make(policy, client, { baseUrl: url }))
      const error = yield* Effect.flip(following[method]("/"))
      expect(sent).toHaveLength(statuses.length)
      expect(yield* outcome(following.get(`/${sent.length}?a`))).toBe("RateLimited")
      return error
    })

  it.effect("a refusal never follows a write that may have been carried out", () =>
    Effect.gen(function* () {
      for (const statuses of [[301], [302], [303], [303, 307], [307, 303, 302]]) {
        expect(yield* refusedAfter("post", ...statuses)).toMatchObject({
          _tag: "HttpClientError",
          cause: { _tag: "RateLimited" }
        })
      }
    })
  )

  it.effect("that holds whichever fiber a hop runs on, and no fallback takes it for a refusal", () =>
    Effect.gen(function* () {
      const between = [
        HttpClient.transformResponse(Effect.timeout(5000)),
        HttpClient.transform((answer) => Effect.timeout(answer, 5000))
      ] as Array<(client: HttpClient.HttpClient.With<unknown>) => HttpClient.HttpClient.With<unknown>>
      for (const forking of between) {
        const policy = yield* Policy.make("p", { rateLimit: { limit: 1, per: "1 hour" } })
        const { client } = fake(() => new Response(null, { status: 303, headers: { location: "/done" } }))
        const post = HttpClient.followRedirects(forking(ResilientClient.make(policy, client))).post(url)
        const error = yield* Effect.flip(Fallback.whenRefused(post, policy, () => Effect.succeed("to send again")))
        expect(error).toMatchObject({ _tag: "HttpClientError", cause: { _tag: "RateLimited", policy: "p" } })
        expect(findRefusal(error)._tag).toBe("None")
      }
    })
  )

  it.effect("a refusal stays one after a read, or a write that was only sent elsewhere", () =>
    Effect.gen(function* () {
      expect((yield* refusedAfter("get", 302))._tag).toBe("RateLimited")
      expect((yield* refusedAfter("post", 307))._tag).toBe("RateLimited")
    })
  )
})

describe("under a keyed policy", () => {
  const sections = { circuitBreaker: { window: { calls: 1 } } }
  const get = <E, R>(client: HttpClient.HttpClient.With<E, R>, url: string) =>
    outcome(Effect.map(client.get(url), ({ status }) => status))

  it.effect("each host has its own circuit, streaming or not", () =>
    Effect.gen(function* () {
      for (const streaming of [false, true]) {
        const { client } = fake(({ host }) => status(host === "a.test" ? 503 : 200)())
        const hosts = yield* KeyedPolicy.make("hosts", sections)
        const each = ResilientClient.make(hosts, client, { streaming })
        const urls = ["http://a.test/1", "HTTP://user:pw@A.test:80/2?q", "http://b.test/", "http://a.test:81/", "::"]
        const results = yield* Effect.forEach(urls, (url) => get(each, url))
        expect(results).toEqual([503, "CircuitOpen", 200, 200, "HttpClientError"])
        expect((yield* hosts.snapshot).keys.open).toEqual(["http://a.test"])
      }
    })
  )

  it.effect("the policy's own `classify` applies", () =>
    Effect.gen(function* () {
      const hosts = yield* KeyedPolicy.make("hosts", { ...sections, classify: () => "failure" as const })
      const each = ResilientClient.make(hosts, fake(status(200)).client)
      expect([yield* get(each, url), yield* get(each, url)]).toEqual([200, "CircuitOpen"])
    })
  )

  it.effect("`key` chooses another unit than the host", () =>
    Effect.gen(function* () {
      const tenants = yield* KeyedPolicy.make("tenants", sections)
      const each = ResilientClient.make(tenants, fake(status(503)).client, { key: ({ url }) => url.at(-1)! })
      const results = yield* Effect.forEach(["1", "2", "1"], (tenant) => get(each, url + tenant))
      expect(results).toEqual([503, 503, "CircuitOpen"])
    })
  )
})

it.effect("any priority but the normal one is sent on, unless that is turned off", () =>
  Effect.gen(function* () {
    const { client, sent } = fake(status(200))
    const get = ResilientClient.make(yield* Policy.make("p", {}), client).get(url)
    for (const level of ["low", "normal", "high", "critical"] as const) yield* Priority.with(get, level)
    yield* Priority.with(withRequestOptions(get, { sendPriority: false }), "high")
    const levels = sent.map(({ headers }) => headers["x-request-priority"])
    expect(levels).toEqual(["low", undefined, "high", "critical", undefined])
  })
)

describe("options", () => {
  it.effect("`classify` comes from the request, the client or the policy, and falls back on HTTP's verdict", () =>
    Effect.gen(function* () {
      const failing = (code: number) => (exit: Exit.Exit<unknown, unknown>) =>
        Exit.isSuccess(exit) && (exit.value as { status: number }).status === code ? ("failure" as const) : undefined
      const policy = yield* Policy.make("p", { retry: { ...retry, maxAttempts: 2 }, classify: failing(201) })
      const retried = (options: ResilientClient.Options, own: ResilientClient.RequestOptions = {}) =>
        Effect.filter([201, 202, 203, 503], (code) => {
          const { client, sent } = fake(() => new Response("body", { status: code }))
          const request = withRequestOptions(ResilientClient.make(policy, client, options).get(url), own)
          return Effect.map(request, () => sent.length > 1)
        })
      expect(yield* retried({})).toEqual([201, 503])
      expect(yield* retried({ streaming: true })).toEqual([201, 503])
      expect(yield* retried({ classify: failing(202) })).toEqual([202, 503])
      expect(yield* retried({ classify: failing(202) }, { classify: failing(203) })).toEqual([203, 503])
    })
  )

  it.effect("a request's options are laid over those around it", () =>
    Effect.gen(function* () {
      const { client, sent } = fake(status(200), 5000)
      const policy = yield* Policy.make("p", { retry, timeout: 1000 })
      const post = ResilientClient.make(policy, client)
        .post(url)
        .pipe(
          withRequestOptions({ timeout: 10, idempotent: undefined }),
          withRequestOptions({ timeout: 20, idempotent: true })
        )
      expect(yield* timed(post)).toMatchObject({ result: "Timeout", took: 30 })
      expect(sent).toHaveLength(3)
    })
  )

  it.effect("`cost` comes from the request, or from the client's function of its text", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { rateLimit: { limit: 100, maxCost: 100 } })
      const client = ResilientClient.make(policy, fake(status(200)).client, { cost: (_, body) => body.length / 4 })
      const left = Effect.map(policy.snapshot, ({ rateLimit }) => rateLimit.availableCost)
      yield* client.post(url, { body: HttpBody.text("é".repeat(9)) })
      expect(yield* left).toBe(97)
      yield* withRequestOptions(client.post(url), { cost: 90 })
      expect(yield* left).toBe(7)
      expect(yield* outcome(client.post(url, { body: HttpBody.raw("x".repeat(32)) }))).toBe("RateLimited")
    })
  )

  it.effect("`wait` has a request take its turn instead of being refused", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { rateLimit: { limit: 1 } })
      const client = ResilientClient.make(policy, fake(status(200)).client, { wait: true })
      const get = Effect.map(client.get(url), ({ status }) => status)
      expect(yield* timed(Effect.andThen(get, get), 1500)).toMatchObject({ result: 200, took: 1000 })
      expect(yield* outcome(withRequestOptions(get, { wait: false }))).toBe("RateLimited")
    })
  )

  it.effect("raw bodies are replayed only if they can be", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { retry })
      const sends = yield* Effect.forEach(["text", new Uint8Array(1), new Blob([]), new ReadableStream()], (raw) => {
        const { client, sent } = fake(status(503))
        return Effect.map(ResilientClient.make(policy, client).put(url, { body: HttpBody.raw(raw) }), () => sent.length)
      })
      expect(sends).toEqual([3, 3, 3, 1])
    })
  )

  it.effect("a bad URL is neither retried nor counted, and an empty body is an empty stream", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { retry })
      const client = ResilientClient.make(policy, fake(status(200)).client)
      expect(yield* Effect.flip(client.get("::"))).toMatchObject({ reason: { _tag: "InvalidUrlError" } })
      expect((yield* policy.snapshot).totals).toMatchObject({ attempts: 1, calls: { ignored: 1 } })
      expect(yield* Stream.runCollect((yield* client.get(url)).stream)).toEqual([])
    })
  )

  it.effect("bad ones are named", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", {})
      const make = (options: object) => () => ResilientClient.make(policy, fake(status(200)).client, options)
      expect(make({ maxBodySize: "lots" })).toThrow('maxBodySize: expected a size above zero, such as "32 MiB"')
      expect(make({ idempotent: true })).toThrow(/idempotent: expected a function .* such as \(\{ url \}\) => url/)
      expect(make({ cost: 5 })).toThrow("cost: expected a function of the request, such as () => 5")
      expect(make({ maxBodySize: 0 })).toThrow("maxBodySize")
      expect(make({ serverDedupes: true })).toThrow("serverDedupes: unknown option")
      expect(make({ key: () => "k" })).toThrow("key: unknown option")
      const exit = yield* Effect.exit(withRequestOptions(Effect.void, { idempotent: "yes" as never }))
      expect(Exit.hasDies(exit) && String(exit)).toContain("idempotent: expected true or false")
    })
  )
})

describe("as a service", () => {
  class Stock extends Policy.Service<Stock>()("stock", { retry, circuitBreaker: {}, timeout: 1000 }) {}
  class StockClient extends ResilientClient.Service<StockClient>()("stock", Stock, { baseUrl: url }) {}
  const api = HttpApi.make("api").add(
    HttpApiGroup.make("stock").add(HttpApiEndpoint.get("count", "/count", { success: Schema.Number }))
  )
  const count = Effect.gen(function* () {
    const client = yield* HttpApiClient.makeWith(api, { httpClient: yield* StockClient })
    return yield* client.stock.count()
  })

  it.effect("works under HttpApiClient, with its transport and its policy swapped", () =>
    Effect.gen(function* () {
      const { client, sent } = fake(() => (sent.length < 3 ? status(503)() : Response.json(7)))
      const under = (policy: Layer.Layer<Stock>) =>
        Effect.provide(count, Layer.provide(StockClient.layer, [policy, Layer.succeed(HttpClient.HttpClient, client)]))
      expect(yield* under(Stock.layer)).toBe(7)
      expect(yield* outcome(under(TestPolicy.open(Stock)))).toBe("CircuitOpen")
      expect(sent.map(({ url }) => url)).toEqual(Array(3).fill("http://a.test/count"))
    })
  )
})
