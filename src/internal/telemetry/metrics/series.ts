/** Every metric of a policy. Names here lack the `resilience_` prefix. */
import { memoize } from "effect/Function"
import type { SectionName } from "../../../Options.ts"
import type { FleetState, Totals } from "../../../Snapshot.ts"
import type { GateKind, Gauge } from "../../runner/Gate.ts"
import type { Reporter } from "../Reporter.ts"

/** What metrics are read from: a policy, a keyed policy as a whole, or one key or endpoint. */
export interface Metered {
  readonly name: string
  readonly sections: ReadonlyArray<SectionName>
  readonly reporter: Reporter
  readonly config?: { readonly observeOnly: boolean }
  readonly fleet?: FleetState | undefined
  readonly gateKinds: ReadonlyArray<GateKind>
  /** In place of the usual gauges for its key. */
  readonly keyGauges?: ReadonlyArray<GaugeDefinition>
  stateOf?(kind: GateKind): unknown
  /** Keys whose totals and gauges are added to its own. */
  parts?(): ReadonlyArray<Metered>
}

export const withParts = (source: Metered): ReadonlyArray<Metered> => [source, ...(source.parts?.() ?? [])]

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

export interface HistogramDefinition extends Definition {
  readonly latency: "attemptLatency" | "queueLatency"
}

export type GaugeDefinition = Gauge<Metered>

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

const ownGauges: ReadonlyArray<GaugeDefinition> = [
  {
    name: "calls_in_flight",
    description: "Calls that have begun and not returned",
    read: ({ reporter }) => reporter.inFlight,
    perKey: true
  },
  {
    name: "attempts_lingering",
    description: "Attempts still running after a timeout or an interruption",
    read: ({ reporter }) => reporter.lingering
  },
  {
    name: "observe_only",
    description: "1 while the policy only observes, and its gates refuse nothing",
    read: ({ config }) => Number(config?.observeOnly === true),
    highest: true
  }
]

const fleetGauges: ReadonlyArray<GaugeDefinition> = [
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

/** A policy joins its fleet after it is built, so every policy with a gate to share has the fleet's gauges. */
const gaugesOf = (gateKinds: Metered["gateKinds"]): ReadonlyArray<GaugeDefinition> => [
  ...ownGauges,
  ...gateKinds.flatMap((kind) =>
    kind.gauges.map((gauge) => ({
      ...gauge,
      read: (source: Metered) => {
        // A keyed policy as a whole has no gates. Nor has a balancer, which may share a name with a plain policy.
        const state = source.stateOf?.(kind)
        return state === undefined ? 0 : gauge.read(state)
      }
    }))
  ),
  ...(gateKinds.length > 0 ? fleetGauges : [])
]

export const policyGaugesOf = (gateKinds: Metered["gateKinds"]): ReadonlyArray<GaugeDefinition> =>
  gaugesOf(gateKinds).filter(({ perKey }) => !perKey)

/** Every new key of a policy asks for the same ones. */
export const keyGaugesOf = memoize((gateKinds: Metered["gateKinds"]): ReadonlyArray<GaugeDefinition> =>
  gaugesOf(gateKinds).filter(({ perKey }) => perKey)
)
