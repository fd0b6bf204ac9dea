// A policy that only observes, against no policy and against the same policy acting, in the same world.
import { expect, it } from "@effect/vitest"
import { Effect, identity } from "effect"
import { CANDIDATES, under } from "../predictions.ts"
import { live, WORLDS } from "../world.ts"

const sum = (counts: object) => Object.values(counts).reduce((a, b) => a + b)

it.effect.each(Object.keys(WORLDS) as Array<keyof typeof WORLDS>)("counts what acting does, in %s", (name) =>
  Effect.gen(function* () {
    const bare = yield* live(WORLDS[name], identity)
    for (const [label, options] of Object.entries(CANDIDATES)) {
      const acted = yield* under(WORLDS[name], options)
      const observed = yield* under(WORLDS[name], { ...options, observeOnly: true })
      expect(observed.calls).toEqual(bare.calls)
      // A later attempt meets other luck than the one that stands in for it, so those counts agree only on the whole.
      const allowed = "retry" in options || "hedge" in options ? bare.calls.length / 50 : 0
      expect(Math.abs(sum(observed.wouldRefuse) - sum(acted.refusals)), label).toBeLessThanOrEqual(allowed)
      expect(Math.abs(sum(observed.wouldTimeOut) - sum(acted.timeouts)), label).toBeLessThanOrEqual(allowed)
    }
  })
)
