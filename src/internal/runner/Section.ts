/** What a section of a policy is: a gate, or a rule for repeating. */
import type { Mutable } from "effect/Types"
import type { SectionName } from "../../Options.ts"
import type { Reporter } from "../telemetry/Reporter.ts"
import type { GateHost, GateKind } from "./Gate.ts"
import type { Plan } from "./Plan.ts"

export type Draft = Mutable<Plan>

export interface SectionHost extends GateHost {
  readonly reporter: Reporter
}

/** A section that adds attempts to a call. */
export interface RepeatSection<Config = unknown> {
  /** Called for each new plan, with the section's settings in it. */
  addTo(plan: Draft, config: Config): void
}

export interface RepeatKind {
  new (config: never, host: SectionHost): RepeatSection
  readonly section: SectionName
}

/** The class of a section. */
export type SectionKind = GateKind | RepeatKind

export const isGateKind = (kind: SectionKind): kind is GateKind => "gauges" in kind
