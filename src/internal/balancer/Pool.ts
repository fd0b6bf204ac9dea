import * as Context from "effect/Context"
import * as Random from "effect/Random"
import type { Snapshot } from "../../Balancer.ts"
import type { Config } from "../config/Config.ts"
import { isGateKind } from "../runner/Section.ts"
import { SECTION_KINDS } from "../sections/all.ts"
import { Rotation } from "./machines/Rotation.ts"
import type { Identity } from "../model/refusals.ts"
import { type Reading, spared, summarize, worstFirst } from "../telemetry/findings.ts"
import type { PolicyMetrics } from "../telemetry/metrics/PolicyMetrics.ts"
import type { Reporter } from "../telemetry/Reporter.ts"
import type { Trouble } from "../telemetry/Symptoms.ts"
import { Core, type Surroundings } from "../policy/Core.ts"
import { Endpoint, endpointGauges } from "./Endpoint.ts"
import { EndpointGate } from "./EndpointGate.ts"
import type { Entry } from "./endpoints.ts"
import { whileObserving } from "./observing.ts"

const GATES = SECTION_KINDS.filter(isGateKind)
const REPEATS = SECTION_KINDS.filter((kind) => !isGateKind(kind))

/** A balancer's state: one core for what belongs to a call, and an endpoint for each replica. */
export class Pool {
  readonly kind = "balanced"
  readonly name: string
  readonly identity: Identity
  /** Has the deadline, the retries, the hedges and their budget. Its only gate chooses the endpoint. */
  readonly calls: Core
  /** Its gates are its endpoints'. */
  readonly gateKinds = []
  readonly rotation = new Rotation<Endpoint>((endpoint) => this.announce(endpoint))
  private readonly gate = new EndpointGate(this)
  private readonly context: Context.Context<never>
  /** Set if each endpoint is to have gauges. */
  private readonly metrics: PolicyMetrics | undefined
  private byName = new Map<string, Endpoint>()

  constructor(name: string, config: Config, { context, identity }: Surroundings, metrics: PolicyMetrics | undefined) {
    this.name = name
    this.identity = identity
    this.context = context
    this.metrics = metrics
    const essentials = () => whileObserving(this, this.gate)
    this.calls = new Core(name, config, { context, identity, kinds: REPEATS, lastGate: this.gate, essentials })
  }

  get config(): Config {
    return this.calls.config
  }

  get reporter(): Reporter {
    return this.calls.reporter
  }

  get size(): number {
    return this.byName.size
  }

  endpoints(): ReadonlyArray<Endpoint> {
    return [...this.byName.values()]
  }

  /** Unlike `endpoints`, it does not copy the list, so each call can afford it. */
  has(test: (endpoint: Endpoint) => boolean): boolean {
    for (const endpoint of this.byName.values()) if (test(endpoint)) return true
    return false
  }

  names(): Iterable<string> {
    return this.byName.keys()
  }

  find(name: string): Endpoint | undefined {
    return this.byName.get(name)
  }

  /** Endpoints are matched by name. Calls to one that goes run on, and are all that still refers to it. */
  setEndpoints(entries: ReadonlyArray<Entry>): void {
    const before = this.byName
    const now = this.calls.timer.now()
    const endpoints = entries.map(({ endpoint: value, name, tier, weight }) =>
      Object.assign(before.get(name) ?? this.open(name), { value, tier, weight })
    )
    this.byName = new Map(endpoints.map((endpoint) => [endpoint.name, endpoint]))
    for (const endpoint of before.values()) {
      endpoint.isRemoved = !this.byName.has(endpoint.name)
      if (!endpoint.isRemoved) continue
      endpoint.core.reporter.leave()
      this.metrics?.remove(endpoint.name)
    }
    // An endpoint can be brought in gradually only while others carry the load.
    const hasCarriers = endpoints.some(({ name }) => before.has(name))
    if (hasCarriers) for (const endpoint of endpoints) if (!before.has(endpoint.name)) endpoint.warmingSince = now
    this.rotation.setMembers(endpoints, Context.get(this.context, Random.Random).nextDoubleUnsafe())
    this.reconsider()
  }

  reconfigure(config: Config): void {
    for (const { core } of this.byName.values()) core.reconfigure(config)
    this.calls.reconfigure(config)
    this.reconsider()
  }

  /** There may now be room for the calls that wait. */
  reconsider(): void {
    this.gate.reconsider(this.calls.timer.now())
  }

  readings(): ReadonlyArray<Reading> {
    return this.calls.readings()
  }

  snapshot(): Snapshot {
    const whole = this.calls.snapshot()
    const now = this.calls.timer.now()
    return { ...whole, queued: this.gate.queue.size, endpoints: this.endpoints().map((each) => each.snapshot(now)) }
  }

  troubles(): Array<Trouble> {
    const { size } = this
    const ofParts = this.endpoints().flatMap((endpoint) => endpoint.troubles())
    const troubles = [...this.calls.troubles(), ...summarize(ofParts.map(spared), `${size} endpoints`)]
    if (size === 0) return [{ reason: "noEndpoints", severity: "critical", message: "the list of endpoints is empty" }]
    // Some may be out by order, but that alone is no alarm.
    const open = ofParts.filter(({ reason }) => reason === "circuitOpen")
    // Circuits take turns to try again, and that is no recovery.
    const trying = ofParts.filter(({ reason }) => reason === "circuitHalfOpen")
    if (open.length === 0 || open.length + trying.length < size) return troubles
    const { severity } = open.sort(worstFirst)[0]!
    return [{ reason: "circuitOpen", severity, message: `all ${size} endpoints have an open circuit` }, ...troubles]
  }

  troublesOf(name: string): Array<Trouble> {
    return this.find(name)?.troubles().map(spared) ?? []
  }

  troublesOfParts(): Array<Trouble> {
    return [...this.byName.keys()].flatMap((name) => this.troublesOf(name))
  }

  private open(name: string): Endpoint {
    const { context, identity } = this
    const core = new Core(this.name, this.config, { context, identity, kinds: GATES })
    const endpoint = new Endpoint(name, core)
    core.reporter.partOf(this.reporter, name)
    this.metrics?.add(name, endpointGauges(core.gateKinds), () => [endpoint.snapshot(core.timer.now())])
    return endpoint
  }

  private announce({ core, name: key, restsFor }: Endpoint): void {
    core.report(
      restsFor === undefined ? { _tag: "Returned", key } : { _tag: "Rested", key, reason: restsFor },
      undefined
    )
  }
}
