import * as Context from "effect/Context"
import * as Metric from "effect/Metric"
import { workerLabel } from "../cluster.ts"

const LONGEST_LABEL = 256

/** A user's text as a label value. Lone surrogates would all be exported alike, and so as duplicate series. */
export const labelOf = (text: string): string => text.slice(0, LONGEST_LABEL).replace(/\p{Surrogate}/gu, "\uFFFD")

type Labels = Readonly<Record<string, string>>

/** A series' own labels with those around it, and an id that is the same for the same labels in any order. */
export const labelsIn = (
  context: Context.Context<never>,
  own: Labels
): { readonly labels: Labels; readonly id: string } => {
  const labels = { ...Context.get(context, Metric.CurrentMetricAttributes), ...workerLabel(), ...own }
  return { labels, id: JSON.stringify(labels, Object.keys(labels).sort()) }
}
