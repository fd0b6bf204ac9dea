import { expect, it } from "@effect/vitest"
import {
  judgeMiss,
  type Miss,
  type MissContext,
  wasRunHarmless
} from "../../../../../../src/internal/sections/bulkhead/machines/adaptive/missRules.ts"

const judge = (miss: Partial<Miss>, context: Partial<MissContext> = {}) =>
  judgeMiss(
    { ending: "timeout", startedAt: 1000, latency: 200, running: 40, ...miss },
    {
      limit: 100,
      baseline: 20,
      newestSuccessStartedAt: 900,
      lateSinceSuccess: 0,
      successLatency: 150,
      harmlessRun: 0,
      ...context
    }
  )

it.each(["timeout", "cancelled"] as const)("cuts to a quarter at the third late attempt: %s", (ending) => {
  expect(judge({ ending }, { lateSinceSuccess: 1 })).toEqual({ reason: "late" })
  expect(judge({ ending }, { lateSinceSuccess: 2 })).toEqual({ reason: "queue", limit: 10, pause: 0 })
  expect(judge({ ending }, { lateSinceSuccess: 2, limit: 20 })).toEqual({ reason: "queue", limit: 5, pause: 0 })
})

it("learns nothing from an ending within two baselines, unless it is a timeout", () => {
  expect(judge({ ending: "cancelled", latency: 40 }).reason).toBe("endedEarly")
  expect(judge({ ending: "cancelled", latency: 41 }).reason).toBe("late")
  expect(judge({ ending: "cancelled" }, { baseline: Infinity }).reason).toBe("endedEarly")
  expect(judge({ ending: "timeout", latency: 40 }).reason).toBe("late")
})

it("pauses when one slot is still too many for a queue, but not for an outage", () => {
  expect(judge({}, { lateSinceSuccess: 2, limit: 1 })).toMatchObject({ reason: "queue", pause: 500 })
  expect(judge({}, { lateSinceSuccess: 2, limit: 1, successLatency: 20 })).toMatchObject({ reason: "outage", pause: 0 })
})

it("waits for a longer run where runs have proved harmless, unless successes show a queue", () => {
  const reason = (lateSinceSuccess: number, harmlessRun: number, successLatency = 20) =>
    judge({}, { lateSinceSuccess, harmlessRun, successLatency }).reason
  expect([reason(21, 4), reason(22, 4), reason(2, 4, 150)]).toEqual(["hung", "outage", "queue"])
  expect([reason(98, 50), reason(99, 50)]).toEqual(["hung", "outage"])
})

it("calls a run harmless if a quick success ends it, and chance could explain it", () => {
  const harmless = (run: number, latency: number) => wasRunHarmless(run, { latency, baseline: 20, timeAllowed: 200 })
  expect([harmless(20, 25), harmless(20, 150), harmless(100, 25), harmless(0, 25)]).toEqual([true, false, false, false])
})

it("does not cut for an attempt that a much later one overtook", () => {
  expect(judge({}, { lateSinceSuccess: 2, newestSuccessStartedAt: 1100 })).toEqual({ reason: "overtaken" })
  expect(judge({}, { lateSinceSuccess: 2, newestSuccessStartedAt: 1099 }).reason).toBe("queue")
})
