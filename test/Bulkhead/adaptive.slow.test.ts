import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { AdaptiveLimit } from "../../src/internal/sections/bulkhead/machines/AdaptiveLimit.ts"
import { Simulation } from "../../src/testing/index.ts"
import type { Options } from "../../src/Options.ts"
import type { Dependency, Scenario } from "../../src/testing/Scenario.ts"
import * as Overload from "../fixtures/overload.ts"

const { brownOut, brownOuts, policy } = Overload
const run = (scenario: Scenario) => Effect.runPromise(Simulation.run(scenario))
const incident = async (scenario: Scenario) => (await run(scenario)).phases.incident!
const successes = async (scenario: Scenario) => (await run(scenario)).totals.successPercent

describe("an adaptive limit in a brown-out", () => {
  it.each(brownOuts)("turns 85% of $workers workers at $latency ms into successes", async (change) => {
    expect((await incident(brownOut(change))).usefulPercent).toBeGreaterThanOrEqual(85)
  })

  it("does so in nine of ten brown-outs drawn at random", async () => {
    const shares: Array<number> = []
    for (const { latency, workers } of Overload.randomBrownOuts(20)) {
      shares.push((await incident(brownOut({ workers, latency }))).usefulPercent!)
    }
    expect(shares.filter((share) => share >= 85).length).toBeGreaterThanOrEqual(18)
  })

  it.each(brownOuts.slice(2))("learns from callers who give up on $workers workers at $latency ms", async (change) => {
    const scenario = brownOut(change, { bulkhead: policy.bulkhead }, { deadline: 250 })
    expect((await incident(scenario)).usefulPercent).toBeGreaterThanOrEqual(85)
  })

  it("shortens the queue with no time limit at all", async () => {
    const { limit, usefulPercent } = await incident(brownOut(brownOuts[3]!, { bulkhead: policy.bulkhead }))
    expect(limit).toBeLessThan(13)
    expect(usefulPercent).toBeGreaterThanOrEqual(95)
  })

  it("shares a dependency with nine other instances", async () => {
    const scenario = brownOut(brownOuts[0]!, policy, { instances: 10 })
    expect((await incident(scenario)).usefulPercent).toBeGreaterThanOrEqual(85)
  })

  it("makes room for a lasting rise in latency that follows", async () => {
    const scenario = brownOut(brownOuts[0]!, Overload.withCeiling(100))
    const later = { from: 16_000, workers: 1000, latency: 80 }
    const phases = [...scenario.phases, later, { name: "settled", from: 21_000 }]
    const report = await run({ ...scenario, duration: 30_000, phases })
    expect(report.phases.settled!.successPercent).toBeGreaterThan(99)
  })
})

describe("an adaptive limit of up to 1,000 on 20 overloaded workers", () => {
  it.each([
    { latency: 1000, timeout: 12_500, minutes: 60, settledAfter: 120 },
    { latency: 200, timeout: 2500, minutes: 15, settledAfter: 30 },
    { latency: 200, timeout: undefined, minutes: 15, settledAfter: 90 }
  ])(
    "stays under 60 and does not creep in $minutes minutes, with a timeout of $timeout",
    async ({ latency, minutes, settledAfter, timeout }) => {
      const { timeline, totals } = await run(Overload.longOverload(minutes * 60_000, timeout, latency))
      const limits = timeline.filter(({ from }) => from >= settledAfter * 1000).map(({ limit }) => limit!)
      const sum = (values: Array<number>) => values.reduce((a, b) => a + b)
      const third = Math.floor(limits.length / 3)
      expect(Math.max(...limits)).toBeLessThan(60)
      expect(sum(limits.slice(-third)) / sum(limits.slice(0, third))).toBeLessThan(1.1)
      expect(totals.usefulPercent).toBeGreaterThan(95)
    },
    120_000
  )
})

describe("an adaptive limit on a healthy dependency", () => {
  it.each(Object.entries(Overload.harmless))("loses under 1% of calls: %s", async (_, scenario) => {
    const adaptive = await successes(scenario)
    // Above 99%, no fixed limit could be a whole point better.
    const best = adaptive > 99 ? 100 : await successes(Overload.withFixedLimit(scenario))
    expect(best - adaptive).toBeLessThan(1)
  })
})

describe("an adaptive limit in an outage", () => {
  it.each([
    ["hung", 20],
    ["hung", 150],
    ["hung", 200]
  ] as const)("falls to 1 while %s, and is back by steps within 3 s at %d ms", async (state, latency) => {
    const { timeline, timeToRecover } = await run(Overload.outage(state, latency))
    const limitAt = (time: number) => timeline.find(({ from }) => from === time)!.limit
    expect(limitAt(3500)).toBe(1)
    expect(limitAt(4000)).toBeLessThan(50)
    expect(timeToRecover).toBeLessThan(3000)
    expect(timeline.at(-1)!.limit).toBe(200)
  })

  it("is back within 3 s behind a breaker too", async () => {
    expect((await run(Overload.outage("hung", 20, {}))).timeToRecover).toBeLessThan(3000)
  })
})

describe.each([1, 12])("an adaptive limit on %d instances", (instances) => {
  const ours = { retry: {}, circuitBreaker: {}, bulkhead: { maxConcurrent: 100, adaptive: true }, timeout: 500 }
  const scenario = (change: Partial<Dependency>, options: Options = ours): Scenario => ({
    policy: options,
    duration: 28_000,
    traffic: { rate: 400, instances },
    dependency: { workers: 200, latency: { p50: 20, p99: 40 } },
    phases: [{ name: "incident", from: 2000, until: 22_000, ...change }]
  })

  it.each([
    { workers: 3, maxQueue: 3 },
    { workers: 3, maxQueue: 3, refusalCost: 5 },
    { quota: { limit: 140, per: 1000 } }
  ])("sends at most twice what is accepted, and loses nothing by it: %j", async (change) => {
    const { phases, timeToRecover } = await run(scenario(change))
    const { refused, sent, successPercent } = phases.incident!
    expect(sent).toBeLessThan(2 * (sent - refused))
    expect(successPercent).toBeGreaterThan((await incident(scenario(change, { timeout: 500 }))).successPercent - 2)
    expect(timeToRecover).toBeLessThan(3000)
  })

  it.each([{ errorPercent: 90 }, { errorPercent: 70, errorStatus: 503 }, { hangPercent: 40 }])(
    "is no worse than a timeout alone when load is not the cause: %j",
    async (change) => {
      const alone = await incident(scenario(change, { timeout: 500 }))
      expect((await incident(scenario(change))).successPercent).toBeGreaterThan(alone.successPercent - 2)
    }
  )
})

it("stays near the peak of a dependency that thrashes", async () => {
  const { usefulPercent } = await incident(brownOut({ workers: 200, contention: { above: 6 } }))
  expect(usefulPercent).toBeGreaterThan(75)
})

it.each(["timeout", "failure", "overload"] as const)("has room for the next batch after one that met %s", (ending) => {
  const adaptive = new AdaptiveLimit(50)
  for (let running = 0; running < 50; running++) adaptive.ask(running, 0)
  for (let running = 50; running > 0; running--) adaptive.record(ending, 0, 100, running, 100, false)
  expect(adaptive.limit).toBe(ending === "timeout" ? 9 : 50)
  expect([adaptive.ask(0, 1100), adaptive.limit]).toEqual([true, 50])
})

it("follows a new ceiling, unless it had been cut below it", () => {
  const adaptive = new AdaptiveLimit(10)
  const under = (ceiling: number) => (adaptive.setCeiling(ceiling), adaptive.limit)
  expect([under(40), under(20)]).toEqual([40, 20])
  for (let call = 0; call < 3; call++) adaptive.record("timeout", 0, 100, 20, 100, false)
  expect([adaptive.limit, under(40), under(2)]).toEqual([4, 4, 2])
})
