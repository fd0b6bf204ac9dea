/** What happened in a run, simulated or real, as plain data. Times are milliseconds from the start of the run. */
import type { Level } from "../Priority.ts"
import type { CircuitState } from "../Snapshot.ts"
import { html } from "./internal/report/page/html.ts"
import { table } from "./internal/report/table.ts"

/** Exact percentiles of how long callers waited, whatever the outcome. All are 0 if there were no calls. */
export interface Latency {
  readonly mean: number
  readonly p50: number
  readonly p90: number
  readonly p99: number
  readonly max: number
}

/** How some calls ended. Each is one success or one error. */
export interface Outcomes {
  readonly offered: number
  /** Fallbacks included. */
  readonly successes: number
  /** 100 if there were no calls. */
  readonly successPercent: number
  /** The successes that a fallback served. */
  readonly fallbacks: number
  /** By tag. A tag that never occurred is absent, and those after the first 50 count as `Other`. */
  readonly errors: Readonly<Record<string, number>>
  readonly latency: Latency
}

/** A quantity's average over time, and its peak. */
export interface Occupancy {
  readonly mean: number
  readonly max: number
}

/** A stretch of time. Calls belong to the stretch in which they began, however late they ended. */
export interface Summary extends Outcomes {
  readonly from: number
  readonly until: number
  /** Requests to the dependency, retries and hedges included. */
  readonly sent: number
  /** `sent / offered`: above 1 the policy adds load, and below 1 it sheds load. 0 if there were no calls. */
  readonly load: number
  /** Requests that met a full queue or a used-up quota at the dependency. A real run cannot see these. */
  readonly refused: number
  readonly retries: number
  readonly hedges: number
  /** Good answers that reached a caller who was still waiting. */
  readonly useful: number
  /** Requests that the dependency finished after their caller had gone. A real run cannot see these. */
  readonly wasted: number
  /** Requests that the dependency's workers and quota had room for. Unknown for a real run, or with no limit. */
  readonly capacity: number | undefined
  /** `useful` as a share of `capacity`. */
  readonly usefulPercent: number | undefined
  /** Callers waiting for a result, and requests running or queued at the dependency. */
  readonly concurrency: { readonly callers: Occupancy; readonly dependency: Occupancy }
  /** The bulkhead's average limit, summed over the instances. */
  readonly limit: number | undefined
  /** The percentage of the time spent in each state, averaged over the circuits. */
  readonly circuit: Readonly<Record<CircuitState, number>> | undefined
  /** What each replica was sent, and its percentage of `sent`. Empty unless the scenario has `replicas`. */
  readonly replicas: Readonly<Record<string, { readonly sent: number; readonly sharePercent: number }>>
  /** Only the levels that had calls. */
  readonly byPriority: Readonly<Partial<Record<Level, Outcomes>>>
  /** Only the kinds that had calls. Those of the scenario's `traffic` are `"usual"`. */
  readonly byKind: Readonly<Record<string, Outcomes>>
  /** Only the tenants of a scenario that had calls, by name. Calls with no tenant are left out. */
  readonly byTenant: Readonly<Record<string, Outcomes>>
}

/** A circuit's change of state. */
export interface Transition {
  readonly at: number
  /** An index into the report's `circuits`. */
  readonly circuit: number
  readonly from: CircuitState
  readonly to: CircuitState
}

/** A time when things were going wrong, and how quickly the policy followed. */
export interface Incident {
  readonly name: string
  /** The replica or the service that it struck, unless it struck the dependency as a whole. */
  readonly where?: string
  readonly from: number
  readonly until: number
  /** The figures for that time alone. */
  readonly summary: Summary
  /** From its start until a circuit opened, if one did before the next incident. */
  readonly timeToDetect: number | undefined
  /**
   * From its end until new calls did about as well as before any incident, if they did before the next. A call is bad if
   * it fails, gets a fallback, or takes over twice the earlier p99. After a recovery, the share of bad calls stays within
   * 10 points of what it was. At least 20 calls must follow it, and a tenth of all those after the incident.
   */
  readonly timeToRecover: number | undefined
}

/** One line of a run's set-up, as it was written. */
export interface Fact {
  readonly label: string
  readonly text: string
}

/** The record of one run. */
export interface Report {
  readonly name: string
  /** The sections of the policies that were simulated or watched. */
  readonly options?: ReadonlyArray<Fact>
  /** The conditions of a simulation. */
  readonly scenario?: ReadonlyArray<Fact>
  /** Reasons to trust this run less. The table and the page show them. */
  readonly warnings?: ReadonlyArray<string>
  /** The dependency's name, in a graph of services. */
  readonly dependency?: string
  /** For each service behind the dependency, a report of the calls that other services made to it. */
  readonly services?: Readonly<Record<string, Report>>
  /** The whole run. `sent`, `retries` and `hedges` include what its last calls sent after its end. */
  readonly totals: Summary
  /** One summary for each interval. */
  readonly timeline: ReadonlyArray<Summary>
  /** One summary for each name, from the start of the first phase with that name to the end of the last. */
  readonly phases: Readonly<Record<string, Summary>>
  /** The phases that change a server, or if there are none, those that change the rate. */
  readonly incidents: ReadonlyArray<Incident>
  /** The name of each circuit's policy, or of its replica. Every instance has a circuit of its own. */
  readonly circuits: ReadonlyArray<string>
  /** Half-open shows when the first trial call arrives. */
  readonly transitions: ReadonlyArray<Transition>
  /** The `timeToDetect` of the incident that began last before a circuit first opened, if one did. */
  readonly timeToDetect: number | undefined
  /** The `timeToRecover` of the incident that ended last. */
  readonly timeToRecover: number | undefined
}

/** One report, or several to show side by side, such as the result of `Simulation.compare`. */
export type Reports = Report | ReadonlyArray<Report> | Readonly<Record<string, Report>>

const listOf = (reports: Reports): ReadonlyArray<Report> => {
  const isOne = "name" in reports && typeof reports.name === "string"
  const list = isOne ? [reports as Report] : (Object.values(reports) as Array<Report>)
  if (list.length === 0) throw new TypeError("Expected at least one report, got none")
  return list
}

/** The main figures as a table for a terminal, with a column for each report. It is also valid Markdown. */
export const toTable = (reports: Reports): string => table(listOf(reports))

/** What a page says about itself. */
export interface PageOptions {
  readonly title?: string | undefined
  /** A paragraph under the title. */
  readonly description?: string | undefined
}

/** A whole page that needs no network: each incident's figures, the set-up, charts on one time axis, and the table. */
export const toHtml = (reports: Reports, options: PageOptions = {}): string => html(listOf(reports), options)
