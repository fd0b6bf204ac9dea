// The cost of a successful call, and of a refusal.
import { Context, Effect, Logger } from "effect"
import { Bulkhead, CircuitBreaker, Policy } from "effect-resilience"
import { builtIns, cockatiel, cockatielBreaker, OPEN_FOR, opossum, ours, stack } from "../contenders.ts"
import { followed, forked, timed } from "../floors.ts"
import { against, type Batch, compare, isolated, least, nanosPerCall, table, whole } from "../harness.ts"
import { effectLoop, keep, promiseLoop, resolved, work } from "../loops.ts"

const ignore = () => undefined
const rejected = () => Promise.reject(new Error("down"))
const withSignal = (signal: AbortSignal) => Promise.resolve(signal.aborted)
const idempotent = { idempotent: true }

const trip = async (fail: () => Promise<unknown>) => {
  for (let call = 0; call < 50; call++) await fail().catch(ignore)
}

const contenders = {
  bare: async () => effectLoop(() => work),
  timed: async () => effectLoop(() => timed(work)),
  forked: async () => effectLoop(() => forked(work)),
  followed: async () => effectLoop(() => followed(resolved)),
  ours: async () => {
    const policy = await ours()
    return effectLoop(() => policy.protect(work, idempotent))
  },
  oursWithoutScope: async () => {
    const policy = await ours()
    return effectLoop(() => policy.protect(work, idempotent), undefined, Context.empty())
  },
  oursByDefault: async () => {
    const policy = await keep(Policy.make("bench", { ...stack, circuitBreaker: {} }))
    return effectLoop(() => policy.protect(work, idempotent))
  },
  oursPromise: async () => {
    const policy = await ours()
    return effectLoop(() => policy.tryPromise(resolved, idempotent))
  },
  oursSignal: async () => {
    const policy = await ours()
    return effectLoop(() => policy.tryPromise(withSignal, idempotent))
  },
  cockatielSignal: async () => {
    const policy = cockatiel()
    return promiseLoop(() => policy.execute(({ signal }) => withSignal(signal)))
  },
  cockatiel: async () => {
    const policy = cockatiel()
    return promiseLoop(() => policy.execute(resolved))
  },
  builtIns: async () => {
    const protect = await builtIns()
    return effectLoop(() => protect(work))
  },
  opossum: async () => {
    const breaker = opossum(resolved)
    return promiseLoop(() => breaker.fire())
  },
  oursOpen: async () => {
    const policy = await keep(Effect.provide(Policy.make("bench", stack), Logger.layer([])))
    await trip(() => Effect.runPromise(policy.protect(Effect.fail("down"), { idempotent: false })))
    return effectLoop(() => Effect.flip(policy.protect(work, idempotent)))
  },
  cockatielOpen: async () => {
    // The breaker alone: inside the stack, its retry would repeat each refusal.
    const breaker = cockatielBreaker()
    await trip(() => breaker.execute(rejected))
    return promiseLoop(() => breaker.execute(resolved).catch(ignore))
  },
  opossumOpen: async () => {
    const breaker = opossum(rejected)
    await trip(() => breaker.fire())
    return promiseLoop(() => breaker.fire().catch(ignore))
  },
  oursAlone: async () => {
    const breaker = await keep(CircuitBreaker.make("bench", { openFor: OPEN_FOR }))
    return effectLoop(() => breaker.protect(work))
  },
  oursBulkhead: async () => {
    const bulkhead = await keep(Bulkhead.make("bench", stack.bulkhead))
    return effectLoop(() => bulkhead.protect(work))
  },
  cockatielAlone: async () => {
    const breaker = cockatielBreaker()
    return promiseLoop(() => breaker.execute(resolved))
  },
  opossumAlone: async () => {
    const breaker = opossum(resolved, { timeout: false })
    return promiseLoop(() => breaker.fire())
  }
} satisfies Record<string, () => Promise<Batch>>

type Name = keyof typeof contenders

export const measure = async (name: Name, callers: number) => nanosPerCall(await contenders[name](), callers)

/** A contender, its label, and our target against it with 1 and with 100 callers. */
type Row = [Name, string, ...Array<number>]

const section = async (title: string, own: Name, rows: ReadonlyArray<Row>) => {
  const names = [own, ...rows.map(([name]) => name)]
  const runs: Array<Record<Name, number>> = []
  for (const callers of [1, 100])
    runs.push(await compare(names, (name) => isolated(import.meta.url, "measure", name, callers), 4, least))
  table(
    title,
    ["", "ns, 1 caller", "ours is faster by", "ns, 100 callers", "ours is faster by"],
    [
      ["effect-resilience", ...runs.flatMap((run) => [whole(run[own]), ""])],
      ...rows.map(([name, label, ...targets]) => [
        label,
        ...runs.flatMap((run, index) => [whole(run[name]), against(run[name] / run[own], targets[index])])
      ])
    ]
  )
}

/** The target is to cost at most 1.6 times as much. */
const TIMED: Row = ["timed", "a wrapper that only times", 0.625, 0.625]

export const report = async () => {
  await section("A successful call through retry, breaker, bulkhead and timeout", "ours", [
    ["cockatiel", "cockatiel, abortOnReturn: false", 2.5, 2.2],
    ["oursWithoutScope", "ours, with no Scope in the context"],
    ["oursByDefault", "ours, with the default breaker"],
    ["builtIns", "Effect's built-ins", 8, 8],
    ["opossum", "opossum (no retry, no cancellation)"],
    ["forked", "a wrapper that only forks and times"],
    ["bare", "the bare effect"]
  ])
  await section("The same with tryPromise", "oursPromise", [
    ["cockatiel", "cockatiel, abortOnReturn: false", 3.2, 3.2],
    ["opossum", "opossum (no retry, no cancellation)", 1],
    ["followed", "a wrapper that only times"]
  ])
  await section("The same for a promise that takes the signal", "oursSignal", [["cockatielSignal", "cockatiel"]])
  await section("A refusal by an open circuit", "oursOpen", [
    ["cockatielOpen", "cockatiel", 3, 3],
    ["opossumOpen", "opossum", 3, 3]
  ])
  await section("A successful call through a lone breaker", "oursAlone", [
    ["cockatielAlone", "cockatiel"],
    ["opossumAlone", "opossum"],
    TIMED
  ])
  await section("A successful call through a lone bulkhead", "oursBulkhead", [TIMED])
}
