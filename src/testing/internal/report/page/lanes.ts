/** The states of a report's circuits over time, with a named lane for each. */
import type { CircuitState } from "../../../../Snapshot.ts"
import type { Report } from "../../../Report.ts"

export interface Lane {
  readonly name: string
  readonly spells: ReadonlyArray<{ readonly from: number; readonly until: number; readonly state: CircuitState }>
}

/** With more circuits than this, the instances of one policy or replica share a lane. */
const MOST_APART = 16

const WORST_FIRST = ["Open", "HalfOpen", "Closed"] as const

const laneOf = ({ totals, transitions }: Report, name: string, circuits: ReadonlyArray<number>): Lane => {
  const inState = { Closed: circuits.length, HalfOpen: 0, Open: 0 }
  const members = new Set(circuits)
  const changes: Array<{ from: number; state: CircuitState }> = [{ from: 0, state: "Closed" }]
  for (const { at, circuit, from, to } of transitions) {
    if (!members.has(circuit) || at >= totals.until) continue
    inState[from]--
    inState[to]++
    const state = WORST_FIRST.find((state) => inState[state] > 0)!
    if (state !== changes.at(-1)!.state) changes.push({ from: at, state })
  }
  return {
    name,
    spells: changes.map((change, index) => ({ ...change, until: changes[index + 1]?.from ?? totals.until }))
  }
}

const ownLanes = (report: Report, prefix: string): ReadonlyArray<Lane> =>
  [...new Set(report.circuits)].sort(new Intl.Collator("en", { numeric: true }).compare).flatMap((own) => {
    const name = prefix + own
    const circuits = [...report.circuits.keys()].filter((circuit) => report.circuits[circuit] === own)
    if (circuits.length === 1) return [laneOf(report, name, circuits)]
    if (report.circuits.length > MOST_APART)
      return [laneOf(report, `${name}, worst of ${circuits.length} instances`, circuits)]
    return circuits.map((circuit, index) => laneOf(report, `${name}, instance ${index + 1}`, [circuit]))
  })

export const lanesOf = (report: Report): ReadonlyArray<Lane> => [
  ...ownLanes(report, ""),
  ...Object.values(report.services ?? {}).flatMap((service) => ownLanes(service, `to ${service.name}: `))
]
