// The default breaker in whole incidents: never worse than a timeout alone, and quiet in an outage.
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { type Scenario, Simulation } from "../../src/testing/index.ts"

const timeout = 250
const breaker = { circuitBreaker: {}, timeout }
const stack = { ...breaker, retry: {} }
const dependency = { latency: 20 }
const busyAndQuiet = [2, 20, 300, 2000].flatMap((rate) => [1, 12].map((instances) => ({ rate, instances })))

/** Long enough that chance does not decide the comparison. */
const spanFor = (rate: number) => (rate > 1000 ? 10_000 : Math.max(30_000, 3_000_000 / rate))

const expectNoWorse = (
  policies: Record<string, Scenario.Scenario["policy"]>,
  traffic: Scenario.Traffic,
  phases: ReadonlyArray<Scenario.Phase>,
  span = spanFor(traffic.rate)
) =>
  Effect.gen(function* () {
    const duration = Number(phases.at(-1)!.from) + span
    const conditions = { duration, traffic, dependency, phases }
    const { alone, ...ours } = yield* Simulation.compare({ alone: { timeout }, ...policies }, conditions)
    for (const { name, phases: seen } of Object.values<typeof alone>(ours)) {
      const lost = alone.phases.sick!.successPercent - seen.sick!.successPercent
      expect(lost, `${name}, ${JSON.stringify(phases)}`).toBeLessThanOrEqual(2)
    }
  })

it.live.each(busyAndQuiet)("a partial failure stays partial at %o", (traffic) =>
  Effect.forEach([10, 50, 90], (errorPercent) =>
    expectNoWorse({ breaker, stack }, traffic, [{ name: "sick", from: 1000, errorPercent }])
  )
)

it.live.each([1, 12])("partial hangs and shedding cost nothing either, with %i instances", (instances) =>
  Effect.forEach([{ hangPercent: 40 }, { hangPercent: 90 }, { workers: 4, maxQueue: 0 }], (change) =>
    expectNoWorse({ breaker }, { rate: 500, instances }, [{ name: "sick", from: 1000, ...change }], 20_000)
  )
)

it.live.each([10, 50, 90])("an outage that gives way to %i percent failures ends", (errorPercent) =>
  expectNoWorse(
    { breaker, stack },
    { rate: 200 },
    [
      { from: 1000, until: 10_000, state: "down" },
      { name: "sick", from: 10_000, errorPercent }
    ],
    90_000
  )
)

it.live.each([
  { state: "down", rate: 200, instances: 1, seconds: 30, timeout },
  { state: "hung", rate: 200, instances: 1, seconds: 30, timeout },
  { state: "down", rate: 300, instances: 12, seconds: 120, timeout },
  { state: "down", rate: 20, instances: 1, seconds: 600, timeout },
  { state: "hung", rate: 50, instances: 1, seconds: 600, timeout: 5000 }
] as const)("an outage gets at most 0.05x load or five calls a second, and traffic is back within 3 s: %o", (outage) =>
  Effect.gen(function* () {
    const until = 5000 + outage.seconds * 1000
    const { phases } = yield* Simulation.run({
      policy: { ...stack, timeout: outage.timeout },
      duration: until + 6000,
      traffic: { rate: outage.rate, instances: outage.instances },
      dependency,
      phases: [
        { name: "outage", from: 5000, until, state: outage.state },
        { name: "after", from: until + 3000 }
      ]
    })
    const { offered, sent } = phases.outage!
    expect(sent).toBeLessThanOrEqual(Math.max(0.05 * offered, 5 * outage.seconds * outage.instances))
    expect(phases.after!.successPercent).toBe(100)
  })
)

it.live("an outage that no request can have caused gets at most 0.05x load, however quiet", () =>
  Effect.gen(function* () {
    const phases = [{ name: "outage", from: 5000, state: "down", errorStatus: 503 }] as const
    const report = yield* Simulation.run({
      policy: stack,
      duration: 600_000,
      traffic: { rate: 20 },
      dependency,
      phases
    })
    expect(report.phases.outage!.load).toBeLessThanOrEqual(0.05)
  })
)

it.live.each([
  { pause: 50, rate: 0.5 },
  { pause: 100, rate: 0.2 },
  { pause: 1000, rate: 0.1 }
])("one caller who repeats a bad request costs the others under a hundredth: %o", ({ pause, rate }) =>
  Effect.gen(function* () {
    const kinds = [{ name: "poison", from: 30_000, callers: { count: 1, pause }, bad: { percent: 100 } }]
    const { totals } = yield* Simulation.run({
      policy: stack,
      duration: 400_000 / rate,
      traffic: { rate },
      kinds,
      dependency
    })
    expect(totals.byKind.usual!.successPercent).toBeGreaterThanOrEqual(99)
  })
)
