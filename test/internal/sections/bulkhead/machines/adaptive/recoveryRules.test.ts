import { describe, expect, it } from "@effect/vitest"
import {
  growthCap,
  growthWhileQuiet,
  recoveryStep
} from "../../../../../../src/internal/sections/bulkhead/machines/adaptive/recoveryRules.ts"

const afterQueue = { wasQueue: true }

describe("a step with a baseline of 20 ms and 220 ms allowed", () => {
  it.each([
    [29, "plentyOfTime", 3],
    [30, "someTimeLeft", 0.3],
    [120, "someTimeLeft", 0],
    [170, "nearTimeLimit", -1 / 6],
    [5000, "nearTimeLimit", -1 / 3]
  ])("at %d ms is %s", (latency, reason, change) => {
    expect(recoveryStep({ latency, baseline: 20, timeAllowed: 220 }, afterQueue)).toEqual({
      reason,
      change: expect.closeTo(change)
    })
  })
})

it("takes large steps when there is no time limit", () => {
  expect(recoveryStep({ latency: 60_000, baseline: 20, timeAllowed: Infinity }, afterQueue).change).toBe(3)
})

it("takes small steps at a fair part of the time allowed, before the baseline is known", () => {
  expect(recoveryStep({ latency: 100, baseline: Infinity, timeAllowed: 100 }, afterQueue).change).toBe(1 / 3)
})

it("adds a whole slot after an outage, where a queue would get a third", () => {
  expect(recoveryStep({ latency: 200, baseline: 200, timeAllowed: 250 }, { wasQueue: false }).change).toBe(1)
})

it("doubles for each 200 ms of quiet, but not in the gaps of steady traffic", () => {
  expect([0, 199, 200, 1000].map(growthWhileQuiet)).toEqual([1, 1, 2, 32])
})

it("lets the limit double in 200 ms, but saves nothing up in a quiet spell", () => {
  const after = (elapsed: number) => growthCap({ previousCap: 10, elapsed, limit: 10 })
  expect([after(0), after(200), after(60_000), after(Infinity)]).toEqual([10, 20, 23, 23])
})
