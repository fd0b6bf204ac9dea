// A file and the code do not change together, and a setting that does nothing is never taken in silence.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Policy, Settings } from "../../../src/index.ts"
import { advance, logsOf } from "../../support.ts"
import { checked, configOf, environment, fakeFile, fromText, refusal } from "./support.ts"

class Payments extends Policy.Service<Payments>()("payments", {
  circuitBreaker: {},
  bulkhead: { maxConcurrent: 20 },
  timeout: "2 seconds"
}) {}
class Search extends Policy.Service<Search>()("shard-1", { retry: {}, hedge: { after: 50 }, timeout: 500 }) {}

const both = [Payments, Search] as const
const startUp = (text: string, env = {}) => logsOf(Layer.build(fromText(both, `resilience: { ${text} }`, env)))

describe("a setting that has no effect", () => {
  it.effect.each([
    ["defaults: { rateLimit: { limit: 5 } }", "defaults.rateLimit"],
    ["payments: { circuitBreaker: { slowPercent: 20 } }", "circuitBreaker.slowPercent"],
    ["payments: { circuitBreaker: { slowCall: 5s } }", "circuitBreaker.slowCall"],
    ["payments: { circuitBreaker: { window: { calls: 5 }, minimumCalls: 9 } }", "circuitBreaker.minimumCalls"],
    ["payments: { bulkhead: { maxWait: 5s } }", "bulkhead.maxWait"],
    ["payments: { bulkhead: { maxQueue: 5, maxWait: 0s } }", "bulkhead.maxQueue"],
    ["shard-1: { hedge: { after: 1s } }", "hedge.after"],
    ["shard-1: { retry: { maxAttempts: 1, backoff: { base: 1s } } }", "retry.backoff.base"]
  ])("is one warning, at start-up and in a check: %s", ([text, option]) =>
    Effect.gen(function* () {
      const warnings = yield* checked(both, `resilience: { ${text} }`)
      expect(warnings).toEqual([expect.stringContaining(`${option} has no effect`)])
      expect(yield* startUp(text)).toEqual([`Warn: ${warnings[0]}`])
    })
  )

  it.effect.each([
    [{ RESILIENCE_PAYMENTS_BULKHEAD_MAX_WAIT: "5s" }, "bulkhead.maxWait has no effect"],
    [{ RESILIENCE_PAYMENTS_TIMEOUT: "500m" }, "timeout.duration is 8h 20m in the environment"]
  ] as const)("is the same warning with no file, as is a wait in the wrong unit: %j", ([env, warning]) =>
    Effect.gen(function* () {
      const logs = yield* logsOf(Layer.build(Layer.provide(Payments.layerConfig, environment(env))))
      expect(logs).toEqual([expect.stringContaining(warning)])
      expect(yield* startUp("", env)).toEqual(logs)
    })
  )

  it.effect.each([
    "defaults: { retry: { maxAttempts: 5 } }",
    "payments: { circuitBreaker: { slowPercent: 20, slowCall: 1s }, bulkhead: { maxQueue: 5, maxWait: 5s } }",
    "shard-1: { retry: { maxAttempts: 1 } }"
  ])("is not %s", (text) => Effect.map(startUp(text), (logs) => expect(logs).toEqual([])))
})

describe("settings for another release", () => {
  it.effect.each([
    ["search: { timeout: 1s }", {}],
    ["shard-2: { timeout: 1s }", {}],
    ["payments-eu: { timeout: 1s }", {}],
    ["payments: { rateLimit: { limit: 5 } }", {}],
    ["", { RESILIENCE_SEARCH_TIMEOUT: "1s" }],
    ["", { RESILIENCE_PAYMENTS_RATE_LIMIT_LIMIT: "5" }]
  ] as const)("are a warning at start-up, and fail a check: %s %j", ([text, env]) =>
    Effect.gen(function* () {
      expect(yield* startUp(text, env)).toEqual([expect.stringMatching(/^Warn: .* is ignored: /)])
      expect((yield* Effect.flip(checked(both, `resilience: { ${text} }`, env))).problems).toHaveLength(1)
    })
  )

  it.effect.each(["payment", "paymentss", "pyaments", "paymants", "Payments", "shard_1", "default", "retry"])(
    "do not include the slip %s",
    (name) =>
      Effect.gen(function* () {
        const lines = yield* refusal(fromText(both, `resilience: { ${name}: { timeout: 1s } }`))
        expect(lines).toEqual([expect.stringContaining(`${name}: unknown policy`)])
      })
  )

  it.effect("do not include a slip in a variable", () =>
    Effect.map(refusal(fromText(both, "resilience:", { RESILIENCE_PAYMENT_TIMEOUT: "1s" })), (lines) =>
      expect(lines).toEqual([expect.stringContaining("unknown policy")])
    )
  )

  it.effect("do not hold up the rest of a reload", () => {
    const file = fakeFile("resilience: {}")
    const watched = Settings.layer([Payments], { file: "settings.yaml", watch: true })
    return Effect.gen(function* () {
      file.text = "resilience: { payments: { timeout: 3s }, search: { timeout: 1s } }"
      yield* advance(2000)
      expect((yield* configOf(Payments)).timeout.duration).toBe(3000)
    }).pipe(Effect.provide(Layer.provide(watched, [file.layer, environment({})])))
  })
})
