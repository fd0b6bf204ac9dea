/** The names of things in reports. Each may be any text, `constructor` included. */
import type { Incident, Report } from "../../Report.ts"

export const own = <T>(record: Readonly<Record<string, T>> | undefined, name: string): T | undefined =>
  record !== undefined && Object.hasOwn(record, name) ? record[name] : undefined

/** The keys that any of the reports has in one of its records. */
export const namesIn = (
  reports: ReadonlyArray<Report>,
  record: (report: Report) => object | undefined
): Array<string> => [...new Set(reports.flatMap((report) => Object.keys(record(report) ?? {})))]

const GROUPINGS = [
  { by: "byPriority", noun: "priority", label: (name: string) => `${name} priority` },
  { by: "byKind", noun: "kind of call", label: (name: string) => `${name} calls` },
  { by: "byTenant", noun: "tenant", label: (name: string) => `${name} as a tenant` }
] as const

export type Grouping = (typeof GROUPINGS)[number] & { readonly names: ReadonlyArray<string> }

/** The ways to divide the calls that give more than one group. */
export const groupingsIn = (reports: ReadonlyArray<Report>): ReadonlyArray<Grouping> =>
  GROUPINGS.map((grouping) => ({
    ...grouping,
    names: namesIn(reports, ({ totals }) => totals[grouping.by]).sort()
  })).filter(({ names }) => names.length > 1)

/** Each service of a graph by name, the dependency first. Empty for a report with one dependency. */
export const servicesOf = (report: Report): Readonly<Record<string, Report>> =>
  report.services ? { [report.dependency ?? "dependency"]: report, ...report.services } : {}

export interface LabelledIncident extends Incident {
  /** In the report's `incidents`. */
  readonly index: number
  /** Its name and where it struck. Several may have one title. */
  readonly title: string
  /** Its title, with a number if it is shared. */
  readonly label: string
}

/** In order of time. */
export const labelled = ({ incidents }: Report, { saysWhere = true } = {}): ReadonlyArray<LabelledIncident> => {
  const counts = new Map<string, number>()
  return incidents
    .map((incident, index) => ({ ...incident, index }))
    .sort((a, b) => a.from - b.from)
    .map((incident) => {
      const title = (incident.name || "incident") + (saysWhere && incident.where ? ` at ${incident.where}` : "")
      counts.set(title, (counts.get(title) ?? 0) + 1)
      return { ...incident, title, label: `${title} #${counts.get(title)}` }
    })
    .map((incident) => (counts.get(incident.title) === 1 ? { ...incident, label: incident.title } : incident))
}

/** Each once. One that only some of the reports have starts with their names. */
export const warningsOf = (reports: ReadonlyArray<Report>): ReadonlyArray<string> =>
  [...new Set(reports.flatMap(({ warnings = [] }) => warnings))].map((text) => {
    const names = reports.filter(({ warnings }) => warnings?.includes(text)).map(({ name }) => name)
    return names.length === reports.length ? text : `${names.join(", ")}: ${text}`
  })
