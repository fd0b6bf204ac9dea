// The shop's dependencies, each a real HTTP server on loopback, with a switch that makes it sick.
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { Context, Effect, Latch, Layer, Random, Record } from "effect"
import { HttpRouter, HttpServer, HttpServerRequest, HttpServerResponse } from "effect/http"
import type { Recorder } from "effect-resilience/testing"
import { createServer } from "node:http"
import { type Dependency, inventoryErrorPercent, latency, paymentReplicas } from "./scenario.ts"

export interface Urls {
  readonly inventory: string
  readonly recommendations: string
  readonly payments: ReadonlyArray<{ readonly name: string; readonly endpoint: string }>
}

/** Serves the routes until the scope closes. Port 0 is any free one. */
export const listen = <A, E, R>(routes: Layer.Layer<A, E, R>, port = 0) =>
  HttpRouter.serve(routes, { disableLogger: true, disableListenLog: true }).pipe(
    Layer.provideMerge(NodeHttpServer.layerServer(createServer, { host: "127.0.0.1", port })),
    Layer.build,
    Effect.map((services) => {
      const { address } = Context.get(services, HttpServer.HttpServer)
      return { url: new URL(HttpServer.formatAddress(address)).origin, services }
    })
  )

export const orderNumber = HttpServerRequest.ParsedSearchParams.useSync(({ order }) => Number(order))

/** A dependency that is given a recorder tells it of each request. */
export const startDependencies = Effect.fnUntraced(function* (
  recorders: Partial<Record<Dependency, Recorder.Recorder>> = {}
) {
  /** Close a dependency's latch to make it sick. */
  const isWell = Record.map(latency, () => Latch.makeUnsafe(true))
  const charges: Array<number> = []

  // Seeded by the order and its attempt, so that each run of the demo meets the same luck, whichever request comes first.
  const failures = new Map<number, number>()
  const stock = Effect.gen(function* () {
    const order = yield* orderNumber
    yield* Effect.sleep(latency.inventory)
    if (isWell.inventory.isOpen()) failures.clear()
    else {
      const failed = failures.get(order) ?? 0
      if ((yield* Random.withSeed(Random.next, `inventory ${order} ${failed}`)) * 100 < inventoryErrorPercent) {
        failures.set(order, failed + 1)
        return yield* Effect.fail("sick")
      }
    }
    return HttpServerResponse.jsonUnsafe({ inStock: true })
  })

  const charge = Effect.fnUntraced(function* (replica: string) {
    charges.push(yield* orderNumber)
    yield* Effect.sleep(latency.payments)
    const fails = !isWell.payments.isOpen() && replica === paymentReplicas.at(-1)
    return fails ? yield* Effect.fail("sick") : HttpServerResponse.empty({ status: 200 })
  })

  const recommend = Effect.gen(function* () {
    yield* Effect.sleep(latency.recommendations)
    yield* isWell.recommendations.await
    return HttpServerResponse.jsonUnsafe({ items: ["teapot", "loose-leaf tea"], personal: true })
  })

  const serve = (dependency: Dependency, handler: ReturnType<typeof charge>, replica?: string) => {
    const recorded = recorders[dependency]?.request(handler, { replica }) ?? handler
    const answer = Effect.orElseSucceed(recorded, () => HttpServerResponse.empty({ status: 500 }))
    return Effect.map(listen(HttpRouter.add("*", "/", answer)), ({ url }) => url)
  }

  const urls: Urls = {
    inventory: yield* serve("inventory", stock),
    recommendations: yield* serve("recommendations", recommend),
    payments: yield* Effect.forEach(paymentReplicas, (name) =>
      Effect.map(serve("payments", charge(name), name), (endpoint) => ({ name, endpoint }))
    )
  }
  return { urls, charges, isWell }
})
