// Neither a caller's headers nor its slowness may change what a handler does, or how the server is judged.
import { describe, expect, it } from "@effect/vitest"
import { Deferred, Duration, Effect, Fiber, Layer, Queue, Stream } from "effect"
import { HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
import { once } from "node:events"
import { connect } from "node:net"
import { Ingress } from "../../../src/http/index.ts"
import { Bulkhead, Deadline, Policy } from "../../../src/index.ts"
import { advance, start } from "../../support.ts"
import { get, ok, serve, slowTransfer, until } from "../serving.ts"

describe.each([{}, { "grpc-timeout": "1S" }, { "x-envoy-expected-rq-timeout-ms": "1000" }])("with %j", (headers) => {
  it.effect.each([false, true])("a handler's children last until the response is sent (a policy: %s)", (hasPolicy) =>
    Effect.gen(function* () {
      const stopped = yield* Deferred.make<void>()
      const reading = yield* Deferred.make<void>()
      const handler = Effect.gen(function* () {
        const queue = yield* Queue.unbounded<string>()
        const produce = Effect.all([Effect.sleep(2000), Queue.offer(queue, "late"), Effect.never])
        yield* start(Effect.onInterrupt(produce, () => Deferred.succeed(stopped, undefined)))
        const body = Stream.onStart(Stream.take(Stream.fromQueue(queue), 1), Deferred.succeed(reading, undefined))
        return HttpServerResponse.stream(Stream.encodeText(body))
      })
      const policy = hasPolicy ? yield* Bulkhead.make("front", { maxConcurrent: 1 }) : undefined
      const url = yield* serve(Layer.provide(HttpRouter.add("GET", "/", handler), Ingress.layer({ policy })))
      const request = yield* start(get(url, headers))
      yield* Deferred.await(reading)
      yield* advance(2000)
      expect((yield* Fiber.join(request)).body).toBe("late")
      yield* Deferred.await(stopped)
    })
  )

  it.effect("an uninterruptible route keeps its scope to its end", () =>
    Effect.gen(function* () {
      const { route, steps } = slowTransfer()
      yield* start(get(yield* serve(Layer.provide(route, Ingress.layer())), headers))
      yield* until(Effect.sync(() => steps.length > 0))
      yield* advance(5000)
      yield* until(Effect.sync(() => steps.length === 3))
      expect(steps).toEqual(["open", "use", "close"])
    })
  )
})

type Read = (request: HttpServerRequest.HttpServerRequest) => Effect.Effect<unknown, unknown>

describe.each<[string, Read]>([
  ["text", (request) => request.text],
  ["json", (request) => request.json],
  ["arrayBuffer", (request) => request.arrayBuffer],
  ["urlParamsBody", (request) => request.urlParamsBody],
  ["stream", (request) => Stream.runDrain(request.stream)]
])("a slow upload, read as %s", (_, read) => {
  /** Sends one byte of two. The handler reads them, and then takes `work` ms. */
  const upload = (work: number, behindEnvoy = false) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("front", {
        timeout: 1000,
        circuitBreaker: { window: { calls: 1 }, slowCall: 500 }
      })
      let stage = "not begun"
      let timeLeft = NaN
      const route = HttpRouter.add("POST", "/", (request) =>
        Effect.gen(function* () {
          stage = "reading"
          yield* read(request)
          timeLeft = Duration.toMillis(yield* Deadline.remaining)
          stage = "working"
          return yield* Effect.as(Effect.sleep(work), ok)
        })
      )
      const url = yield* serve(Layer.provide(route, Ingress.layer(behindEnvoy ? {} : { policy })))
      const socket = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {})
      const reply = once(socket, "data")
      const envoy = behindEnvoy ? "x-envoy-expected-rq-timeout-ms: 1000\r\n" : ""
      socket.write(`POST / HTTP/1.1\r\nhost: x\r\n${envoy}content-length: 2\r\n\r\n1`)
      yield* until(Effect.sync(() => stage === "reading"))
      return {
        timeLeft: () => timeLeft,
        finish: Effect.andThen(
          Effect.sync(() => socket.write("2")),
          until(Effect.sync(() => stage === "working"))
        ),
        result: Effect.all([
          Effect.promise(async () => String((await reply)[0]).slice(9, 12)),
          Effect.map(policy.snapshot, ({ circuitBreaker }) => circuitBreaker.state)
        ])
      }
    })

  it.effect.each([
    [999, "200"],
    [1001, "504"]
  ] as const)("has all of Envoy's 1,000 ms once it is in: %d ms of work gets %s", ([work, status]) =>
    Effect.gen(function* () {
      const { finish, result, timeLeft } = yield* upload(work, true)
      yield* advance(5000)
      yield* finish
      yield* advance(work)
      expect([(yield* result)[0], timeLeft()]).toEqual([status, 1000])
    })
  )

  it.effect("gets 504 if it stalls, and is no failure", () =>
    Effect.gen(function* () {
      const { result } = yield* upload(0)
      yield* advance(1000)
      expect(yield* result).toEqual(["504", "Closed"])
    })
  )

  it.effect.each([
    [800, 100, "200", "Closed"],
    [100, 800, "200", "Open"],
    [100, 950, "504", "Open"]
  ] as const)("for %d ms, with %d ms of work, gets %s and leaves the circuit %s", ([sending, work, ...expected]) =>
    Effect.gen(function* () {
      const { finish, result } = yield* upload(work)
      yield* advance(sending)
      yield* finish
      yield* advance(work)
      expect(yield* result).toEqual(expected)
    })
  )
})
