/** How the rate of calls moves over time, and when the calls then come. */
import * as Arr from "effect/Array"
import type { PhaseConfig, ScenarioConfig } from "./options.ts"
import { piecesOf } from "./phases.ts"

/** Rates are calls a millisecond, and move evenly between the two. */
interface Flow {
  readonly from: number
  readonly until: number
  readonly firstRate: number
  readonly lastRate: number
}

/** One ramp on top of another makes a curve, which this many straight pieces follow closely. */
const PIECES = 32

/** Those of the usual calls. */
export const flowsOf = ({ duration, phases, traffic }: ScenarioConfig): ReadonlyArray<Flow> =>
  piecesOf(phases, duration).flatMap(({ active, from, until }) => {
    if (from >= duration) return []
    const rateAt = (time: number): number =>
      active.reduce((rate, phase) => rateIn(phase, rate, time, duration), traffic.rate) / 1000
    const isCurve = active.filter(({ ramp }) => ramp).length > 1
    const starts = isCurve ? Arr.makeBy(PIECES, (piece) => from + ((until - from) * piece) / PIECES) : [from]
    return starts.map((start, piece) => {
      const end = starts[piece + 1] ?? until
      return { from: start, until: end, firstRate: rateAt(start), lastRate: rateAt(end) }
    })
  })

const rateIn = (
  { from, until, rate, ramp }: PhaseConfig,
  otherwise: number,
  time: number,
  duration: number
): number => {
  if (rate === undefined) return otherwise
  const target = typeof rate === "number" ? rate : otherwise * rate.times
  const progress = ramp ? (time - from) / ((until === Infinity ? duration : until) - from) : 1
  return otherwise + (target - otherwise) * progress
}

export const steadily = (perSecond: number, from: number, until: number): Flow => ({
  from,
  until,
  firstRate: perSecond / 1000,
  lastRate: perSecond / 1000
})

/** Milliseconds between the elements of an open stream. A `timeout` limits each of those gaps. */
export const BEAT = 100

/** Callers who take turns count as if every call were refused at once, and an element of a stream counts as a call. */
export const callsIn = (scenario: ScenarioConfig): number => {
  const { duration, kinds } = scenario
  const ofKinds = kinds.map(({ batch, callers, from, rate, streamFor = 0, until }) => {
    const flow = steadily(callers ? (1000 * callers.count) / callers.pause : rate!, from, Math.min(until, duration))
    const calls = Math.max(expectedCalls(flow), callers?.count ?? batch)
    const openFor = Math.min(calls * streamFor, callers ? callers.count * (duration + streamFor) : Infinity)
    return calls + openFor / BEAT
  })
  return [...flowsOf(scenario).map(expectedCalls), ...ofKinds].reduce((sum, calls) => sum + calls)
}

const expectedCalls = ({ from, until, firstRate, lastRate }: Flow): number =>
  ((firstRate + lastRate) / 2) * (until - from)

/** The times of the calls. `gap` is how many calls' worth of traffic passes between one and the next. */
export function* arrivals(flows: ReadonlyArray<Flow>, first: number, gap: () => number): Generator<number, void> {
  let due = first
  for (const flow of flows) {
    const { from, until, firstRate, lastRate } = flow
    const slope = (lastRate - firstRate) / (until - from)
    const calls = expectedCalls(flow)
    for (; due < calls - 1e-9; due += gap()) {
      // Solves `firstRate * t + slope * t^2 / 2 = due`, in a form that holds for a slope of zero too.
      yield due <= 0 ? from : from + (2 * due) / (firstRate + Math.sqrt(firstRate ** 2 + 2 * slope * due))
    }
    due -= calls
  }
}
