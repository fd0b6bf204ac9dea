import type * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import { counterOf } from "./counter.ts"
import { labelOf } from "./label.ts"

const MOST_NAMES = 1000

/** The effects that add 0 and 1. They are built once for each name, because every call runs one of them. */
type Updates = readonly [Effect.Effect<void>, Effect.Effect<void>]

const byName = new Map<string, Updates>()

/** Adds to a fallback's count. Adding 0 makes its series exist before the first use. */
export const countFallback = (name: string, uses: 0 | 1): Effect.Effect<void> =>
  (byName.get(name) ?? updatesFor(labelOf(name)))[uses]

const updatesFor = (label: string): Updates => {
  const policy = byName.has(label) || byName.size < MOST_NAMES ? label : "(other)"
  if (!byName.has(policy)) {
    const counter = counterOf("fallbacks_total", "Calls answered by a fallback", { policy })
    byName.set(policy, [Metric.update(counter, 0), Metric.update(counter, 1)])
  }
  return byName.get(policy)!
}
