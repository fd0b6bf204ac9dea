import type * as Context from "effect/Context"
import type * as Tracer from "effect/Tracer"
import type { Decision } from "../../Event.ts"
import type { SectionName } from "../../Options.ts"
import type { CircuitState, FleetState, Snapshot } from "../../Snapshot.ts"
import type { Config } from "../config/Config.ts"
import { changesBetween, settingsOf } from "../config/inForce.ts"
import type { BreakerGate } from "../sections/circuitBreaker/BreakerGate.ts"
import type { Gate, GateHost, GateKind, SectionGate } from "../runner/Gate.ts"
import { Budget, type BudgetConfig } from "../sections/retry/machines/Budget.ts"
import type { Identity } from "../model/refusals.ts"
import { sectionsOf } from "../model/sections.ts"
import { BudgetSchema } from "../options/call.ts"
import { decodeOrThrow } from "../options/problems.ts"
import { HedgeDelay } from "../sections/hedge/HedgeDelay.ts"
import type { Host } from "../runner/Host.ts"
import type { Metered } from "../telemetry/metrics/series.ts"
import { Reporter } from "../telemetry/Reporter.ts"
import { Timer } from "../time/Timer.ts"

/** What all the cores of one policy have in common. */
export interface Surroundings {
  readonly identity: Identity
  /** Supplies the clock and the loggers. */
  readonly context: Context.Context<never>
}

/** How a core is built, beyond its name and config. */
export interface CoreOptions extends Surroundings {
  /** It has those of these gates whose sections are in its config. A balancer leaves them all to its endpoints. */
  readonly gateKinds: ReadonlyArray<GateKind>
  /** Passed after the gates of the policy's sections. */
  readonly lastGate?: Gate | undefined
  /** Applied to every config, for a kind of policy with defaults of its own. */
  readonly adjust?: ((config: Config) => Config) | undefined
}

/** What a fleet tells a policy that it shares. */
interface Membership {
  readonly state: FleetState
  readonly othersPerSecond?: number | undefined
}

/** A policy's state: a gate for each section that has one, and what its calls share. The sections never change. */
export class Core implements Host, GateHost, Metered {
  readonly kind = "single"
  readonly name: string
  readonly identity: Identity
  readonly timer: Timer
  readonly reporter: Reporter
  readonly sections: ReadonlyArray<SectionName>
  readonly gateKinds: ReadonlyArray<GateKind>
  readonly gates: ReadonlyArray<Gate>
  readonly hasSlots: boolean
  readonly budget: Budget | undefined
  readonly hedgeDelay: HedgeDelay | undefined
  private current: Config
  private readonly adjust: CoreOptions["adjust"]
  /** One for each of `gateKinds`. */
  private readonly sectionGates: ReadonlyArray<SectionGate>
  private membership: Membership | undefined = undefined

  constructor(name: string, given: Config, { adjust, context, gateKinds, identity, lastGate }: CoreOptions) {
    const config = adjust?.(given) ?? given
    this.name = name
    this.identity = identity
    this.current = config
    this.adjust = adjust
    this.timer = Timer.of(context)
    this.reporter = new Reporter(name, context, this.timer)
    this.sections = sectionsOf(config.options)
    this.gateKinds = gateKinds.filter(({ section }) => config[section] !== undefined)
    this.sectionGates = this.gateKinds.map((Kind) => new Kind(config[Kind.section] as never, this))
    this.gates = lastGate === undefined ? this.sectionGates : [...this.sectionGates, lastGate]
    this.hasSlots = this.gates.some((gate) => gate.hasSlots)
    this.budget = (config.retry ?? config.hedge) && new Budget(budgetOf(config))
    this.hedgeDelay = config.hedge && new HedgeDelay(this.reporter.attemptLatency, this.timer)
  }

  get config(): Config {
    return this.current
  }

  /** How the policy stands with the other instances, if it is shared. */
  get fleet(): FleetState | undefined {
    return this.membership?.state
  }

  /** The sum of the other instances' peak rates of attempts, if the policy is shared and they have been heard from. */
  get othersPerSecond(): number | undefined {
    return this.membership?.othersPerSecond
  }

  /** For code that every policy carries, where `gate(BreakerGate)` would put a breaker in every bundle. */
  get breaker(): BreakerGate | undefined {
    const kind = this.gateKinds.find(({ section }) => section === "circuitBreaker")
    return kind && this.gate(kind as typeof BreakerGate)
  }

  gate<Made extends SectionGate>(kind: GateKind<Made>): Made | undefined {
    return this.sectionGates[this.gateKinds.indexOf(kind)] as Made | undefined
  }

  /** `given` must have the same sections as the current config. */
  reconfigure(given: Config): void {
    const before = this.current
    const config = (this.current = this.adjust?.(given) ?? given)
    if (this.budget) this.budget.config = budgetOf(config)
    for (const kind of this.gateKinds) this.gate(kind)!.configure(config[kind.section], this.timer.now())
    this.report({ _tag: "Reconfigured", changes: changesBetween(before, config) }, undefined)
  }

  stateOf(kind: GateKind): unknown {
    return this.gate(kind)?.snapshot(this.timer.now())
  }

  snapshot(): Snapshot {
    const { budget, fleet, name, reporter } = this
    return {
      name,
      ...reporter.counts(),
      settings: settingsOf(this.current),
      ...(fleet && { fleet: { ...fleet } }),
      ...Object.fromEntries(this.gateKinds.map((kind) => [kind.section, this.stateOf(kind)])),
      ...(budget && { retry: { budget: budget.available(this.timer.now()) } })
    }
  }

  /** For how much longer a fresh policy would let through more than this one. */
  keepFor(now: number): number {
    return this.sectionGates.reduce((longest, gate) => Math.max(longest, gate.keepFor?.(now) ?? 0), 0)
  }

  joinFleet(membership: Membership): void {
    this.membership = membership
  }

  report(decision: Decision, span: Tracer.AnySpan | undefined): void {
    this.reporter.report(decision, span)
  }

  recordQueueTime(millis: number, now: number): void {
    this.reporter.queueLatency.record(millis, now)
  }

  circuitMoved(to: CircuitState, now: number): void {
    for (const gate of this.sectionGates) gate.circuitMoved?.(to, now)
  }
}

/** Hedges are paid from the retry budget, even in a policy with no `retry`. */
const budgetOf = ({ retry }: Config): BudgetConfig => retry?.budget ?? decodeOrThrow("budget", BudgetSchema, {})
