import type { Report, Summary } from "../../Report.ts"

const NONE = "-"

const count = (value: number): string => Math.round(value).toLocaleString("en-US")

/** Rounded down, so that 100% means all. */
export const percent = (value: number | undefined): string =>
  value === undefined ? NONE : `${Math.floor(value * 10 + 1e-6) / 10}%`

export const time = (millis: number): string => {
  const rounded = Number(millis.toPrecision(3))
  return rounded < 1000 ? `${Number(rounded.toFixed(1))} ms` : `${rounded / 1000} s`
}

export const errorTags = (reports: ReadonlyArray<Report>): ReadonlyArray<string> =>
  [...new Set(reports.flatMap(({ totals }) => Object.keys(totals.errors)))].sort()

export const replicaNames = (reports: ReadonlyArray<Report>): ReadonlyArray<string> => [
  ...new Set(reports.flatMap(({ totals }) => Object.keys(totals.replicas)))
]

export const shareOf = ({ replicas }: Summary, name: string): number | undefined =>
  Object.hasOwn(replicas, name) ? replicas[name]!.sharePercent : undefined

/** A tag may be any text, `constructor` included. */
export const errorCount = ({ errors }: Summary, tag: string): number => (Object.hasOwn(errors, tag) ? errors[tag]! : 0)

type Cell = (report: Report) => string | undefined
type Row = readonly [label: string, cell: Cell]

const load = ({ sent, load }: Summary): string => `${count(sent)} (${load.toFixed(2)}x)`

const unlessZero = (value: number): string | undefined => (value === 0 ? undefined : count(value))

const transitions: Cell = ({ transitions }) => {
  const opened = transitions.filter(({ to }) => to === "Open").length
  return transitions.length === 0 ? undefined : `${count(transitions.length)} (opened ${count(opened)}x)`
}

export const recovery: Cell = ({ incidents, timeToRecover, totals }) => {
  if (timeToRecover !== undefined) return time(timeToRecover)
  return incidents.length > 0 && incidents.every(({ until }) => until < totals.until) ? "not seen" : undefined
}

const phaseRows = (name: string): ReadonlyArray<Row> => {
  const row = (label: string, cell: (phase: Summary) => string | undefined): Row => [
    `${name}: ${label}`,
    ({ phases }) => (Object.hasOwn(phases, name) ? cell(phases[name]!) : undefined)
  ]
  return [
    row("succeeded", ({ successPercent }) => percent(successPercent)),
    row("p99", ({ latency }) => time(latency.p99)),
    row("requests sent", load),
    row("capacity put to use", ({ usefulPercent }) =>
      usefulPercent === undefined ? undefined : percent(usefulPercent)
    )
  ]
}

/** A row for each priority, kind or tenant, if there are several. */
const groupRows = (
  reports: ReadonlyArray<Report>,
  by: "byPriority" | "byKind" | "byTenant",
  noun: string
): ReadonlyArray<Row> => {
  const groups = [...new Set(reports.flatMap(({ totals }) => Object.keys(totals[by])))].sort()
  const row = (group: string): Row => [
    `Succeeded, ${group} ${noun}`,
    ({ totals }) => percent(new Map(Object.entries(totals[by])).get(group)?.successPercent)
  ]
  return groups.length > 1 ? groups.map(row) : []
}

/** A header, then one row for each figure that any report has. */
export const figures = (reports: ReadonlyArray<Report>): ReadonlyArray<ReadonlyArray<string>> => {
  const rows: ReadonlyArray<Row> = [
    ["", ({ name }) => name],
    ["Calls", ({ totals }) => count(totals.offered)],
    ["Succeeded", ({ totals }) => `${count(totals.successes)} (${percent(totals.successPercent)})`],
    ...groupRows(reports, "byPriority", "priority"),
    ...groupRows(reports, "byKind", "calls"),
    ...groupRows(reports, "byTenant", "as a tenant"),
    ...replicaNames(reports).map((name): Row => [
      `Requests to ${name}`,
      ({ totals }) => percent(shareOf(totals, name))
    ]),
    ["Fallbacks served", ({ totals }) => unlessZero(totals.fallbacks)],
    ...errorTags(reports).map((tag): Row => [`Failed: ${tag}`, ({ totals }) => unlessZero(errorCount(totals, tag))]),
    ["Latency p50", ({ totals }) => time(totals.latency.p50)],
    ["Latency p99", ({ totals }) => time(totals.latency.p99)],
    ["Most callers waiting", ({ totals }) => count(totals.concurrency.callers.max)],
    ["Requests sent", ({ totals }) => load(totals)],
    ["Refused by the dependency", ({ totals }) => unlessZero(totals.refused)],
    ["Retries", ({ totals }) => unlessZero(totals.retries)],
    ["Hedges", ({ totals }) => unlessZero(totals.hedges)],
    ["Wasted work", ({ totals }) => unlessZero(totals.wasted)],
    ...[...new Set(reports.flatMap(({ phases }) => Object.keys(phases)))].flatMap(phaseRows),
    ["Circuit transitions", transitions],
    ["Time to detect", ({ timeToDetect }) => (timeToDetect === undefined ? undefined : time(timeToDetect))],
    ["Time to recover", recovery]
  ]
  return rows
    .map(([label, cell]) => ({ label, cells: reports.map(cell) }))
    .filter(({ cells }) => cells.some((cell) => cell !== undefined))
    .map(({ label, cells }) => [label, ...cells.map((cell) => cell ?? NONE)])
}
