import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { Policy } from "../../../src/index.ts"
import { outcome } from "../../support.ts"
import { block } from "../../process.ts"

const stall = (millis: number) => Effect.sync(() => block(millis))

it.live("does not blame a stream's source for a read that timed out while this process was stalled", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("feed", { circuitBreaker: {}, timeout: 100 })
    const stalledRead = Effect.andThen(Effect.yieldNow, Effect.andThen(stall(600), Effect.never))
    const source = Stream.concat(Stream.make(1), Stream.fromEffect(stalledRead))
    expect(yield* outcome(Stream.runDrain(policy.protectStream(source)))).toBe("Timeout")
    expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ calls: 0 })
  })
)
