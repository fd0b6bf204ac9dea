import { expect, it } from "@effect/vitest"
import { Data, Duration, Effect, Option, Schema } from "effect"
import { Ingress } from "../src/http/index.ts"
import { BulkheadFull, CircuitOpen, Fallback, isRefusal, Policy, RateLimited, Timeout } from "../src/index.ts"
import { idempotent, outcome } from "./support.ts"

const waiting = { policy: "p", retryAfter: Duration.seconds(1) }

it.each([
  [CircuitOpen, waiting],
  [RateLimited, waiting],
  [BulkheadFull, { policy: "p", limit: 1, reason: "queueFull" }]
] as unknown as ReadonlyArray<[typeof RateLimited, typeof waiting]>)(
  "a refusal is one however it is made, unless it is decoded (%#)",
  (Refusal, fields) => {
    const made = [
      new Refusal(fields),
      new Refusal(fields, { disableChecks: true }),
      Refusal.make(fields),
      Option.getOrThrow(Refusal.makeOption(fields)),
      Effect.runSync(Refusal.makeEffect(fields))
    ]
    expect(made.map(isRefusal)).toEqual(made.map(() => true))
    const json = Schema.toCodecJson(Refusal)
    expect(isRefusal(Schema.decodeSync(json)(Schema.encodeSync(json)(made[2])))).toBe(false)
  }
)

it.effect("a verdict on a shared error reaches the fallback around its call, and no other", () =>
  Effect.gen(function* () {
    const failing = Effect.fail(new (class extends Data.TaggedError("Forbidden") {})())
    const strict = yield* Policy.make("strict", { circuitBreaker: {}, classify: () => "failure" })
    const orSpare = Fallback.whenDown("spare", () => Effect.succeed("spare"))
    const wrapped = Effect.mapError(strict.protect(failing), (cause) => new Error("wrapped", { cause }))
    expect(yield* outcome(orSpare(wrapped))).toBe("spare")
    expect(yield* outcome(orSpare(Fallback.whenDown(strict.protect(failing), "inner", Effect.fail)))).toBe("spare")
    expect(yield* outcome(orSpare(failing))).toBe("Forbidden")
  })
)

it.effect("giving up on a shared error leaves no mark on it", () =>
  Effect.gen(function* () {
    const shared = new Timeout({ policy: "p", phase: "attempt", limit: Duration.seconds(1) })
    const policy = yield* Policy.make("p", { retry: { backoff: { base: 0 } } })
    yield* Effect.ignore(policy.protect(Effect.fail(shared), idempotent))
    expect(Ingress.responseFor(shared)!.headers).not.toHaveProperty("x-should-retry")
  })
)
