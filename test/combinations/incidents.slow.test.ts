import { describe, expect, it } from "@effect/vitest"
import { isOutage, rows } from "../bench/incidents/rows.ts"
import { ours, oursWithFixedLimit, runPolicy, unprotected } from "../bench/incidents/virtual.ts"

/** Nothing succeeds in a total outage, so there is nothing to lose. The benchmark has those, and the longer runs. */
const quickRows = rows.filter((row) => !isOutage(row)).map((row) => (row.rate > 1000 ? { ...row, seconds: 5 } : row))

const MOST_POINTS_LOST = 2

describe("the default stack is no worse than a timeout alone", () => {
  it.each(quickRows.map((row) => [row.name, row] as const))("%s", async (_, row) => {
    const successes = async (policy: Parameters<typeof runPolicy>[1]) =>
      (await runPolicy(row, policy, { timesRecovery: false })).successPercent
    const alone = await successes(unprotected(row))
    const lost = { adaptive: alone - (await successes(ours)), fixed: alone - (await successes(oursWithFixedLimit)) }
    expect(lost.adaptive).toBeLessThanOrEqual(MOST_POINTS_LOST)
    expect(lost.fixed).toBeLessThanOrEqual(MOST_POINTS_LOST)
  })
})
