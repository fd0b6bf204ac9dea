import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Report, type Scenario, Simulation } from "../../../src/testing/index.ts"

const run = (kinds: ReadonlyArray<Scenario.Kind>, rest: Partial<Scenario.Scenario> = {}) =>
  Simulation.run({
    policy: {},
    duration: 10_000,
    traffic: { rate: 10, arrivals: "steady" },
    dependency: { latency: 10 },
    kinds,
    ...rest
  })

it.effect("gives each kind its own rate, time and latency", () =>
  Effect.gen(function* () {
    const report = yield* run([{ name: "heavy", rate: 5, from: 2000, until: 6000, latency: 900 }], {
      policy: { timeout: 500 }
    })
    expect(report.totals.byKind).toMatchObject({
      usual: { offered: 100, successes: 100, latency: { max: 10 } },
      heavy: { offered: 20, successes: 0, latency: { p50: 500 } }
    })
    expect(Report.toTable(report)).toMatch(/Succeeded, heavy calls +\| +0% /)
  })
)

it.effect("leaves the usual calls where they were", () =>
  Effect.gen(function* () {
    const usualCalls = (kinds: ReadonlyArray<Scenario.Kind>) =>
      Effect.map(run(kinds, { traffic: { rate: 50 } }), ({ timeline }) =>
        timeline.map(({ byKind }) => byKind.usual?.offered)
      )
    expect(yield* usualCalls([{ name: "other", rate: 30 }])).toEqual(yield* usualCalls([]))
  })
)

it.effect("lets a retry mend a chance failure, but not a bad call", () =>
  Effect.gen(function* () {
    const kinds = [
      { name: "flaky", rate: 100, errorPercent: 20 },
      { name: "rows", rate: 100, bad: { percent: 20, inARow: 5 } },
      { name: "missing", rate: 1, bad: { percent: 100 }, errorStatus: 404 }
    ]
    const { flaky, missing, rows } = (yield* run(kinds, { policy: { retry: { budget: false } } })).totals.byKind
    expect(flaky!.successPercent).toBeGreaterThan(98)
    expect(Math.abs(rows!.successPercent - 80)).toBeLessThan(8)
    expect(rows!.errors.DependencyError! % 5).toBe(0)
    expect(missing).toMatchObject({ successes: 0, latency: { max: 10 } })
  })
)

it.effect("has callers wait for one call before they make the next, and batches arrive together", () =>
  Effect.gen(function* () {
    const job = yield* run([{ name: "job", callers: { count: 2, pause: 10 }, latency: 90 }])
    expect(job.totals.byKind.job!.offered).toBe(200)
    const batches = yield* run([{ name: "batch", rate: 30, batch: 30 }], { traffic: { rate: 0, arrivals: "steady" } })
    expect(batches.totals).toMatchObject({ offered: 300, concurrency: { callers: { max: 30 } } })
  })
)

it.effect.each([{}, { replicas: [{ name: "a" }] }])("holds a slot while a stream is open, with %j", (rest) =>
  Effect.gen(function* () {
    const stream = { name: "stream", callers: { count: 1, pause: 1 }, from: 50, until: 100, streamFor: 5000 }
    const { totals } = yield* run([stream], { policy: { bulkhead: { maxConcurrent: 1 }, timeout: 200 }, ...rest })
    expect(totals.byKind).toMatchObject({ stream: { successes: 1 }, usual: { errors: { BulkheadFull: 50 } } })
  })
)

it.effect.each([
  [[{ name: "a" }], "kinds.0: expected either rate or callers"],
  [[{ name: "usual", rate: 1 }], "kinds.0.name: expected a name that no other kind has"],
  [[{ name: "a", rate: 1, from: 20_000 }], "kinds.0.from: expected a time before the end"],
  [[{ name: "a", callers: { count: 1, pause: 0 } }], "kinds.0.callers.pause: expected"],
  [[{ name: "a", callers: { count: 1000, pause: 1 } }], "a simulation takes at most 2000000"]
] as const)("refuses %j", ([kinds, message]) =>
  Effect.map(Effect.flip(run(kinds)), (error) => expect(error.message).toContain(message))
)
