/** Puts a policy's counters, histograms and gauges in the context's registry. */
import type * as Context from "effect/Context"
import { constVoid } from "effect/Function"
import type { Totals } from "../../../Snapshot.ts"
import { noTotals } from "../Reporter.ts"
import { labelOf } from "./label.ts"
import { Ledger } from "./Ledger.ts"
import {
  COUNTERS,
  type Definition,
  type GaugeDefinition,
  keyGaugesOf,
  policyGaugesOf,
  HISTOGRAMS,
  type Metered,
  withParts
} from "./series.ts"
import { type Group, type Labels, type Series, seriesOf, share } from "./sharing.ts"

/** Adds a source to all of its series, and returns how to take it out. */
export const registerMetrics = (source: Metered, context: Context.Context<never>): (() => void) => {
  const own = labelsOf(source)
  const removals = [
    share(source, context, "totals", own, (labels) => totalsFor(source, labels)),
    share(source, context, "policy", own, (labels) => gaugesFor(policyGaugesOf(source.gateKinds), labels)),
    registerGauges(source, context, "")
  ]
  return () => removals.forEach((remove) => remove())
}

/** The same for only the gauges of one key. */
export const registerGauges = (source: Metered, context: Context.Context<never>, key: string): (() => void) => {
  const { keyGauges = keyGaugesOf(source.gateKinds) } = source
  if (keyGauges.length === 0) return constVoid
  return share(source, context, "key", labelsOf(source, key), (labels) => gaugesFor(keyGauges, labels))
}

/** A bulkhead and a time limiter with one name see the same calls. `sections` keeps them from counting each twice. */
const labelsOf = ({ name, sections }: Metered, key = ""): Labels => {
  const labels: Record<string, string> = { policy: labelOf(name) }
  if (sections.length > 0) labels["sections"] = sections.join("+")
  // To Prometheus `""` is the same as no label.
  if (key !== "") labels["key"] = labelOf(key)
  return labels
}

const totalsFor = ({ sections }: Metered, labels: Labels): Group<Metered> => {
  const ledger = new Ledger()
  const applies = ({ needs }: Definition): boolean => needs === undefined || sections.includes(needs)
  const counters = COUNTERS.filter(applies).flatMap((definition) => {
    const { label, total } = definition
    const counter = (labels: Labels, read: (totals: Totals) => number): Series =>
      seriesOf("Counter", definition, labels, () => ({ count: ledger.count(read), incremental: true }))
    if (label === undefined) return counter(labels, (totals) => totals[total] as number)
    return Object.keys(noTotals()[total]).map((value) =>
      counter({ ...labels, [label]: value }, (totals) => (totals[total] as Record<string, number>)[value]!)
    )
  })
  // OTLP takes its unit from the attribute `unit`. If that were enumerable, it would be exported as a label too.
  const inSeconds = Object.defineProperty({ ...labels }, "unit", { value: "seconds" })
  const histograms = HISTOGRAMS.filter(applies).map((definition) =>
    seriesOf("Histogram", definition, inSeconds, () => ledger.histogram(definition.latency))
  )
  return { sources: ledger, series: [...counters, ...histograms], outlivesSources: true }
}

const gaugesFor = (definitions: ReadonlyArray<GaugeDefinition>, labels: Labels): Group<Metered> => {
  const sources = new Set<Metered>()
  const series = definitions.map((definition) => {
    const { highest, labels: own } = definition
    return seriesOf("Gauge", definition, own === undefined ? labels : { ...labels, ...own }, () => {
      let value = 0
      for (const source of [...sources].flatMap(withParts)) {
        const reading = definition.read(source)
        value = highest ? Math.max(value, reading) : value + reading
      }
      return { value }
    })
  })
  return { sources, series }
}
