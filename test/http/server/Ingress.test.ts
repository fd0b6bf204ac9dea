// Real loopback servers, whose handlers and policies run on the test clock.
import { describe, expect, it } from "@effect/vitest"
import { Cause, Deferred, Duration, Effect, Exit, Fiber, Layer, Schema, Scope } from "effect"
import { FetchHttpClient, HttpRouter, HttpServerResponse } from "effect/http"
import { HttpApi, HttpApiBuilder, HttpApiClient, HttpApiEndpoint, HttpApiGroup, OpenApi } from "effect/http-api"
import { TestClock } from "effect/testing"
import { Ingress } from "../../../src/http/index.ts"
import {
  Bulkhead,
  CircuitBreaker,
  Deadline,
  KeyedPolicy,
  Policy,
  RateLimited,
  RateLimiter,
  type Unavailable
} from "../../../src/index.ts"
import { TestPolicy } from "../../../src/testing/index.ts"
import { advance, outcome, start } from "../../support.ts"
import { get, ok, serve, slowTransfer, until } from "../serving.ts"

type Handler = Effect.Effect<HttpServerResponse.HttpServerResponse, unknown>

const guarded = <S extends Policy.Section = never, R = never>(handler: Handler, options?: Ingress.Options<S, R>) =>
  serve(HttpRouter.add("GET", "/", handler).pipe(Layer.provide(Ingress.layer(options))))

const timeLeft = Effect.map(Deadline.remaining, (left) => HttpServerResponse.text(String(Duration.toMillis(left))))

/** A handler that never ends, and tells when it began and when it was stopped. */
const hanging = Effect.gen(function* () {
  const began = yield* Deferred.make<void>()
  const stopped = yield* Deferred.make<void>()
  const handler = Effect.andThen(Deferred.succeed(began, undefined), Effect.never).pipe(
    Effect.onInterrupt(() => Deferred.succeed(stopped, undefined))
  )
  return { handler, began: Deferred.await(began), stopped }
})

describe("deadline headers", () => {
  const now = Date.parse("2027-03-01T12:00:00Z")
  const read = (headers: Record<string, string>, options?: Ingress.Options) =>
    Effect.gen(function* () {
      yield* TestClock.setTime(now)
      const { body, status } = yield* get(yield* guarded(timeLeft, options), headers)
      return status === 200 ? Math.round(Number(body)) : `status ${status}`
    })

  it.effect.each([
    [{}, Infinity],
    [{ "grpc-timeout": "1500m" }, 1500],
    [{ "grpc-timeout": "2S" }, 2000],
    [{ "grpc-timeout": "2M" }, 120_000],
    [{ "grpc-timeout": "7000u" }, 7],
    [{ "grpc-timeout": "9000000n" }, 9],
    [{ "grpc-timeout": "99999999H" }, 300_000],
    [{ "x-request-deadline": String(now + 800) }, 800],
    [{ "x-request-deadline": "2027-03-01T12:00:02.250Z" }, 2250],
    [{ "x-request-deadline": "2027-03-01t13:30:03+01:30" }, 3000],
    [{ "x-request-deadline": "2027-03-01 12:00:04z" }, 4000],
    [{ "x-request-deadline": "9999999999999999" }, 300_000],
    [{ "grpc-timeout": "5S", "x-request-deadline": String(now - 1) }, 5000],
    [{ "x-envoy-expected-rq-timeout-ms": "15000" }, 15_000],
    [{ "x-envoy-expected-rq-timeout-ms": "15000", "grpc-timeout": "2S" }, 2000],
    [{ "x-envoy-expected-rq-timeout-ms": "500", "grpc-timeout": "2S" }, 500],
    [{ "x-envoy-expected-rq-timeout-ms": "0" }, Infinity],
    [{ "x-envoy-expected-rq-timeout-ms": "-5" }, Infinity],
    [{ "x-envoy-expected-rq-timeout-ms": "15000", upgrade: "websocket" }, Infinity],
    [{ "grpc-timeout": "soon", "x-request-deadline": String(now + 600) }, 600]
  ] as const)("reads %j", ([headers, expected]) => Effect.map(read(headers), (left) => expect(left).toBe(expected)))

  it.effect("ignores what is malformed", () =>
    Effect.gen(function* () {
      const url = yield* guarded(timeLeft)
      for (const value of ["", "100", "-5m", "1.5S", "5s", "5 m", "123456789m", "1e3m", "5m, 6m", "m"]) {
        expect((yield* get(url, { "grpc-timeout": value })).body, value).toBe("Infinity")
      }
      const dates = ["2027-03-01", "2027-03-01T12:00:02", "2027-02-30T12:00:00Z", "2027-03-01T25:00:00Z"]
      for (const value of ["", "soon 5", "-1", "1e15", "0x10", "NaN", "9".repeat(400), ...dates]) {
        expect((yield* get(url, { "x-request-deadline": value })).body, value).toBe("Infinity")
      }
    })
  )

  it.effect("are clamped to `maxDeadline`, or not read at all", () =>
    Effect.gen(function* () {
      expect(yield* read({ "grpc-timeout": "1H" }, { maxDeadline: "2 seconds" })).toBe(2000)
      expect(yield* read({ "grpc-timeout": "0m" }, { readDeadline: false })).toBe(Infinity)
    })
  )

  it.effect("keep an expired request from the handler and from the policy", () =>
    Effect.gen(function* () {
      yield* TestClock.setTime(now)
      let runs = 0
      const policy = yield* RateLimiter.make("front", { limit: 1 })
      const url = yield* guarded(
        Effect.sync(() => (runs++, ok)),
        { policy }
      )
      const expired = [{ "grpc-timeout": "0m" }, { "x-request-deadline": `${now}` }, { "x-request-deadline": "1" }]
      for (const headers of expired) expect((yield* get(url, headers)).status).toBe(504)
      expect(runs).toBe(0)
      expect((yield* get(url)).status).toBe(200)
    })
  )

  it.effect("interrupt the handler when time is up", () =>
    Effect.gen(function* () {
      const { began, handler, stopped } = yield* hanging
      const request = yield* start(get(yield* guarded(handler), { "grpc-timeout": "1000m" }))
      yield* began
      yield* advance(999)
      expect(yield* Deferred.isDone(stopped)).toBe(false)
      yield* advance(1)
      expect((yield* Fiber.join(request)).status).toBe(504)
      expect(yield* Deferred.isDone(stopped)).toBe(true)
    })
  )

  it.effect("cannot cut short a route that is declared uninterruptible", () =>
    Effect.gen(function* () {
      const steps: Array<string> = []
      const step = (name: string) => Effect.sync(() => steps.push(name))
      const transfer = Effect.as(Effect.all([step("debit"), Effect.sleep(500), step("credit")]), ok)
      const route = HttpRouter.add("GET", "/", transfer, { uninterruptible: true })
      const url = yield* serve(Layer.provide(route, Ingress.layer()))
      const request = yield* start(get(url, { "grpc-timeout": "100m" }))
      yield* until(Effect.sync(() => steps.length > 0))
      yield* advance(500)
      expect((yield* Fiber.join(request)).status).toBe(504)
      expect(steps).toEqual(["debit", "credit"])
    })
  )

  it.effect.each([{ timeout: 100 }, { deadline: 100 }])(
    "leave such a route its scope, as does a policy with %o",
    (limit) =>
      Effect.gen(function* () {
        const { route, steps } = slowTransfer()
        const policy = yield* Policy.make("front", limit)
        const request = yield* start(get(yield* serve(Layer.provide(route, Ingress.layer({ policy })))))
        yield* until(Effect.sync(() => steps.length > 0))
        yield* advance(5000)
        expect((yield* Fiber.join(request)).status).toBe(504)
        yield* until(Effect.sync(() => steps.length === 3))
        expect(steps).toEqual(["open", "use", "close"])
      })
  )

  it.effect.each([
    [{ "grpc-timeout": "100m" }, {}],
    [{}, { timeout: 100 }],
    [{}, { deadline: 100 }]
  ] as const)(
    "answer on time with %o under %o, while the server waits for a step that must finish",
    ([headers, limit]) =>
      Effect.gen(function* () {
        const steps: Array<string> = []
        const step = (name: string) => Effect.sync(() => steps.push(name))
        const pay = Effect.uninterruptible(Effect.all([step("began"), Effect.sleep(5000), step("paid")]))
        const route = HttpRouter.add("GET", "/", Effect.as(pay, ok))
        const policy = yield* Policy.make("front", limit)
        const server = yield* Scope.make()
        const url = yield* Scope.provide(serve(Layer.provide(route, Ingress.layer({ policy }))), server)
        const request = yield* start(get(url, headers))
        yield* until(Effect.sync(() => steps.length > 0))
        yield* advance(1100)
        expect((yield* Fiber.join(request)).status).toBe(504)
        const closing = yield* start(Effect.andThen(Scope.close(server, Exit.void), step("closed")))
        yield* TestClock.withLive(Effect.sleep(100))
        yield* advance(3900)
        yield* Fiber.join(closing)
        expect(steps).toEqual(["began", "paid", "closed"])
      })
  )

  it.effect.each([false, true])(
    "release what a late handler has acquired before what its middleware has (uninterruptible: %s)",
    (uninterruptible) =>
      Effect.gen(function* () {
        const steps: Array<string> = []
        const step = (name: string) => Effect.sync(() => steps.push(name))
        const flush = Effect.addFinalizer(() => Effect.andThen(Effect.sleep(100), step("flushed")))
        const pay = Effect.uninterruptible(Effect.all([flush, step("began"), Effect.sleep(5000), step("paid")]))
        const route = HttpRouter.add("GET", "/", Effect.as(pay, ok), { uninterruptible })
        const connect = Effect.addFinalizer(() => step("disconnected"))
        const middleware = HttpRouter.middleware((handler) => Effect.andThen(connect, handler), { global: true })
        const url = yield* serve(Layer.merge(middleware, Layer.provide(route, Ingress.layer())))
        const request = yield* start(get(url, { "grpc-timeout": "100m" }))
        yield* until(Effect.sync(() => steps.length > 0))
        yield* advance(5100)
        expect((yield* Fiber.join(request)).status).toBe(504)
        yield* until(Effect.sync(() => steps.length === 4))
        expect(steps).toEqual(["began", "paid", "flushed", "disconnected"])
      })
  )

  it.effect("count the time in the policy's queue", () =>
    Effect.gen(function* () {
      const policy = yield* Bulkhead.make("front", { maxConcurrent: 1, maxQueue: 1 })
      yield* start(policy.protect(Effect.sleep(300)))
      const request = yield* start(get(yield* guarded(timeLeft, { policy }), { "grpc-timeout": "1S" }))
      yield* until(Effect.map(policy.snapshot, ({ bulkhead }) => bulkhead.queued === 1))
      yield* advance(300)
      expect(Math.round(Number((yield* Fiber.join(request)).body))).toBe(700)
    })
  )
})

describe("errors", () => {
  class Db extends Policy.Service<Db>()('secret "db"', {
    circuitBreaker: {},
    rateLimit: { limit: 1, per: "3 seconds" },
    bulkhead: { maxConcurrent: 1 },
    timeout: "1 second"
  }) {}

  it.effect.each([
    { error: "CircuitOpen", layer: TestPolicy.open(Db), status: 503, retryAfter: "15" },
    { error: "BulkheadFull", layer: TestPolicy.full(Db), status: 503, retryAfter: "1" },
    { error: "RateLimited", layer: TestPolicy.limited(Db), status: 503, retryAfter: "3" },
    { error: "Timeout", layer: TestPolicy.timingOut(Db), status: 504, retryAfter: undefined }
  ])(
    "answers a dependency's $error with $status, and names it only on request",
    ({ error, layer, status, retryAfter }) =>
      Effect.gen(function* () {
        const handler = Effect.provide(Db.protect(Effect.succeed(ok)), layer)
        const policy = yield* Bulkhead.make("front", { maxConcurrent: 1 })
        for (const url of [yield* guarded(handler), yield* guarded(handler, { policy })]) {
          const response = yield* get(url)
          expect([response.status, response.headers["retry-after"]]).toEqual([status, retryAfter])
          expect(JSON.stringify(response)).not.toContain("secret")
        }
        const { body } = yield* get(yield* guarded(handler, { revealDetails: true }))
        expect(body).toMatchObject({ status, error, policy: 'secret "db"', detail: expect.stringContaining("secret") })
      })
  )

  it.effect.each([
    [0, "1"],
    [1001, "2"],
    [Infinity, "86400"]
  ] as const)("turns a wait of %d ms into a Retry-After of %s", ([millis, expected]) =>
    Effect.gen(function* () {
      const error = new RateLimited({ policy: "quota", retryAfter: Duration.millis(millis) })
      expect((yield* get(yield* guarded(Effect.fail(error)))).headers["retry-after"]).toBe(expected)
    })
  )

  it.effect("answers 429 for its own rate limit alone, even if a dependency's has the same name", () =>
    Effect.gen(function* () {
      const policy = yield* RateLimiter.make("api", { limit: 2, per: "10 seconds" })
      const dependency = yield* RateLimiter.make("api", { limit: 1, per: "60 seconds" })
      const url = yield* guarded(dependency.protect(Effect.succeed(ok)), { policy })
      const responses = yield* Effect.all([get(url), get(url), get(url)])
      expect(responses.map(({ status, headers }) => [status, headers["retry-after"]])).toEqual([
        [200, undefined],
        [503, "60"],
        [429, "10"]
      ])
    })
  )

  it.effect("leaves other errors, and defects beside its own, to the server", () =>
    Effect.gen(function* () {
      const policy = yield* Bulkhead.make("front", { maxConcurrent: 1 })
      const timedOut = Deadline.within(Effect.succeed(ok), 0)
      const handlers: Array<Handler> = [
        Effect.as(Schema.decodeUnknownEffect(Schema.Number)("x"), ok),
        Effect.fail({ _tag: "Timeout" }),
        Effect.die("bug"),
        Effect.catchCause(timedOut, (cause) => Effect.failCause(Cause.combine(cause, Cause.die("bug"))))
      ]
      const responses = yield* Effect.forEach(handlers, (handler) => Effect.flatMap(guarded(handler, { policy }), get))
      expect(responses.map(({ status }) => status)).toEqual([400, 500, 500, 500])
    })
  )
})

describe("a policy in front", () => {
  it.effect("sheds what it has no room for, and frees the slot of a client that goes away", () =>
    Effect.gen(function* () {
      const { began, handler, stopped } = yield* hanging
      const policy = yield* Policy.make("front", { bulkhead: { maxConcurrent: 1 }, deadline: "1 minute" })
      const url = yield* guarded(handler, { policy })
      const first = yield* start(get(url, { "grpc-timeout": "30S" }))
      yield* began
      expect(yield* get(url)).toMatchObject({ status: 503, headers: { "retry-after": "1" } })
      yield* Fiber.interrupt(first)
      yield* Deferred.await(stopped)
      yield* until(Effect.map(policy.snapshot, ({ inFlight }) => inFlight === 0))
      expect(yield* policy.snapshot).toMatchObject({ bulkhead: { running: 0 }, totals: { calls: { cancelled: 1 } } })
    })
  )

  it.effect.each([
    [{}, 2000, "front"],
    [{ "grpc-timeout": "3S" }, 2000, "front"],
    [{ "grpc-timeout": "1S" }, 1000, "deadline"]
  ] as const)("ends a request with the headers %j after %d ms, by the earlier deadline", ([headers, millis, by]) =>
    Effect.gen(function* () {
      const { began, handler } = yield* hanging
      const policy = yield* Policy.make("front", { deadline: "2 seconds" })
      const request = yield* start(get(yield* guarded(handler, { policy, revealDetails: true }), headers))
      yield* began
      yield* advance(millis)
      expect(yield* Fiber.join(request)).toMatchObject({ status: 504, body: { policy: by } })
    })
  )

  it.effect("never repeats a handler", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("front", { retry: { backoff: { base: 0 } }, classify: () => "failure" })
      expect((yield* get(yield* guarded(Effect.fail("down"), { policy }))).status).toBe(500)
      expect((yield* policy.snapshot).totals).toMatchObject({ attempts: 1, calls: { failure: 1 } })
    })
  )

  it.effect("has its circuit opened by defects, but not by bad requests or a sick dependency", () =>
    Effect.gen(function* () {
      const policy = yield* CircuitBreaker.make("front", { window: { calls: 1 } })
      const stateAfter = (handler: Handler) =>
        Effect.gen(function* () {
          yield* get(yield* guarded(handler, { policy }))
          return (yield* policy.snapshot).circuitBreaker.state
        })
      expect(yield* stateAfter(Effect.as(Schema.decodeUnknownEffect(Schema.Number)("x"), ok))).toBe("Closed")
      expect(yield* stateAfter(Deadline.within(Effect.succeed(ok), 0))).toBe("Closed")
      expect((yield* policy.snapshot).totals.calls).toMatchObject({ ignored: 2, success: 0 })
      const refused = new TypeError("fetch failed", { cause: { code: "ECONNREFUSED" } })
      for (const error of [refused, new RateLimited({ policy: "db", retryAfter: Duration.zero })]) {
        expect(yield* stateAfter(Effect.orDie(Effect.fail(error)))).toBe("Closed")
      }
      expect(yield* stateAfter(Effect.orDie(Deadline.within(Effect.succeed(ok), 0)))).toBe("Closed")
      expect(yield* stateAfter(Effect.orDie(Effect.as(Schema.decodeUnknownEffect(Schema.Number)("x"), ok)))).toBe(
        "Closed"
      )
      expect(yield* stateAfter(Effect.die("bug"))).toBe("Open")
    })
  )
})

describe("HttpApi", () => {
  class Front extends RateLimiter.Service<Front>()("front", { limit: 3, per: "1 minute" }) {}
  class Gone extends Schema.TaggedError<Gone>()("Gone", {}, { httpApiStatus: 410 }) {}
  const api = HttpApi.make("shop")
    .add(
      HttpApiGroup.make("shop").add(
        HttpApiEndpoint.get("left", "/left", { success: Schema.Number }),
        HttpApiEndpoint.get("stock", "/stock", { success: Schema.Number }),
        HttpApiEndpoint.get("old", "/old", { error: Gone })
      )
    )
    .middleware(Ingress.Api)

  const serveApi = (stock: Effect.Effect<number, Unavailable>) => {
    const group = HttpApiBuilder.group(api, "shop", (handlers) =>
      handlers
        .handle("left", () => Effect.map(Deadline.remaining, Duration.toMillis))
        .handle("stock", () => stock)
        .handle("old", () => Effect.fail(new Gone()))
    )
    const ingress = Layer.provide(Ingress.layerApi({ policy: Front }), Front.layer)
    return serve(HttpApiBuilder.layer(api).pipe(Layer.provide(group), Layer.provide(ingress)))
  }

  it.effect("runs handlers under the deadline, and gives a derived client typed problems", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make("secret", {})
      yield* breaker.circuit.forceOpen
      const baseUrl = yield* serveApi(breaker.protect(Effect.succeed(1)))
      const { shop } = yield* HttpApiClient.make(api, { baseUrl })
      expect((yield* get(`${baseUrl}/left`, { "grpc-timeout": "250m" })).body).toBe(250)
      expect((yield* get(`${baseUrl}/left`, { "grpc-timeout": "0m" })).status).toBe(504)
      expect(yield* outcome(shop.old())).toBe("Gone")
      expect(yield* Effect.flip(shop.stock())).toBeInstanceOf(Ingress.ServiceUnavailable)
      expect(yield* Effect.flip(shop.stock())).toBeInstanceOf(Ingress.TooManyRequests)
      expect((yield* get(`${baseUrl}/stock`)).headers["retry-after"]).toBe("60")
    }).pipe(Effect.provide(FetchHttpClient.layer))
  )

  it("documents the three problems", () => {
    const { responses } = OpenApi.fromApi(api).paths["/stock"]!.get!
    for (const status of [429, 503, 504]) {
      expect(Object.keys(responses[status]!.content!)).toEqual(["application/problem+json"])
    }
  })
})

it.effect.each([
  [{ maxDeadline: 0 }, "maxDeadline: expected a duration above zero"],
  [{ maxDedline: "1 second" }, "maxDedline: unknown option"],
  [{ policy: { bulkhead: { maxConcurrent: 1 } } }, "policy: expected a policy or its service class"],
  [{ revealDetails: "no" }, "revealDetails: expected true or false"]
] as const)("refuses the options %j", ([options, message]) =>
  Effect.gen(function* () {
    const cause = yield* Effect.flip(Effect.sandbox(Layer.build(Ingress.layer(options as never))))
    expect(Cause.pretty(cause)).toContain(message)
  })
)

it.effect("refuses a keyed policy, for which it has no key", () =>
  Effect.gen(function* () {
    const policy = yield* KeyedPolicy.make("tenants", { rateLimit: { limit: 1 } })
    const cause = yield* Effect.flip(Effect.sandbox(Layer.build(Ingress.layer({ policy: policy as never }))))
    expect(Cause.pretty(cause)).toContain("policy: expected a policy, got a keyed policy")
  })
)
