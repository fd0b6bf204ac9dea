// What a tenant adds to a successful call, with room to spare and with calls queueing for slots.
import { Effect } from "effect"
import { Policy, Tenant } from "effect-resilience"
import { stack } from "../contenders.ts"
import { isolated, type Paired, paired, table, timeBatch, whole } from "../harness.ts"
import { effectLoop, keep, work } from "../loops.ts"

const TARGET = 1.3
const CALLS = 10_000
const CALLERS = 100
const idempotent = { idempotent: true }

const SUPPLIES = {
  ample: stack,
  scarce: { ...stack, bulkhead: { maxConcurrent: CALLERS / 4, maxQueue: CALLERS, maxWait: "1 minute" } }
} as const

/** Each call sets its own tenant, so the figure includes `Tenant.with`. */
export const measure = async (supply: keyof typeof SUPPLIES, count: number): Promise<Paired> => {
  const ids = Array.from({ length: count }, (_, index) => `customer-${index}`)
  let turn = 0
  const timing = async (around: (call: Effect.Effect<unknown, unknown>) => Effect.Effect<unknown, unknown>) => {
    const policy = await keep(Policy.make("bench", SUPPLIES[supply]))
    const batch = effectLoop(() => around(policy.protect(work, idempotent)))
    return () => timeBatch(batch, CALLERS, CALLS / CALLERS)
  }
  return paired(await timing((call) => call), await timing((call) => Tenant.with(call, ids[turn++ % count])))
}

export const report = async () => {
  const rows = []
  for (const supply of Object.keys(SUPPLIES)) {
    for (const count of [10, 1000, 100_000]) {
      const { base, other, ratio } = await isolated<Paired>(import.meta.url, "measure", supply, count)
      const verdict = `${ratio.toFixed(2)}x ${ratio <= TARGET ? "met" : "MISSED"}`
      rows.push([supply, ...[count, base, other].map(whole), verdict])
    }
  }
  table(
    `A call through retry, breaker, bulkhead and timeout, among ${CALLERS} callers`,
    ["slots", "tenants", "no tenant, ns", "a tenant, ns", `target ${TARGET}x`],
    rows
  )
}
