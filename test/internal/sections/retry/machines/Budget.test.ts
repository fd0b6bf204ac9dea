import { expect, it } from "@effect/vitest"
import { Budget } from "../../../../../src/internal/sections/retry/machines/Budget.ts"

const retriesAfter = ({ overloadsInTen, refunds }: { overloadsInTen: number; refunds: boolean }) => {
  const budget = new Budget({ percent: 20, minPerSecond: 0, refunds })
  for (let call = 0; call < 500; call++) {
    budget.deposit(0)
    if (call % 10 < overloadsInTen) budget.recordOverload()
  }
  let retries = 0
  while (budget.tryWithdraw(0)) retries++
  return retries
}

it("allows a fifth of the retries while most calls are answered with overload", () => {
  expect(retriesAfter({ overloadsInTen: 4, refunds: true })).toBe(100)
  expect(retriesAfter({ overloadsInTen: 7, refunds: true })).toBe(20)
})

it("leaves an explicit budget as it was written", () => {
  expect(retriesAfter({ overloadsInTen: 7, refunds: false })).toBe(100)
})
