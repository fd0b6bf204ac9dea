// What a recorder and observing add to a call.
import { Effect } from "effect"
import { Policy, Traffic } from "effect-resilience"
import { stack } from "../contenders.ts"
import { isolated, type Paired, paired, table, whole } from "../harness.ts"
import { effectLoop, keep, work } from "../loops.ts"

const idempotent = { idempotent: true }
const CALLS = 5000

const contenders = {
  "recorded, against not recorded": [{}, { isRecorded: true }],
  "observed and recorded, against observed": [{ observeOnly: true }, { observeOnly: true, isRecorded: true }],
  "observed, against acting": [{}, { observeOnly: true }]
}

type Name = keyof typeof contenders

const timer = async ({ isRecorded = false, observeOnly = false }) => {
  const policy = await keep(Policy.make("bench", { ...stack, observeOnly }))
  await keep(isRecorded ? Effect.asVoid(Traffic.record(policy)) : Effect.void)
  const batch = effectLoop(() => policy.protect(work, idempotent))
  return async () => {
    const start = performance.now()
    await batch(1, CALLS)
    return ((performance.now() - start) * 1e6) / CALLS
  }
}

export const measure = async (name: Name) =>
  paired(await timer(contenders[name][0]!), await timer(contenders[name][1]!))

export const report = async () => {
  const rows: Array<Array<string>> = []
  for (const name of Object.keys(contenders)) {
    const { base, other, ratio } = await isolated<Paired>(import.meta.url, "measure", name)
    rows.push([name, whole(other), whole(base), `${(100 * (ratio - 1)).toFixed(1)}%`])
  }
  table("A successful call through retry, breaker, bulkhead and timeout", ["", "ns", "against", "more"], rows)
}
