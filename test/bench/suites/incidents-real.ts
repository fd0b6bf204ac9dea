// A few of the incidents again, on real timers, beside what virtual time gives for them.
import { setTimeout as sleep } from "node:timers/promises"
import { Effect, Exit, Logger, Option } from "effect"
import { Policy } from "effect-resilience"
import { Recorder } from "effect-resilience/testing"
import type { Options } from "../../../src/Options.ts"
import { type Condition, dependency, OVERLOADED, seededRandom } from "../dependency.ts"
import { isolated, table } from "../harness.ts"
import { type PeerName, peers } from "../incidents/peers.ts"
import { healthy, type Row, rows, TIMEOUT, timesOf } from "../incidents/rows.ts"
import { ours, runPeer, runPolicy, type Score, scoreOf } from "../incidents/virtual.ts"
import { keep } from "../loops.ts"

/** In points of success. The two runs draw different random numbers, and a real timer rings a little late. */
const TOLERANCE = 5

const chosen = [
  "fails 40%, 200/s",
  "fails 75%, 200/s",
  "hangs 40%, 200/s",
  "sheds, 500/s",
  "brown-out to 10 workers of 80 ms, 500/s",
  "outage: down for 30 s, 200/s"
].map((name) => rows.find((row) => row.name === name)!)

const policies: Record<string, Options> = { ours, "timeout alone": { timeout: TIMEOUT } }
const contenders = [...Object.keys(policies), "cockatiel, tuned", "opossum, tuned"]

const classify = (exit: Exit.Exit<unknown, unknown>) =>
  Option.getOrUndefined(Exit.findErrorOption(exit)) === OVERLOADED ? ("overload" as const) : undefined

const protect = async (contender: string, send: () => Promise<void>): Promise<Effect.Effect<unknown, unknown>> => {
  const options = policies[contender]
  if (options === undefined) {
    const call = peers[contender as PeerName]<void>(send)
    return Effect.tryPromise(() => call())
  }
  const policy = await keep(Effect.provide(Policy.make("bench", options), Logger.layer([])))
  return policy.protect(Effect.tryPromise({ try: send, catch: (error) => error }), { idempotent: true, classify })
}

const runOnRealTimers = async (contender: string, row: Row): Promise<Score> => {
  const { duration, from, until } = timesOf(row)
  const well = healthy(row)
  let condition: Condition = well
  let sent = 0
  const server = dependency(() => condition)
  const call = await protect(contender, () => {
    if (condition !== well) sent++
    return server()
  })
  const recorder = Effect.runSync(Recorder.make(contender))
  const began = performance.now()
  const incident = Effect.promise(async () => {
    condition = { ...well, ...row.change } as Condition
    await sleep(until - from)
    condition = well
  })
  Effect.runFork(Effect.delay(recorder.incident(incident, "incident"), from))

  const random = seededRandom(row.seed)
  for (let at = 0; at < duration; at -= (Math.log(1 - random()) * 1000) / row.rate) {
    const wait = began + at - performance.now()
    if (wait > 0) await sleep(wait)
    Effect.runFork(Effect.ignore(recorder.call(call)))
  }
  return { ...scoreOf(Effect.runSync(recorder.report)), sent }
}

/** The load is light, so a contender meets all the incidents at once. */
export const measure = (contender: string): Promise<Array<Score>> =>
  Promise.all(chosen.map((row) => runOnRealTimers(contender, row)))

export const report = async (): Promise<void> => {
  const measured = await Promise.all(contenders.map((name) => isolated<Array<Score>>(import.meta.url, "measure", name)))
  const lines: Array<Array<string>> = []
  for (const [index, row] of chosen.entries()) {
    for (const [column, name] of contenders.entries()) {
      const real = measured[column]![index]!
      const options = policies[name]
      const virtual = await (options ? runPolicy(row, options) : runPeer(row, peers[name as PeerName]))
      const both = (show: (score: Score) => string) => `${show(real)} / ${show(virtual)}`
      lines.push([
        column === 0 ? row.name : "",
        name,
        both(({ successPercent }) => `${successPercent.toFixed(1)}%`),
        Math.abs(real.successPercent - virtual.successPercent) <= TOLERANCE ? "met" : "MISSED",
        both(({ offered, sent }) => `${(sent / offered).toFixed(2)}x`),
        both(({ timeToRecover }) =>
          timeToRecover === undefined ? "not seen" : `${(timeToRecover / 1000).toFixed(1)} s`
        )
      ])
    }
  }
  table(
    "On real timers / in virtual time",
    ["Incident", "contender", "succeeded", `within ${TOLERANCE} points`, "load sent", "recovery"],
    lines
  )
}
