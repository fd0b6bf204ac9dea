// Services that call each other over real connections. Every service is on the one test clock, so the times are exact.
import { describe, expect, it } from "@effect/vitest"
import { Clock, Deferred, Duration, Effect, Fiber, Layer } from "effect"
import { HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
import { Ingress, ResilientClient } from "../../src/http/index.ts"
import { CircuitBreaker, Deadline, Health, Policy } from "../../src/index.ts"
import { advance, start } from "../support.ts"
import { ok, serve, until } from "./serving.ts"
import { routes } from "./upstream.ts"

describe.each(routes)("$name", ({ connect, secure }) => {
  const service = <E>(
    handler: Effect.Effect<HttpServerResponse.HttpServerResponse, E, HttpServerRequest.HttpServerRequest>
  ) => serve(Layer.provide(HttpRouter.add("GET", "/", handler), Ingress.layer()), secure)

  const get = (url: string, headers: Record<string, string> = {}) =>
    Effect.gen(function* () {
      const response = yield* (yield* connect()).get(url, { headers })
      return { status: response.status, headers: response.headers, body: yield* response.text }
    })

  const callTo = (url: string) =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("next", { timeout: "5 seconds" })
      const client = ResilientClient.make(policy, yield* connect())
      return Effect.flatMap(client.get(url), ({ status, text }) =>
        Effect.map(text, (body) => HttpServerResponse.text(body, { status }))
      )
    })

  it.effect("a request with 1,000 ms left passes on 700 after 300 have gone", () =>
    Effect.gen(function* () {
      const began = yield* Deferred.make<void>()
      const echo = HttpServerRequest.HttpServerRequest.useSync(({ headers }) =>
        HttpServerResponse.text(`${headers["grpc-timeout"]} ${headers["x-request-deadline"]}`)
      )
      const call = yield* callTo(yield* service(echo))
      const url = yield* service(Effect.andThen(Deferred.succeed(began, undefined), Effect.delay(call, 300)))
      const request = yield* start(get(url, { "grpc-timeout": "1000m" }))
      yield* Deferred.await(began)
      yield* advance(300)
      expect((yield* Fiber.join(request)).body).toBe("700m 1000")
    })
  )

  it.effect("a request with no time left never reaches the handler", () =>
    Effect.gen(function* () {
      const url = yield* service(Effect.die("the handler ran"))
      expect((yield* get(url, { "grpc-timeout": "0m" })).status).toBe(504)
      expect((yield* get(url, { "grpc-timeout": "1m" })).status).toBe(500)
    })
  )

  it.effect("a circuit open for 30 s, asked 12.5 s in, gives 503 with Retry-After: 18", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("secret-db", { window: { calls: 1 }, openFor: "30 seconds" })
      yield* Effect.ignore(breaker.protect(Effect.fail("down")))
      yield* advance(12_500)
      const response = yield* get(yield* service(breaker.protect(Effect.succeed(ok))))
      expect(response.status).toBe(503)
      expect(response.headers).toMatchObject({ "retry-after": "18", "content-type": "application/problem+json" })
      expect(JSON.parse(response.body)).toEqual({ type: "about:blank", status: 503, title: "Service Unavailable" })
    })
  )

  it.effect("three services with 5 s timeouts all stop at the edge's 1 s deadline when the last hangs", () =>
    Effect.gen(function* () {
      const timeLeft: Array<number> = []
      const stoppedAt: Array<number> = []
      const noted = <A, E>(handler: Effect.Effect<A, E>) =>
        Effect.map(Deadline.remaining, (left) => timeLeft.push(Duration.toMillis(left))).pipe(
          Effect.andThen(handler),
          Effect.ensuring(Effect.map(Clock.currentTimeMillis, (now) => stoppedAt.push(now)))
        )
      const last = yield* service(noted(Effect.never))
      const middle = yield* service(noted(yield* callTo(last)))
      const edge = yield* service(noted(yield* callTo(middle)))

      const request = yield* start(get(edge, { "grpc-timeout": "1S" }))
      yield* until(Effect.sync(() => timeLeft.length === 3))
      expect(timeLeft).toEqual([1000, 1000, 1000])
      yield* advance(999)
      expect(stoppedAt).toEqual([])
      yield* advance(1)
      expect((yield* Fiber.join(request)).status).toBe(504)
      yield* until(Effect.sync(() => stoppedAt.length === 3))
      expect(stoppedAt).toEqual([1000, 1000, 1000])
    })
  )

  it.effect("the service next to a hang names it, though its caller's deadline always comes before its timeout", () =>
    Effect.gen(function* () {
      const arrived = { middle: 0, last: 0 }
      const arrive = (at: keyof typeof arrived) => Effect.sync(() => arrived[at]++)
      const last = yield* service(Effect.andThen(arrive("last"), Effect.never))
      const policy = yield* Policy.make("last", { circuitBreaker: {}, timeout: "2 seconds" })
      const call = Effect.as(ResilientClient.make(policy, yield* connect()).get(last), ok)
      const middle = yield* service(Effect.andThen(arrive("middle"), Effect.delay(call, 10)))

      for (let round = 1; round <= 7; round++) {
        const request = get(middle, { "grpc-timeout": "2S" })
        const requests = yield* start(Effect.all([request, request], { concurrency: 2 }))
        yield* until(Effect.sync(() => arrived.middle === 2 * round))
        yield* advance(10)
        yield* until(Effect.sync(() => arrived.last === 2 * round))
        yield* advance(1990)
        expect(yield* Fiber.join(requests)).toMatchObject([{ status: 504 }, { status: 504 }])
      }
      const { findings, policies } = yield* (yield* Health.make({ policies: [policy] })).report
      expect(findings).toMatchObject([{ name: "last", reason: "callsCutOff", severity: "critical" }])
      expect(policies[0]!.circuitBreaker!.state).toBe("Closed")
    })
  )
})
