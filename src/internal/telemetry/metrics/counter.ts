import * as Metric from "effect/Metric"
import { workerLabel } from "../cluster.ts"

/** A counter that is updated as things happen, since no policy's totals have it. `name` lacks the `resilience_` prefix. */
export const counterOf = (
  name: string,
  description: string,
  labels: Metric.Metric.AttributeSet
): Metric.Counter<number> =>
  Metric.counter(`resilience_${name}`, { description, attributes: { ...labels, ...workerLabel() }, incremental: true })
