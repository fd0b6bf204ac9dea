// What a recorder and observing add to a call, and the size of a day's recording.
import { Effect } from "effect"
import { Policy, Traffic } from "effect-resilience"
import { Tape } from "../../../src/internal/recording/Tape.ts"
import { seeded } from "../../support.ts"
import { stack } from "../contenders.ts"
import { isolated, type Paired, paired, table, timeBatch, whole } from "../harness.ts"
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
  return () => timeBatch(batch, 1, CALLS)
}

export const measure = async (name: Name) =>
  paired(await timer(contenders[name][0]!), await timer(contenders[name][1]!))

/** Up to 100 calls a second, by the time of day. For a minute in each hour they are slow, and half of them fail. */
export const day = () => {
  const [tape, random, hour] = [new Tape(), seeded(1), 3_600_000]
  for (
    let now = 0;
    now < 24 * hour;
    now -= Math.log(1 - random()) * (30 + 20 * Math.cos((Math.PI * now) / 12 / hour))
  ) {
    const isBad = now % hour < 60_000
    tape.arrived(now)
    tape.started(now)
    tape.answered(now, random() < (isBad ? 0.5 : 0.01) ? 2 : 0, (isBad ? 500 : 20) / Math.sqrt(1 - random()))
    tape.ended()
  }
  const start = performance.now()
  const { steps } = tape.read(24 * hour - 1)
  const bytes = JSON.stringify(steps).length
  return [steps.reduce((sum, { calls }) => sum + calls, 0), steps.length, bytes / 1000, performance.now() - start].map(
    whole
  )
}

export const report = async () => {
  const rows: Array<Array<string>> = []
  for (const name of Object.keys(contenders)) {
    const { base, other, ratio } = await isolated<Paired>(import.meta.url, "measure", name)
    rows.push([name, whole(other), whole(base), `${(100 * (ratio - 1)).toFixed(1)}%`])
  }
  table("A successful call through retry, breaker, bulkhead and timeout", ["", "ns", "against", "more"], rows)
  table(
    "A day's recording",
    ["calls", "steps", "kB", "ms to read"],
    [await isolated<Array<string>>(import.meta.url, "day")]
  )
}
