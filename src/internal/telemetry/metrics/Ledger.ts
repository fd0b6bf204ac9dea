import type * as Metric from "effect/Metric"
import type { SectionName } from "../../../Options.ts"
import type { Totals } from "../../../Snapshot.ts"
import { BOUNDS, type Histogram } from "../../collections/Histogram.ts"
import { addTotals, noTotals, type Reporter } from "../Reporter.ts"
import { COUNTERS, type Definition, HISTOGRAMS } from "./series.ts"
import type { Group, Labels, Series } from "./sharing.ts"

/** In milliseconds. Each is one of the histogram's own bounds, so the exported counts are exact. */
const EXPORTED_BOUNDS = [1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000]

type Durations = Pick<Histogram, "counts" | "count" | "sum" | "min" | "max">

interface Sums {
  readonly totals: Totals
  readonly attemptLatency: Durations
  readonly queueLatency: Durations
}

/** The counters and histograms of the policies that have these sections and labels. */
export const totalsFor = (sections: ReadonlyArray<SectionName>, labels: Labels): Group<Reporter, Sums> => {
  const ledger = new Ledger()
  const applies = ({ needs }: Definition): boolean => needs === undefined || sections.includes(needs)
  const counters = COUNTERS.filter(applies).flatMap((definition) => {
    const { label, total } = definition
    const counter = (labels: Labels, read: (totals: Totals) => unknown): Series<Sums> => ({
      type: "Counter",
      definition,
      labels,
      stateIn: ({ totals }) => ({ count: read(totals), incremental: true })
    })
    if (label === undefined) return counter(labels, (totals) => totals[total])
    return Object.keys(noTotals()[total]).map((value) =>
      counter({ ...labels, [label]: value }, (totals) => (totals[total] as Record<string, number>)[value])
    )
  })
  const histograms = HISTOGRAMS.filter(applies).map((definition): Series<Sums> => ({
    type: "Histogram",
    definition,
    // OTLP takes its unit from the attribute `unit`. If that were enumerable, it would be exported as a label too.
    labels: Object.defineProperty({ ...labels }, "unit", { value: "seconds" }),
    stateIn: (sums) => exported(sums[definition.latency])
  }))
  return { sources: ledger, read: () => ledger.read(), series: [...counters, ...histograms], outlivesSources: true }
}

/** The totals of every source that has shared some series, the closed ones included, so that none goes backwards. */
class Ledger {
  private readonly sources = new Set<Reporter>()
  /** Closed, but with calls that have yet to be counted. */
  private readonly closing = new Set<Reporter>()
  private closed = sumOf([])

  /** How many sources are open. */
  get size(): number {
    return this.sources.size - this.closing.size
  }

  add(source: Reporter): void {
    this.sources.add(source)
  }

  /** Closes a source, and says whether it was open. */
  delete(source: Reporter): boolean {
    if (!this.sources.has(source) || this.closing.has(source)) return false
    this.closing.add(source)
    this.absorbClosed()
    return true
  }

  read(): Sums {
    this.absorbClosed()
    return sumOf([this.closed, ...[...this.sources].map(sumsIn)])
  }

  /** Keeps the numbers of the sources that are done, and lets go of the sources. */
  private absorbClosed(): void {
    const { closing, sources } = this
    for (const source of closing) {
      if (source.withParts().inFlight > 0) continue
      this.closed = sumOf([this.closed, sumsIn(source)])
      closing.delete(source)
      sources.delete(source)
    }
  }
}

/** Its histograms have its keys' durations already. */
const sumsIn = (reporter: Reporter): Sums => {
  const { attemptLatency, queueLatency } = reporter
  return { totals: reporter.withParts().totals, attemptLatency, queueLatency }
}

const sumOf = (all: ReadonlyArray<Sums>): Sums => ({
  totals: all.reduce((sum, { totals }) => addTotals(sum, totals), noTotals() as Totals),
  attemptLatency: joined(all.map(({ attemptLatency }) => attemptLatency)),
  queueLatency: joined(all.map(({ queueLatency }) => queueLatency))
})

const joined = (all: ReadonlyArray<Durations>): Durations => {
  const into = { counts: new Float64Array(BOUNDS.length + 1), count: 0, sum: 0, min: Infinity, max: -Infinity }
  for (const from of all) {
    from.counts.forEach((count, bucket) => (into.counts[bucket]! += count))
    into.count += from.count
    // Whole 1024ths add up alike in any order. A sum that lost its last bit would look like a restart to Prometheus.
    into.sum += Math.round(from.sum * 1024) / 1024
    into.min = Math.min(into.min, from.min)
    into.max = Math.max(into.max, from.max)
  }
  return into
}

const exported = ({ count, counts, max, min, sum }: Durations): Metric.HistogramState => {
  const upTo = (bound: number): number => counts.subarray(0, BOUNDS.indexOf(bound) + 1).reduce((a, b) => a + b)
  const seconds = (millis: number): number => (count === 0 ? 0 : millis / 1000)
  const buckets = EXPORTED_BOUNDS.map((bound): [number, number] => [bound / 1000, upTo(bound)])
  return { buckets: [...buckets, [Infinity, count]], count, sum: seconds(sum), min: seconds(min), max: seconds(max) }
}
