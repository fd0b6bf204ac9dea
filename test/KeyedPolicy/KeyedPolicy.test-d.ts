import { expectTypeOf, test } from "@effect/vitest"
import { Effect, type Layer, Stream } from "effect"
import { type BulkheadFull, KeyedPolicy, type RateLimited, type Timeout } from "../../src/index.ts"
import { TestPolicy } from "../../src/testing/index.ts"

class Tenants extends KeyedPolicy.Service<Tenants>()("tenants", { rateLimit: { limit: 1 } }) {}
class Hosts extends KeyedPolicy.Service<Hosts>()("hosts", { retry: {}, timeout: "1 second" }) {}

declare const work: Effect.Effect<number, "down">

test("a keyed call gains its sections' errors and BulkheadFull", () => {
  expectTypeOf(Tenants.protect("a", work)).toEqualTypeOf<
    Effect.Effect<number, "down" | RateLimited | BulkheadFull, Tenants>
  >()
  expectTypeOf(work.pipe(Hosts.protect("a", { idempotent: true }))).toEqualTypeOf<
    Effect.Effect<number, "down" | Timeout | BulkheadFull, Hosts>
  >()
  expectTypeOf(Stream.fromEffect(work).pipe(Tenants.protectStream("a"))).toEqualTypeOf<
    Stream.Stream<number, "down" | RateLimited | BulkheadFull, Tenants>
  >()
})

test("mistakes do not compile", () => {
  // @ts-expect-error a policy that retries must be told whether the call is idempotent
  void Hosts.protect("a", work)
  // @ts-expect-error the key comes first
  void Tenants.protect(work)
  // @ts-expect-error a misspelt option
  void KeyedPolicy.make("k", { retry: { maxAttempts: 2, maxAtempts: 2 } })
  // @ts-expect-error there is no breaker
  void Tenants.use((tenants) => tenants.circuit.reset("a"))
})

test("a test layer compiles only where a key's policy can give its error", () => {
  expectTypeOf(TestPolicy.limited(Tenants)).toEqualTypeOf<Layer.Layer<Tenants>>()
  expectTypeOf(TestPolicy.with(Hosts, { timeout: 1 })).toEqualTypeOf<Layer.Layer<Hosts>>()
  // @ts-expect-error there is no breaker
  TestPolicy.open(Tenants)
  // @ts-expect-error there is no bulkhead
  TestPolicy.full(Tenants)
})

test("takes plans only for the sections that it has", () => {
  const options = { rateLimit: { limit: 1 } }
  void KeyedPolicy.make("quotas", options, { optionsFor: (key) => (key ? { rateLimit: { limit: 5 } } : undefined) })
  // @ts-expect-error It has no retry.
  void KeyedPolicy.make("quotas", options, { optionsFor: () => ({ retry: {} }) })
})
