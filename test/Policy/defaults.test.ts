// Writing out a default changes nothing.
import { expect, it } from "@effect/vitest"
import { Duration, Effect } from "effect"
import { Policy } from "../../src/index.ts"
import { validate } from "../../src/internal/config/configure.ts"
import { settingsOf } from "../../src/internal/config/inForce.ts"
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

const withOption = (options: unknown, [name, ...rest]: ReadonlyArray<string>, value: unknown): unknown =>
  name === undefined ? value : { ...(options as object), [name]: withOption(Object(options)[name], rest, value) }

/** The settings show durations as a file has them. */
const asInCode = (value: unknown) => {
  const [, count, unit] = /^(\d+)(ms|s|m|h)$/.exec(String(value)) ?? []
  if (unit === undefined) return value === "Infinity" || value === "0" ? Number(value) : value
  return Number(count) * { ms: 1, s: 1000, m: 60_000, h: 3_600_000 }[unit]!
}

it.effect.each<Policy.Options>([
  { retry: {}, hedge: { after: 10 }, timeout: { duration: 100 }, rateLimit: { limit: 5 } },
  { retry: { maxAttempts: 1, maxRetryAfter: "2 hours", backoff: { base: "1 minute" } } },
  { retry: { backoff: { max: 50 } } },
  { timeout: { duration: 100, abandonAfter: 10 }, bulkhead: { maxConcurrent: 2 } },
  { circuitBreaker: {} },
  { circuitBreaker: { window: { calls: 4 } } },
  { circuitBreaker: { window: { time: 5000 }, openFor: { max: 500 } } },
  { circuitBreaker: { openFor: { base: "1 minute" } } }
])("with %j, each default that the settings show can be written out to no effect", (options) =>
  Effect.gen(function* () {
    const effectOf = (given: unknown) =>
      Effect.map(validate("p", given as Policy.Options), (config) => ({
        ...config,
        options: undefined,
        // Schedules cannot be compared, but the settings have what they were made from.
        retry: config.retry && { ...config.retry, backoff: undefined },
        settings: Object.entries(settingsOf(config)).map(([path, { value }]) => [path, value])
      }))
    const before = yield* effectOf(options)
    expect(before.settings.length).toBeGreaterThan(5)
    for (const [path, value] of before.settings) {
      const written = withOption(options, String(path).split("."), asInCode(value))
      expect(yield* effectOf(written), String(path)).toEqual(before)
    }
  })
)
