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

it.each([
  [{ shed: 70, hardCap: false }, 1000 - 70],
  [{ shed: 90, hardCap: false }, 200 - 90],
  [{ shed: 90, hardCap: true }, 1000 - 100]
])("after 100 retries with %j, has room for %i, and is whole again in 10 s", ({ hardCap, shed }, room) => {
  const budget = new Budget({ percent: 0, minPerSecond: 100, hardCap })
  for (let retry = 0; retry < 100; retry++) {
    budget.tryWithdraw(0)
    if (retry < shed) budget.recordOverload(0)
    else budget.refund(0, 0)
  }
  expect([budget.available(0), budget.available(10_000)]).toEqual([room, 1000])
})
