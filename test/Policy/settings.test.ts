import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Record, Schedule, Stream } from "effect"
import { Health, KeyedPolicy, Policy } from "../../src/index.ts"
import { fromText } from "../internal/settings/support.ts"
import { start } from "../support.ts"

const shown = (policy: Policy.Any) =>
  Effect.map(policy.snapshot, ({ settings }) => Record.map(settings, ({ source, value }) => `${value} ${source}`))

describe("the settings in force", () => {
  it.effect("include every default, also those that depend on other options", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", {
        deadline: { seconds: 90 },
        retry: { backoff: { base: "20 seconds" }, when: () => true },
        hedge: { after: { percentile: 95 } },
        circuitBreaker: { window: { time: 30_000 } },
        rateLimit: { limit: 7 },
        bulkhead: { maxConcurrent: 3 },
        timeout: 2000,
        expected: ["NotFound", "Gone"]
      })
      expect(yield* shown(policy)).toMatchObject({
        deadline: "1m 30s code",
        "retry.maxAttempts": "3 default",
        "retry.backoff.base": "20s code",
        "retry.backoff.max": "20s default",
        "retry.backoff.jitter": "full default",
        "retry.when": "a function code",
        "retry.budget.percent": "20 default",
        "hedge.after.percentile": "95 code",
        "circuitBreaker.window.time": "30s code",
        "circuitBreaker.failurePercent": "50 default",
        "circuitBreaker.slowCall": "Infinity default",
        "circuitBreaker.openFor.max": "15s default",
        "rateLimit.limit": "7 code",
        "rateLimit.per": "1s default",
        "bulkhead.adaptive": "false default",
        "timeout.duration": "2s code",
        "timeout.abandonAfter": "1s default",
        expected: "NotFound, Gone code"
      })
    })
  )

  it.effect("are only of the declared sections, and survive JSON in a health report", () =>
    Effect.gen(function* () {
      const policy = yield* KeyedPolicy.make("p", { timeout: { duration: 500, abandonAfter: Infinity } })
      const { policies } = yield* (yield* Health.make({ policies: [policy] })).report
      expect(JSON.parse(JSON.stringify(policies[0]!.settings))).toEqual({
        "timeout.duration": { value: "500ms", source: "code" },
        "timeout.abandonAfter": { value: "Infinity", source: "code" },
        "timeout.abandonPromiseAfter": { value: "25ms", source: "default" }
      })
    })
  )

  it.effect("name the last source of each value, even where it repeats the one before", () => {
    class Db extends Policy.Service<Db>()("db", {
      bulkhead: { maxConcurrent: 5, maxQueue: 1 },
      circuitBreaker: { minimumCalls: 3 },
      timeout: { duration: 1000, abandonAfter: 10 }
    }) {}
    const text = "resilience: { db: { timeout: 1s, bulkhead: { max-queue: 2 }, circuit-breaker: { open-for: 3s } } }"
    const env = { RESILIENCE_DB_BULKHEAD_MAX_QUEUE: "3", RESILIENCE_DB_CIRCUIT_BREAKER_OPEN_FOR_MAX: "9s" }
    return Effect.gen(function* () {
      const db = yield* Db
      yield* db.reconfigure({ bulkhead: { maxConcurrent: 6 } })
      expect(yield* shown(db)).toMatchObject({
        "bulkhead.maxConcurrent": "6 reconfigure",
        "bulkhead.maxQueue": "3 environment",
        "bulkhead.maxWait": "1s default",
        "circuitBreaker.minimumCalls": "3 code",
        "circuitBreaker.openFor.base": "3s file",
        "circuitBreaker.openFor.max": "9s environment",
        "timeout.duration": "1s file",
        "timeout.abandonAfter": "10ms code"
      })
      expect((yield* db.snapshot).settings["timeout.duration"]!.file).toBe("settings.yaml")
    }).pipe(Effect.provide(fromText([Db], text, env)))
  })

  it.effect("forget a value that a later one displaced, and an event tells what changed", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", {
        retry: { backoff: Schedule.spaced(5), budget: false },
        circuitBreaker: { window: { calls: 30 } }
      })
      expect(yield* shown(policy)).toMatchObject({ "retry.backoff": "a Schedule code", "retry.budget": "false code" })
      const event = yield* start(Stream.runHead(policy.events))
      yield* policy.reconfigure({ circuitBreaker: { window: { time: 1000 } } })
      expect(yield* Fiber.join(event)).toMatchObject({
        value: {
          changes: [
            { option: "circuitBreaker.window.calls", from: 30, to: undefined },
            { option: "circuitBreaker.window.time", from: undefined, to: "1s" }
          ]
        }
      })
    })
  )
})
