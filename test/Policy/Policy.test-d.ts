import { Duration, Effect, type Exit, type Layer, Schedule, Stream } from "effect"
import { expectTypeOf, test } from "vitest"
import {
  Bulkhead,
  type BulkheadFull,
  CircuitBreaker,
  type CircuitOpen,
  Deadline,
  Fallback,
  Policy,
  type RateLimited,
  RateLimiter,
  Retry,
  TimeLimiter,
  type Timeout
} from "../../src/index.ts"
import { TestPolicy } from "../../src/testing/index.ts"

interface Db {
  readonly db: true
}
declare const work: Effect.Effect<number, "down", Db>
type Guarded<E, R = never> = Effect.Effect<number, "down" | E, Db | R>

class Full extends Policy.Service<Full>()("full", {
  deadline: "5 seconds",
  retry: { backoff: Schedule.spaced("1 second"), when: (failure) => failure !== "final" },
  circuitBreaker: { window: { time: { seconds: 10 } }, openFor: Duration.seconds(1) },
  bulkhead: { maxConcurrent: 20 },
  timeout: { duration: "2 seconds", abandonAfter: [1, 0] },
  classify: (exit) => (exit._tag === "Success" ? "success" : "failure")
}) {}
class Breaker extends CircuitBreaker.Service<Breaker>()("breaker", {}) {}
class Slots extends Bulkhead.Service<Slots>()("slots", { maxConcurrent: 1 }) {}
class Limit extends TimeLimiter.Service<Limit>()("limit", "1 second") {}
class Rate extends RateLimiter.Service<Rate>()("rate", { limit: 1 }) {}
class Again extends Retry.Service<Again>()("again", {}) {}
class Hedged extends Policy.Service<Hedged>()("hedged", { hedge: { after: { percentile: 95 } } }) {}

test("the error channel gains exactly the errors of the sections present", () => {
  type All = Guarded<Timeout | CircuitOpen | BulkheadFull, Full>
  expectTypeOf(Full.protect(work, { idempotent: true })).toEqualTypeOf<All>()
  expectTypeOf(work.pipe(Full.protect({ idempotent: true }))).toEqualTypeOf<All>()
  expectTypeOf(Breaker.protect(work)).toEqualTypeOf<Guarded<CircuitOpen, Breaker>>()
  expectTypeOf(work.pipe(Slots.protect())).toEqualTypeOf<Guarded<BulkheadFull, Slots>>()
  expectTypeOf(work.pipe(Limit.protect())).toEqualTypeOf<Guarded<Timeout, Limit>>()
  expectTypeOf(Rate.protect(work)).toEqualTypeOf<Guarded<RateLimited, Rate>>()
  expectTypeOf(Again.protect(work, { idempotent: false })).toEqualTypeOf<Guarded<never, Again>>()
  expectTypeOf(Deadline.within(work, 1)).toEqualTypeOf<Guarded<Timeout>>()
  expectTypeOf(Stream.fromEffect(work).pipe(Slots.protectStream())).toEqualTypeOf<
    Stream.Stream<number, "down" | BulkheadFull, Db | Slots>
  >()
  const byValue = Effect.map(Policy.make("p", { deadline: 1, bulkhead: undefined }), (policy) => policy.protect(work))
  expectTypeOf<Effect.Success<typeof byValue>>().toEqualTypeOf<Guarded<Timeout>>()
})

test("a section that may be present adds its error, and promises no state", () => {
  const made = Policy.make("p", {} as { circuitBreaker?: CircuitBreaker.Options })
  const policy = {} as Effect.Success<typeof made>
  expectTypeOf(policy.protect(work)).toEqualTypeOf<Guarded<CircuitOpen>>()
  expectTypeOf(policy.circuit).toEqualTypeOf<Policy.Circuit | undefined>()
  expectTypeOf<undefined>().toExtend<Effect.Success<typeof policy.snapshot>["circuitBreaker"]>()
  expectTypeOf<Breaker["Service"]["circuit"]>().toEqualTypeOf<Policy.Circuit>()
  expectTypeOf<Slots["Service"]["circuit"]>().toEqualTypeOf<undefined>()
})

test("idempotent is required with retry or hedge", () => {
  // @ts-expect-error
  void Full.protect(work)
  // @ts-expect-error
  void Again.protect(work, {})
  // @ts-expect-error
  Hedged.protect()
  // @ts-expect-error
  void work.pipe(Full.protect)
  // @ts-expect-error
  void work.pipe(Full.protect({ classify: () => "success" }))
  // @ts-expect-error
  Full.protectStream(Stream.empty)
})

test("a call's classify is typed from its effect, and its timeout needs the section", () => {
  void Breaker.protect(work, { classify: (exit) => void expectTypeOf(exit).toEqualTypeOf<Exit.Exit<number, "down">>() })
  const piped = work.pipe(
    Again.protect({
      idempotent: true,
      classify: (exit) => void expectTypeOf(exit).toEqualTypeOf<Exit.Exit<number, "down">>()
    })
  )
  expectTypeOf(piped).toEqualTypeOf<Guarded<never, Again>>()
  void Limit.protect(work, { timeout: "1 second" })
  // @ts-expect-error
  void Slots.protect(work, { timeout: "1 second" })
  // @ts-expect-error
  void Limit.protect(work, { timout: "1 second" })
})

test("a misspelt option does not compile, at any depth, inline or not", () => {
  // @ts-expect-error
  void Policy.make("p", { timeout: 1, bulkhed: { maxConcurrent: 1 } })
  // @ts-expect-error
  void Policy.make("p", { retry: { maxAttempts: 1, maxAtempts: 2 } })
  // @ts-expect-error
  Policy.Service<never>()("p", { retry: { backoff: { base: 1, jitter: { percent: 1, pct: 2 } } } })
  // @ts-expect-error
  void Bulkhead.make("p", { maxConcurrent: 1, queue: 2 })
  // @ts-expect-error
  void TimeLimiter.make("p", { duration: 1, abandon: 2 })
  // @ts-expect-error
  void TimeLimiter.make("p", "1 sec")
  // @ts-expect-error
  void Policy.make("p", { circuitBreaker: { openFor: "1 sec" } })
  const options = { circuitBreaker: { failurePercent: 50, openFor: { base: 1, maximum: 2 } } }
  // @ts-expect-error
  void Policy.make("p", options)
})

test("one service does not stand in for another", () => {
  const provided = Effect.provide(Breaker.protect(work), Slots.layer)
  expectTypeOf<Effect.Services<typeof provided>>().toEqualTypeOf<Db | Breaker>()
})

test("a test layer compiles only where the policy can give its error", () => {
  expectTypeOf(TestPolicy.open(Full)).toEqualTypeOf<Layer.Layer<Full>>()
  expectTypeOf(TestPolicy.passthrough(Again)).toEqualTypeOf<Layer.Layer<Again>>()
  // @ts-expect-error
  TestPolicy.open(Slots)
  // @ts-expect-error
  TestPolicy.full(Breaker)
  // @ts-expect-error
  TestPolicy.timingOut(Again)
  // @ts-expect-error
  TestPolicy.limited(Full)
  // @ts-expect-error
  TestPolicy.with(Slots, { timeout: 1 })
  // @ts-expect-error
  TestPolicy.with(Slots, { bulkhead: { maxConcurent: 1 } })
})

test("fallbacks remove exactly what they handle", () => {
  const guarded = Full.protect(work, { idempotent: true })
  const zero = () => Effect.succeed(0)
  expectTypeOf(guarded.pipe(Fallback.whenUnavailable("f", zero))).toEqualTypeOf<Guarded<never, Full>>()
  expectTypeOf(guarded.pipe(Fallback.whenRefused(Full, zero))).toEqualTypeOf<typeof guarded>()
  const recovered = work.pipe(Fallback.orElse("f", (error) => Effect.succeed(error.length)))
  expectTypeOf(recovered).toEqualTypeOf<Effect.Effect<number, never, Db>>()
})

test("a policy does not pass for one with other sections", () => {
  expectTypeOf<Policy.Policy<"bulkhead" | "timeout">>().not.toExtend<Bulkhead.Bulkhead>()
  expectTypeOf<Bulkhead.Bulkhead>().not.toExtend<Policy.Policy<"bulkhead" | "timeout">>()
  expectTypeOf<Bulkhead.Bulkhead>().toExtend<Policy.Any>()
})

test("a wrapper can be generic in the sections", () => {
  const read = <S extends Policy.Section>(policy: Policy.Policy<S>) => policy.protect(work, { idempotent: true })
  expectTypeOf(read({} as Bulkhead.Bulkhead)).toEqualTypeOf<Guarded<BulkheadFull>>()
})
