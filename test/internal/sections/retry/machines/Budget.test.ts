import { expect, it } from "@effect/vitest"
import { Budget } from "../../../../../src/internal/sections/retry/machines/Budget.ts"

it.each([
  [false, 130],
  [true, 100]
])("with hardCap %s, 500 calls and 30 answered retries allow %i retries in all", (hardCap, expected) => {
  const budget = new Budget({ percent: 20, minPerSecond: 0, hardCap })
  for (let call = 0; call < 500; call++) budget.deposit(0)
  let retries = 0
  while (budget.tryWithdraw(0)) if (++retries <= 30) budget.refund(0, 0)
  expect(retries).toBe(expected)
})
