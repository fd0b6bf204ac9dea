/** A stretch of a recording while it is being made, and how stretches that look alike become one. */
import type { Outcome, Step as Written, Times } from "../../Traffic.ts"

export const OUTCOMES: ReadonlyArray<Outcome> = [
  "success",
  "ignored",
  "failure",
  "down",
  "overload",
  "throttled",
  "cutOff"
]

/** Milliseconds. Calls that come within one of these count as coming together. */
export const TICK = 10

const BUCKETS = 128
/** In milliseconds: a little over a day. Eight times this fits a 32-bit integer. */
const LONGEST = 1e8

/** In milliseconds. A recording forgets whole steps, so longer ones are made only as a last resort. */
const LONGEST_STEP = 3_600_000

/** In attempts. Fewer may all fail by chance. */
const SHORTEST_OUTAGE = 5

/** Four buckets for each doubling. It reads the top bits, since a logarithm would cost a tenth of a call. */
const bucketOf = (millis: number): number => {
  const eighths = (Math.min(millis, LONGEST) * 8 + 8) | 0
  const top = 31 - Math.clz32(eighths)
  return top * 4 + ((eighths >> (top - 2)) & 3)
}

/** Attempts that ended alike, and took about as long. */
interface Cell {
  count: number
  least: number
  most: number
}

export class Step {
  readonly from: number
  readonly until: number
  calls = 0
  /** The sum of the squares of the calls in each tick. */
  squares = 0
  inFlight = 0
  /** Attempts that started here, and have no result yet. */
  pending = 0
  readonly cells = new Map<number, Cell>()
  /** What joining it to the step before it would lose, if that is known. */
  loss: number | undefined = undefined

  constructor(from: number, until: number) {
    this.from = from
    this.until = until
  }

  /** A new step that has all of these, which follow one another. */
  static joining(...steps: ReadonlyArray<Step>): Step {
    const joined = new Step(steps[0]!.from, steps.at(-1)!.until)
    for (const step of steps) {
      joined.calls += step.calls
      joined.squares += step.squares
      joined.pending += step.pending
      joined.inFlight = Math.max(joined.inFlight, step.inFlight)
      for (const [key, { count, least, most }] of step.cells) joined.addTo(key, count, least, most)
    }
    return joined
  }

  /** Several attempts ended here, and none got a success or an answer that is ignored. */
  get isOutage(): boolean {
    const cells = [...this.cells]
    const attempts = cells.reduce((sum, [, { count }]) => sum + count, 0)
    return attempts >= SHORTEST_OUTAGE && cells.every(([key]) => key >= OUTCOMES.indexOf("failure") * BUCKETS)
  }

  /** `outcome` is a place in `OUTCOMES`. */
  add(outcome: number, millis: number, count: number): void {
    this.pending -= count
    this.addTo(outcome * BUCKETS + bucketOf(millis), count, millis, millis)
  }

  /**
   * How strongly the counts say that the next step's traffic is different: the G statistic of a test that each count
   * comes at one rate in both. `allowance` is taken off for each count.
   */
  differenceFrom(next: Step, allowance: number): number {
    if (next.until - this.from > LONGEST_STEP) return Number.MAX_SAFE_INTEGER
    const share = (this.until - this.from) / (next.until - this.from)
    const part = (count: number, expected: number): number => (count === 0 ? 0 : count * Math.log(count / expected))
    const surprise = (here: number, there: number): number =>
      here + there === 0
        ? 0
        : 2 * (part(here, (here + there) * share) + part(there, (here + there) * (1 - share))) - allowance
    let sum = surprise(this.calls, next.calls) + surprise(this.pending, next.pending)
    for (const [key, { count }] of this.cells) sum += surprise(count, next.cells.get(key)?.count ?? 0)
    for (const [key, { count }] of next.cells) if (!this.cells.has(key)) sum += surprise(0, count)
    return sum
  }

  /** `origin` is the recording's start. */
  written(origin: number): Written {
    const { calls, from, inFlight, squares, until } = this
    const attempts: Partial<Record<Outcome, Array<Times>>> = {}
    for (const [key, { count, least, most }] of [...this.cells].sort(([a], [b]) => a - b)) {
      ;(attempts[OUTCOMES[Math.floor(key / BUCKETS)]!] ??= []).push([count, short(least), short(most)])
    }
    const bunching = calls === 0 ? 0 : short(Math.max(0, squares / calls - (calls * TICK) / (until - from)))
    return { until: until - origin, calls, bunching, inFlight, attempts }
  }

  private addTo(key: number, count: number, least: number, most: number): void {
    const cell = this.cells.get(key)
    if (cell === undefined) return void this.cells.set(key, { count, least, most })
    cell.count += count
    if (least < cell.least) cell.least = least
    if (most > cell.most) cell.most = most
  }
}

const short = (value: number): number => Number(Number(value.toFixed(2)).toPrecision(3))

/** Chance alone adds 1 to a difference for each count, and seldom goes this far beyond that. */
const ALLOWANCE = 1.5
const TOLERANCE = 8

/**
 * Joins neighbours that differ only by chance, the most alike first. Each round at most doubles a step, so
 * that a long one does not swallow the first moments of a change one by one. An outage keeps its edges, since
 * a replay would scatter their few successes through it, and one is enough to keep a circuit closed.
 */
export const joinAlike = (steps: ReadonlyArray<Step>): Array<Step> => {
  const alike = steps
    .slice(1)
    .map((next, index) => ({ index, difference: steps[index]!.differenceFrom(next, ALLOWANCE) }))
    .filter(({ difference, index }) => difference < TOLERANCE && steps[index]!.isOutage === steps[index + 1]!.isOutage)
    .sort((a, b) => a.difference - b.difference)
  const joined: Array<Step | undefined> = [...steps]
  for (const { index } of alike) {
    if (joined[index] !== steps[index] || joined[index + 1] !== steps[index + 1]) continue
    joined[index] = Step.joining(steps[index]!, steps[index + 1]!)
    joined[index + 1] = undefined
  }
  return alike.length === 0 ? [...steps] : joinAlike(joined.filter((step) => step !== undefined))
}
