// Writing out a default changes nothing.
import { expect, it } from "@effect/vitest"
import { Duration, Effect } from "effect"
import { Policy } from "../../src/index.ts"
import { idempotent, scripted, timed } from "../support.ts"

const deaf = (_signal: AbortSignal) => new Promise<never>(() => {})

it.effect.each([
  [{}, 125],
  [{ abandonAfter: 1000 }, 125],
  [{ abandonAfter: 0 }, 100],
  [{ abandonPromiseAfter: 300 }, 400]
] as const)("with %j, a promise that ignores its signal times out after %i ms", ([own, took]) =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { timeout: { duration: 100, ...own } })
    const late = new AbortController()
    const work = (signal: AbortSignal) =>
      Promise.race([deaf(signal), new Promise((resolve) => late.signal.addEventListener("abort", resolve))])
    expect(yield* timed(policy.tryPromise(work))).toMatchObject({ result: "Timeout", took })
    late.abort()
  })
)

it.effect.each([{}, { maxRetryAfter: 30_000 }])("with %j, a waiting call sits out a long Retry-After", (retry) =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { retry })
    const { call } = scripted<string, unknown, never>(
      Effect.fail({ retryAfter: Duration.minutes(1) }),
      Effect.succeed("ok")
    )
    expect((yield* timed(policy.protect(call, { ...idempotent, wait: true }), 100_000)).result).toBe("ok")
  })
)

it.effect.each([
  [{}, 6],
  [{ maxAttempts: 3 }, 6],
  [{ maxAttempts: 1 }, 1],
  [{ maxAttempts: 1, maxAttemptsAtConflict: 4 }, 4]
] as const)("with %j, a conflict gets %i attempts", ([retry, attempts]) =>
  Effect.gen(function* () {
    const { settings } = yield* (yield* Policy.make("p", { retry })).snapshot
    expect(settings["retry.maxAttemptsAtConflict"]!.value).toBe(attempts)
  })
)
