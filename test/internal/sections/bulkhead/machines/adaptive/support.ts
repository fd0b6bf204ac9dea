import type { Round } from "../../../../../../src/internal/sections/bulkhead/machines/adaptive/Rounds.ts"

/** A round in which every attempt took `latency` ms, with `concurrency` slots in use throughout. */
export const round = (concurrency: number, latency: number, changes: Partial<Round> = {}): Round => ({
  latency,
  fastestLatency: latency,
  concurrency,
  peakConcurrency: concurrency,
  throughput: concurrency / latency,
  ...changes
})
