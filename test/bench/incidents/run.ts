// Runs incidents and prints them against the targets.
//   --rows=REGEX  picks some by name, and --every=N every Nth of those
//   --seed=N      draws other generated incidents. Tune on those, and never on the ones that are reported
//   --quick       leaves out our fixed limit, and the peers and hindsight unless a full run has saved them
//   --misses      lists only the incidents that miss a target
//   --json=FILE   also writes every score
import { writeFileSync } from "node:fs"
import { parseArgs } from "node:util"
import { against, table } from "../harness.ts"
import { measure, type Result } from "./measure.ts"
import { peerNames } from "./peers.ts"
import { hangsFillSlots, type Row } from "./rows.ts"
import { leadOver, margin, type Target, targets } from "./targets.ts"
import type { Score } from "./virtual.ts"

const percent = (score: Score | undefined) => score?.successPercent.toFixed(1) ?? ""

const line = (result: Result): Array<string> => {
  const { alone, ours, rivals, row } = result
  return [
    row.name,
    percent(ours),
    percent(alone) + (hangsFillSlots(row) ? " (bulkhead)" : ""),
    ...peerNames.map((name) => percent(rivals?.peers[name])),
    rivals ? `${percent(rivals.hindsight)} at ${rivals.hindsight.limit}` : "",
    ...targets.map((target) => {
      const figure = target.figure(result)
      return figure === undefined ? "" : target.show(figure) + (margin(target, figure) >= 0 ? "" : " MISSED")
    })
  ]
}

const verdict = (target: Target, results: ReadonlyArray<Result>): Array<Array<string>> => {
  const { bound, name, show } = target
  const figures = results
    .map((result) => ({ row: result.row, figure: target.figure(result) ?? NaN }))
    .filter(({ figure }) => !Number.isNaN(figure))
    .sort((a, b) => margin(target, a.figure) - margin(target, b.figure))
  const [worst] = figures
  if (worst === undefined) return []
  const met = figures.filter(({ figure }) => margin(target, figure) >= 0).length
  return [
    [
      name,
      "least" in bound ? `at least ${show(bound.least)}` : `at most ${show(bound.most)}`,
      met === figures.length ? "met" : "MISSED",
      `${met} of ${figures.length}`,
      show(figures[figures.length >> 1]!.figure),
      `${show(worst.figure)} (${worst.row.name})`
    ]
  ]
}

const REPORTED_SEED = "2027"

export const runIncidents = async (rowsOf: (seed: number) => ReadonlyArray<Row>): Promise<void> => {
  const { values } = parseArgs({
    allowPositionals: true,
    options: {
      rows: { type: "string", default: "" },
      every: { type: "string", default: "1" },
      seed: { type: "string", default: REPORTED_SEED },
      quick: { type: "boolean", default: false },
      misses: { type: "boolean", default: false },
      json: { type: "string" }
    }
  })
  const chosen = rowsOf(Number(values.seed))
    .filter(({ name }) => new RegExp(values.rows).test(name))
    .filter((_, index) => index % Number(values.every) === 0)
  if (chosen.length === 0) throw new Error(`No incident's name matches ${values.rows}`)
  const results: Array<Result> = []
  for (const row of chosen) results.push(await measure(row, values))
  if (values.json !== undefined) writeFileSync(values.json, JSON.stringify(results))
  table(
    "Percentage of calls that succeed during each incident, and our figure for each target",
    ["Incident", "ours", "timeout alone", ...peerNames, "hindsight", ...targets.map(({ column }) => column)],
    results.map(line).filter((cells) => !values.misses || cells.some((cell) => cell.endsWith("MISSED")))
  )
  table(
    `The targets, over ${results.length} incidents`,
    ["Figure", "target", "", "met in", "median", "worst"],
    targets.flatMap((target) => verdict(target, results))
  )
  const leads = peerNames.map((name) => [name, leadOver(name, results)] as const).filter(([, lead]) => lead > 0)
  if (leads.length === 0) return
  table(
    "Our successes over each peer's, as a geometric mean",
    ["Peer", "lead"],
    leads.map(([name, lead]) => [name, against(lead, 2)])
  )
}
