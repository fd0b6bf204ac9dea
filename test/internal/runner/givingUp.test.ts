import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Policy } from "../../../src/index.ts"
import { CurrentGivingUpListener } from "../../../src/internal/model/givingUp.ts"

const retry = { backoff: { base: 0 } }

it.effect.each([
  ["its attempts ran out", { retry }, true],
  ["the budget refused a retry", { retry: { budget: { percent: 1, minPerSecond: 0 } } }, true],
  ["the verdict was not to retry", { timeout: 100, classify: () => ({ health: "failure", retry: false }) }, true],
  ["the policy does not retry", { timeout: 100 }, false],
  ["the error was an answer", { retry, classify: () => "ignore" }, false]
] as const)("tells whether a call was given up on when %s", ([, options, expected]) =>
  Effect.gen(function* () {
    const told: Array<unknown> = []
    const error = new Error("down")
    const policy = yield* Policy.make("db", options)
    yield* Effect.ignore(policy.protect(Effect.fail(error), { idempotent: true })).pipe(
      Effect.provideService(CurrentGivingUpListener, { gaveUp: (failure) => void told.push(failure) })
    )
    expect(told).toEqual(expected ? [error] : [])
  })
)
