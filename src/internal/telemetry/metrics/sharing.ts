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
export type Series = Metric.Metric.Metadata<unknown, unknown>

/** Some series, and the open sources behind them. */
export interface Group<Source> {
  readonly sources: { readonly size: number; add(source: Source): void; delete(source: Source): boolean }
  readonly series: ReadonlyArray<Series>
  /** Without this, the series exist only while there is a source. */
  readonly outlivesSources?: true
}

interface Groups {
  /** Each with the names of its entries in the registry. */
  readonly byId: Map<string, readonly [group: Group<unknown>, entries: ReadonlyArray<string>]>
  /** Those with no open source, oldest first. */
  readonly closed: Set<string>
}

const groupsIn = memoize<Metric.MetricRegistry, Groups>(() => ({ byId: new Map(), closed: new Set() }))

/** `name` lacks the `resilience_` prefix. */
export const seriesOf = <Type extends Metric.Metric.Type>(
  type: Type,
  { description, name }: { readonly name: string; readonly description: string },
  attributes: Labels,
  get: () => Extract<Metric.Metric.Snapshot, { type: Type }>["state"]
): Series => ({
  id: `resilience_${name}`,
  type,
  description,
  attributes,
  hooks: { get, update: constVoid, modify: constVoid }
})

/**
 * Adds a source to the group of this kind that has its own labels and those around it, and returns how to take it out.
 * The first source has the group made.
 */
export const share = <Source>(
  source: Source,
  context: Context.Context<never>,
  kind: string,
  own: Labels,
  make: (labels: Labels) => Group<Source>
): (() => void) => {
  const registry = Context.get(context, Metric.MetricRegistry)
  const { byId, closed } = groupsIn(registry)
  const labels = { ...Context.get(context, Metric.CurrentMetricAttributes), ...workerLabel(), ...own }
  const id = kind + JSON.stringify(labels, Object.keys(labels).sort())
  if (!byId.has(id)) {
    const group = make(labels)
    const entries = group.series.map((_, index) => id + index)
    // `Metric.registerUnsafe` does the same, but serialises the labels twice, which a new key cannot afford.
    entries.forEach((entry, index) => registry.set(entry, group.series[index]!))
    byId.set(id, [group, entries])
  }
  const remove = (id: string): void => {
    for (const entry of byId.get(id)![1]) registry.delete(entry)
    byId.delete(id)
    closed.delete(id)
  }
  const [{ outlivesSources, sources }] = byId.get(id)!
  closed.delete(id)
  sources.add(source)
  return () => {
    if (!sources.delete(source) || sources.size > 0) return
    if (!outlivesSources) remove(id)
    else if (closed.add(id).size > MOST_CLOSED) remove(closed.values().next().value!)
  }
}
