import * as Context from "effect/Context"
import * as Metric from "effect/Metric"
import { Family } from "./Family.ts"
import { labelOf, labelsIn } from "./label.ts"
import type { Metered } from "./series.ts"

/**
 * Counters outlive their policy: an exporter's last push comes after the layers above it have closed, and a
 * rebuilt policy or a returning key must go on from the old count. This many closed policies keep theirs.
 */
const MOST_CLOSED = 100

interface Families {
  readonly byLabels: Map<string, Family>
  /** Those with no open source, oldest first. */
  readonly closed: Set<string>
}

const registries = new WeakMap<Metric.MetricRegistry, Families>()

/** Adds a source to the series in the context's registry, and returns how to take it out. */
export const registerMetrics = (
  source: Metered,
  context: Context.Context<never>,
  key: string | undefined
): (() => void) => {
  const { families, family, id } = familyOf(source, context)
  families.closed.delete(id)
  let isOpen = true
  family.join(source)
  const leaveKey = family.joinKey(source, labelOf(key ?? ""))
  return () => {
    if (!isOpen) return
    isOpen = false
    leaveKey()
    family.leave(source)
    if (family.isEmpty) retire(families, id)
  }
}

/** The same for only the gauges of one key. Its policy must be registered. */
export const registerGauges = (source: Metered, context: Context.Context<never>, key: string): (() => void) =>
  familyOf(source, context).family.joinKey(source, labelOf(key))

const familyOf = (
  source: Metered,
  context: Context.Context<never>
): { readonly families: Families; readonly family: Family; readonly id: string } => {
  const registry = Context.get(context, Metric.MetricRegistry)
  if (!registries.has(registry)) registries.set(registry, { byLabels: new Map(), closed: new Set() })
  const families = registries.get(registry)!

  // A bulkhead and a time limiter with one name see the same calls. `sections` keeps them from counting each twice.
  const { sections } = source
  const own = { policy: labelOf(source.name), ...(sections.length > 0 && { sections: sections.join("+") }) }
  const { id, labels } = labelsIn(context, own)
  const family = families.byLabels.get(id) ?? new Family(registry, id, labels, source)
  families.byLabels.set(id, family)
  return { families, family, id }
}

const retire = ({ byLabels, closed }: Families, id: string): void => {
  closed.add(id)
  if (closed.size <= MOST_CLOSED) return
  const oldest = closed.values().next().value!
  byLabels.get(oldest)!.removeTotals()
  byLabels.delete(oldest)
  closed.delete(oldest)
}
