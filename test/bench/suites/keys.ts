// What a key costs a policy that has only a rate limit, beside the usual limiters with their stores in memory.
import { Effect } from "effect"
import { KeyedPolicy } from "effect-resilience"
import { MemoryStore } from "express-rate-limit"
import { RateLimiterMemory } from "rate-limiter-flexible"
import { stack } from "../contenders.ts"
import { type Batch, isolated, least, table, timeBatch, whole } from "../harness.ts"
import { effectLoop, keep, promiseLoop } from "../loops.ts"

const KEYS = 100_000
const TARGETS = { bytes: 500, newKey: 2000 }
const [LIMIT, HOUR] = [5000, 3_600_000]

const keyed = async (options: object, nextKey: () => string, call?: object) => {
  const policy = await keep(KeyedPolicy.make("bench", options))
  return effectLoop(() => policy.protect(nextKey(), Effect.void, call))
}

const contenders = {
  "effect-resilience": (nextKey) => keyed({ rateLimit: { limit: LIMIT, per: HOUR } }, nextKey),
  "express-rate-limit's store": async (nextKey) => {
    const store = new MemoryStore()
    store.init({ windowMs: HOUR } as never)
    return promiseLoop(() => store.increment(nextKey()))
  },
  "rate-limiter-flexible": async (nextKey) => {
    const limiter = new RateLimiterMemory({ points: LIMIT, duration: HOUR / 1000 })
    return promiseLoop(() => limiter.consume(nextKey()))
  },
  "ours, with retry, breaker, bulkhead and timeout": (nextKey) => keyed(stack, nextKey, { idempotent: true })
} satisfies Record<string, (nextKey: () => string) => Promise<Batch>>

type Name = keyof typeof contenders

const heapUsed = () => {
  gc!()
  const { arrayBuffers, heapUsed } = process.memoryUsage()
  return heapUsed + arrayBuffers
}

/** Fills a new table, and then calls each key four times more. Bytes include the key's own text. */
export const measure = async (name: Name) => {
  let made = 0
  const fill = () => contenders[name](() => `customer-${made++ % KEYS}`)
  const nanos = (batch: Batch, calls: number) => timeBatch(batch, 1, calls)
  const timings = []
  for (let round = 0; round < 3; round++) timings.push(await nanos(await fill(), KEYS))
  const batch = await fill()
  const before = heapUsed()
  await batch(1, KEYS)
  const bytes = (heapUsed() - before) / KEYS
  const laterCall = await nanos(batch, 4 * KEYS)
  const bytesLater = (heapUsed() - before) / KEYS
  // Keeps the table alive until it has been weighed.
  await batch(1, 1)
  return { bytes, newKey: least(timings), laterCall, bytesLater }
}

export const report = async () => {
  const rows = []
  for (const name of Object.keys(contenders) as Array<Name>) {
    const result = await isolated<Awaited<ReturnType<typeof measure>>>(import.meta.url, "measure", name)
    const judged = (what: keyof typeof TARGETS) =>
      whole(result[what]) + (name !== "effect-resilience" ? "" : result[what] <= TARGETS[what] ? " met" : " MISSED")
    rows.push([name, judged("bytes"), judged("newKey"), whole(result.bytesLater), whole(result.laterCall)])
  }
  table(
    `${whole(KEYS)} keys with an hourly quota. The targets are ${TARGETS.bytes} bytes and ${whole(TARGETS.newKey)} ns`,
    ["", "bytes a key", "first call, ns", "bytes after five calls", "later calls, ns"],
    rows
  )
}
