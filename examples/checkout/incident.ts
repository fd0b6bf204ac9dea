// An incident at one of the checkout's dependencies.
import { Config, Console, Context, Effect, Layer, Option } from "effect"
import type { HttpClientResponse, HttpRouter } from "effect/http"
import { PrometheusMetrics } from "effect/observability"
import type { Policy } from "effect-resilience"
import { NodeTransport } from "effect-resilience/node"
import { Recorder } from "effect-resilience/testing"
import { guarded, readSuggestions, unprotected } from "./checkout.ts"
import { type Dependency, type Incident, Inventory, Payments, Recommendations } from "./scenario.ts"
import { listen, startDependencies, type Urls } from "./servers.ts"
import { sideBySide } from "./sideBySide.ts"

type Routes = (urls: Urls) => Layer.Layer<never, never, HttpRouter.HttpRouter | HttpRouter.Request<"Error", unknown>>

/** The unprotected shop has none. */
const policiesIn = (services: Context.Context<never>): Record<Dependency, Option.Option<Policy.Any>> => ({
  inventory: Context.getOption(services, Inventory),
  payments: Context.getOption(services, Payments),
  recommendations: Context.getOption(services, Recommendations)
})

const gotFallback = Effect.fnUntraced(function* (reply: HttpClientResponse.HttpClientResponse) {
  yield* reply.text
  return reply.status === 200 ? !(yield* readSuggestions(reply)).personal : yield* Effect.fail(`HTTP ${reply.status}`)
})

const openShop = Effect.fnUntraced(function* (name: string, routes: Routes, { sick }: Incident, port = 0) {
  const recorder = yield* Recorder.make(name, { interval: "200 millis" })
  const { charges, isWell, urls } = yield* startDependencies({ [sick]: recorder })
  const { services, url } = yield* listen(Layer.merge(routes(urls), PrometheusMetrics.layerHttp()), port)
  const policy = policiesIn(services)[sick]
  if (Option.isSome(policy)) yield* recorder.watch(policy.value)

  const customers = yield* NodeTransport.make({ maxConnections: 1000 })
  const placeOrder = (order: number) => Effect.flatMap(customers.post(`${url}/checkout/${order}`), gotFallback)
  return { charges, isWell: isWell[sick], placeOrder, recorder, url }
})

export const runIncident = Effect.fnUntraced(function* (incident: Incident) {
  const port = yield* Config.Port("PORT").pipe(Config.withDefault(0))
  const shops = [
    yield* openShop("Unprotected", unprotected, incident),
    yield* openShop("Protected", guarded, incident, port)
  ] as const
  yield* Console.log(`   Its metrics are at ${shops[1].url}/metrics`)
  const reports = yield* sideBySide(incident.name, shops)
  return { reports, chargedTwice: shops.map(({ charges }) => charges.length - new Set(charges).size) }
}, Effect.scoped)
