import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Schedule, Scope, Stream } from "effect"
import { HttpClient } from "effect/http"
import type { ServerResponse } from "node:http"
import { vi } from "vitest"
import { ResilientClient } from "../../../src/http/index.ts"
import { Deadline, Policy } from "../../../src/index.ts"
import { advance, outcome, start } from "../../support.ts"
import { type Answer, chunked, eventually, reply, reset, routes, stall } from "../upstream.ts"

const sections = {
  retry: { backoff: Schedule.spaced(0) },
  circuitBreaker: {},
  bulkhead: { maxConcurrent: 1 },
  timeout: "1 minute",
  deadline: "1 hour"
} as const

describe.each(routes)("streaming with $name", ({ connect, serve }) => {
  const setUp = (...answers: ReadonlyArray<Answer>) =>
    Effect.gen(function* () {
      const server = yield* serve(...answers)
      const policy = yield* Policy.make("api", sections)
      const plain = yield* connect(1)
      const options = { baseUrl: server.url, streaming: true, maxBodySize: 10 } as const
      const wrap = (inner: HttpClient.HttpClient) => ResilientClient.make(policy, inner, options)
      const running = Effect.map(policy.snapshot, ({ bulkhead }) => bulkhead.running)
      return { ...server, client: wrap(plain), plain, policy, running, wrap }
    })

  it.live("hands over chunks as they come, past the body limit, and holds the slot until the last", () =>
    Effect.gen(function* () {
      let open!: ServerResponse
      const { client, requests, running } = yield* setUp(reply(503), reset, (response) => (open = response).write("a"))
      const response = yield* client.get("/")
      expect([requests.length, yield* running, yield* outcome(client.get("/"))]).toEqual([3, 1, "BulkheadFull"])
      const echo = (text: string) => Effect.sync(() => text === "a" && open.end("b".repeat(20)))
      const body = yield* response.stream.pipe(Stream.decodeText, Stream.tap(echo), Stream.mkString)
      expect([body, yield* running]).toEqual([`a${"b".repeat(20)}`, 0])
      expect((yield* Effect.flip(response.text)).message).toContain("already read")
    })
  )

  it.live("spares a request that was read to its end the cost of an abort, streamed or not", () =>
    Effect.gen(function* () {
      const { client, plain, policy, url } = yield* setUp(reply(200, "all"))
      const abort = vi.spyOn(AbortController.prototype, "abort")
      yield* Effect.addFinalizer(() => Effect.sync(() => abort.mockRestore()))
      expect(yield* (yield* client.get("/")).text).toBe("all")
      expect(yield* (yield* ResilientClient.make(policy, plain).get(url)).text).toBe("all")
      expect(abort).not.toHaveBeenCalled()
    })
  )

  it.live("never retries a body that it has handed over, and counts its failure", () =>
    Effect.gen(function* () {
      const { client, policy, requests, running } = yield* setUp(stall)
      const response = yield* client.get("/")
      requests[0]!.socket.destroy()
      expect((yield* Effect.flip(response.text)).cause).toBeInstanceOf(Error)
      expect([requests.length, yield* running]).toEqual([1, 0])
      expect((yield* policy.snapshot).circuitBreaker.failurePercent).toBeGreaterThan(0)
    })
  )

  it.live("counts a stream that ends with an error event", () =>
    Effect.gen(function* () {
      const events = 'data: 1\n\ndata: {"error":{"code":503}}\n\n'
      const { client, policy, requests } = yield* setUp((response) =>
        response.writeHead(200, { "content-type": "text/event-stream" }).end(events)
      )
      const body = yield* Stream.mkString(Stream.decodeText((yield* client.get("/")).stream))
      expect([body, requests.length, (yield* policy.snapshot).totals.calls.failure]).toEqual([events, 1, 1])
    })
  )

  it.effect("fails a stalled body with an HttpClientError caused by a Timeout", () =>
    Effect.gen(function* () {
      const { client, requests, running } = yield* setUp(stall)
      const seen: Array<Uint8Array> = []
      const response = yield* client.get("/")
      const reading = yield* start(
        Effect.flip(Stream.runForEach(response.stream, (bytes) => Effect.succeed(seen.push(bytes))))
      )
      yield* eventually(() => seen.length > 0)
      yield* advance(60_000)
      expect(yield* Fiber.join(reading)).toMatchObject({
        _tag: "HttpClientError",
        cause: { _tag: "Timeout", phase: "read" }
      })
      yield* eventually(() => requests[0]!.socket.destroyed)
      expect(yield* running).toBe(0)
    })
  )

  it.live("releases slot and socket when the scope closes, and fails a reader instead of ending it early", () =>
    Effect.gen(function* () {
      for (const isReading of [false, true]) {
        const { client, policy, requests, running } = yield* setUp(stall)
        const scope = yield* Scope.make()
        const response = yield* Scope.provide(client.get("/"), scope)
        const early = isReading ? yield* start(response.text) : undefined
        yield* Effect.sleep(5)
        yield* Scope.close(scope, Exit.void)
        expect(yield* running).toBe(0)
        const error = yield* Effect.flip(early === undefined ? response.text : Fiber.join(early))
        expect(error.message).toContain("its scope has closed")
        yield* eventually(() => requests[0]!.socket.destroyed)
        expect((yield* policy.snapshot).circuitBreaker.failurePercent).toBe(0)
      }
    })
  )

  it.live("releases the slot when the reader stops early, or reads whole a body above the limit", () =>
    Effect.gen(function* () {
      const { client, running } = yield* setUp(stall, chunked(200, "eleven long"))
      yield* Stream.runHead((yield* client.get("/")).stream)
      expect(yield* running).toBe(0)
      const error = yield* Effect.flip((yield* client.get("/")).text)
      expect([error.cause, yield* running]).toEqual([new ResilientClient.BodyTooLarge({ limit: 10 }), 0])
    })
  )

  it.live("holds nothing for errors and empty responses, which stay readable", () =>
    Effect.gen(function* () {
      const script = [reply(404), chunked(204, ""), reply(200, ""), chunked(503, "last")]
      const { client, plain, policy, running, wrap } = yield* setUp(...script)
      const scope = yield* Scope.make()
      for (const text of ["404", "", "", "last"]) {
        const response = yield* Scope.provide(client.get("/"), scope)
        expect([yield* running, scope.state._tag, yield* response.text]).toEqual([0, "Empty", text])
      }
      expect((yield* policy.snapshot).totals).toMatchObject({
        attempts: 6,
        calls: { ignored: 1, success: 2, failure: 1 }
      })
      const error = yield* Effect.flip(wrap(HttpClient.filterStatusOk(plain)).get("/"))
      expect(error._tag === "HttpClientError" && (yield* error.response!.text)).toBe("last")
    })
  )

  it.live("with no time limit, gives an error whose body stalls, and closes it for a retry or with the scope", () =>
    Effect.gen(function* () {
      for (const filter of [(client: HttpClient.HttpClient) => client, HttpClient.filterStatusOk]) {
        const { requests, url } = yield* serve((response) => response.writeHead(503).write("part"))
        const policy = yield* Policy.make("api", { retry: { ...sections.retry, maxAttempts: 2 } })
        const client = ResilientClient.make(policy, filter(yield* connect(1)), { streaming: true })
        const get = Effect.catchTag(client.get(url), "HttpClientError", ({ response }) => Effect.succeed(response!))
        const response = yield* Effect.scoped(get)
        expect([response.status, requests.length]).toEqual([503, 2])
        yield* eventually(() => requests.every(({ socket }) => socket.destroyed))
        expect((yield* Effect.flip(response.text)).message).toContain("was cancelled")
        const { stream } = yield* get
        expect(yield* Stream.mkString(Stream.take(Stream.decodeText(stream), 1))).toBe("part")
      }
    })
  )

  it.live("keeps a body that the wrapped client has already read", () =>
    Effect.gen(function* () {
      const { plain, wrap } = yield* setUp(chunked(200, "logged"))
      expect(yield* (yield* wrap(HttpClient.tap(plain, ({ text }) => text)).get("/")).text).toBe("logged")
    })
  )

  it.live("lets a reader make a waiting call while its body holds the only slot", () =>
    Effect.gen(function* () {
      const { client, policy } = yield* setUp(stall)
      const call = policy.protect(Effect.succeed("done"), { wait: true })
      const { stream } = yield* client.get("/")
      expect(yield* call).toBe("done")
      expect(
        yield* Stream.runCollect(
          Stream.take(
            Stream.mapEffect(stream, () => call),
            1
          )
        )
      ).toEqual(["done"])
    })
  )

  it.live("passes on the caller's deadline, but not the policy's, which ends with the head", () =>
    Effect.gen(function* () {
      const { client, requests } = yield* setUp(chunked(204, ""))
      yield* client.get("/")
      yield* Deadline.within(client.get("/"), "1 minute")
      expect(requests.map(({ headers }) => "grpc-timeout" in headers)).toEqual([false, true])
    })
  )
})
