/** The five figures of a row, each with its chart. */
import type { Point, Row, State } from "../LivePage.ts"
import { element } from "./dom.ts"
import { number, time } from "./words.ts"

/** A figure covers this many of the latest steps, since one alone jumps about when traffic is light. */
export const RECENT_STEPS = 3

type Points = ReadonlyArray<Point>

interface Measure {
  readonly label: string
  readonly tone: "blue" | "red" | "amber"
  readonly of: (points: Points) => number | undefined
  readonly show: (value: number) => string
  /** The chart reaches at least this high, so that a trifle does not fill it. */
  readonly top: number
}

export const sum = (points: Points, field: keyof Point): number =>
  points.reduce((total, point) => total + (point[field] ?? 0), 0)

const share = (label: "failed" | "refused", tone: Measure["tone"]): Measure => ({
  label,
  tone,
  of: (points) =>
    sum(points, "calls") === 0 ? undefined : Math.min(100, (100 * sum(points, label)) / sum(points, "calls")),
  show: (value) => `${number(value)}%`,
  top: 100
})

const measuresFor = ({ history }: Row, isReplica: boolean): ReadonlyArray<Measure> => {
  const limit = history.at(-1)?.limit
  return [
    {
      label: isReplica ? "attempts/s" : "calls/s",
      tone: "blue",
      of: (points) => (1000 * sum(points, "calls")) / sum(points, "millis"),
      show: number,
      top: 1
    },
    share("failed", "red"),
    share("refused", "amber"),
    {
      label: "p99",
      tone: "blue",
      of: (points) => Math.max(...points.map(({ latencyMillis }) => latencyMillis ?? -Infinity)),
      show: time,
      top: 1
    },
    {
      label: limit === undefined ? "in flight" : "slots",
      tone: "blue",
      of: (points) => points.at(-1)?.running,
      show: (value) => (limit === undefined ? `${value}` : `${value}/${limit}`),
      top: limit ?? 1
    }
  ]
}

const isKnown = (value: number | undefined): value is number => Number.isFinite(value)

export const figuresOf = (row: Row, { steps }: State, isReplica: boolean): ReadonlyArray<Element> =>
  measuresFor(row, isReplica).map(({ label, of, show, tone, top }) => {
    const now = of(row.history.slice(-RECENT_STEPS))
    const values = row.history.map((point) => of([point]))
    const peak = Math.max(...values.filter(isKnown))
    const description = isKnown(peak) ? `${label}: at most ${show(peak)} in this chart` : `${label}: nothing yet`
    return element(
      "div",
      { class: `muted ${tone}`, title: description },
      label,
      element("b", { class: tone !== "blue" && now ? "value bad" : "value" }, isKnown(now) ? show(now) : "–"),
      chart(values, { steps, top: Math.max(top, peak), description })
    )
  })

/** A level stretch for each step, the latest at the right. A step with no value is a gap. */
const chart = (
  values: ReadonlyArray<number | undefined>,
  { description, steps, top }: { readonly steps: number; readonly top: number; readonly description: string }
): Element => {
  let [area, line] = ["", ""]
  for (const [index, value] of values.entries()) {
    if (!isKnown(value) || value === 0) continue
    const [x, y] = [steps - values.length + index, (100 - (100 * value) / top).toFixed(1)]
    area += `M${x} 100V${y}h1V100z`
    line += `${values[index - 1] && isKnown(values[index - 1]) ? "L" : "M"}${x} ${y}h1`
  }
  return element(
    "svg",
    { viewBox: `0 0 ${steps} 100`, preserveAspectRatio: "none", role: "img", "aria-label": description },
    element("path", { d: area }),
    element("path", { d: line })
  )
}
