import { expect, it } from "vitest"
import { runRow } from "../bench/tenants/fairness.ts"
import { ROWS } from "../bench/tenants/rows.ts"
import { expectFair } from "./support.ts"

it.each(ROWS.filter(({ name }) => /: 10 tenants$|^10 slots: (weights|one alone)/.test(name)))("shares $name", (row) =>
  expectFair(row)
)

it("is unfair when calls have no tenant", () => {
  const row = ROWS.find(({ name }) => name === "10 slots: one noisy, one quiet")!
  expect(runRow(row, { hasTenants: false }).quietServed).toBeLessThan(0.3)
})
