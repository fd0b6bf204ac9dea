import { describe, expect, it } from "vitest"
import { Incident, Report } from "../../../src/testing/index.ts"
import { simulate } from "../support.ts"

const phases = Incident.hang({ from: 2000, until: 4000 })
const policy = { timeout: 95, circuitBreaker: { window: { calls: 10 }, openFor: 3000 } }

describe("the table", () => {
  it("has a column for each report, and only the rows that say something", async () => {
    const reports = [await simulate({ name: "bare", phases }), await simulate({ name: "guarded", policy, phases })]
    expect(Report.toTable(reports)).toMatchInlineSnapshot(`
      "|                      |          bare |       guarded |
      | -------------------- | ------------- | ------------- |
      | Calls                |         1,000 |         1,000 |
      | Succeeded            |  1,000 (100%) |   686 (68.6%) |
      | Failed: CircuitOpen  |             - |           300 |
      | Failed: Timeout      |             - |            14 |
      | Latency p50          |          5 ms |          5 ms |
      | Latency p99          |         1.9 s |         95 ms |
      | Most callers waiting |           200 |            10 |
      | Requests sent        | 1,000 (1.00x) |   700 (0.70x) |
      | Wasted work          |             - |            14 |
      | hang: succeeded      |          100% |            0% |
      | hang: p99            |        1.98 s |         95 ms |
      | hang: requests sent  |   200 (1.00x) |    14 (0.07x) |
      | Circuit transitions  |             - | 3 (opened 1x) |
      | Time to detect       |             - |        135 ms |
      | Time to recover      |          0 ms |        1.14 s |"
    `)
  })

  it("takes one report, a list or a record, even one with a report called name", async () => {
    const report = await simulate()
    expect(Report.toTable([report])).toBe(Report.toTable(report))
    expect(Report.toTable({ name: report })).toBe(Report.toTable(report))
    expect(() => Report.toTable([])).toThrow("at least one report")
  })

  it("has rows for each of several incidents, and for a phase that is more than its incident", async () => {
    const second = Incident.recoveryStampede({ from: 5000, until: 5500, surgeFor: 500, name: "crash" })
    const table = Report.toTable(
      await simulate({ phases: [phases, second, Incident.hang({ from: 7000, until: 7500 })] })
    )
    expect(table).toMatch(/hang #1: p99 +\| +1.98 s .*crash: succeeded +\| +0% .*hang #2: p99 +\| +500 ms /s)
    expect(table).toMatch(/crash as a whole: succeeded +\| +75% /)
    expect(table.match(/: time to recover/g)).toHaveLength(3)
    expect(table).not.toMatch(/Time to recover|hang: /)
  })

  it("ends with the warnings, and says whose they are", async () => {
    const report = await simulate()
    const reports = [
      { ...report, name: "a", warnings: ["all", "one", "two"] },
      { ...report, name: "b", warnings: ["all", "two"] },
      { ...report, warnings: ["all"] }
    ]
    expect(Report.toTable(reports)).toMatch(/\|\n\nWarning: all\n\nWarning: a: one\n\nWarning: a, b: two$/)
  })

  it("keeps a name from moving the cursor or breaking a row", async () => {
    const [header] = Report.toTable(await simulate({ name: "a|b\n\u001b[2J" })).split("\n")
    expect(header).toContain(String.raw`a\u{7c}b\u{a}\u{1b}[2J`)
  })
})

describe("the page", () => {
  it("carries the licence of the code in it", async () => {
    expect(Report.toHtml(await simulate())).toMatch(/uPlot.*Copyright \(c\).*Permission is hereby granted/s)
  })

  it("gives each report's options, and a scenario once if all share it", async () => {
    const [bare, guarded] = [await simulate({ phases }), await simulate({ policy: { ...policy, retry: {} }, phases })]
    expect(guarded.options).toEqual([
      { label: "timeout", text: "95 ms" },
      { label: "circuitBreaker", text: "window: { calls: 10 }, openFor: 3 s" },
      { label: "retry", text: "defaults" }
    ])
    const traffic = /<dt>traffic<\/dt><dd>rate: 100 a second, arrivals: steady<\/dd>/g
    expect(Report.toHtml([bare, guarded])).toContain("<dd>window: { calls: 10 }, openFor: 3 s</dd>")
    expect(Report.toHtml([bare, guarded]).match(traffic)).toHaveLength(1)
    const other = await simulate({ traffic: { rate: 1 } })
    expect(Report.toHtml([bare, guarded, other]).match(traffic)).toHaveLength(2)
  })

  it("describes the whole scenario, with units, however long or deep", async () => {
    const { options, scenario } = await simulate({
      dependency: {
        latency: { samples: Array.from({ length: 99 }, (_, index) => index + 1) },
        calls: [{ service: "store", percent: 50, policy: { timeout: { seconds: 2 }, classify: () => undefined } }]
      },
      services: [
        { name: "store", latency: 1, replicas: [{ name: "a", phases: Incident.slowTail({ from: 0, until: 90_500 }) }] }
      ],
      phases: Incident.flapping({ from: 0, until: 10_000, down: 100, up: 100 })
    })
    const texts = (label: string) => scenario!.filter((fact) => fact.label === label).map(({ text }) => text)
    expect(texts("phases")).toHaveLength(50)
    expect(texts("phases").at(-1)).toBe("name: flapping, from: 9.8 s, until: 9.9 s, state: down")
    expect(texts("dependency")).toEqual([
      "latency: { samples: 99 from 1 ms to 99 ms, with a median of 50 ms }, calls: [{ service: store, percent: 50% }]"
    ])
    expect(texts("services")[0]).toContain("from: 0 ms, until: 90.5 s, slow: { percent: 3%, latency: 1 s }")
    expect(texts("seed")).toEqual(["1"])
    expect(options!.slice(1).map(({ text }) => text)).toEqual(["dependency, calling store", "2 s", "a function"])
  })
})
