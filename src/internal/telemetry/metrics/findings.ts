/** The metric that alerts go by. Every series is there from the start, since an exporter lists them before it reads any. */
import * as Context from "effect/Context"
import { constVoid } from "effect/Function"
import * as Metric from "effect/Metric"
import { SEVERITIES } from "../findings.ts"
import type { Trouble } from "../Symptoms.ts"
import { labelOf, labelsIn } from "./label.ts"

type Reasons = ReadonlyArray<Trouble["reason"]>
type Source = () => ReadonlyArray<Trouble>

const OF_POLICIES: Reasons = [
  "callsFailing",
  "callsCutOff",
  "callsUnauthorized",
  "callsRejected",
  "callsRefused",
  "attemptsFailing",
  "wouldAct",
  "circuitOpen",
  "circuitHalfOpen",
  "circuitForced",
  "bulkheadFull",
  "endpointsResting",
  "noEndpoints",
  "fleetDisconnected",
  "workerLoadFailed"
]

/** Policies with one name share their series, which show the worst of them. */
const sharers = new WeakMap<object, Set<Source>>()

/** Returns how to take the source out again. */
export const registerFindings = (
  name: string,
  context: Context.Context<never>,
  source: Source,
  reasons = OF_POLICIES
): (() => void) => {
  const registry = Context.get(context, Metric.MetricRegistry)
  const { id, labels } = labelsIn(context, { policy: labelOf(name) })
  const entries = reasons.map((reason) => reason + id)
  const sources = sharers.get(registry.get(entries[0]!) ?? registry) ?? new Set()
  let latest: ReadonlyArray<Trouble> = []
  const series = (reason: Trouble["reason"], index: number): void => {
    const get = (): Metric.GaugeState<number> => {
      // A scrape reads the series in order, so the list, which can take in many keys, is made once for all of them.
      if (index === 0) latest = [...sources].flatMap((read) => read())
      return { value: Math.max(0, ...latest.map((each) => (each.reason === reason ? SEVERITIES[each.severity] : 0))) }
    }
    registry.set(entries[index]!, {
      id: "resilience_finding_severity",
      type: "Gauge",
      description: "0 for no finding, 1 for a notice, 2 for a warning, 3 while callers are being hurt",
      attributes: { ...labels, reason },
      hooks: { get, update: constVoid, modify: constVoid }
    })
  }
  if (sources.size === 0) reasons.forEach(series)
  sharers.set(registry.get(entries[0]!)!, sources.add(source))
  return () => {
    if (sources.delete(source) && sources.size === 0) for (const entry of entries) registry.delete(entry)
  }
}
