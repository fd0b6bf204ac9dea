// Real loopback servers, whose handlers and policies run on the test clock.
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer } from "effect"
import { HttpRouter } from "effect/http"
import { Ingress, ResilientClient } from "../../../src/http/index.ts"
import { Policy } from "../../../src/index.ts"
import { advance, after, start } from "../../support.ts"
import { get, ok, serve, until } from "../serving.ts"

const options = { bulkhead: { maxConcurrent: 1 }, deadline: 100, observeOnly: true } as const
const slow = HttpRouter.add("GET", "/", after(1000, Effect.succeed(ok)))
const running = (policy: Policy.Any, calls: number) =>
  until(Effect.map(policy.snapshot, ({ inFlight }) => inFlight === calls))
const counted = { totals: { wouldRefuse: { BulkheadFull: 1 }, wouldTimeOut: { deadline: 1 } } }

it.effect("a server that only observes answers every request, and still keeps its callers' deadlines", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("front", options)
    const url = yield* serve(Layer.provide(slow, Ingress.layer({ policy })))
    const patient = yield* start(get(url))
    yield* running(policy, 1)
    const hasty = yield* start(get(url, { "grpc-timeout": "500m" }))
    yield* running(policy, 2)
    yield* advance(1000)
    expect((yield* Fiber.joinAll([patient, hasty])).map(({ status }) => status)).toEqual([200, 504])
    expect(yield* policy.snapshot).toMatchObject(counted)
  })
)

it.effect("a fetch that only observes waits for every answer", () =>
  Effect.gen(function* () {
    const [policy, front] = [yield* Policy.make("client", options), yield* Policy.make("front", {})]
    const url = yield* serve(Layer.provide(slow, Ingress.layer({ policy: front })))
    const fetch = yield* ResilientClient.makeFetch(policy)
    const bodies = Promise.all([fetch(url), fetch(url)].map(async (response) => (await response).text()))
    yield* running(front, 2)
    yield* advance(1000)
    expect(yield* Effect.promise(() => bodies)).toEqual(["ok", "ok"])
    expect(yield* policy.snapshot).toMatchObject(counted)
  })
)
