import { expect, it } from "@effect/vitest"
import { Effect, Layer, Option, Schedule, Schema, Stream } from "effect"
import { FetchHttpClient, HttpClient, HttpClientError, HttpClientResponse, UrlParams } from "effect/http"
import { Rpc, RpcClient, RpcGroup, RpcSerialization } from "effect/rpc"
import { TestClock } from "effect/testing"
import { ResilientClient } from "../../../src/http/index.ts"
import { Fallback, findRefusal, findUnavailable, isRefusal, Policy } from "../../../src/index.ts"
import { TestPolicy } from "../../../src/testing/index.ts"
import { chunked, eventually, hang, reply, stall, transport, upstream } from "../upstream.ts"
import { collectGarbage } from "../../process.ts"

class Api extends Policy.Service<Api>()("api", {
  retry: { backoff: Schedule.spaced(0) },
  circuitBreaker: {},
  bulkhead: { maxConcurrent: 1 }
}) {}

const url = "http://a.test/"

const plain = (policy: ResilientClient.Source<never>, inner: HttpClient.HttpClient, streaming?: boolean) =>
  Effect.provide(
    HttpClient.HttpClient,
    Layer.provide(ResilientClient.layerHttpClient(policy, { streaming }), Layer.succeed(HttpClient.HttpClient, inner))
  )

/** Sends nothing, and answers with a body that has no end. */
const endless = HttpClient.make((request) =>
  Effect.sync(() => {
    const body = new ReadableStream({ pull: (controller) => controller.enqueue(new Uint8Array(1)) })
    return HttpClientResponse.fromWeb(request, new Response(body))
  })
)

const idle = (policy: Policy.Any) => eventually(() => Effect.runSync(policy.snapshot).inFlight === 0)

it.live.each([true, false])("retries, and needs no scope and no reader (streaming: %s)", (streaming) =>
  Effect.gen(function* () {
    const { url } = yield* upstream(reply(503), chunked(200, "7"))
    const client = yield* plain(yield* Api, yield* transport(), streaming)
    const response = yield* client.get(url)
    yield* idle(yield* Api)
    expect([yield* response.text, yield* response.json]).toEqual(["7", 7])
  }).pipe(Effect.provide(Api.layer))
)

it.live("streams a body once, and stops it when its reader does", () =>
  Effect.gen(function* () {
    const { requests, url } = yield* upstream(stall)
    const { stream } = yield* (yield* plain(yield* Api, yield* transport())).get(url)
    expect(yield* Stream.runHead(Stream.decodeText(stream))).toEqual(Option.some("part"))
    yield* idle(yield* Api)
    yield* eventually(() => requests[0]!.socket.destroyed)
    expect((yield* Effect.flip(Stream.runDrain(stream))).message).toContain("already read")
  }).pipe(Effect.provide(Api.layer))
)

it.effect("keeps the slot for a slow reader, frees it from one who stays away, and loses nothing", () =>
  Effect.gen(function* () {
    const policy = yield* Api
    const pull = yield* Stream.toPull((yield* (yield* plain(policy, endless)).get(url)).stream)
    const inFlightAfter = (millis: number) =>
      TestClock.withLive(Effect.sleep(20)).pipe(
        Effect.andThen(TestClock.adjust(millis)),
        Effect.andThen(policy.snapshot),
        Effect.map(({ inFlight }) => inFlight)
      )
    for (const _ of [1, 2, 3]) expect(yield* Effect.andThen(pull, inFlightAfter(900))).toBe(1)
    while ((yield* inFlightAfter(1000)) > 0);
    expect(yield* Effect.replicateEffect(pull, 10_000)).toHaveLength(10_000)
    expect((yield* policy.snapshot).totals.calls).toMatchObject({ success: 1, failure: 0 })
  }).pipe(Effect.provide(Api.layer))
)

it.effect("frees the slot of a response that was dropped", () =>
  Effect.gen(function* () {
    const policy = yield* Api
    yield* Effect.asVoid((yield* plain(policy, endless)).get(url))
    expect((yield* policy.snapshot).inFlight).toBe(1)
    yield* eventually(() => (collectGarbage(), Effect.runSync(policy.snapshot).inFlight === 0))
  }).pipe(Effect.provide(Api.layer))
)

it.live.each([200, 503])("closes the connection of a stalled %d that was dropped, as `makeFetch` does", (status) =>
  Effect.gen(function* () {
    const { requests, url } = yield* upstream((response) => response.writeHead(status).write("part"))
    const policy = yield* Policy.make("untimed", {})
    const fetch = yield* ResilientClient.makeFetch(policy)
    const client = yield* plain(policy, yield* transport())
    yield* Effect.asVoid(client.get(url))
    yield* Effect.promise(() => fetch(url).then(() => {}))
    // In these two the response is the result of the fiber that made the call.
    yield* Effect.promise(() => Effect.runPromise(client.get(url)).then(() => {}))
    yield* Effect.asVoid(Effect.timeout(client.get(url), "1 minute"))
    const kept = [yield* client.get(url), yield* Effect.promise(() => fetch(url))]
    const closed = () => requests.map(({ socket }) => socket.destroyed)
    yield* eventually(() => (collectGarbage(), closed().slice(0, 4).every(Boolean)))
    expect(closed()).toEqual([true, true, true, true, false, false])
    expect(kept.map(({ status }) => status)).toEqual([status, status])
  })
)

it.live("closes the connection of a stalled response inside an error that was dropped", () =>
  Effect.gen(function* () {
    const { requests, url } = yield* upstream((response) => response.writeHead(503).write("part"))
    const secret = Effect.provideService(UrlParams.CurrentRedactedNames, ["pin"])
    const hiding = HttpClient.transformResponse(yield* transport(), secret)
    const client = yield* plain(yield* Policy.make("untimed", {}), HttpClient.filterStatusOk(hiding))
    const { message, response } = yield* Effect.flip(client.get(`${url}?pin=hunter2`))
    expect(message).toMatch(/503 GET .*pin=(?!hunter2)/)
    yield* Effect.promise(() => Effect.runPromiseExit(client.get(url)).then(() => {}))
    yield* eventually(() => (collectGarbage(), requests[1]!.socket.destroyed))
    expect(requests[0]!.socket.destroyed).toBe(false)
    expect(yield* Stream.runHead(Stream.decodeText(response!.stream))).toEqual(Option.some("part"))
  })
)

it.live.each(["NodeTransport", "fetch"])("closes a dropped response that ended a span or a scope, over %s", (route) =>
  Effect.gen(function* () {
    const inner = yield* route === "fetch" ? Effect.provide(HttpClient.HttpClient, FetchHttpClient.layer) : transport()
    const client = yield* plain(yield* Api, inner)
    for (const around of [Effect.withSpan("get"), Effect.scoped] as Array<typeof Effect.interruptible>) {
      const { requests, url } = yield* upstream(reply(503), stall)
      yield* Effect.asVoid(around(client.get(url)))
      yield* eventually(() => (collectGarbage(), requests[1]!.socket.destroyed))
      yield* idle(yield* Api)
    }
  }).pipe(Effect.provide(Api.layer))
)

it.effect("tells the caller's span of a body that times out after the call has returned", () =>
  Effect.gen(function* () {
    const body = new ReadableStream({ start: (controller) => controller.enqueue(new Uint8Array(1)) })
    const stalling = HttpClient.make((request) =>
      Effect.succeed(HttpClientResponse.fromWeb(request, new Response(body)))
    )
    const policy = yield* Policy.make("timed", { timeout: 1000 })
    const response = yield* (yield* plain(policy, stalling)).get(url)
    yield* TestClock.adjust(1000)
    expect(findUnavailable(yield* Effect.flip(response.text))).toBeDefined()
    expect((yield* Effect.currentSpan).attributes.get("resilience.timeout.phase")).toBe("read")
  }).pipe(Effect.withSpan("caller"))
)

it.live("keeps what `classify` said of a stalled response or its error, and the error's cause", () =>
  Effect.gen(function* () {
    const { url } = yield* upstream((response) => response.writeHead(503).write("part"))
    const policy = yield* Policy.make("untimed", { classify: () => "ignore" })
    const get = (inner: HttpClient.HttpClient) =>
      Effect.flatMap(plain(policy, inner), (client) => Fallback.whenDown(client.get(url), "cache", () => Effect.void))
    const refuse = (response: HttpClientResponse.HttpClientResponse) => {
      const reason = new HttpClientError.StatusCodeError({ request: response.request, response, cause: "why" })
      return new HttpClientError.HttpClientError({ reason })
    }
    const inner = yield* transport()
    expect.soft(yield* get(inner)).toMatchObject({ status: 503 })
    const error = yield* Effect.flip(get(HttpClient.filterOrFail(inner, () => false, refuse)))
    expect([error.cause, error.reason.cause]).toEqual(["why", "why"])
  })
)

it.live("has the policy's errors as causes, which fallbacks and the finders see", () =>
  Effect.gen(function* () {
    const get = (yield* plain(yield* Api, endless)).get(url)
    const error = yield* Effect.flip(get)
    expect([error._tag, isRefusal(error)]).toEqual(["HttpClientError", false])
    expect(Option.getOrThrow(findRefusal(error))._tag).toBe("CircuitOpen")
    expect(yield* Fallback.whenRefused(get, Api, ({ _tag }) => Effect.succeed(_tag))).toBe("CircuitOpen")

    const server = yield* upstream(hang)
    const hasty = yield* plain(yield* Policy.make("hasty", { timeout: 10 }), yield* transport())
    const late = yield* Effect.flip(hasty.post(server.url))
    expect([findRefusal(late), Option.getOrThrow(findUnavailable(late))._tag]).toEqual([Option.none(), "Timeout"])
  }).pipe(Effect.provide(TestPolicy.open(Api)))
)

it.live("goes under Effect's RPC client", () => {
  const protocol = RpcClient.layerProtocolHttp({ url }).pipe(
    Layer.provide([RpcSerialization.layerNdjson, ResilientClient.layerHttpClient(Api)]),
    Layer.provide([TestPolicy.open(Api), Layer.succeed(HttpClient.HttpClient, endless)])
  )
  return Effect.gen(function* () {
    const client = yield* RpcClient.make(RpcGroup.make(Rpc.make("Ping", { success: Schema.String })))
    const answer = Fallback.whenUnavailable(client.Ping(), "ping", ({ _tag }) => Effect.succeed(_tag))
    expect(yield* answer).toBe("CircuitOpen")
  }).pipe(Effect.provide(protocol))
})
