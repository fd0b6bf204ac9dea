import { expect, it } from "@effect/vitest"
import { Rounds } from "../../../../../../src/internal/sections/bulkhead/machines/adaptive/Rounds.ts"

/** Adds attempts, `gap` ms apart and taking `latencies` in turn, until a round ends. */
const firstRound = ({ gap = 0, latencies = [10], running = 1, skip = 0 }) => {
  const rounds = new Rounds()
  rounds.restart({ skip })
  for (let index = 0; index < 1000; index++) {
    const round = rounds.add({ latency: latencies[index % latencies.length]!, running }, index * gap)
    if (round !== undefined) return { attempts: index + 1, round }
  }
  throw new Error("No round ended")
}

it("takes four attempts, or one for each slot in use", () => {
  expect(firstRound({}).attempts).toBe(4)
  expect(firstRound({ running: 30 }).attempts).toBe(30)
})

it("takes more when latency varies, but settles for a rough mean after 500 ms", () => {
  expect(firstRound({ latencies: [10, 30] }).attempts).toBeGreaterThan(90)
  expect(firstRound({ latencies: [10, 30], gap: 100 }).attempts).toBe(6)
})

it("sums up the attempts after those that it was told to skip", () => {
  expect(firstRound({ latencies: [1, 1, 10, 30, 10, 30], running: 2, gap: 200, skip: 2 })).toEqual({
    attempts: 6,
    round: { latency: 20, fastestLatency: 10, concurrency: 2, peakConcurrency: 2, throughput: 0.1 }
  })
})
