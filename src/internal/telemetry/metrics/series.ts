/** Every metric of a policy. Names here lack the `resilience_` prefix. */
import type { SectionName } from "../../../Options.ts"
import type { SectionStates, Totals } from "../../../Snapshot.ts"
import type { GateKind, Gauge } from "../../runner/Gate.ts"
import type { Reading } from "../findings.ts"

export interface Definition {
  readonly name: string
  readonly description: string
  /** Only policies with this section have the metric. */
  readonly needs?: SectionName
}

interface CounterDefinition extends Definition {
  readonly total: keyof Totals
  /** For a total that is broken down: the label that takes its keys. */
  readonly label?: string
}

interface HistogramDefinition extends Definition {
  readonly latency: "attemptLatency" | "queueLatency"
}

type Gauges = ReadonlyArray<Gauge<Reading>>

export const COUNTERS: ReadonlyArray<CounterDefinition> = [
  { name: "calls_total", description: "Calls that ended, apart from refused ones", total: "calls", label: "outcome" },
  { name: "refusals_total", description: "Attempts refused before they started", total: "refusals", label: "reason" },
  { name: "timeouts_total", description: "Time limits that ran out", total: "timeouts", label: "phase" },
  {
    name: "would_refuse_total",
    description: "Refusals that were only observed",
    total: "wouldRefuse",
    label: "reason"
  },
  {
    name: "would_time_out_total",
    description: "Timeouts that were only observed",
    total: "wouldTimeOut",
    label: "phase"
  },
  { name: "attempts_total", description: "Attempts started, retries and hedges included", total: "attempts" },
  { name: "retries_total", description: "Retries started", total: "retries", needs: "retry" },
  {
    name: "retries_skipped_total",
    description: "Failed calls that were not tried again",
    total: "retriesSkipped",
    label: "reason",
    needs: "retry"
  },
  { name: "hedges_total", description: "Hedges started", total: "hedges", needs: "hedge" },
  { name: "hedges_won_total", description: "Hedges that answered first", total: "hedgesWon", needs: "hedge" },
  {
    name: "circuit_transitions_total",
    description: "Changes of the circuit's state",
    total: "transitions",
    label: "to",
    needs: "circuitBreaker"
  }
]

export const HISTOGRAMS: ReadonlyArray<HistogramDefinition> = [
  { name: "attempt_duration_seconds", description: "How long attempts ran", latency: "attemptLatency" },
  {
    name: "queue_duration_seconds",
    description: "How long queued attempts waited for a slot",
    latency: "queueLatency",
    needs: "bulkhead"
  }
]

const ownGauges: Gauges = [
  {
    name: "calls_in_flight",
    description: "Calls that have begun and not returned",
    read: ({ inFlight }) => inFlight,
    perKey: true
  },
  {
    name: "attempts_lingering",
    description: "Attempts still running after a timeout or an interruption",
    read: ({ lingering }) => lingering
  },
  {
    name: "observe_only",
    description: "1 while the policy only observes, and its gates refuse nothing",
    read: ({ observeOnly }) => Number(observeOnly === true),
    highest: true
  }
]

const fleetGauges: Gauges = [
  {
    name: "fleet_instances",
    description: "Instances last seen, or 0 if not shared",
    read: ({ fleet }) => fleet?.instances ?? 0,
    highest: true
  },
  {
    name: "fleet_disconnected",
    description: "1 while cut off from the fleet",
    read: ({ fleet }) => Number(fleet?.connected === false),
    highest: true
  }
]

/** They read 0 where there is no gate. A keyed policy as a whole has none. */
export const gaugesOfGates = (kinds: ReadonlyArray<GateKind>): ReadonlyArray<Gauge<Partial<SectionStates>>> =>
  kinds.flatMap(({ gauges, section }) =>
    gauges.map((gauge) => ({ ...gauge, read: (states) => (states[section] ? gauge.read(states[section]) : 0) }))
  )

/** A policy joins its fleet after it is built, so every policy with a gate to share has the fleet's gauges. */
export const policyGaugesOf = (kinds: ReadonlyArray<GateKind>): Gauges =>
  [...ownGauges, ...gaugesOfGates(kinds), ...(kinds.length > 0 ? fleetGauges : [])].filter(({ perKey }) => !perKey)

export const keyGaugesOf = (kinds: ReadonlyArray<GateKind>): Gauges =>
  [...ownGauges, ...gaugesOfGates(kinds)].filter(({ perKey }) => perKey)
