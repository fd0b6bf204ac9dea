import { type Cause, Effect, Stream } from "effect"
import { expectTypeOf, it } from "vitest"
import type { BulkheadFull, CircuitOpen, KeyedPolicy, Policy, RateLimited, Timeout } from "../../src/index.ts"

type Sections = "circuitBreaker" | "rateLimit" | "bulkhead" | "timeout"
type All = CircuitOpen | RateLimited | BulkheadFull | Timeout
declare const policy: Policy.Policy<Sections>
declare const keyed: KeyedPolicy.KeyedPolicy<Sections>
declare const retrying: Policy.Policy<"retry">
declare const work: Effect.Effect<{ tokens: number }, "own">
declare const parts: Stream.Stream<{ text?: string }, "own">
declare const maybe: boolean
declare const errorOf: <E>(work: Effect.Effect<unknown, E, unknown> | Stream.Stream<unknown, E, unknown>) => E

it("takes refusals out of the errors only of a call that certainly waits", () => {
  expectTypeOf(errorOf(policy.protect(work, { wait: true }))).toEqualTypeOf<"own" | Timeout>()
  expectTypeOf(errorOf(work.pipe(policy.protect({ wait: true })))).toEqualTypeOf<"own" | Timeout>()
  expectTypeOf(errorOf(work.pipe(policy.protect({ wait: true, expected: ["own"] })))).toEqualTypeOf<"own" | Timeout>()
  expectTypeOf(errorOf(policy.protectStream(parts, { wait: true }))).toEqualTypeOf<"own" | Timeout>()
  expectTypeOf(errorOf(retrying.protect(work, { idempotent: true, wait: true }))).toEqualTypeOf<"own">()
  expectTypeOf(errorOf(keyed.protect("k", work, { wait: true }))).toEqualTypeOf<"own" | Timeout>()
  expectTypeOf(errorOf(policy.protect(work, { wait: maybe }))).toEqualTypeOf<"own" | All>()
  const optional: { wait?: true } = {}
  // @ts-expect-error It may not wait, and must not be taken for a call that does.
  policy.protect(work, optional)
  expectTypeOf(errorOf(policy.protect(work, optional as Policy.CallFor<Sections>))).toEqualTypeOf<"own" | All>()
  expectTypeOf(errorOf(policy.protect(work, { wait: maybe || undefined }))).toEqualTypeOf<"own" | All>()
  expectTypeOf(errorOf(policy.protect(policy.protect(work), { wait: true }))).toEqualTypeOf<"own" | All>()
})

it("types costs and a stream's options from the work", () => {
  policy.protect(work, { cost: 1, actualCost: ({ tokens }) => tokens })
  work.pipe(policy.protect({ cost: 1, actualCost: ({ tokens }) => tokens }))
  parts.pipe(policy.protectStream({ startedWhen: ({ text }) => text !== undefined, idleTimeout: 1, totalTimeout: 2 }))
  // @ts-expect-error There is no rate limit to charge.
  retrying.protect(work, { idempotent: true, cost: 1 })
  // @ts-expect-error The policy cannot fail with Timeout.
  retrying.protectStream(parts, { idempotent: true, totalTimeout: 1 })
})

it("types a promise as Effect does", () => {
  expectTypeOf(policy.tryPromise(async () => 1)).toEqualTypeOf<Effect.Effect<number, Cause.UnknownError | All>>()
  const caught = policy.tryPromise({ try: async () => 1, catch: () => "own" as const }, { wait: true })
  expectTypeOf(caught).toEqualTypeOf<Effect.Effect<number, "own" | Timeout>>()
  // @ts-expect-error It must say whether it is idempotent.
  retrying.tryPromise(async () => 1)
})

it("adds errors to exactly the members that protectAll names", () => {
  const plain = {
    get: (_id: number, _fresh?: boolean) => work,
    put: () => work,
    parts,
    count: Effect.succeed(1),
    size: 1
  }
  const all = policy.protectAll(plain, {
    get: (id) => ({ cost: id, actualCost: ({ tokens }) => tokens, expected: ["own"] }),
    parts: { wait: true, startedWhen: ({ text }) => text !== "" }
  })
  expectTypeOf(all.get).toEqualTypeOf<(id: number, fresh?: boolean) => Effect.Effect<{ tokens: number }, "own" | All>>()
  expectTypeOf(all.parts).toEqualTypeOf<Stream.Stream<{ text?: string }, "own" | Timeout>>()
  expectTypeOf(all.put).toEqualTypeOf<typeof plain.put>()
  // @ts-expect-error It has no such member.
  policy.protectAll(plain, { get: {}, gte: {} })
  // @ts-expect-error It is no effect.
  policy.protectAll(plain, { size: {} })
  // @ts-expect-error It must say whether it is idempotent.
  retrying.protectAll(plain, { get: {} })
  // @ts-expect-error There is no such option.
  policy.protectAll(plain, { get: { cost: 1, wiat: true } })
})
