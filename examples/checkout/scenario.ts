// The incidents, the policies and every number. The real runs and the simulation both read them from here.
// Bare times are milliseconds.
import { Balancer, Policy } from "effect-resilience"

export const traffic = { ordersPerSecond: 40, duration: 6000, customerPatience: 1500 }

/** When the dependency is sick, in each run. */
export const trouble = { from: 1000, until: 5000 }

export const latency = { inventory: 10, recommendations: 20, payments: 25 }

export type Dependency = keyof typeof latency

/** How many of its requests inventory fails while it is sick. */
export const inventoryErrorPercent = 40

/** The last one is the one that falls sick. */
export const paymentReplicas = ["east", "north", "west"]

/** All that the unprotected shop has: one pool for its three dependencies. */
export const sharedConnections = 20

export const checkoutSetUp =
  `Inventory answers in ${latency.inventory} ms, recommendations in ${latency.recommendations} ms, and each of ` +
  `${paymentReplicas.length} payments replicas in ${latency.payments} ms. Unprotected, they share ${sharedConnections} connections.`

export interface Story {
  /** Also names the report's file. */
  readonly id: string
  readonly name: string
  readonly sick: string
  readonly story: string
  readonly protection: string
}

export interface Incident extends Story {
  readonly sick: Dependency
}

export const incidents: ReadonlyArray<Incident> = [
  {
    id: "hang",
    name: "Recommendations hangs",
    sick: "recommendations",
    story: "It takes requests and answers none. They fill the connection pool that inventory and payments need too.",
    protection:
      "A timeout ends each wait, and a fallback suggests popular items instead.\n" +
      "A circuit breaker then stops the calls (Open), and now and then tries a few (HalfOpen)."
  },
  {
    id: "partial-failure",
    name: "Inventory partly fails",
    sick: "inventory",
    story: `It answers ${inventoryErrorPercent}% of its requests with an error, at random.`,
    protection: "A read is safe to repeat, so it gets three attempts. The breaker stays out of it, as most calls work."
  },
  {
    id: "sick-replica",
    name: "A payments replica is sick",
    sick: "payments",
    story: "One of three takes the money and then answers with an error. A retry would charge the customer twice.",
    protection:
      "No payment is repeated. A balancer notices the sick replica, sends payments to the other two, and later brings it back."
  }
]

export class Front extends Policy.Service<Front>()("checkout", {
  deadline: "2 seconds",
  bulkhead: { maxConcurrent: 200 }
}) {}

export class Inventory extends Policy.Service<Inventory>()("inventory", {
  retry: {},
  circuitBreaker: {},
  bulkhead: { maxConcurrent: 20, maxQueue: 40 },
  timeout: "500 millis"
}) {}

/**
 * `retry` is safe here: a POST without an idempotency key is sent once, whatever the policy allows. The endpoints are
 * set once their servers have ports.
 */
export class Payments extends Balancer.Service<Payments>()(
  "payments",
  { retry: {}, circuitBreaker: {}, bulkhead: { maxConcurrent: 20, maxQueue: 40 }, timeout: "1 second" },
  { endpoints: [] as Array<string> }
) {}

/** Nice to have, so it gets little time and no second chance. */
export class Recommendations extends Policy.Service<Recommendations>()("recommendations", {
  circuitBreaker: { openFor: "1 second" },
  bulkhead: { maxConcurrent: 20 },
  timeout: "200 millis"
}) {}
