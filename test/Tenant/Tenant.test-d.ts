import { Effect, Stream } from "effect"
import { expectTypeOf, it } from "vitest"
import { Tenant } from "../../src/index.ts"

declare const effect: Effect.Effect<number, "down", "db">
declare const stream: Stream.Stream<number, "down", "db">

it("keeps the type of an effect or a stream, in generic code too", () => {
  expectTypeOf(effect.pipe(Tenant.with("a"))).toEqualTypeOf<typeof effect>()
  expectTypeOf(Tenant.with(effect, 1, { weight: 2 })).toEqualTypeOf<typeof effect>()
  expectTypeOf(stream.pipe(Tenant.with(undefined))).toEqualTypeOf<typeof stream>()
  const forAcme = <A, E, R>(self: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> => self.pipe(Tenant.with("acme"))
  const streamForAcme = <A, E>(self: Stream.Stream<A, E>): Stream.Stream<A, E> => self.pipe(Tenant.with("acme"))
  expectTypeOf(forAcme(effect)).toEqualTypeOf<typeof effect>()
  expectTypeOf(streamForAcme(Stream.make(1 as number))).toEqualTypeOf<Stream.Stream<number>>()
  const handler = Effect.fn(function* () {
    return yield* effect
  }, Tenant.with("a"))
  expectTypeOf(handler()).toEqualTypeOf<typeof effect>()
})
