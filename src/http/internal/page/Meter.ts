import { sumAll } from "effect/Number"
import { BOUNDS, BulkheadGate, type Core, type Histogram, percentile } from "../../../internal/kit.ts"
import type { Totals } from "../../../Snapshot.ts"
import type { Point } from "../../LivePage.ts"

/** How many steps a chart has. */
export const STEPS = 60

export type Step = Pick<Point, "at" | "millis">

/** Counts that only go up. */
export type Counts = Readonly<Record<"calls" | "failed" | "refused" | "wouldRefuse" | "wouldTimeOut", number>>

/** Where the counters of a policy, a key or a replica stand. */
export interface Reading extends Counts, Pick<Point, "running" | "limit"> {
  readonly durations: Histogram
}

export const NO_COUNTS: Counts = { calls: 0, failed: 0, refused: 0, wouldRefuse: 0, wouldTimeOut: 0 }

const sumOf = (counts: Readonly<Record<string, number>>): number => sumAll(Object.values(counts))

export const countsOf = ({ calls, refusals, wouldRefuse, wouldTimeOut }: Totals): Counts => {
  const refused = sumOf(refusals)
  return {
    calls: sumOf(calls) + refused,
    failed: calls.failure,
    refused,
    wouldRefuse: sumOf(wouldRefuse),
    wouldTimeOut: sumOf(wouldTimeOut)
  }
}

export const slotsOf = (core: Core, inFlight = core.reporter.inFlight): Pick<Point, "running" | "limit"> => {
  const slots = core.gate(BulkheadGate)?.snapshot()
  return { running: slots?.running ?? inFlight, limit: slots?.limit }
}

/** Turns the running totals of a policy, a key or a replica into the points of its charts. */
export class Meter {
  readonly points: Array<Point> = []
  private before: Reading
  /** A histogram changes in place, so this is a copy of its buckets at the last reading. */
  private readonly buckets = new Float64Array(BOUNDS.length + 1)

  constructor(first: Reading) {
    this.before = first
    this.buckets.set(first.durations.counts)
  }

  endStep(step: Step, now: Reading): void {
    // A key that was dropped or dormant comes back with new counters.
    const isNew = now.durations !== this.before.durations
    if (isNew) this.buckets.fill(0)
    const before = isNew ? NO_COUNTS : this.before
    const added = (count: keyof Counts): number => now[count] - before[count]
    const point: Point = {
      ...step,
      calls: added("calls"),
      failed: added("failed"),
      refused: added("refused"),
      wouldRefuse: added("wouldRefuse") || undefined,
      wouldTimeOut: added("wouldTimeOut") || undefined,
      latencyMillis: this.addedP99(now.durations),
      running: now.running,
      limit: now.limit
    }
    this.before = now
    if (this.points.push(point) > STEPS) this.points.shift()
  }

  private addedP99(durations: Histogram): number | undefined {
    const counts = this.buckets.map((seen, bucket) => durations.counts[bucket]! - seen)
    const count = sumAll(counts)
    this.buckets.set(durations.counts)
    return count === 0 ? undefined : percentile({ counts, count }, 99)
  }
}
