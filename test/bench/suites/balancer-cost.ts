// The cost of a successful call through a balancer, beside a plain policy with the same sections.
import { Balancer } from "effect-resilience"
import { ours, stack } from "../contenders.ts"
import { isolated, type Paired, paired, table, timeBatch, whole } from "../harness.ts"
import { effectLoop, keep, work } from "../loops.ts"

const TARGET = 1.5
const CALLS = 10_000
const idempotent = { idempotent: true }

export const measure = async (size: number, callers: number): Promise<Paired> => {
  const endpoints = Array.from({ length: size }, (_, index) => `replica-${index}`)
  const [policy, balancer] = [await ours(), await keep(Balancer.make("balanced", stack, { endpoints }))]
  const timing = (call: Parameters<typeof effectLoop<never>>[0]) => {
    const batch = effectLoop(call)
    return () => timeBatch(batch, callers, CALLS / callers)
  }
  return paired(
    timing(() => policy.protect(work, idempotent)),
    timing(() => balancer.protect(() => work, idempotent))
  )
}

export const report = async () => {
  const rows = []
  for (const size of [3, 1000]) {
    for (const callers of [1, 100]) {
      const { base, other, ratio } = await isolated<Paired>(import.meta.url, "measure", size, callers)
      rows.push(
        [size, callers, base, other].map(whole).concat(`${ratio.toFixed(2)}x ${ratio <= TARGET ? "met" : "MISSED"}`)
      )
    }
  }
  table(
    "A call through retry, breaker, bulkhead and timeout",
    ["endpoints", "callers", "policy, ns", "balancer, ns", `target ${TARGET}x`],
    rows
  )
}
