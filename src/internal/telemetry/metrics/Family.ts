import { constVoid } from "effect/Function"
import type * as Metric from "effect/Metric"
import type { SectionName } from "../../../Options.ts"
import type { Totals } from "../../../Snapshot.ts"
import { noTotals } from "../Reporter.ts"
import { Ledger } from "./Ledger.ts"
import {
  COUNTERS,
  type Definition,
  type GaugeDefinition,
  gaugesOf,
  HISTOGRAMS,
  type Metered,
  withParts
} from "./series.ts"

type Labels = Metric.Metric.AttributeSet

/** Where some series are in the registry. */
type Entries = ReadonlyArray<string>

/** The open sources behind some gauges. The gauges exist only while there are any. */
interface Members {
  readonly sources: Set<Metered>
  readonly gauges: Entries
}

/** The series of all the sources that have the same labels. Each is worked out from the sources when it is read. */
export class Family {
  private readonly registry: Metric.MetricRegistry
  /** Begins the name of each entry. */
  private readonly id: string
  private entriesMade = 0
  private readonly labels: Labels
  private readonly sections: ReadonlyArray<SectionName>
  private readonly ledger = new Ledger()
  private readonly totals: Entries
  private readonly keyGauges: ReadonlyArray<GaugeDefinition>
  private readonly policyGauges: ReadonlyArray<GaugeDefinition>
  private everyone: Members | undefined = undefined
  private readonly byKey = new Map<string, Members>()

  constructor(registry: Metric.MetricRegistry, id: string, labels: Labels, first: Metered) {
    this.registry = registry
    this.id = id
    this.labels = labels
    this.sections = first.sections
    this.totals = [...this.addCounters(), ...this.addHistograms()]
    const gauges = gaugesOf(first)
    this.keyGauges = gauges.filter(({ perKey }) => perKey)
    this.policyGauges = gauges.filter(({ perKey }) => !perKey)
  }

  get isEmpty(): boolean {
    return this.everyone === undefined
  }

  /** Adds a source to the counters, and to the gauges that are not for each key. */
  join(source: Metered): void {
    this.ledger.open(source)
    this.everyone ??= this.addGauges(this.policyGauges, this.labels)
    this.everyone.sources.add(source)
  }

  leave(source: Metered): void {
    this.ledger.close(source)
    if (this.wasLast(source, this.everyone!)) this.everyone = undefined
  }

  /** Adds it to the gauges for a key, and returns how to take it out. To Prometheus `""` is the same as no label. */
  joinKey(source: Metered, key: string): () => void {
    const { byKey, labels } = this
    const { keyGauges = this.keyGauges } = source
    if (keyGauges.length === 0) return constVoid
    const members = byKey.get(key) ?? this.addGauges(keyGauges, key === "" ? labels : { ...labels, key })
    byKey.set(key, members)
    members.sources.add(source)
    return () => {
      if (this.wasLast(source, members)) byKey.delete(key)
    }
  }

  removeTotals(): void {
    for (const entry of this.totals) this.registry.delete(entry)
  }

  private wasLast(source: Metered, { sources, gauges }: Members): boolean {
    sources.delete(source)
    if (sources.size > 0) return false
    for (const entry of gauges) this.registry.delete(entry)
    return true
  }

  private addCounters(): Entries {
    return this.select(COUNTERS).flatMap((definition) => {
      const { label, total } = definition
      const counter = (labels: Labels, read: (totals: Totals) => number): string =>
        this.add("Counter", definition, labels, () => ({ count: this.ledger.count(read), incremental: true }))
      if (label === undefined) return counter(this.labels, (totals) => totals[total] as number)
      return Object.keys(noTotals()[total]).map((value) =>
        counter({ ...this.labels, [label]: value }, (totals) => (totals[total] as Record<string, number>)[value]!)
      )
    })
  }

  /** OTLP takes its unit from the attribute `unit`. If that were enumerable, it would be exported as a label too. */
  private addHistograms(): Entries {
    const labels = Object.defineProperty({ ...this.labels }, "unit", { value: "seconds" })
    return this.select(HISTOGRAMS).map((definition) =>
      this.add("Histogram", definition, labels, () => this.ledger.histogram(definition.latency))
    )
  }

  private addGauges(definitions: ReadonlyArray<GaugeDefinition>, labels: Labels): Members {
    const sources = new Set<Metered>()
    const gauges = definitions.map((definition) => {
      const { highest, labels: own } = definition
      return this.add("Gauge", definition, own === undefined ? labels : { ...labels, ...own }, () => {
        let value = 0
        for (const source of [...sources].flatMap(withParts)) {
          const reading = definition.read(source)
          value = highest ? Math.max(value, reading) : value + reading
        }
        return { value }
      })
    })
    return { sources, gauges }
  }

  private select<D extends Definition>(definitions: ReadonlyArray<D>): Array<D> {
    return definitions.filter(({ needs }) => needs?.some((section) => this.sections.includes(section)) ?? true)
  }

  /** `Metric.registerUnsafe` does the same, but serialises the labels twice, which a new key cannot afford. */
  private add<Type extends Metric.Metric.Type>(
    type: Type,
    { description, name }: Definition,
    attributes: Labels,
    get: () => Extract<Metric.Metric.Snapshot, { type: Type }>["state"]
  ): string {
    const entry = this.id + this.entriesMade++
    const hooks = { get, update: constVoid, modify: constVoid }
    this.registry.set(entry, { id: `resilience_${name}`, type, description, attributes, hooks })
    return entry
  }
}
