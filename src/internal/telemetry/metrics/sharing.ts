/** Series that are worked out when they are read, from all the sources that have the same labels. */
import * as Context from "effect/Context"
import { constVoid, memoize } from "effect/Function"
import * as Metric from "effect/Metric"
import { workerLabel } from "../cluster.ts"

export type Labels = Metric.Metric.AttributeSet

/**
 * Counters outlive their policy: an exporter's last push comes after the layers above it have closed, and a
 * rebuilt policy or a returning key must go on from the old count. This many closed policies keep theirs.
 */
const MOST_CLOSED = 100

/** An entry of the `MetricRegistry`. */
type Entry = Metric.Metric.Metadata<unknown, unknown>

/** One series, whose state is found in its group's reading. `name` lacks the `resilience_` prefix. */
export interface Series<Reading> {
  readonly type: "Counter" | "Gauge" | "Histogram"
  readonly definition: { readonly name: string; readonly description: string }
  readonly labels: Labels
  readonly stateIn: (reading: Reading) => unknown
}

/** Some series, and the open sources behind them. */
export interface Group<Source, Reading> {
  readonly sources: { readonly size: number; add(source: Source): void; delete(source: Source): boolean }
  readonly read: () => Reading
  readonly series: ReadonlyArray<Series<Reading>>
  /** Without this, the series exist only while there is a source. */
  readonly outlivesSources?: true
}

interface Shared {
  readonly group: Omit<Group<unknown, unknown>, "series">
  /** The name of each of its entries in the registry, and of the metric that it is a series of. */
  readonly entries: Array<readonly [entry: string, metric: string]>
}

interface Groups {
  readonly byId: Map<string, Shared>
  /** Those with no open source, oldest first. */
  readonly closed: Set<string>
}

const groupsIn = memoize<Metric.MetricRegistry, Groups>(() => ({ byId: new Map(), closed: new Set() }))

/** A scrape reads a group's series in order, so the reading, which can take in many keys, is made once for all of them. */
const entriesFor = <Reading>(read: () => Reading, series: ReadonlyArray<Series<Reading>>): Array<Entry> => {
  let reading: Reading | undefined
  return series.map(({ definition: { description, name }, labels: attributes, stateIn, type }, index) => {
    const get = (): unknown => {
      const current = index === 0 ? read() : (reading ?? read())
      reading = index === series.length - 1 ? undefined : current
      return stateIn(current)
    }
    return {
      id: `resilience_${name}`,
      type,
      description,
      attributes,
      hooks: { get, update: constVoid, modify: constVoid }
    }
  })
}

/**
 * Adds a source to the group of this kind that has its own labels and those around it, and returns how to take it out.
 * The first source's group is kept. Later ones add the metrics that it lacks, since policies of different kinds can
 * have the same labels.
 */
export const share = <Source, Reading>(
  source: Source,
  context: Context.Context<never>,
  kind: string,
  own: Labels,
  make: (labels: Labels) => Group<Source, Reading>
): (() => void) => {
  const registry = Context.get(context, Metric.MetricRegistry)
  const { byId, closed } = groupsIn(registry)
  const labels = { ...Context.get(context, Metric.CurrentMetricAttributes), ...workerLabel(), ...own }
  const id = kind + JSON.stringify(labels, Object.keys(labels).sort())
  const made = make(labels)
  if (!byId.has(id)) byId.set(id, { group: made, entries: [] })
  const { entries, group } = byId.get(id)!
  const lacking = made.series.filter(({ definition }) => !entries.some(([, metric]) => metric === definition.name))
  entriesFor(group.read as () => Reading, lacking).forEach((metadata, index) => {
    const entry = id + entries.length
    // `Metric.registerUnsafe` does the same, but serialises the labels twice, which a new key cannot afford.
    registry.set(entry, metadata)
    entries.push([entry, lacking[index]!.definition.name])
  })
  const remove = (id: string): void => {
    for (const [entry] of byId.get(id)!.entries) registry.delete(entry)
    byId.delete(id)
    closed.delete(id)
  }
  const { outlivesSources, sources } = group
  closed.delete(id)
  sources.add(source)
  return () => {
    if (!sources.delete(source) || sources.size > 0) return
    if (!outlivesSources) remove(id)
    else if (closed.add(id).size > MOST_CLOSED) remove(closed.values().next().value!)
  }
}
