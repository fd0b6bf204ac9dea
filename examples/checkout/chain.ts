// A cascade: three services in a chain, of which the last hangs. Bare times are milliseconds.
import { Effect, Fiber, Latch, Layer, Semaphore } from "effect"
import { type HttpClient, HttpRouter, HttpServerResponse } from "effect/http"
import { Policy } from "effect-resilience"
import { Ingress, ResilientClient } from "effect-resilience/http"
import { NodeTransport } from "effect-resilience/node"
import { Incident, Recorder, Simulation } from "effect-resilience/testing"
import { type Story, traffic, trouble } from "./scenario.ts"
import { listen, orderNumber } from "./servers.ts"
import { sideBySide } from "./sideBySide.ts"

/** Of each of the first two services. A request keeps its worker while it waits for the next. */
const workers = 15
const latency = 5
const giftPercent = 25

/** What is often written by hand: each service tries three times, with no pause. */
const byHand = { timeout: 400, attempts: 3 }

const policies = {
  orders: { retry: {}, circuitBreaker: {}, deadline: 1000 },
  wrapping: { retry: {}, circuitBreaker: {}, timeout: 150 }
} as const

export const chain: Story = {
  id: "chain",
  name: "A chain's last service hangs",
  sick: "wrapping",
  story:
    `The checkout calls orders, which calls gift wrapping for ${giftPercent}% of them. Only those need fail.\n` +
    `But each service tries ${byHand.attempts} times, so the retries multiply and take all ${workers} workers of both.`,
  protection:
    "The time limits get shorter along the chain, and a circuit breaker stops the calls to wrapping.\n" +
    "Ingress drops a request whose caller has gone, and tells callers not to retry what has been retried."
}

export const chainSetUp =
  `Each works for ${latency} ms, and checkout and orders have ${workers} workers each. ` +
  `Unprotected, a call has ${byHand.attempts} attempts of ${byHand.timeout} ms.`

const ok = HttpServerResponse.empty({ status: 200 })

const send = <E>(client: HttpClient.HttpClient.With<E>, url: string, order: number) =>
  Effect.flatMap(client.get(url, { urlParams: { order } }), (reply) =>
    Effect.andThen(reply.text, reply.status === 200 ? Effect.void : Effect.fail(`HTTP ${reply.status}`))
  )

const openChain = Effect.fnUntraced(function* (name: string, { isProtected }: { readonly isProtected: boolean }) {
  const recorder = yield* Recorder.make(name, { interval: "200 millis", dependency: "checkout" })
  const isWell = Latch.makeUnsafe(true)
  const scope = yield* Effect.scope

  const serve = Effect.fnUntraced(function* (
    recorder: Recorder.ServiceRecorder,
    workers: number,
    rest: (order: number) => Effect.Effect<void, unknown>
  ) {
    const pool = yield* Semaphore.make(workers)
    const work = Effect.sleep(latency).pipe(
      Effect.andThen(orderNumber),
      Effect.flatMap(rest),
      pool.withPermits(1),
      recorder.request
    )
    // Most servers finish a request although its caller has gone.
    const handler = isProtected ? work : Effect.flatMap(Effect.forkIn(work, scope), Fiber.join)
    const route = HttpRouter.add("GET", "/", Effect.as(handler, ok))
    return (yield* listen(isProtected ? Layer.provide(route, Ingress.layer()) : route)).url
  })

  const callTo = Effect.fnUntraced(function* (service: keyof typeof policies, url: string) {
    const { call, watch } = recorder.service(service)
    const transport = yield* NodeTransport.make({ maxConnections: 1000 })
    if (!isProtected) {
      return (order: number) =>
        send(transport, url, order).pipe(
          Effect.timeout(byHand.timeout),
          Effect.retry({ times: byHand.attempts - 1 }),
          call
        )
    }
    const policy = yield* Policy.make(service, policies[service])
    yield* watch(policy)
    const client = ResilientClient.make(policy, transport)
    return (order: number) => call(send(client, url, order))
  })

  const [orders, wrapping] = [recorder.service("orders"), recorder.service("wrapping")]
  const wrap = yield* callTo("wrapping", yield* serve(wrapping, Infinity, () => isWell.await))
  const wrapIfGift = (order: number) => (order % (100 / giftPercent) === 0 ? wrap(order) : Effect.void)
  const place = yield* callTo("orders", yield* serve(orders, workers, wrapIfGift))
  const url = yield* serve(recorder, workers, place)

  const customers = yield* NodeTransport.make({ maxConnections: 1000 })
  return { isWell, recorder, placeOrder: (order: number) => Effect.as(send(customers, url, order), false) }
})

export const runChain = Effect.gen(function* () {
  const unprotected = yield* openChain("Unprotected", { isProtected: false })
  return yield* sideBySide(chain.name, [unprotected, yield* openChain("Protected", { isProtected: true })])
}).pipe(Effect.scoped)

/** The same chain in virtual time: unprotected, and then protected. */
export const simulateChain = Effect.forEach([false, true], (isProtected) => {
  const retry = { maxAttempts: byHand.attempts, backoff: { base: 1 }, budget: false } as const
  const policy = (service: keyof typeof policies) =>
    isProtected ? policies[service] : { retry, timeout: byHand.timeout }
  const server = { latency, workers, ingress: isProtected ? {} : undefined }
  return Simulation.run({
    policy: {},
    duration: traffic.duration,
    traffic: { rate: traffic.ordersPerSecond, arrivals: "steady", deadline: traffic.customerPatience },
    dependency: { ...server, name: "checkout", calls: [{ service: "orders", policy: policy("orders") }] },
    services: [
      { ...server, name: "orders", calls: [{ service: "wrapping", percent: giftPercent, policy: policy("wrapping") }] },
      { ...server, name: "wrapping", workers: undefined, phases: Incident.hang({ ...trouble, name: chain.name }) }
    ]
  })
})
