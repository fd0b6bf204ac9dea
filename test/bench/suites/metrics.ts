// What metrics cost where they are not free: a fallback's count, a key's series, and a scrape.
import { Effect } from "effect"
import { Fallback, KeyedPolicy, Policy } from "effect-resilience"
import { PrometheusMetrics } from "effect/observability"
import { stack } from "../contenders.ts"
import { type Batch, compare, isolated, median, nanosPerCall, table, whole } from "../harness.ts"
import { effectLoop, keep, work } from "../loops.ts"

const idempotent = { idempotent: true }
const otherwise = () => Effect.void

const churn = async (metrics: boolean) => {
  const keyed = await keep(KeyedPolicy.make("bench", stack, { capacity: 1000, metrics }))
  let key = 0
  return effectLoop(() => keyed.protect(String(key++), work, idempotent))
}

const contenders = {
  "Effect.catch": async () => effectLoop(() => Effect.catch(work, otherwise)),
  "Fallback.orElse, which is counted": async () => effectLoop(() => Fallback.orElse(work, "bench", otherwise)),
  "a new key for each call, without series": () => churn(false),
  "a new key for each call, with series": () => churn(true)
} satisfies Record<string, () => Promise<Batch>>

type Name = keyof typeof contenders

export const measure = async (name: Name) => nanosPerCall(await contenders[name](), 1)

export const scrape = async (policies: number, keys: number) => {
  for (let index = 0; index < policies; index++) await keep(Policy.make(`policy-${index}`, stack))
  const keyed = await keep(KeyedPolicy.make("keyed", stack))
  for (let key = 0; key < keys; key++) await Effect.runPromise(keyed.protect(String(key), work, idempotent))
  const runs = Array.from({ length: 21 }, () => {
    const start = performance.now()
    return { text: Effect.runSync(PrometheusMetrics.format()), millis: performance.now() - start }
  })
  const series = runs[0]!.text.match(/^resilience_/gm)!.length
  return [`${policies} policies, ${whole(keys)} keys`, whole(series), median(runs.map((run) => run.millis)).toFixed(1)]
}

export const report = async () => {
  const names = Object.keys(contenders) as Array<Name>
  const nanos = await compare(names, (name) => isolated(import.meta.url, "measure", name))
  table(
    "A successful call",
    ["", "ns"],
    names.map((name) => [name, whole(nanos[name])])
  )
  const scrapes: Array<Array<string>> = []
  for (const keys of [0, 1000, 100_000]) scrapes.push(await isolated(import.meta.url, "scrape", 20, keys))
  table("One Prometheus scrape", ["", "series", "ms"], scrapes)
}
