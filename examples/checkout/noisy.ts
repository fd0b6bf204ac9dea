// A noisy customer: nothing is sick, but one reseller's script asks for twice what the shop can do. Bare times are milliseconds.
import { Effect, Latch, Layer, Schedule } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { Policy } from "effect-resilience"
import { Ingress } from "effect-resilience/http"
import { NodeTransport } from "effect-resilience/node"
import { Recorder, Simulation } from "effect-resilience/testing"
import { type Story, traffic, trouble } from "./scenario.ts"
import { listen } from "./servers.ts"
import { sideBySide } from "./sideBySide.ts"

/** Both shops have it, and so can serve 100 checkouts a second. */
const front = { bulkhead: { maxConcurrent: 10, maxQueue: 10 } }
const latency = 100

const shoppers = 10
const reseller = { rate: 200, batch: 4 }

export const noisy: Story = {
  id: "noisy-customer",
  name: "One customer floods the shop",
  sick: "the checkout",
  story:
    `A reseller's script sends ${reseller.rate} orders a second. A bulkhead sheds what is too much, whoever sent it.\n` +
    `The figures are for the ${shoppers} other customers.`,
  protection:
    "The same bulkhead, but Ingress is told whose request each one is.\n" +
    "The others get all that they ask for, and the reseller gets the rest."
}

export const noisySetUp =
  `A checkout takes ${latency} ms, and both shops run ${front.bulkhead.maxConcurrent} at once. ` +
  "The requests shown are those that were let in, the reseller's included."

const openShop = Effect.fnUntraced(function* (name: string, tenant?: Ingress.Options["tenant"]) {
  const recorder = yield* Recorder.make(name, { interval: "200 millis" })
  const policy = yield* Policy.make("checkout", front)
  yield* recorder.watch(policy)
  const checkout = Effect.as(recorder.request(Effect.sleep(latency)), HttpServerResponse.empty({ status: 200 }))
  const { url } = yield* listen(Layer.provide(HttpRouter.add("POST", "/", checkout), Ingress.layer({ policy, tenant })))

  const client = yield* NodeTransport.make({ maxConnections: 1000 })
  const orderAs = (customer: string) =>
    Effect.flatMap(client.post(url, { headers: { customer } }), (reply) =>
      Effect.andThen(reply.text, reply.status === 200 ? Effect.succeed(false) : Effect.fail(`HTTP ${reply.status}`))
    )

  const isWell = Latch.makeUnsafe(true)
  const batch = Effect.replicateEffect(Effect.forkScoped(orderAs("reseller")), reseller.batch)
  yield* Effect.suspend(() => (isWell.isOpen() ? Effect.void : batch)).pipe(
    Effect.repeat(Schedule.fixed((1000 * reseller.batch) / reseller.rate)),
    Effect.forkScoped
  )
  return { isWell, recorder, placeOrder: (order: number) => orderAs(`shopper ${order % shoppers}`) }
})

export const runNoisy = Effect.gen(function* () {
  // A real shop would take the customer from its authentication, since anyone can write a header.
  const fair = yield* openShop("Protected", ({ headers }) => headers.customer)
  return { reports: yield* sideBySide(noisy.name, [yield* openShop("Unprotected"), fair]) }
}).pipe(Effect.scoped)

/** The same in virtual time: without tenants, and then with them. */
export const simulateNoisy = Effect.forEach([false, true], (hasTenants) =>
  Simulation.run({
    policy: front,
    duration: traffic.duration,
    traffic: { rate: traffic.ordersPerSecond, tenant: hasTenants ? { name: "shoppers", count: shoppers } : undefined },
    kinds: [{ name: "script", ...reseller, ...trouble, tenant: hasTenants ? "reseller" : undefined }],
    dependency: { latency },
    phases: [{ name: noisy.name, ...trouble }]
  }).pipe(
    Effect.map((report) => {
      // As in the real run, only the shoppers' calls count.
      const during = report.phases[noisy.name]!
      return { ...report, phases: { [noisy.name]: { ...during, ...during.byKind.usual } } }
    })
  )
)
