/** What is wrong with a policy now. Health, the metric that alerts go by, and the live page all read this one list. */
import * as Duration from "effect/Duration"
import type { Severity } from "../../Health.ts"
import type { SectionStates, Snapshot } from "../../Snapshot.ts"
import { endingWith, type Trouble } from "./Symptoms.ts"

/** How a policy, a key or an endpoint stands at one moment. Its findings and its gauges go by this. */
export type Reading = Pick<Snapshot, "fleet" | "inFlight" | "lingering" | "observeOnly"> & Partial<SectionStates>

/** As the metric has them, where 0 is no finding. */
export const SEVERITIES: Readonly<Record<Severity, number>> = { notice: 1, warning: 2, critical: 3 }

export const worstFirst = (a: Trouble, b: Trouble): number => SEVERITIES[b.severity] - SEVERITIES[a.severity]

/** Keys or endpoints that are as badly off go by name, so that the same ones are named each time. */
export const worstPartFirst = (a: Trouble, b: Trouble): number =>
  worstFirst(a, b) || Number(a.key! > b.key!) - Number(a.key! < b.key!)

/** A fleet may leave an idle instance no slots, and 0 of 0 is not full. */
export const isFull = (bulkhead: Snapshot["bulkhead"]): boolean =>
  bulkhead !== undefined && bulkhead.running >= Math.max(1, bulkhead.limit)

/** What the state of a policy's gates shows at this moment. */
export const troublesIn = (states: Reading): Array<Trouble> => {
  const { bulkhead, circuitBreaker, fleet, observeOnly } = states
  const troubles = circuitBreaker === undefined ? [] : circuitTroubles(circuitBreaker, states)
  // A fleet keeps each share close to its load, so a share that is used up is trouble only if it cannot grow.
  const canGrow = fleet?.connected === true && !fleet.outOfSlots
  if (isFull(bulkhead) && !canGrow) {
    const message = `${bulkhead!.running} of ${bulkhead!.limit} slots ${observeOnly ? "would be" : "are"} taken`
    troubles.push({ reason: "bulkheadFull", severity: observeOnly ? "notice" : "warning", message })
  }
  if (fleet?.connected === false) {
    const order = fleet.hasUnsentOrder ? ", so the order that was given here has not reached the others" : ""
    troubles.push({
      reason: "fleetDisconnected",
      severity: "warning",
      message: `the shared state is out of reach${order}`
    })
  }
  return troubles
}

const circuitTroubles = (circuit: SectionStates["circuitBreaker"], policy: Reading): Array<Trouble> => {
  const { byFleet, forced, lastError, order, state } = circuit
  const isObserved = circuit.observeOnly || policy.observeOnly
  const how = forced ? describeOrder(order) : isObserved ? " (only observed)" : byFleet ? " (by the fleet)" : ""
  if (state === "Open") {
    const message = `the circuit is open${how}${endingWith(lastError)}`
    return [{ reason: "circuitOpen", severity: forced || isObserved ? "notice" : "critical", message }]
  }
  if (forced) return [{ reason: "circuitForced", severity: "notice", message: `the circuit cannot open${how}` }]
  if (state === "Closed") return []
  // With no calls, a circuit stays half-open for good, and nobody is the worse for it.
  const severity = isObserved || policy.inFlight === 0 ? "notice" : "warning"
  const message = `the circuit is waiting for trial calls to succeed${endingWith(lastError)}`
  return [{ reason: "circuitHalfOpen", severity, message }]
}

const describeOrder = ({ endsInMillis, reason }: SectionStates["circuitBreaker"]["order"] = {}): string => {
  const left = endsInMillis && ` for another ${Duration.format(Duration.seconds(Math.ceil(endsInMillis / 1000)))}`
  return ` (forced${left ?? ""}${reason === undefined ? "" : `: ${JSON.stringify(reason)}`})`
}

/** It bounds the size of a report, however many keys are in trouble. */
const MOST_NAMED = 20

/** Names the keys or endpoints that are worst off, and counts the others. `all` is such as "30 keys". */
export const summarize = (ofParts: Array<Trouble>, all: string): Array<Trouble> => {
  const others = new Map<Trouble["reason"], { readonly severity: Severity; count: number }>()
  for (const { reason, severity } of ofParts.sort(worstPartFirst).slice(MOST_NAMED)) {
    if (!others.has(reason)) others.set(reason, { severity, count: 0 })
    others.get(reason)!.count++
  }
  const counts = [...others].map(([reason, { count, severity }]) => ({
    reason,
    severity,
    message: `${reason} at ${count} more of ${all}`
  }))
  return [...ofParts.slice(0, MOST_NAMED), ...counts]
}

/** Trouble from which a policy's other keys or endpoints spare its callers. */
export const spared = (trouble: Trouble): Trouble =>
  trouble.severity === "critical" ? { ...trouble, severity: "warning" } : trouble
