/** The toolkit's metrics in the shape that a prom-client registry collects. */
import type * as Context from "effect/Context"
import * as Metric from "effect/Metric"
import type { Registry } from "../Resilience.ts"

interface Sample {
  readonly metricName?: string
  readonly labels: Readonly<Record<string, string | number>>
  readonly value: number
}

/** Returns a function that takes them out again. */
export const addMetricsTo = (registry: Registry, context: Context.Context<never>): (() => void) => {
  const names = new Set<string>()
  let reading: ReadonlyArray<Metric.Metric.Snapshot> | undefined

  /** A scrape asks for every metric in one step, and they share one reading. It also finds metrics that are new. */
  const read = (): ReadonlyArray<Metric.Metric.Snapshot> => {
    if (reading !== undefined) return reading
    reading = Metric.snapshotUnsafe(context).filter(({ id }) => id.startsWith("resilience_"))
    queueMicrotask(() => (reading = undefined))
    for (const metric of reading) if (!names.has(metric.id)) register(metric)
    return reading
  }
  const register = ({ description = "", id, type }: Metric.Metric.Snapshot): void => {
    // For OpenMetrics the registry changes a counter's name.
    const collector = {
      name: id,
      help: description,
      type: type.toLowerCase(),
      aggregator: "sum",
      reset: () => {},
      get: async () => {
        const { aggregator, help, name, type } = collector
        const values = read().flatMap((each) => (each.id === id ? samplesOf(each) : []))
        return { aggregator, help, name, type, values }
      }
    }
    names.add(id)
    registry.registerMetric(collector as never)
  }
  read()
  reading = undefined
  // A scrape lists the metrics before it asks any, so one that was found only then would miss it.
  const list = registry.getMetricsAsArray
  let isAdded = true
  const readAndList = (registry.getMetricsAsArray = () => (isAdded && read(), list.call(registry)))
  return () => {
    isAdded = false
    // Somebody else may have wrapped it since.
    if (registry.getMetricsAsArray === readAndList) registry.getMetricsAsArray = list
    for (const name of names) registry.removeSingleMetric(name)
  }
}

const samplesOf = (metric: Metric.Metric.Snapshot): ReadonlyArray<Sample> => {
  const labels = { ...metric.attributes }
  if (metric.type === "Counter") return [{ labels, value: Number(metric.state.count) }]
  if (metric.type === "Gauge") return [{ labels, value: Number(metric.state.value) }]
  if (metric.type !== "Histogram") return []
  const { buckets, count, sum } = metric.state
  const bucket = (le: number | string, value: number): Sample => ({
    metricName: `${metric.id}_bucket`,
    labels: { ...labels, le },
    value
  })
  return [
    ...buckets.filter(([bound]) => bound !== Infinity).map(([bound, value]) => bucket(bound, value)),
    bucket("+Inf", count),
    { metricName: `${metric.id}_sum`, labels, value: sum },
    { metricName: `${metric.id}_count`, labels, value: count }
  ]
}
