// Incidents drawn at random, as a check on the chosen ones. Nothing is to be tuned to them.
import { seededRandom } from "../dependency.ts"
import { about, row, type Row } from "./rows.ts"

/** The most that healthy traffic keeps in flight, as in the busiest of the chosen rows. */
const MOST_IN_FLIGHT = 40

export const dice = (seed: number) => {
  const random = seededRandom(seed)
  return {
    chance: (share: number) => random() < share,
    between: (low: number, high: number) => Math.round(low + random() * (high - low)),
    logBetween: (low: number, high: number) => Math.round(low * (high / low) ** random()),
    oneOf: <T>(choices: ReadonlyArray<T>) => choices[Math.floor(random() * choices.length)]!
  }
}

export type Dice = ReturnType<typeof dice>

/** What goes wrong with a server that gets `rate` calls a second. With `isOutage`, the caller is to make it a total outage instead. */
export const troubleOf = (
  { between, chance, oneOf }: Dice,
  { isAboutLoad, median, rate }: { readonly isAboutLoad: boolean; readonly median: number; readonly rate: number }
) => {
  const capacity = (rate * between(15, 85)) / 100
  // A worker count is whole, so the latency is what sets the capacity exactly.
  const workers = Math.max(1, Math.round((capacity * median * between(1, 2)) / 1000))
  const latency = about((workers * 1000) / capacity)

  const atAnyLoad: ReadonlyArray<[string, Row["change"]]> = [
    ["fails", { errorPercent: between(10, 90) }],
    ["503", { errorPercent: between(10, 70), errorStatus: 503 }],
    ["hangs", { hangPercent: between(5, 80) }]
  ]
  const underLoad: ReadonlyArray<[string, Row["change"]]> = [
    ["sheds", { workers, latency, maxQueue: between(0, 2 * workers) }],
    ["sheds at a cost", { workers, latency, maxQueue: 0, refusalCost: (latency.p50 * between(2, 25)) / 100 }],
    ["quota", { quota: { limit: Math.ceil(capacity), per: 1000 } }],
    ["brown-out", { workers, latency }],
    ["thrashes", { latency, contention: { above: workers, power: between(12, 25) / 10 } }]
  ]
  const isOutage = !isAboutLoad && chance(0.2)
  const parts = [oneOf(isAboutLoad ? underLoad : atAnyLoad)]
  if (isAboutLoad && chance(0.3)) {
    parts.push(
      oneOf([
        ["fails", { errorPercent: between(5, 40) }],
        ["hangs", { hangPercent: between(2, 20) }]
      ])
    )
  }
  return {
    name: parts.map(([kind]) => kind).join(" and "),
    change: Object.assign({}, ...parts.map(([, part]) => part)) as Row["change"],
    isOutage
  }
}

export const generated = (count: number, seed: number): ReadonlyArray<Row> => {
  const random = dice(seed)
  const { chance, logBetween, oneOf } = random
  return Array.from({ length: count }, (_, index) => {
    const isAboutLoad = chance(0.55)
    const rate = logBetween(isAboutLoad ? 50 : 2, 2000)
    const median = logBetween(5, Math.min(100, (MOST_IN_FLIGHT * 1000) / rate))
    const { change, isOutage, name } = troubleOf(random, { isAboutLoad, median, rate })
    const own = { rate, median, instances: oneOf([1, 1, 12]), seed: index }
    if (!isOutage) return row(`#${index} ${name}`, change, own)
    const state = oneOf(["down", "hung"] as const)
    const seconds = logBetween(20, Math.min(600, 60_000 / rate))
    return row(`#${index} outage: ${state} for ${seconds} s`, { state }, { ...own, seconds })
  })
}
