import type { EndpointSnapshot, EndpointState } from "../../Balancer.ts"
import { Histogram } from "../collections/Histogram.ts"
import { BulkheadGate } from "../sections/bulkhead/BulkheadGate.ts"
import type { Gate, GateKind, Gauge } from "../runner/Gate.ts"
import { RateGate } from "../sections/rateLimit/RateGate.ts"
import { Member } from "./machines/Member.ts"
import { gaugesOfGates } from "../telemetry/metrics/series.ts"
import type { Trouble } from "../telemetry/Symptoms.ts"
import type { Core } from "../policy/Core.ts"

/** One replica: the user's value, its record, and a core that holds its breaker, rate limit and bulkhead. */
export class Endpoint extends Member {
  readonly name: string
  readonly core: Core
  readonly gate: Gate | undefined
  /** Not the core's own histogram, since that adds to the balancer's, which has these attempts already. */
  readonly durations: Histogram
  /** Attempts that its gates turned away, whether or not another endpoint then took them. */
  refusals = 0
  value: unknown = undefined

  constructor(name: string, core: Core) {
    super()
    this.name = name
    this.core = core
    this.gate = core.allGates
    this.durations = new Histogram(core.timer.now())
  }

  isRefusing(now: number): boolean {
    return this.gate?.isRefusing?.(now) === true
  }

  /** Whether its bulkhead and its rate limit would let an attempt start now. */
  hasRoom(cost: number, now: number): boolean {
    const slots = this.core.gate(BulkheadGate)?.snapshot()
    if (slots !== undefined && slots.running >= slots.limit) return false
    const { available = Infinity, availableCost = Infinity } = this.core.gate(RateGate)?.snapshot(now) ?? {}
    return available >= 1 && availableCost >= cost
  }

  state(now: number): EndpointState {
    return this.restsFor !== undefined ? "resting" : this.warmth(now) < 1 ? "warming" : "active"
  }

  snapshot(now: number): EndpointSnapshot {
    const { attempts, core, failures, inFlight, latency, name, tier, weight } = this
    return {
      name,
      tier,
      weight,
      state: this.state(now),
      inFlight,
      attempts,
      failures,
      latencyMillis: Number.isNaN(latency) ? undefined : latency,
      failurePercent: 100 * this.failureRate,
      ...core.gateStates()
    }
  }

  troubles(): Array<Trouble> {
    const { core, name: key, restsFor } = this
    const troubles = core.troubles()
    if (restsFor !== undefined) {
      troubles.unshift({ reason: "endpointsResting", severity: "warning", message: `resting, for its ${restsFor}` })
    }
    return troubles.map((trouble) => ({ ...trouble, key }))
  }
}

const gauge = (
  name: string,
  description: string,
  read: (endpoint: EndpointSnapshot) => number
): Gauge<EndpointSnapshot> => ({
  name: `endpoint_${name}`,
  description,
  read
})

export const endpointGauges = (kinds: ReadonlyArray<GateKind>): ReadonlyArray<Gauge<EndpointSnapshot>> => [
  gauge("in_flight", "Attempts running at this endpoint", ({ inFlight }) => inFlight),
  gauge("resting", "1 while this endpoint gets only probes", ({ state }) => Number(state === "resting")),
  { ...gauge("latency_seconds", "Its recent latency", ({ latencyMillis = 0 }) => latencyMillis / 1000), highest: true },
  { ...gauge("failure_ratio", "Its recent failures, 0 to 1", (each) => each.failurePercent / 100), highest: true },
  ...gaugesOfGates(kinds).filter(({ perKey }) => perKey)
]
