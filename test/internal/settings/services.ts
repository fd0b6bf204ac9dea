import { Policy } from "../../../src/index.ts"

/** The policies that the files in fixtures/settings are for. */
export class Payments extends Policy.Service<Payments>()("payment-service", {
  deadline: "1 minute",
  retry: {},
  hedge: { after: "1 second" },
  circuitBreaker: {},
  rateLimit: { limit: 1 },
  bulkhead: { maxConcurrent: 7, maxQueue: 3 },
  timeout: "2 seconds"
}) {}

export class Inventory extends Policy.Service<Inventory>()("Inventory_v2", {
  retry: { maxAttempts: 2 },
  circuitBreaker: { window: { calls: 10 } },
  bulkhead: { maxConcurrent: 4 },
  timeout: "3 seconds"
}) {}
