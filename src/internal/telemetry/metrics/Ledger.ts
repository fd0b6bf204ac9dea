import type * as Metric from "effect/Metric"
import type { Totals } from "../../../Snapshot.ts"
import { BOUNDS, type Histogram } from "../../collections/Histogram.ts"
import { addTotals, noTotals } from "../Reporter.ts"
import { type HistogramDefinition, type Metered, withParts } from "./series.ts"

/** In milliseconds. Each is one of the histogram's own bounds, so the exported counts are exact. */
const EXPORTED_BOUNDS = [1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000]

type Durations = Pick<Histogram, "counts" | "count" | "sum" | "min" | "max">

/** The totals of every source that has shared some series, the closed ones included, so that none goes backwards. */
export class Ledger {
  private readonly sources = new Set<Metered>()
  /** Closed, but with calls that have yet to be counted. */
  private readonly closing = new Set<Metered>()
  private readonly closed = { totals: noTotals(), attemptLatency: noDurations(), queueLatency: noDurations() }

  /** How many sources are open. */
  get size(): number {
    return this.sources.size - this.closing.size
  }

  add(source: Metered): void {
    this.sources.add(source)
  }

  /** Closes a source, and says whether it was open. */
  delete(source: Metered): boolean {
    if (!this.sources.has(source) || this.closing.has(source)) return false
    this.closing.add(source)
    this.absorbClosed()
    return true
  }

  count(read: (totals: Totals) => number): number {
    this.absorbClosed()
    let count = read(this.closed.totals)
    for (const source of this.sources) for (const { reporter } of withParts(source)) count += read(reporter.totals)
    return count
  }

  histogram(latency: HistogramDefinition["latency"]): Metric.HistogramState {
    const all = noDurations()
    addDurations(all, this.closed[latency])
    for (const source of this.sources) addDurations(all, source.reporter[latency])
    const upTo = (bound: number): number => all.counts.subarray(0, BOUNDS.indexOf(bound) + 1).reduce((a, b) => a + b)
    const seconds = (millis: number): number => (all.count === 0 ? 0 : millis / 1000)
    return {
      buckets: [
        ...EXPORTED_BOUNDS.map((bound): [number, number] => [bound / 1000, upTo(bound)]),
        [Infinity, all.count]
      ],
      count: all.count,
      sum: seconds(all.sum),
      min: seconds(all.min),
      max: seconds(all.max)
    }
  }

  /** Keeps the numbers of the sources that are done, and lets go of the sources. */
  private absorbClosed(): void {
    const { closed, closing, sources } = this
    for (const source of closing) {
      if (withParts(source).some(({ reporter }) => reporter.inFlight > 0)) continue
      for (const { reporter } of withParts(source)) addTotals(closed.totals, reporter.totals)
      addDurations(closed.attemptLatency, source.reporter.attemptLatency)
      addDurations(closed.queueLatency, source.reporter.queueLatency)
      closing.delete(source)
      sources.delete(source)
    }
  }
}

const noDurations = (): Durations => ({
  counts: new Float64Array(BOUNDS.length + 1),
  count: 0,
  sum: 0,
  min: Infinity,
  max: -Infinity
})

const addDurations = (into: Durations, from: Durations): void => {
  if (from.count === 0) return
  for (let bucket = 0; bucket < from.counts.length; bucket++) into.counts[bucket]! += from.counts[bucket]!
  into.count += from.count
  // Whole 1024ths add up alike in any order. A sum that lost its last bit would look like a restart to Prometheus.
  into.sum += Math.round(from.sum * 1024) / 1024
  into.min = Math.min(into.min, from.min)
  into.max = Math.max(into.max, from.max)
}
