// Wherever an interruption lands, between any two steps of a call, nothing is left behind.
import { expect, it } from "vitest"
import * as library from "../../src/index.ts"
import { runProgram } from "./programs.ts"

const leftBy = ({ policies, stuck, unreleased }: Awaited<ReturnType<typeof runProgram>>) => [
  stuck,
  unreleased,
  ...policies.flatMap((it) => [it.inFlight, it.lingering, it.bulkhead?.running ?? 0, it.bulkhead?.queued ?? 0])
]

it.each(Array.from({ length: 24 }, (_, seed) => seed))("leaves nothing behind (seed %i)", async (seed) => {
  const { trace } = await runProgram(library, seed)
  expect(trace.length).toBeGreaterThanOrEqual(7)
  for (let at = 0; at < 30; at++) {
    for (const when of [{ interruptAtLine: at }, { stepsBetweenYields: 3, interruptAtTask: at }]) {
      const disturbance = { ...when, isChanging: at % 3 === seed % 3 }
      const left = leftBy(await runProgram(library, seed, disturbance))
      expect(new Set(left), JSON.stringify([disturbance, left])).toEqual(new Set([0]))
    }
  }
})
