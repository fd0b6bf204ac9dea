import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Simulation } from "../../src/testing/index.ts"
import { hedges, priorities, slowTail } from "../fixtures/overload.ts"

it.effect.each(Object.entries(priorities))("serves 99% of critical calls at twice capacity: %s", ([, scenario]) =>
  Effect.gen(function* () {
    const { byPriority, usefulPercent } = (yield* Simulation.run(scenario)).totals
    expect(byPriority.critical!.successPercent).toBeGreaterThanOrEqual(99)
    expect(byPriority.normal!.successPercent).toBeLessThan(50)
    expect(usefulPercent).toBeGreaterThan(85)
  })
)

it.effect.each(Object.entries(hedges))("cuts p99 fivefold for at most 10% more load with a hedge %s", ([, hedge]) =>
  Effect.gen(function* () {
    const plain = (yield* Simulation.run(slowTail(undefined))).totals
    const hedged = (yield* Simulation.run(slowTail(hedge))).totals
    expect(plain.latency.p99 / hedged.latency.p99).toBeGreaterThanOrEqual(5)
    expect(hedged.sent / plain.sent).toBeLessThanOrEqual(1.1)
    expect(hedged.successPercent).toBe(100)
  })
)
