/** A recording's steps as a simulation reads them, and the trouble that is in them. */
import type { Outcome, Recording, Step } from "../../../../Traffic.ts"
import type { Span } from "../../report/incidents.ts"

/** Attempts that ended alike, and took from `least` to `most` milliseconds. */
export interface Row {
  readonly outcome: Outcome
  readonly count: number
  readonly least: number
  readonly most: number
}

export interface Stretch extends Omit<Step, "attempts"> {
  readonly from: number
  readonly rows: ReadonlyArray<Row>
}

export const countOf = (rows: ReadonlyArray<{ readonly count: number }>): number =>
  rows.reduce((sum, { count }) => sum + count, 0)

/** The part from `start` to `end`, with its times counted from `start`. A step that is cut keeps its share of each count. */
export const stretchesOf = ({ steps }: Recording, start: number, end: number): ReadonlyArray<Stretch> =>
  steps.flatMap(({ attempts, ...step }, index) => {
    const began = steps[index - 1]?.until ?? 0
    const [from, until] = [Math.max(began, start) - start, Math.min(step.until, end) - start]
    const share = (until - from) / (step.until - began)
    const rows = Object.entries(attempts).flatMap(([outcome, times]) =>
      times.map(([count, least, most]) => ({ outcome: outcome as Outcome, count: count * share, least, most }))
    )
    return share > 0 ? [{ ...step, from, until, calls: Math.round(step.calls * share), rows }] : []
  })

/** A stretch is in trouble if this share of its attempts failed or were slow. */
const TROUBLED_SHARE = 0.25
/** In milliseconds. Trouble that comes back this soon is the same incident. */
const LONGEST_LULL = 5000
const FEWEST_VICTIMS = 20
const MOST_INCIDENTS = 10

const quantile = (rows: ReadonlyArray<Pick<Row, "count" | "most">>, share: number): number => {
  let left = share * countOf(rows)
  return rows.toSorted((a, b) => a.most - b.most).find(({ count }) => (left -= count) <= 0)?.most ?? 0
}

/** The worst first. An attempt is slow if it took twice the usual p90. */
export const incidentsIn = (stretches: ReadonlyArray<Stretch>): ReadonlyArray<Omit<Span, "name">> => {
  const p90s = stretches.map(({ rows }) => ({ count: countOf(rows), most: quantile(rows, 0.9) }))
  const slow = 2 * quantile(p90s, 0.5) + 1
  const isBad = ({ least, outcome }: Row): boolean =>
    least > slow || !(outcome === "success" || outcome === "ignored" || outcome === "cutOff")
  const found: Array<{ from: number; until: number; victims: number }> = []
  for (const { from, rows, until } of stretches) {
    const victims = countOf(rows.filter(isBad))
    if (victims <= TROUBLED_SHARE * countOf(rows)) continue
    const last = found.at(-1)
    if (last === undefined || from - last.until > LONGEST_LULL) found.push({ from, until, victims })
    else Object.assign(last, { until, victims: last.victims + victims })
  }
  return found
    .filter(({ victims }) => victims >= FEWEST_VICTIMS)
    .sort((a, b) => b.victims - a.victims)
    .slice(0, MOST_INCIDENTS)
    .map(({ from, until }) => ({ from, until }))
}
