import { describe, expect, it } from "@effect/vitest"
import {
  isIdle,
  judgeIdleRound,
  judgeRound,
  type QueueContext,
  targetLimit
} from "../../../../../../src/internal/sections/bulkhead/machines/adaptive/queueRules.ts"
import { round } from "./support.ts"

// A dependency with 16 workers that take 16 ms each, behind a limit that is always reached.
const context = (changes: Partial<QueueContext> = {}): QueueContext => ({
  limit: 100,
  ceiling: 100,
  baseline: 16,
  capacity: 1,
  timeAllowed: Infinity,
  shareAtLimit: 1,
  roundsHeldBack: 0,
  hasProbed: true,
  thrashes: false,
  ...changes
})

describe("a limit in use", () => {
  it("comes down to the target once concurrency is well past what is usable", () => {
    expect(judgeRound(round(38, 38), context())).toEqual({ action: "keep", reason: "steady" })
    expect(judgeRound(round(39, 39), context())).toEqual({ action: "move", reason: "queueing", limit: 27 })
  })

  it("comes down sooner and further near a time limit", () => {
    const tight = context({ timeAllowed: 32 })
    expect(judgeRound(round(24, 24), tight).action).toBe("keep")
    expect(judgeRound(round(25, 25), tight)).toEqual({ action: "move", reason: "queueing", limit: 20 })
  })

  it("puts up with a queue while it is seldom reached, but less so once lowered", () => {
    expect(judgeRound(round(64, 64), context({ shareAtLimit: 0.04 })).reason).toBe("limitSeldomReached")
    expect(judgeRound(round(64, 64), context({ shareAtLimit: 0.04, limit: 80 })).reason).toBe("queueing")
    expect(judgeRound(round(64, 64), context({ shareAtLimit: 0.005, limit: 80 })).reason).toBe("limitSeldomReached")
  })

  it("probes when throughput has fallen too, since the work may have become slower", () => {
    expect(judgeRound(round(64, 128), context())).toEqual({ action: "probe", reason: "throughputFell" })
    expect(judgeRound(round(48, 64), context()).reason).toBe("queueing")
  })

  it("probes after holding calls back for 200 rounds", () => {
    const after = (roundsHeldBack: number) => judgeRound(round(27, 27), context({ limit: 27, roundsHeldBack }))
    expect(after(199)).toEqual({ action: "keep", reason: "steady" })
    expect(after(200)).toEqual({ action: "probe", reason: "baselineIsOld" })
  })

  it("grows when there is no queue, with room for bursts", () => {
    const lowered = context({ limit: 16 })
    expect(judgeRound(round(8, 16), lowered).reason).toBe("steady")
    const bursts = round(8, 16, { peakConcurrency: 16 })
    expect(judgeRound(bursts, lowered)).toEqual({ action: "move", reason: "roomToGrow", limit: 27 })
  })
})

describe("an idle limit", () => {
  it("is one that was not reached for 500 ms and for four latencies", () => {
    expect([500, 501].map((since) => isIdle(round(8, 16), since))).toEqual([false, true])
    expect([4000, 4001].map((since) => isIdle(round(8, 1000), since))).toEqual([false, true])
  })

  it("grows as far as the ceiling", () => {
    expect(judgeIdleRound(round(8, 16), context({ limit: 30 }))).toEqual({ reason: "noQueue", limit: 33 })
    expect(judgeIdleRound(round(8, 16), context({ limit: 99 })).limit).toBe(100)
  })

  it("stays while a queue is building", () => {
    expect(judgeIdleRound(round(20, 20), context({ limit: 30 }))).toEqual({ reason: "queueBuilding", limit: 30 })
  })
})

it("aims for no queue at all when the baseline takes all the time allowed", () => {
  expect(targetLimit({ usable: 16, baseline: 100, timeAllowed: 50 })).toBe(16)
})

it("probes early the first time that a limit is lowered", () => {
  const lowered = { limit: 27, roundsHeldBack: 3 }
  expect(judgeRound(round(27, 27), context(lowered)).action).toBe("keep")
  expect(judgeRound(round(27, 27), context({ ...lowered, hasProbed: false })).action).toBe("probe")
})

it("allows a dependency that thrashes almost no queue", () => {
  const decision = judgeRound(round(27, 27), context({ limit: 27, thrashes: true }))
  expect(decision).toEqual({ action: "move", reason: "queueing", limit: 19 })
})
