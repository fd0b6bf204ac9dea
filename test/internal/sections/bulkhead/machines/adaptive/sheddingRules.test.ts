import { expect, it } from "@effect/vitest"
import * as Rules from "../../../../../../src/internal/sections/bulkhead/machines/adaptive/sheddingRules.ts"

const tally = (accepted: number, refused: number, asked = accepted + refused) => ({ accepted, refused, asked })

it("eases off only when clearly more than half are refused, over enough answers and time", () => {
  expect(Rules.isMostlyRefused(tally(10, 30), 500)).toBe(true)
  expect(Rules.isMostlyRefused(tally(10, 30), 499)).toBe(false)
  expect(Rules.isMostlyRefused(tally(0, 39), 500)).toBe(false)
  expect(Rules.isMostlyRefused(tally(18, 22), 500)).toBe(false)
  expect(Rules.isMostlyRefused(tally(180, 220), 500)).toBe(true)
})

it("finds that easing off helped if fewer are refused, or as many succeed", () => {
  expect(Rules.judgeEasing(tally(0, 11, 100), 0.2)).toBe("tooEarly")
  expect(Rules.judgeEasing(tally(8, 4, 100), 0.2)).toBe("helped")
  expect(Rules.judgeEasing(tally(4, 8, 20), 0.2)).toBe("helped")
  expect(Rules.judgeEasing(tally(3, 9, 50), 0.2)).toBe("didNotHelp")
})

it("takes a slot for a refusal, down to about what is running, and gives part of one for an accepted attempt", () => {
  expect(Rules.slotsAfter("refused", { slots: 6, others: 5 })).toBe(5)
  expect(Rules.slotsAfter("refused", { slots: 60, others: 5 })).toBe(6)
  expect(Rules.slotsAfter("refused", { slots: 0.5, others: 0 })).toBe(0)
  expect(Rules.slotsAfter("accepted", { slots: 5, others: 4 })).toBe(5.3)
  expect(Rules.slotsAfter("accepted", { slots: 0, others: 0 })).toBe(1)
})

it("always sends some calls, and gives slots back with time", () => {
  expect([0, 0.2].map(Rules.shareSentWithNoSlot)).toEqual([1 / 32, expect.closeTo(0.26)])
  expect([800, 1000, 2000].map(Rules.slotsAfterCalm)).toEqual([0.5, 1, 32])
})
