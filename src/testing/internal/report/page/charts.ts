/** Which charts a page has, and their numbers. */
import type { Outcomes, Report, Summary } from "../../../Report.ts"
import { groupingsIn, namesIn, own, servicesOf } from "../names.ts"
import { AMBER, BLUE, colorOfError, colorOfName, GREEN, GREY, RED, SKY, SLATE } from "./colors.ts"
import { type Lane, lanesOf } from "./lanes.ts"

export interface Line {
  readonly label: string
  readonly color: string
  /** A limit on the other lines. It is dashed. */
  readonly isCeiling?: boolean
  /** One for each interval; `null` is a gap. */
  readonly values: ReadonlyArray<number | null>
}

/** All that the page's script needs to draw one chart. */
export interface Chart {
  readonly shape: "stack" | "lines" | "logarithmic" | "lanes"
  readonly unit?: "time" | "percent"
  /** Where the intervals begin and end, in milliseconds. */
  readonly edges: ReadonlyArray<number>
  readonly lines: ReadonlyArray<Line>
}

/** Lanes are plain markup, so the script is not given them. */
export interface Panel extends Chart {
  readonly lanes?: ReadonlyArray<Lane>
}

interface Row {
  readonly title: string
  /** One for each report. */
  readonly charts: ReadonlyArray<Panel>
}

type Value = (point: Summary) => number | undefined

interface Measure extends Omit<Line, "values"> {
  readonly of: Value
  /** Default: the report itself. */
  readonly service?: string
}

interface Plan extends Pick<Chart, "shape" | "unit"> {
  readonly title: string
  readonly measures: ReadonlyArray<Measure>
}

type Reports = ReadonlyArray<Report>

const perSecond =
  (of: Value): Value =>
  (point) =>
    ((of(point) ?? NaN) * 1000) / (point.until - point.from)

const ifCalled =
  (of: Value): Value =>
  (point) =>
    point.offered === 0 ? undefined : of(point)

const forEachName = (names: ReadonlyArray<string>, of: (name: string) => Value): ReadonlyArray<Measure> =>
  names.map((name, index) => ({ label: name, color: colorOfName(index), of: of(name) }))

const outcomes = (reports: Reports): Plan => {
  const tags = namesIn(reports, ({ totals }) => totals.errors).sort()
  const failed = (tag: string): Measure => ({
    label: tag,
    color: colorOfError(tag, tags),
    of: perSecond(({ errors }) => own(errors, tag) ?? 0)
  })
  return {
    title: "Calls begun each second, by how they ended",
    shape: "stack",
    measures: [
      { label: "succeeded", color: GREEN, of: perSecond(({ fallbacks, successes }) => successes - fallbacks) },
      { label: "fallback", color: SKY, of: perSecond(({ fallbacks }) => fallbacks) },
      ...tags.map(failed)
    ]
  }
}

const groups = (reports: Reports): ReadonlyArray<Plan> =>
  groupingsIn(reports).flatMap(({ by, names, noun }): ReadonlyArray<Plan> => [
    {
      title: `Calls that succeeded, by ${noun}`,
      shape: "lines",
      unit: "percent",
      measures: forEachName(names, (name) => (point) => own<Outcomes>(point[by], name)?.successPercent)
    },
    {
      title: `Successes a second, by ${noun}`,
      shape: "stack",
      measures: forEachName(names, (name) => perSecond((point) => own<Outcomes>(point[by], name)?.successes ?? 0))
    }
  ])

const replicaShares = (reports: Reports, service?: string): Plan => {
  const names = namesIn(reports, (report) => partOf(report, service)?.totals.replicas)
  const shares = forEachName(names, (name) => (point) => own(point.replicas, name)?.sharePercent)
  return {
    title: `Each replica's share of the requests${service === undefined ? "" : ` to ${service}`}`,
    shape: "stack",
    unit: "percent",
    measures: service === undefined ? shares : shares.map((share) => ({ ...share, service }))
  }
}

const services = (reports: Reports): ReadonlyArray<Plan> => {
  const atEach = (of: Value): ReadonlyArray<Measure> =>
    forEachName(namesIn(reports, servicesOf), () => of).map((measure) => ({ ...measure, service: measure.label }))
  return [
    { title: "Requests a second at each service", shape: "lines", measures: atEach(perSecond(({ sent }) => sent)) },
    {
      title: "Requests in each service, at their peak in each interval",
      shape: "logarithmic",
      measures: atEach(({ concurrency }) => concurrency.dependency.max)
    },
    {
      title: "Calls to each service that got its answer",
      shape: "lines",
      unit: "percent",
      measures: atEach(ifCalled(({ fallbacks, offered, successes }) => (100 * (successes - fallbacks)) / offered))
    },
    ...namesIn(reports, (report) => report.services).map((service) => replicaShares(reports, service))
  ]
}

const LATENCY: Plan = {
  title: "How long callers waited",
  shape: "logarithmic",
  unit: "time",
  measures: [
    { label: "p50", color: BLUE, of: ifCalled(({ latency }) => latency.p50) },
    { label: "p99", color: RED, of: ifCalled(({ latency }) => latency.p99) }
  ]
}

const LOAD: Plan = {
  title: "Requests a second at the dependency",
  shape: "lines",
  measures: [
    { label: "capacity", color: SLATE, isCeiling: true, of: perSecond(({ capacity }) => capacity) },
    { label: "calls offered", color: GREY, of: perSecond(({ offered }) => offered) },
    { label: "sent", color: BLUE, of: perSecond(({ sent }) => sent) },
    { label: "refused", color: AMBER, of: perSecond(({ refused }) => refused) },
    { label: "useful answers", color: GREEN, of: perSecond(({ useful }) => useful) }
  ]
}

const CONCURRENCY: Plan = {
  title: "Concurrency, at its peak in each interval",
  shape: "logarithmic",
  measures: [
    { label: "bulkhead limit", color: SLATE, isCeiling: true, of: ({ limit }) => limit },
    { label: "callers waiting", color: RED, of: ({ concurrency }) => concurrency.callers.max },
    { label: "at the dependency", color: BLUE, of: ({ concurrency }) => concurrency.dependency.max }
  ]
}

const partOf = (report: Report, service: string | undefined): Report | undefined =>
  service === undefined ? report : own(servicesOf(report), service)

const edgesOf = ({ timeline }: Report): Chart["edges"] => [0, ...timeline.map(({ until }) => until)]

const lineOf = (report: Report, { of, service, ...look }: Measure): Line => ({
  ...look,
  values: (partOf(report, service)?.timeline ?? []).map((point) => {
    const value = of(point) ?? NaN
    return Number.isFinite(value) ? Number(value.toPrecision(6)) : null
  })
})

const measuredRows = (reports: Reports): ReadonlyArray<Row> =>
  [outcomes(reports), ...groups(reports), replicaShares(reports), ...services(reports), LATENCY, LOAD, CONCURRENCY]
    .filter(({ measures }) => measures.length > 0)
    .map(({ measures, title, ...look }) => ({
      title,
      charts: reports.map((report) => {
        // A line that stays at zero is clutter, unless it is a name's: a replica that got nothing is news.
        const isWorthDrawing = ({ values }: Line): boolean =>
          values.some((value) => (look.unit === "percent" ? value !== null : value))
        const lines = measures.map((measure) => lineOf(report, measure)).filter(isWorthDrawing)
        return { ...look, edges: edgesOf(report), lines }
      })
    }))

export const rowsOf = (reports: Reports): ReadonlyArray<Row> => {
  const charts = reports.map((report): Panel => ({
    shape: "lanes",
    edges: edgesOf(report),
    lines: [],
    lanes: lanesOf(report)
  }))
  const hasCircuits = charts.some(({ lanes }) => lanes!.length > 0)
  return [...measuredRows(reports), ...(hasCircuits ? [{ title: "Circuits", charts }] : [])]
}
