// The figures of `npm run bench -- tenants`, but for its rows of 10,000 tenants.
import { expect, it } from "vitest"
import { runRow } from "../bench/tenants/fairness.ts"
import { ROWS, targetsFor } from "../bench/tenants/rows.ts"

/** With calls ten times longer than a caller may wait, a slot must be kept free, and the targets for a queue are missed. */
const asIfNoQueue = { index: 0.95, quietServed: 0.95, capacityUsed: 0.8 }

it.each(ROWS)("shares $name", (row) => {
  const targets = row.name.endsWith("every call 10 s") ? asIfNoQueue : targetsFor(row)
  const { capacityUsed, index, parts, quietServed = 1 } = runRow(row)
  expect(index).toBeGreaterThanOrEqual(targets.index)
  expect(quietServed).toBeGreaterThanOrEqual(targets.quietServed)
  expect(capacityUsed).toBeGreaterThanOrEqual(targets.capacityUsed)
  if (row.groups[0]!.weight === 3) expect(parts[0]! / capacityUsed).toBeCloseTo(0.75, 1)
  if (row.groups.length === 1) expect(capacityUsed).toBe(runRow(row, { hasTenants: false }).capacityUsed)
})

it("is unfair when calls have no tenant", () => {
  const row = ROWS.find(({ name }) => name === "10 slots: one noisy, one quiet")!
  expect(runRow(row, { hasTenants: false }).quietServed).toBeLessThan(0.3)
})
