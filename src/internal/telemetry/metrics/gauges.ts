import type * as Context from "effect/Context"
import type { Gauge } from "../../runner/Gate.ts"
import { type Group, type Labels, type Series, share } from "./sharing.ts"

/** What one source shows at a scrape, and the gauges that it counts towards. */
interface Shown<State> {
  readonly gauges: ReadonlyArray<Gauge<State>>
  readonly states: ReadonlyArray<State>
}

/** Adds gauges over what `read` gives, and returns how to take them out. Sources with the same gauge and labels add up. */
export const registerGauges = <State>(
  read: () => ReadonlyArray<State>,
  context: Context.Context<never>,
  kind: string,
  own: Labels,
  gauges: ReadonlyArray<Gauge<State>>
): (() => void) => {
  const show = (): Shown<State> => ({ gauges, states: read() })
  return share(show, context, kind, own, groupOf(gauges))
}

/** It is apart from any source, which its series would otherwise keep from being collected. */
const groupOf =
  <State>(gauges: ReadonlyArray<Gauge<State>>) =>
  (labels: Labels): Group<() => Shown<State>, ReadonlyArray<Shown<State>>> => {
    const sources = new Set<() => Shown<State>>()
    const series = gauges.map((gauge): Series<ReadonlyArray<Shown<State>>> => ({
      type: "Gauge",
      definition: gauge,
      labels: gauge.labels === undefined ? labels : { ...labels, ...gauge.labels },
      stateIn: (all) => ({ value: valueOf(gauge, all) })
    }))
    return { sources, read: () => [...sources].map((show) => show()), series }
  }

const valueOf = <State>(gauge: Gauge<State>, all: ReadonlyArray<Shown<State>>): number => {
  let value = 0
  for (const { gauges, states } of all) {
    if (!gauges.some(({ name }) => name === gauge.name)) continue
    for (const state of states) value = gauge.highest ? Math.max(value, gauge.read(state)) : value + gauge.read(state)
  }
  return value
}
