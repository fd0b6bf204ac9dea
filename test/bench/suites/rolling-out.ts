// How well observing and a recording foretell what a policy does, in virtual time. It takes --seeds=N.
import { Effect, Logger, type Scope } from "effect"
import { TestClock } from "effect/testing"
import { CANDIDATES, predictions, under } from "../../predictions.ts"
import { WORLDS } from "../../world.ts"
import { table } from "../harness.ts"

const option = (name: string) => process.argv.find((word) => word.startsWith(`--${name}=`))?.split("=")[1]

const SEEDS = Array.from({ length: Number(option("seeds") ?? 3) }, (_, index) => index + 1)

const virtually = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>) =>
  Effect.runPromise(Effect.scoped(effect).pipe(Effect.provide([TestClock.layer(), Logger.layer([])])))

const sum = (counts: object): number => Object.values(counts).reduce((a, b) => a + b)

export const report = async () => {
  const rows: Array<Array<string>> = []
  for (const [name, world] of Object.entries(WORLDS)) {
    const predicted = await virtually(Effect.forEach(SEEDS, (seed) => predictions(world, seed)))
    for (const [index, [candidate, options]] of Object.entries(CANDIDATES).entries()) {
      const runs = (observeOnly: boolean) =>
        virtually(Effect.forEach(SEEDS, (seed) => under(world, { ...options, observeOnly }, seed)))
      const [acted, observed] = [await runs(false), await runs(true)]
      const total = (of: typeof acted, count: "refusals" | "timeouts" | "wouldRefuse" | "wouldTimeOut") =>
        sum(of.map((run) => sum(run[count])))
      const worst = predicted
        .map((results) => results[index]!)
        .reduce((a, b) => (Math.abs(a.predicted - a.real) > Math.abs(b.predicted - b.real) ? a : b))
      rows.push([
        name,
        candidate,
        `${total(observed, "wouldRefuse")} / ${total(acted, "refusals")}`,
        `${total(observed, "wouldTimeOut")} / ${total(acted, "timeouts")}`,
        `${worst.predicted.toFixed(1)} / ${worst.real.toFixed(1)}`
      ])
    }
  }
  const header = ["", "", "refusals", "timeouts", "% successes, at the worst seed"]
  table(`Foretold / real, over ${SEEDS.length} seeds`, header, rows)
}
