import { expect, it } from "@effect/vitest"
import {
  judgeProbeRound,
  type ProbeContext,
  showsThrashing
} from "../../../../../../src/internal/sections/bulkhead/machines/adaptive/probeRules.ts"
import type { Round } from "../../../../../../src/internal/sections/bulkhead/machines/adaptive/Rounds.ts"
import { round } from "./support.ts"

const judge = (current: Round, changes: Partial<ProbeContext> = {}) =>
  judgeProbeRound(current, {
    baseline: 16,
    ceiling: 64,
    limit: 64,
    previous: undefined,
    thrashes: false,
    timeAllowed: Infinity,
    ...changes
  })

it("halves the limit after the first round, and again while latency falls", () => {
  expect(judge(round(64, 256))).toEqual({ reason: "firstRound", limit: 32 })
  expect(judge(round(32, 128), { previous: round(64, 256) })).toEqual({ reason: "latencyFell", limit: 16 })
})

it("ends where latency stops falling, with the capacity seen before the last halving", () => {
  const found = judge(round(8, 64), { previous: round(16, 64) })
  expect(found).toEqual({ reason: "baselineFound", baseline: 64, capacity: 0.25, limit: 27 })
})

it("does not take a small fall for a queue", () => {
  expect(judge(round(32, 75), { previous: round(64, 100) }).reason).toBe("baselineFound")
  expect(judge(round(60, 90), { previous: round(64, 100) }).reason).toBe("baselineFound")
})

it("ends at one attempt at a time, even if latency was still falling", () => {
  expect(judge(round(1, 64), { previous: round(2, 128) })).toMatchObject({ reason: "baselineFound", baseline: 64 })
})

it("leaves a limit at its ceiling alone if quick calls still get through", () => {
  const mixed = round(64, 256, { fastestLatency: 16 })
  expect(judge(mixed)).toEqual({ reason: "mixedWorkload", baseline: 256 })
  expect(judge(mixed, { ceiling: 100 }).reason).toBe("firstRound")
  expect(judge(round(64, 256, { fastestLatency: 20 })).reason).toBe("firstRound")
  expect(judge(round(64, 40, { fastestLatency: 16 })).reason).toBe("firstRound")
})

it("finds thrashing only where less concurrency gets more done", () => {
  expect(showsThrashing(round(16, 64), round(8, 16))).toBe(true)
  expect(showsThrashing(round(16, 64), round(8, 32))).toBe(false)
  expect(showsThrashing(round(8, 16), round(16, 16))).toBe(false)
})
