import type * as Context from "effect/Context"
import type { SectionName } from "../../../Options.ts"
import type { GateKind, Gauge } from "../../runner/Gate.ts"
import type { Reading } from "../findings.ts"
import type { Reporter } from "../Reporter.ts"
import type { Trouble } from "../Symptoms.ts"
import { registerFindings } from "./findings.ts"
import { registerGauges } from "./gauges.ts"
import { labelOf } from "./label.ts"
import { totalsFor } from "./Ledger.ts"
import { policyGaugesOf } from "./series.ts"
import { type Labels, share } from "./sharing.ts"

/** A policy of any kind, as its metrics read it. */
export interface Metered {
  readonly reporter: Reporter
  readonly gateKinds: ReadonlyArray<GateKind>
  /** Its own, and those of its keys. */
  readings(): ReadonlyArray<Reading>
  troubles(): ReadonlyArray<Trouble>
}

/** The series that one policy has in the context's registry. */
export class PolicyMetrics {
  private readonly name: string
  private readonly sections: ReadonlyArray<SectionName>
  private readonly context: Context.Context<never>
  private readonly labels: Labels
  /** How to take out the series of the whole, and those of each key or endpoint. */
  private readonly ofWhole: Array<() => void> = []
  private readonly ofKeys = new Map<string, () => void>()
  private isClosed = false

  constructor(name: string, sections: ReadonlyArray<SectionName>, context: Context.Context<never>) {
    this.name = name
    this.sections = sections
    this.context = context
    // A bulkhead and a time limiter with one name see the same calls. `sections` keeps them from counting each twice.
    this.labels = { policy: labelOf(name), ...(sections.length > 0 && { sections: sections.join("+") }) }
  }

  /** Counters, histograms, findings, and the gauges that never have a `key` label. */
  addWhole(policy: Metered): void {
    const { context, labels, name, sections } = this
    this.ofWhole.push(
      share(policy.reporter, context, "totals", labels, (all) => totalsFor(sections, all)),
      registerGauges(() => policy.readings(), context, "policy", labels, policyGaugesOf(policy.gateKinds)),
      registerFindings(name, context, () => policy.troubles())
    )
  }

  has(key: string): boolean {
    return this.ofKeys.has(key)
  }

  /** The gauges of one key or endpoint. To Prometheus `""` is the same as no label, so that stands for all without their own. */
  add<State>(key: string, gauges: ReadonlyArray<Gauge<State>>, read: () => ReadonlyArray<State>): void {
    const { context, labels } = this
    if (this.isClosed) return
    this.ofKeys.set(
      key,
      registerGauges(read, context, "key", key === "" ? labels : { ...labels, key: labelOf(key) }, gauges)
    )
  }

  remove(key: string): void {
    this.ofKeys.get(key)?.()
    this.ofKeys.delete(key)
  }

  /** Keys and endpoints that come later leave no series behind. */
  close(): void {
    this.isClosed = true
    for (const key of this.ofKeys.keys()) this.remove(key)
    for (const remove of this.ofWhole) remove()
  }
}
