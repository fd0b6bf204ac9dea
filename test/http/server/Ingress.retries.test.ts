// One hop owns the retries.
import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Layer } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { Ingress, ResilientClient } from "../../../src/http/index.ts"
import { Policy, RateLimited } from "../../../src/index.ts"
import { NodeTransport } from "../../../src/node/index.ts"
import { idempotent } from "../../support.ts"
import { get, ok, serve } from "../serving.ts"

type Handler = Effect.Effect<HttpServerResponse.HttpServerResponse, unknown>

const service = (handler: Handler) => serve(Layer.provide(HttpRouter.add("GET", "/", handler), Ingress.layer()))
const status = (status: number, headers = {}) => HttpServerResponse.empty({ status, headers })
const retry = { backoff: { base: 0 } }

it.live.each<[string, (call: Effect.Effect<never, unknown>) => Handler, string | undefined]>([
  ["lets the error pass", (call) => call, "false"],
  ["answers 502", (call) => Effect.orElseSucceed(call, () => status(502)), "false"],
  ["falls back", (call) => Effect.orElseSucceed(call, () => ok), undefined],
  ["sets the header", (call) => Effect.orElseSucceed(call, () => status(503, { "x-should-retry": "true" })), "true"],
  ["fails with no retry behind it", () => Effect.fail("down"), undefined]
])("a handler that %s", ([, handle, expected]) =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("db", { retry })
    const url = yield* service(handle(policy.protect(Effect.fail("down"), idempotent)))
    expect((yield* get(url)).headers["x-should-retry"]).toBe(expected)
  })
)

it.live(
  "says not to retry at a dependency's open circuit, but not at its own, which another instance may not have",
  () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("db", { circuitBreaker: {} })
      yield* policy.circuit.forceOpen
      const behind = yield* service(policy.protect(Effect.succeed(ok)))
      const inFront = yield* serve(Layer.provide(HttpRouter.add("GET", "/", ok), Ingress.layer({ policy })))
      const answers = yield* Effect.all([get(behind), get(inFront)])
      expect(answers.map(({ headers, status }) => [status, headers["x-should-retry"]])).toEqual([
        [503, "false"],
        [503, undefined]
      ])
    })
)

const relayTo = (url: string, options: Policy.Options) =>
  Effect.gen(function* () {
    const client = ResilientClient.make(yield* Policy.make("next", options), yield* NodeTransport.make())
    return Effect.map(client.get(url), (response) => status(response.status))
  })

it.live("passes the word on through a service that does not retry", () =>
  Effect.gen(function* () {
    const last = yield* service(Effect.succeed(status(503, { "x-should-retry": "false" })))
    const middle = yield* service(yield* relayTo(last, { timeout: "30 seconds" }))
    expect((yield* get(middle)).headers["x-should-retry"]).toBe("false")
  })
)

// On the test clock, so that a slow machine earns the budget no more.
it.effect.each([500, 503])(
  "three services that all retry send the last, which answers %d, at most 1.3x the load",
  (code) =>
    Effect.gen(function* () {
      const calls = 1500
      const received = [0, 0, 0]
      let handler: Handler = Effect.succeed(status(code))
      for (const index of [2, 1, 0]) {
        const counted = Effect.andThen(
          Effect.sync(() => received[index]!++),
          handler
        )
        handler = yield* relayTo(yield* service(counted), { retry })
      }
      yield* Effect.replicateEffect(handler, calls, { concurrency: 8, discard: true })
      expect(received.slice(0, 2)).toEqual([calls, calls])
      expect(received[2]! / calls).toBeGreaterThan(1)
      expect(received[2]! / calls).toBeLessThanOrEqual(1.3)
    })
)

describe("responseFor", () => {
  const limited = new RateLimited({ policy: "quota", retryAfter: Duration.millis(2500) })

  it("answers as Ingress does, through wrappers too", () => {
    expect(Ingress.responseFor(new Error("wrapped", { cause: limited }))).toEqual({
      status: 503,
      headers: { "content-type": "application/problem+json", "retry-after": "3" },
      body: '{"type":"about:blank","status":503,"title":"Service Unavailable"}'
    })
    expect(Ingress.responseFor(limited, { own: true, revealDetails: true })).toMatchObject({
      status: 429,
      body: expect.stringContaining('"policy":"quota"')
    })
  })

  it.each([new Error("mine"), { _tag: "Timeout" }, undefined])("leaves %j alone", (error) => {
    expect(Ingress.responseFor(error)).toBe(undefined)
  })

  it.live("tells of a timeout that was retried", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("db", { retry, timeout: 5 })
      const shouldRetry = (idempotent: boolean) =>
        Effect.map(
          Effect.flip(policy.protect(Effect.never, { idempotent })),
          (error) => Ingress.responseFor(error)?.headers["x-should-retry"]
        )
      expect(yield* Effect.all([shouldRetry(true), shouldRetry(false)])).toEqual(["false", undefined])
    })
  )
})
