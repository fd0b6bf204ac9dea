/** The rows of the table, for a terminal and for the page. */
import type { Incident, Outcomes, Report, Summary } from "../../Report.ts"
import { count, NONE, percent, time } from "./format.ts"
import { groupingsIn, labelled, namesIn, own, servicesOf } from "./names.ts"

type Cell = (report: Report) => string | undefined
type Row = readonly [label: string, cell: Cell]
/** Picks one stretch of time from a report, or the same stretch from one of its services. */
type Stretch = (report: Report, service?: Report) => Summary | undefined
type Reports = ReadonlyArray<Report>

/** A flapping dependency has hundreds. The page's cards have them all. */
const MOST_INCIDENTS = 10

const ifAny = <T>(value: T | undefined, show: (value: T) => string | undefined): string | undefined =>
  value === undefined ? undefined : show(value)

const load = (sent: number, { offered }: Summary): string =>
  `${count(sent)} (${(offered === 0 ? 0 : sent / offered).toFixed(2)}x)`

const unlessZero = (value = 0): string | undefined => (value === 0 ? undefined : count(value))

const transitions: Cell = (report) => {
  const all = [report, ...Object.values(report.services ?? {})].flatMap(({ transitions }) => transitions)
  const opened = all.filter(({ to }) => to === "Open").length
  return all.length === 0 ? undefined : `${count(all.length)} (opened ${count(opened)}x)`
}

/** Nothing can be said of an incident that lasts to the end of the run. */
export const recovery = ({ timeToRecover, until }: Incident, { totals }: Report): string | undefined =>
  ifAny(timeToRecover, time) ?? (until < totals.until ? "not seen" : undefined)

/** How one stretch divides among priorities, kinds, tenants, replicas and services. */
const partRows = (reports: Reports, pick: Stretch): ReadonlyArray<Row> => [
  ...groupingsIn(reports).flatMap(({ by, label, names }) =>
    names.flatMap((name): ReadonlyArray<Row> => {
      const of = (report: Report): Outcomes | undefined => own<Outcomes>(pick(report)?.[by], name)
      return [
        [
          `Succeeded, ${label(name)}`,
          (report) =>
            ifAny(of(report), ({ offered, successPercent }) => `${percent(successPercent)} of ${count(offered)}`)
        ],
        [`p99, ${label(name)}`, (report) => ifAny(of(report)?.latency.p99, time)]
      ]
    })
  ),
  ...namesIn(reports, ({ totals }) => totals.replicas).map((name): Row => [
    `Requests to ${name}`,
    (report) => ifAny(own(pick(report)?.replicas, name)?.sharePercent, percent)
  ]),
  ...namesIn(reports, servicesOf).flatMap((name): ReadonlyArray<Row> => {
    const of = (report: Report): Summary | undefined => {
      const service = own(servicesOf(report), name)
      return service && pick(report, service)
    }
    return [
      [`Requests to ${name}`, (report) => ifAny(of(report)?.sent, (sent) => load(sent, pick(report)!))],
      [`Most requests in ${name}`, (report) => ifAny(of(report)?.concurrency.dependency.max, count)]
    ]
  })
]

const under = (name: string, rows: ReadonlyArray<Row>): ReadonlyArray<Row> =>
  rows.map(([label, cell]) => [`${name}: ${label[0]!.toLowerCase()}${label.slice(1)}`, cell])

const stretchRows = (reports: Reports, pick: Stretch): ReadonlyArray<Row> => [
  ["Succeeded", (report) => ifAny(pick(report)?.successPercent, percent)],
  ["p99", (report) => ifAny(pick(report)?.latency.p99, time)],
  ["Requests sent", (report) => ifAny(pick(report), (summary) => load(summary.sent, summary))],
  ["Capacity put to use", (report) => ifAny(pick(report)?.usefulPercent, percent)],
  ...partRows(reports, pick)
]

const timingRows = (pick: (report: Report) => Incident | undefined): ReadonlyArray<Row> => [
  ["Time to detect", (report) => ifAny(pick(report)?.timeToDetect, time)],
  ["Time to recover", (report) => ifAny(pick(report), (incident) => recovery(incident, report))]
]

/** A phase that is no more than its incidents has their rows instead, unless they are too many to show. */
const phaseRows = (reports: Reports): ReadonlyArray<Row> =>
  namesIn(reports, ({ phases }) => phases).flatMap((name) => {
    const saysMore = ({ incidents, phases }: Report): boolean => {
      const phase = own(phases, name)
      const reaches = (end: "from" | "until") =>
        incidents.some((each) => each.name === name && each[end] === phase![end])
      return phase !== undefined && (incidents.length > MOST_INCIDENTS || !reaches("from") || !reaches("until"))
    }
    if (!reports.some(saysMore)) return []
    const isIncidentToo = reports.some(({ incidents }) => incidents.some((incident) => incident.name === name))
    return under(
      isIncidentToo ? `${name} as a whole` : name,
      stretchRows(reports, (report, { phases } = report) => own(phases, name))
    )
  })

const incidentRows = (reports: Reports): ReadonlyArray<Row> => {
  const incidents = new Map(reports.map((report) => [report, labelled(report, { saysWhere: hasSeveral(reports) })]))
  const labels = [...new Set([...incidents.values()].flat().map(({ label }) => label))].slice(0, MOST_INCIDENTS)
  const rows = labels.flatMap((label) => {
    const of = (report: Report) => incidents.get(report)!.find((incident) => incident.label === label)
    const summary: Stretch = (report, service = report) => service.incidents[of(report)?.index ?? -1]?.summary
    return under(label, [...stretchRows(reports, summary), ...(hasSeveral(reports) ? timingRows(of) : [])])
  })
  const left: Cell = (report) =>
    unlessZero(incidents.get(report)!.filter(({ label }) => !labels.includes(label)).length)
  return [...rows, ["Further incidents", left]]
}

const hasSeveral = (reports: Reports): boolean => reports.some(({ incidents }) => incidents.length > 1)

/** A header, then one row for each figure that any report has. */
export const figures = (reports: Reports): ReadonlyArray<ReadonlyArray<string>> => {
  const rows: ReadonlyArray<Row> = [
    ["", ({ name }) => name],
    ["Calls", ({ totals }) => count(totals.offered)],
    ["Succeeded", ({ totals }) => `${count(totals.successes)} (${percent(totals.successPercent)})`],
    ...partRows(reports, (report, { totals } = report) => totals),
    ["Fallbacks served", ({ totals }) => unlessZero(totals.fallbacks)],
    ...namesIn(reports, ({ totals }) => totals.errors)
      .sort()
      .map((tag): Row => [`Failed: ${tag}`, ({ totals }) => unlessZero(own(totals.errors, tag))]),
    ["Latency p50", ({ totals }) => time(totals.latency.p50)],
    ["Latency p99", ({ totals }) => time(totals.latency.p99)],
    ["Most callers waiting", ({ totals }) => count(totals.concurrency.callers.max)],
    ["Requests sent", ({ totals }) => load(totals.sent, totals)],
    ["Refused by the dependency", ({ totals }) => unlessZero(totals.refused)],
    ["Retries", ({ totals }) => unlessZero(totals.retries)],
    ["Hedges", ({ totals }) => unlessZero(totals.hedges)],
    ["Wasted work", ({ totals }) => unlessZero(totals.wasted)],
    ...phaseRows(reports),
    ...incidentRows(reports),
    ["Circuit transitions", transitions],
    ...(hasSeveral(reports) ? [] : timingRows(({ incidents }) => incidents[0]))
  ]
  return rows
    .map(([label, cell]) => ({ label, cells: reports.map(cell) }))
    .filter(({ cells }) => cells.some((cell) => cell !== undefined))
    .map(({ label, cells }) => [label, ...cells.map((cell) => cell ?? NONE)])
}
