import { expect, it } from "vitest"
import { Tape } from "../../../src/internal/recording/Tape.ts"
import { seeded } from "../../support.ts"

const HOUR = 3_600_000

const recorded = (hours: number, gap: number, answer: (now: number) => readonly [outcome: number, millis: number]) => {
  const tape = new Tape()
  for (let now = 0; now < hours * HOUR; now += gap) {
    tape.arrived(now)
    tape.started(now)
    tape.answered(now, ...answer(now))
    tape.ended()
  }
  return tape.read(hours * HOUR)
}

it("keeps the last day of steady traffic, and the edges of ten bad seconds in it", () => {
  const [random, from] = [seeded(1), 20 * HOUR]
  const { origin, steps } = recorded(26, 1000, (now) => [
    now >= from && now < from + 10_000 ? 2 : 0,
    20 + 20 * random()
  ])
  expect(origin).toBeGreaterThanOrEqual(2 * HOUR)
  expect(origin).toBeLessThanOrEqual(3 * HOUR)
  const bad = steps.flatMap(({ attempts, until }, index) => (attempts.failure ? [steps[index - 1]!.until, until] : []))
  expect(Math.abs(origin + bad[0]! - from)).toBeLessThanOrEqual(1000)
  expect(Math.abs(origin + bad.at(-1)! - from - 10_000)).toBeLessThanOrEqual(1000)
})

it("fits a day in which nothing stays the same into 1 MB, and loses no call", () => {
  const random = seeded(1)
  const { steps } = recorded(23.99, 1000, (now) => [
    Math.floor(now / 7000) % 7,
    10 ** ((now / 3000) % 5) * (1 + random())
  ])
  expect(JSON.stringify(steps).length).toBeLessThan(1_000_000)
  expect(steps.reduce((sum, { calls }) => sum + calls, 0)).toBe(Math.ceil(23.99 * 3600))
})
