import { Effect, Stream } from "effect"
import { expectTypeOf, it } from "vitest"
import { Balancer, type BulkheadFull, type CircuitOpen, type Policy, type Timeout } from "../../src/index.ts"
import { TestPolicy } from "../../src/testing/index.ts"

class Search extends Balancer.Service<Search>()(
  "search",
  { retry: {}, circuitBreaker: {}, timeout: 1 },
  { endpoints: ["a", { endpoint: "b", tier: 2 }] }
) {}

class Pools extends Balancer.Service<Pools>()(
  "pools",
  {},
  { endpoints: Stream.make([{ name: "a", endpoint: 1 as number }]) }
) {}

it("hands the work its endpoint, and adds exactly the policy's errors", () => {
  expectTypeOf(Search.protect((url) => Effect.succeed(url), { idempotent: true })).toEqualTypeOf<
    Effect.Effect<string, Timeout | CircuitOpen | BulkheadFull, Search>
  >()
  expectTypeOf(Search.protect((url) => Effect.succeed(url), { idempotent: true, wait: true })).toEqualTypeOf<
    Effect.Effect<string, Timeout, Search>
  >()
  expectTypeOf(Pools.protectStream((pool) => Stream.make(pool))).toEqualTypeOf<
    Stream.Stream<number, BulkheadFull, Pools>
  >()
  expectTypeOf<Policy.Errors<Search>>().toEqualTypeOf<Timeout | CircuitOpen | BulkheadFull>()
})

it("refuses what cannot work", () => {
  // @ts-expect-error A call that may be repeated must say whether it is idempotent.
  Search.protect(Effect.succeed)
  // @ts-expect-error Its endpoints are numbers.
  Pools.use((pools) => pools.setEndpoints(["a"]))
  // @ts-expect-error It has no breaker.
  TestPolicy.open(Pools)
})
