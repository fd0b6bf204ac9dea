import { expect } from "vitest"
import { type Row, runRow } from "../bench/tenants/fairness.ts"
import { targetsFor } from "../bench/tenants/rows.ts"

export const expectFair = (row: Row, targets = targetsFor(row)) => {
  const { capacityUsed, index, parts, quietServed = 1 } = runRow(row)
  expect(index).toBeGreaterThanOrEqual(targets.index)
  expect(quietServed).toBeGreaterThanOrEqual(targets.quietServed)
  expect(capacityUsed).toBeGreaterThanOrEqual(targets.capacityUsed)
  if (row.groups[0]!.weight === 3) expect(parts[0]! / capacityUsed).toBeCloseTo(0.75, 1)
  if (row.groups.length === 1) expect(capacityUsed).toBe(runRow(row, { hasTenants: false }).capacityUsed)
}
