import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { expect, it } from "vitest"
import { RequestScope } from "../../src/promise/internal/RequestScope.ts"
import { toPromise, within } from "../../src/promise/internal/ambient.ts"

it("lets a timer or a connection that outlives a stopped request make calls again", () =>
  Effect.gen(function* () {
    const context = yield* Effect.context<never>()
    const scope = new RequestScope(context)
    const call = (work: Effect.Effect<unknown>) =>
      within({ request: scope }, () => toPromise(work, context)).catch((error: { _tag: string }) => error._tag)
    const quick = Effect.promise(async () => "ran")
    const slowToStop = call(Effect.uninterruptible(Effect.sleep("1 minute")))
    scope.timeIsUp()
    expect(yield* Effect.promise(() => call(quick))).toBe("Timeout")
    yield* TestClock.adjust("1 minute")
    expect(yield* Effect.promise(() => Promise.all([slowToStop, call(quick)]))).toEqual(["Timeout", "ran"])
  }).pipe(Effect.provide(TestClock.layer()), Effect.runPromise))
