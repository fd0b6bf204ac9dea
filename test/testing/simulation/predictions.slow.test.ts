// Each world is recorded under a policy that only observes. Candidates are then simulated on that, and run in the world.
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { CANDIDATES, predictions } from "../../predictions.ts"
import { WORLDS } from "../../world.ts"

it.effect.each(Object.keys(WORLDS) as Array<keyof typeof WORLDS>)("predicts successes within 5 points, in %s", (name) =>
  Effect.gen(function* () {
    const results = yield* predictions(WORLDS[name], 1)
    expect(results).toHaveLength(Object.keys(CANDIDATES).length)
    for (const { candidate, predicted, real } of results) expect(Math.abs(predicted - real), candidate).toBeLessThan(5)
  })
)
