// Connections that outlast a request: WebSockets and event streams.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Layer, Scope, Stream } from "effect"
import { HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
import { Socket } from "effect/socket"
import { once } from "node:events"
import { WebSocket } from "ws"
import { Ingress } from "../../../src/http/index.ts"
import { Health, Policy } from "../../../src/index.ts"
import { advance, logsOf, start } from "../../support.ts"
import { get, loopback, quiet, serve, until, urlOf } from "../serving.ts"

class Front extends Policy.Service<Front>()("front", { deadline: "10 seconds", bulkhead: { maxConcurrent: 1 } }) {}

const guarded = (handler: Effect.Effect<HttpServerResponse.HttpServerResponse, unknown, unknown>) =>
  serve(HttpRouter.add("GET", "/", handler).pipe(Layer.provide(Ingress.layer({ policy: Front }))))

const front = Front.use((policy) => policy.snapshot)

describe("behind a policy with a deadline and one slot", () => {
  it.effect("WebSockets stay open, hold no slot, and end their handlers when they close", () =>
    Effect.gen(function* () {
      let handlers = 0
      const echo = Effect.gen(function* () {
        handlers++
        const socket = yield* (yield* HttpServerRequest.HttpServerRequest).upgrade
        const { write } = yield* socket.writer
        yield* Stream.runForEach(Socket.toStream(socket), write)
        return HttpServerResponse.empty()
      })
      const url = yield* guarded(
        Effect.ensuring(
          echo,
          Effect.sync(() => handlers--)
        )
      )
      const clients: Array<WebSocket> = []
      for (let opened = 0; opened < 2; opened++) {
        clients.push(new WebSocket(url.replace("http", "ws")))
        yield* Effect.promise(() => once(clients[opened]!, "open"))
        yield* until(Effect.map(front, ({ inFlight }) => inFlight === 0))
      }
      yield* advance(60_000)
      for (const client of clients) {
        client.send("still here")
        expect(String(yield* Effect.promise(() => once(client, "message")))).toContain("still here")
        client.close()
      }
      yield* until(Effect.sync(() => handlers === 0))
      expect((yield* front).totals).toMatchObject({ calls: { success: 2 }, timeouts: { deadline: 0 } })
    }).pipe(Effect.provide(Front.layer))
  )

  it.effect("a request that only asks for an upgrade is timed out like any other", () =>
    Effect.gen(function* () {
      let wasStopped = false
      const url = yield* guarded(Effect.onInterrupt(Effect.never, () => Effect.sync(() => (wasStopped = true))))
      const request = yield* start(get(url, { connection: "upgrade", upgrade: "websocket" }))
      yield* until(Effect.map(front, ({ inFlight }) => inFlight === 1))
      yield* advance(10_000)
      expect([(yield* Fiber.join(request)).status, wasStopped]).toEqual([504, true])
    }).pipe(Effect.provide(Front.layer))
  )
})

it.effect("an event stream goes on while the server drains, and then does not hold up its shutdown", () =>
  Effect.gen(function* () {
    const events = Stream.encodeText(Stream.concat(Stream.make("data: 1\n\n"), Stream.never))
    const route = HttpRouter.add("GET", "/", HttpServerResponse.stream(events, { contentType: "text/event-stream" }))
    const server = HttpRouter.serve(route, quiet).pipe(Health.withDraining(1000), Layer.provideMerge(loopback()))
    const scope = yield* Scope.make()
    const url = urlOf(yield* Layer.buildWithScope(Layer.provide(server, Health.layer()), scope))
    const response = yield* Effect.promise(() => fetch(url))
    let ending = "open"
    const read = response.text().then(
      () => (ending = "complete"),
      () => (ending = "cut")
    )
    const closing = yield* start(Scope.close(scope, Exit.void))
    yield* advance(999)
    expect([ending, response.headers.get("content-type")]).toEqual(["open", "text/event-stream"])
    // The clock stops here, so the server's own wait of 20 s cannot be what ends it.
    yield* advance(1)
    yield* Fiber.join(closing)
    expect(yield* Effect.promise(() => read)).toBe("cut")
  }).pipe(
    logsOf,
    Effect.map((logs) => expect(logs).toEqual([]))
  )
)
