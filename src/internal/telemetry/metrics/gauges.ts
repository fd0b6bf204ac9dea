import type * as Context from "effect/Context"
import type { Gauge } from "../../runner/Gate.ts"
import { type Labels, type Series, share } from "./sharing.ts"

/** Adds gauges over what `read` gives, and returns how to take them out. Sources with the same labels add up. */
export const registerGauges = <State>(
  read: () => ReadonlyArray<State>,
  context: Context.Context<never>,
  kind: string,
  own: Labels,
  gauges: ReadonlyArray<Gauge<State>>
): (() => void) =>
  share(read, context, kind, own, (labels) => {
    const sources = new Set<typeof read>()
    const series = gauges.map((gauge): Series<ReadonlyArray<State>> => {
      const add = (value: number, state: State): number =>
        gauge.highest ? Math.max(value, gauge.read(state)) : value + gauge.read(state)
      return {
        type: "Gauge",
        definition: gauge,
        labels: gauge.labels === undefined ? labels : { ...labels, ...gauge.labels },
        stateIn: (states) => ({ value: states.reduce(add, 0) })
      }
    })
    return { sources, read: () => [...sources].flatMap((source) => source()), series }
  })
