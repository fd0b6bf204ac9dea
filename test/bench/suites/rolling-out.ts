// How well observing and a recording foretell what a policy does, in virtual time. It takes --seeds=N.
import { Clock, Context, Effect, Logger, References, Scheduler, Scope } from "effect"
import { TestClock } from "effect/testing"
import { Policy } from "../../../src/index.ts"
import { VirtualTime } from "../../../src/testing/internal/simulation/VirtualTime.ts"
import { CANDIDATES, predictions, under } from "../../predictions.ts"
import { idempotent, seeded } from "../../support.ts"
import { WORLDS } from "../../world.ts"
import { table, whole } from "../harness.ts"

const option = (name: string) => process.argv.find((word) => word.startsWith(`--${name}=`))?.split("=")[1]

const SEEDS = Array.from({ length: Number(option("seeds") ?? 3) }, (_, index) => index + 1)

const virtually = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>) =>
  Effect.runPromise(Effect.scoped(effect).pipe(Effect.provide([TestClock.layer(), Logger.layer([])])))

const sum = (counts: object): number => Object.values(counts).reduce((a, b) => a + b)

/** A hedge's luck alone moves the timeouts of three short runs by 8%, and those of this many calls by 0.5%. */
const LONG_RUN = 2_000_000

/** `TestClock` would take too long over so many calls. */
const timeoutsWithHedges = (observeOnly: boolean): number => {
  const [time, gaps, luck] = [new VirtualTime(), seeded(1), seeded(2)]
  const fork = Effect.runForkWith(
    Context.make(Clock.Clock, time).pipe(
      Context.add(Scheduler.Scheduler, time),
      Context.add(References.MinimumLogLevel, "None")
    )
  )
  const now = <A>(effect: Effect.Effect<A, unknown>): A => {
    const fiber = fork(effect)
    time.flush()
    return Effect.runSync(fiber.pollUnsafe()!)
  }
  const options = { ...CANDIDATES["an adaptive limit and hedges"], observeOnly }
  const policy = now(Scope.provide(Policy.make("p", options), Scope.makeUnsafe()))
  const work = Effect.suspend(() => Effect.sleep(WORLDS["a slow tail"].answer(time.now, luck).millis))
  const call = (left: number): void => {
    fork(policy.protect(work, idempotent))
    if (left > 1) time.at(time.now - 20 * Math.log(1 - gaps()), () => call(left - 1))
  }
  call(LONG_RUN)
  while (time.step());
  const { totals } = now(policy.snapshot)
  return sum(observeOnly ? totals.wouldTimeOut : totals.timeouts)
}

export const longRun = () => {
  const [foretold, real] = [timeoutsWithHedges(true), timeoutsWithHedges(false)]
  const row = [whole(foretold), whole(real), `${(100 * (foretold / real - 1)).toFixed(1)}%`]
  table(`Timeouts with hedges, in ${whole(LONG_RUN)} calls with a slow tail`, ["foretold", "real", "off by"], [row])
}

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
  longRun()
}
