import type { Layer } from "effect"
import { expectTypeOf, it } from "vitest"
import { Balancer, type Health, KeyedPolicy } from "../../src/index.ts"
import { NodeIngress } from "../../src/node/index.ts"
import { Resilience } from "../../src/promise/index.ts"

class Keys extends KeyedPolicy.Service<Keys>()("keys", { retry: {}, circuitBreaker: {} }) {}
class Regions extends Balancer.Service<Regions>()("regions", {}, { endpoints: [{ name: "a", endpoint: 1 }] }) {}

const resilience = await Resilience.make({
  front: { bulkhead: { maxConcurrent: 1 } },
  stock: {
    retry: {},
    circuitBreaker: {},
    timeout: "1 second",
    classify: ({ status }) => (status === "rejected" ? "ignore" : undefined)
  },
  keys: Keys,
  regions: Regions
})
const { front, keys, regions, stock } = resilience.policies
const idempotent = { idempotent: true }

it("gives the work's value, or the fallback's", () => {
  expectTypeOf(front.run(async () => 1)).toEqualTypeOf<Promise<number>>()
  expectTypeOf(stock.run(async (signal) => signal.aborted, idempotent)).toEqualTypeOf<Promise<boolean>>()
  expectTypeOf(front.run(async () => 1, { fallback: async () => null })).toEqualTypeOf<Promise<number | null>>()
  expectTypeOf(keys.run("a", async (signal) => signal.aborted, idempotent)).toEqualTypeOf<Promise<boolean>>()
  expectTypeOf(regions.run(async (endpoint) => endpoint)).toEqualTypeOf<Promise<number>>()
  const elements = front.stream(async function* () {
    yield Date.now()
  })
  expectTypeOf(elements).toEqualTypeOf<AsyncGenerator<number, void, undefined>>()
  void front.run(async () => 1, { actualCost: (value) => expectTypeOf(value).toBeNumber() && 1 })
})

it("demands `idempotent` where a call may be repeated, and refuses what a policy lacks", () => {
  // @ts-expect-error
  void stock.run(async () => 1)
  // @ts-expect-error
  void keys.run("a", async () => 1, {})
  // @ts-expect-error
  void front.run(async () => 1, { timeout: 5 })
  // @ts-expect-error
  void front.reconfigure({ retry: {} })
  expectTypeOf(front.circuit).toBeUndefined()
  expectTypeOf(keys.circuit.forceOpen).toEqualTypeOf<(key: string) => Promise<void>>()
  expectTypeOf(stock.snapshot().circuitBreaker.forced).toBeBoolean()
})

it("refuses names and options that are misspelt", () => {
  // @ts-expect-error
  void Resilience.make({ one: { timeout: 1, retyr: {} } })
  // @ts-expect-error
  void Resilience.make({ one: { retry: { maxAttempts: 1, maxAtempts: 1 } } })
  // @ts-expect-error
  void Resilience.make({ one: {} }, { doubles: { two: "open" } })
  NodeIngress.guard(resilience, () => {}, { policy: "front", quota: "keys", tenant: ({ headers }) => headers.plan })
  // @ts-expect-error
  NodeIngress.guard(resilience, () => {}, { policy: "back" })
})

it("provides its services to Effect", () => {
  expectTypeOf(resilience.layer).toEqualTypeOf<Layer.Layer<Health.Health | Keys | Regions>>()
})
