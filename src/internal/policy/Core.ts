import type * as Context from "effect/Context"
import type * as Fiber from "effect/Fiber"
import type * as Tracer from "effect/Tracer"
import type { Decision } from "../../Event.ts"
import type { SectionName } from "../../Options.ts"
import type { FleetState, SectionStates, Snapshot } from "../../Snapshot.ts"
import type { Config } from "../config/Config.ts"
import { changesBetween, settingsOf } from "../config/inForce.ts"
import type { Identity } from "../model/refusals.ts"
import { type Essentials, Observer } from "../observing/Observer.ts"
import { tapped } from "../observing/taps.ts"
import { allGates } from "../runner/AllGates.ts"
import type { Gate, GateKind, SectionGate } from "../runner/Gate.ts"
import type { Plan } from "../runner/Plan.ts"
import { type Draft, isGateKind, type RepeatSection, type SectionHost, type SectionKind } from "../runner/Section.ts"
import type { Host, Place, Target } from "../runner/Target.ts"
import type { BreakerGate } from "../sections/circuitBreaker/BreakerGate.ts"
import { type Reading, troublesIn } from "../telemetry/findings.ts"
import { Reporter } from "../telemetry/Reporter.ts"
import type { Trouble } from "../telemetry/Symptoms.ts"
import { Timer } from "../time/Timer.ts"
import { LineGate } from "../waiting/LineGate.ts"

/** What all the cores of one policy have in common. */
export interface Surroundings {
  readonly identity: Identity
  /** Supplies the clock and the loggers. */
  readonly context: Context.Context<never>
}

/** How a core is built, beyond its name and config. */
export interface CoreOptions extends Surroundings {
  /** It has those of these sections that are in its config. A balancer leaves the gates to its endpoints. */
  readonly kinds: ReadonlyArray<SectionKind>
  /** Passed after the gates of the policy's sections. */
  readonly lastGate?: Gate | undefined
  /** For a kind of policy whose calls need more than an open circuit's order while it only observes. */
  readonly essentials?: ((core: Core) => Essentials) | undefined
  /** For a kind of policy that has findings of its own. */
  readonly troubles?: (() => ReadonlyArray<Trouble>) | undefined
  /** Applied to every config, for a kind of policy with defaults of its own. */
  readonly adjust?: ((config: Config) => Config) | undefined
}

/** What a fleet tells a policy that it shares. */
interface Membership {
  readonly state: FleetState
  readonly othersPerSecond?: number | undefined
}

/** A policy's state: a gate for each section that has one, and what its calls share. The sections never change. */
export class Core implements Target, Place, Host, SectionHost {
  readonly kind = "single"
  readonly name: string
  readonly identity: Identity
  readonly timer: Timer
  readonly reporter: Reporter
  sqlAilment: Host["sqlAilment"] = undefined
  readonly gateKinds: ReadonlyArray<GateKind>
  readonly allGates: Gate | undefined
  plan: Plan
  private current: Config
  private readonly options: CoreOptions
  /** One for each of `gateKinds`. */
  private readonly sectionGates: ReadonlyArray<SectionGate>
  private readonly repeats: ReadonlyArray<readonly [SectionName, RepeatSection]>
  private readonly waitingGate: LineGate
  private observer: Observer | undefined = undefined
  private membership: Membership | undefined = undefined

  constructor(name: string, given: Config, options: CoreOptions) {
    const { adjust, context, identity, kinds, lastGate } = options
    const config = adjust?.(given) ?? given
    this.name = name
    this.identity = identity
    this.current = config
    this.options = options
    this.timer = Timer.of(context)
    this.reporter = new Reporter(name, context, this.timer)
    const own = kinds.filter(({ section }) => config[section] !== undefined)
    this.gateKinds = own.filter(isGateKind)
    this.sectionGates = this.gateKinds.map((Kind) => new Kind(config[Kind.section] as never, this))
    this.repeats = own.flatMap((Kind) =>
      isGateKind(Kind) ? [] : [[Kind.section, new Kind(config[Kind.section] as never, this)] as const]
    )
    this.allGates = allGates(lastGate === undefined ? this.sectionGates : [...this.sectionGates, lastGate])
    this.waitingGate = new LineGate(this, this.allGates)
    this.plan = this.planFor(config)
  }

  get host(): Host {
    return this
  }

  enter(caller: Fiber.Fiber<unknown, unknown>): Place {
    this.reporter.countTenant("calls", caller)
    return this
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
    const config = (this.current = this.options.adjust?.(given) ?? given)
    this.replan()
    if (!config.observeOnly) this.observer?.dismissTrailing()
    for (const kind of this.gateKinds) this.gate(kind)!.configure(config[kind.section], this.timer.now())
    this.report({ _tag: "Reconfigured", changes: changesBetween(before, config) }, undefined)
  }

  /** Calls that begin from now on follow the current config, and pass the policy's current taps. */
  replan(): void {
    this.plan = this.planFor(this.current)
  }

  reading(): Reading {
    const { inFlight, lingering } = this.reporter
    return { inFlight, lingering, ...this.states() }
  }

  readings(): ReadonlyArray<Reading> {
    return [this.reading()]
  }

  snapshot(): Snapshot {
    const { budget } = this.plan
    return {
      name: this.name,
      ...this.reporter.counts(),
      settings: settingsOf(this.current),
      ...this.states(),
      ...(budget && { retry: { budget: budget.available(this.timer.now()) } })
    }
  }

  /** What is wrong with it now. */
  troubles(): Array<Trouble> {
    return [...troublesIn(this.reading()), ...this.reporter.troubles(), ...(this.options.troubles?.() ?? [])]
  }

  /** For how much longer a fresh policy would let through more than this one. */
  keepFor(now: number): number {
    return this.sectionGates.reduce((longest, gate) => Math.max(longest, gate.keepFor?.(now) ?? 0), 0)
  }

  joinFleet(membership: Membership): void {
    this.membership = membership
  }

  report(decision: Decision, span: Tracer.AnySpan | undefined): void {
    const { circuitBreaker, observeOnly } = this.current
    const isObserved =
      decision._tag === "StateChanged" && !decision.forced && (observeOnly || circuitBreaker!.observeOnly)
    this.reporter.report(isObserved ? { ...decision, observeOnly: true } : decision, span)
    if (decision._tag !== "StateChanged" && decision._tag !== "Reconfigured") return
    this.waitingGate.wake()
    this.observer?.wake()
  }

  recordQueueTime(millis: number, now: number): void {
    this.reporter.queueLatency.record(millis, now)
  }

  askedToWait(until: number, now: number): void {
    if (!this.current.observeOnly) this.reporter.askedToWait("rateLimit", until, now)
  }

  circuitMoved(now: number): void {
    for (const gate of this.sectionGates) gate.circuitMoved?.(now)
  }

  gateStates(): Partial<SectionStates> {
    const now = this.timer.now()
    return Object.fromEntries(this.gateKinds.map((kind) => [kind.section, this.gate(kind)!.snapshot(now)]))
  }

  private states(): Omit<Reading, "inFlight" | "lingering"> {
    const { current, fleet } = this
    return {
      ...(current.observeOnly && { observeOnly: true }),
      ...(fleet && { fleet: { ...fleet } }),
      ...this.gateStates()
    }
  }

  private planFor(config: Config): Plan {
    const { allGates: gate, waitingGate } = this
    const plan: Draft = { config, gate, waitingGate, series: undefined, parallel: undefined, budget: undefined }
    for (const [name, section] of this.repeats) section.addTo(plan, config[name])
    return tapped(this.identity, config.observeOnly ? (this.observer ??= this.makeObserver()).planFor(plan) : plan)
  }

  private makeObserver(): Observer {
    const { context, essentials } = this.options
    const { gate, shadowGate = allGates(this.sectionGates), steering } = essentials?.(this) ?? {}
    const orders = this.breaker && forcedOnly(this.breaker)
    const gates = [orders, gate].filter((each) => each !== undefined)
    return new Observer(this, context, { gate: allGates(gates), shadowGate, steering })
  }
}

/** A breaker as a gate that refuses only on an operator's order. */
export const forcedOnly = (breaker: BreakerGate): Gate => ({
  admit: (applicant, _, now) => (breaker.isForcedOpen(now) ? breaker.admit(applicant, undefined, now) : true)
})
