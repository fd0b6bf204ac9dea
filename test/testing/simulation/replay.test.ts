import { describe, expect, it } from "@effect/vitest"
import { ConfigProvider, Effect, Layer } from "effect"
import { readFileSync } from "node:fs"
import { Policy, type Traffic } from "../../../src/index.ts"
import { FORMAT, sealed } from "../../../src/internal/recording/format.ts"
import { Simulation } from "../../../src/testing/index.ts"

// Forty seconds at 50 calls a second. From 10 s to 25 s they take 600 to 1,200 ms, and a fifth fail.
const recording = readFileSync(new URL("../../fixtures/recording-1.json", import.meta.url), "utf8")

const made = (steps: ReadonlyArray<Partial<Traffic.Step>>, more?: Partial<Traffic.Recording>) =>
  sealed({
    format: FORMAT,
    version: 1,
    policy: "p",
    kind: "single",
    startedAt: 0,
    streamMillis: 0,
    ...more,
    steps: steps.map((step, index) => ({
      until: 10_000 * (index + 1),
      calls: 200,
      bunching: 1,
      inFlight: 20,
      attempts: { success: [[200, 40, 40]] },
      ...step
    }))
  })

const saying = (...parts: Array<string>) => parts.map((part) => expect.stringContaining(part))

describe("a replay", () => {
  it.effect("with no policy gives the recorded calls, results and incident, and no warning", () =>
    Effect.gen(function* () {
      const report = yield* Simulation.run({ policy: {}, recording })
      expect(report.totals.offered).toBe(2020)
      expect(Math.abs(report.totals.successes - 1845)).toBeLessThan(40)
      expect(report.incidents).toMatchObject([{ from: 10_000, until: 25_000, summary: { offered: 748 } }])
      expect(report.scenario).toEqual([
        { label: "recording", text: '2020 calls of "payments", in 80.25 s from 2027-01-02T09:00:00.000Z' },
        { label: "seed", text: "1" }
      ])
      expect(report).not.toHaveProperty("warnings")
      expect(yield* Simulation.run({ policy: {}, recording })).toEqual(report)
    })
  )

  it.effect("takes a part, and makes a policy that only observes act", () =>
    Effect.gen(function* () {
      const policy = { timeout: 500, observeOnly: true }
      const { totals } = yield* Simulation.run({ policy, recording, from: "5 seconds", until: "25 seconds" })
      expect(totals).toMatchObject({ until: 20_000, offered: 238 + 748, successes: 238, errors: { Timeout: 748 } })
    })
  )

  it.effect("keeps calls evenly spaced or in batches, as they came", () =>
    Effect.gen(function* () {
      const successesWith = (bunching: number) =>
        Simulation.run({ policy: { bulkhead: { maxConcurrent: 1 } }, recording: made([{ bunching }]) }).pipe(
          Effect.map(({ totals }) => totals.successes)
        )
      expect([yield* successesWith(0.8), yield* successesWith(50)]).toEqual([200, 4])
    })
  )

  it.effect("repeats only what the traffic allows, and says what repeats assume", () =>
    Effect.gen(function* () {
      const policy = { retry: { budget: false } } as const
      const reads = yield* Simulation.run({ policy, recording })
      const writes = yield* Simulation.run({ policy, recording, traffic: { idempotent: false } })
      expect(reads.warnings).toEqual(saying("more requests than were recorded", "the same chance"))
      expect([writes.totals.retries, writes.warnings]).toEqual([0, undefined])
    })
  )

  it.effect("says when it waits for longer than the recording did", () =>
    Effect.gen(function* () {
      const { longer, same } = yield* Simulation.compare(
        { same: { timeout: 1234 }, longer: { timeout: 2000 } },
        { recording: made([{ attempts: { cutOff: [[200, 1230, 1230]] }, inFlight: 30 }]) }
      )
      expect([same.totals.errors, same.warnings]).toEqual([{ Timeout: 200 }, undefined])
      expect([longer.totals.successes, longer.warnings]).toEqual([0, saying("200 requests were waited for longer")])
    })
  )

  it.effect("does not take an attempt that was cancelled early for a failure", () =>
    Effect.gen(function* () {
      const attempts = { success: [[100, 40, 40]], cutOff: [[100, 5, 6]] } as const
      const { totals } = yield* Simulation.run({ policy: {}, recording: made([{ attempts }]) })
      expect(totals).toMatchObject({ successes: 200, latency: { max: expect.closeTo(40) } })
    })
  )

  it.effect.each([
    ["let none through", made([...Array(20).fill({}), { attempts: {} }]), {}],
    ["fewer requests", made([{}]), { rateLimit: { limit: 5, per: 1000 } }],
    ["saw at most 2", made([{ bunching: 50, inFlight: 2 }]), {}],
    ["adds up all the keys", made([{}], { kind: "keyed" }), {}],
    ["Streams", made([{}], { streamMillis: 5000 }), {}]
  ] as const)("warns: %s", ([words, recording, policy]) =>
    Effect.map(Simulation.run({ policy, recording }), ({ warnings }) => expect(warnings).toEqual(saying(words)))
  )

  const day = made([{ calls: 2e6 }, { attempts: { down: [[200, 1, 1]] } }, {}])
  it.effect.each([
    ['worst trouble is from "10 seconds" until "20 seconds"', { recording: day }, "tooLarge"],
    ["cut short", { recording: recording.slice(0, 300) }, "invalid"],
    ["nothing to replay", { recording, from: "50 seconds" }, "invalid"],
    ["nothing to replay", { recording, from: 2000, until: 1000 }, "invalid"],
    ["duration", { recording, duration: 1000 }, "invalid"],
    ["come from the recording", { recording, traffic: { rate: 5 } }, "invalid"],
    ["traffic.idempotent", { recording, traffic: { idempotent: 1 } }, "invalid"]
  ] as const)("is refused: %s", ([words, replay, reason]) =>
    Effect.map(Effect.flip(Simulation.run({ policy: {}, ...replay } as never)), (error) =>
      expect(error).toMatchObject({ _tag: "ScenarioError", reason, message: expect.stringContaining(words) })
    )
  )
})

describe("a simulated service", () => {
  class Payments extends Policy.Service<Payments>()("payments", { timeout: "2 seconds" }) {}
  const run = Simulation.run({ policy: Payments, duration: 1000, traffic: { rate: 20 }, dependency: { latency: 50 } })
  const withEnvironment = (env: Record<string, string>) =>
    Effect.provide(run, Layer.provide(Payments.layerConfig, ConfigProvider.layer(ConfigProvider.fromEnv({ env }))))

  it.effect("has the settings of its layer, or those in the code if it is not provided", () =>
    Effect.gen(function* () {
      expect((yield* withEnvironment({ RESILIENCE_PAYMENTS_TIMEOUT: "10ms" })).totals.successPercent).toBe(0)
      expect((yield* run).totals.successPercent).toBe(100)
    })
  )

  it.effect("says so if those make it only observe", () =>
    Effect.gen(function* () {
      const report = yield* withEnvironment({
        RESILIENCE_PAYMENTS_TIMEOUT: "10ms",
        RESILIENCE_PAYMENTS_OBSERVE_ONLY: "on"
      })
      expect([report.totals.successPercent, report.warnings]).toEqual([100, saying('"payments" only observes')])
    })
  )
})
