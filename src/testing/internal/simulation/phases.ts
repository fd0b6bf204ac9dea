/** What a scenario's phases make of a server at each moment, and of a report's incidents. */
import type { Span } from "../report/incidents.ts"
import { type PhaseConfig, type ScenarioConfig, SERVER_OPTIONS, type ServiceConfig } from "./options.ts"

/** For laying over other options, where one that is `undefined` changes nothing. */
export const given = <T extends object>(changes: T): { [K in keyof T]: Exclude<T[K], undefined> } =>
  Object.fromEntries(Object.entries(changes).filter(([, value]) => value !== undefined)) as never

/** Cuts time wherever the traffic or a phase starts or ends. The last piece has no end. */
export const piecesOf = (
  phases: ReadonlyArray<PhaseConfig>,
  duration: number
): ReadonlyArray<{ readonly from: number; readonly until: number; readonly active: ReadonlyArray<PhaseConfig> }> => {
  const edges = [...new Set([0, duration, Infinity, ...phases.flatMap(({ from, until }) => [from, until])])]
  edges.sort((a, b) => a - b)
  return edges.slice(1).map((until, index) => {
    const from = edges[index]!
    return { from, until, active: phases.filter((phase) => phase.from <= from && from < phase.until) }
  })
}

type Placed = PhaseConfig & Span

const placed = (
  { phases, replicas = [] }: Pick<ServiceConfig, "phases" | "replicas">,
  where?: string
): ReadonlyArray<Placed> => [
  ...phases.map((phase) => ({ ...phase, name: phase.name ?? "", ...(where && { where }) })),
  ...replicas.flatMap((replica) => placed(replica, where ? `${replica.name} of ${where}` : replica.name))
]

/** The incidents are the phases that change a server, or if there are none, those that change the rate. */
export const spansOf = (scenario: ScenarioConfig): Record<"phases" | "incidents", ReadonlyArray<Span>> => {
  const all = [...placed(scenario), ...scenario.services.flatMap((service) => placed(service, service.name))]
  const faults = all.filter((phase) => SERVER_OPTIONS.some((option) => phase[option] !== undefined))
  return {
    phases: all.filter(({ name }) => name !== ""),
    incidents: faults.length > 0 ? faults : all.filter(({ rate }) => rate !== undefined)
  }
}
