import * as Arr from "effect/Array"
import type { Span } from "../report/incidents.ts"
import type { Behaviour, PhaseConfig, ReplicaConfig, ScenarioConfig, ServiceConfig } from "./options.ts"
import type { Playback } from "./replay/Playback.ts"

/** Rates are calls a millisecond, and move evenly between the two. */
interface Flow {
  readonly from: number
  readonly until: number
  readonly firstRate: number
  readonly lastRate: number
}

/** A stretch in which no phase starts or ends. */
export interface Segment extends Flow {
  readonly dependency: Behaviour
}

export interface ReplicaScript extends Pick<ReplicaConfig, "name" | "tier" | "weight"> {
  readonly segments: ReadonlyArray<Segment>
}

/** A scenario's phases, laid out in time. */
export interface Script extends Pick<
  ScenarioConfig,
  "balancing" | "dependency" | "duration" | "interval" | "kinds" | "seed" | "traffic"
> {
  /** The last one has no end. */
  readonly segments: ReadonlyArray<Segment>
  /** Empty if the dependency is one server. */
  readonly replicas: ReadonlyArray<ReplicaScript>
  /** Each service is the dependency of a script that has no traffic of its own. */
  readonly services: ReadonlyArray<Script>
  /** Those of the services too. */
  readonly phases: ReadonlyArray<Span>
  /** The phases that change a server, or if there are none, those that change the rate. */
  readonly incidents: ReadonlyArray<Span>
  /** A recording's calls and answers, in place of those of the segments. */
  readonly playback?: Playback
}

interface Step extends Span, Pick<PhaseConfig, "rate" | "ramp"> {
  readonly changes: Partial<Behaviour>
}

const given = (changes: object): Partial<Behaviour> =>
  Object.fromEntries(Object.entries(changes).filter(([, value]) => value !== undefined))

const stepOf = ({ name = "", from, until, rate, ramp, ...changes }: PhaseConfig): Step => ({
  name,
  from,
  until,
  rate,
  ramp,
  changes: given(changes)
})

/** One ramp on top of another makes a curve, which this many straight pieces follow closely. */
const PIECES = 32

export const scriptOf = (conditions: ScenarioConfig): Script => {
  const { dependency, phases, replicas = [] } = conditions
  const services = conditions.services.map((service) => scriptOf(aloneIn(conditions, service)))
  const steps = [
    ...phases.map(stepOf),
    ...replicas.flatMap(({ name, phases }) => phases.map((phase) => ({ ...stepOf(phase), where: name })))
  ]
  const faults = [
    ...steps.filter(({ changes }) => Object.keys(changes).length > 0),
    ...services.flatMap(({ dependency: { name }, incidents }) =>
      incidents.map((span) => ({ ...span, where: span.where ? `${span.where} of ${name}` : name }))
    )
  ]
  return {
    ...conditions,
    segments: segmentsOf(conditions),
    replicas: replicas.map(({ name, phases: own, tier, weight, ...changes }) => {
      const changed = { dependency: { ...dependency, ...given(changes) }, phases: [...phases, ...own] }
      return { name, tier, weight, segments: segmentsOf({ ...conditions, ...changed }) }
    }),
    services,
    phases: [...steps.filter(({ name }) => name !== ""), ...services.flatMap(({ phases }) => phases)],
    incidents: faults.length > 0 ? faults : steps.filter(({ rate }) => rate !== undefined)
  }
}

const aloneIn = ({ duration, seed }: ScenarioConfig, service: ServiceConfig): ScenarioConfig => {
  const { balancing, phases, replicas, ...dependency } = service
  const traffic = {
    rate: 0,
    arrivals: "steady",
    instances: 1,
    priorities: {},
    idempotent: true,
    fallback: false
  } as const
  const own = { balancing, dependency, phases, replicas, seed: `${seed} ${dependency.name}` }
  return { ...own, duration, traffic, policy: {}, kinds: [], services: [] }
}

const segmentsOf = (conditions: ScenarioConfig): ReadonlyArray<Segment> => {
  const { duration, phases, traffic } = conditions
  const steps = phases.map(stepOf)
  const edges = [...new Set([0, duration, Infinity, ...steps.flatMap(({ from, until }) => [from, until])])]
  edges.sort((a, b) => a - b)
  return edges.slice(1).flatMap((until, index) => {
    const from = edges[index]!
    const active = steps.filter((step) => step.from <= from && from < step.until)
    const rateAt = (time: number): number =>
      from >= duration ? 0 : active.reduce((rate, step) => rateIn(step, rate, time, duration), traffic.rate)
    const dependency = Object.assign({}, conditions.dependency, ...active.map(({ changes }) => changes)) as Behaviour
    const isCurve = from < duration && active.filter(({ ramp }) => ramp).length > 1
    const starts = isCurve ? Arr.makeBy(PIECES, (piece) => from + ((until - from) * piece) / PIECES) : [from]
    return starts.map((start, piece): Segment => {
      const end = starts[piece + 1] ?? until
      return { from: start, until: end, firstRate: rateAt(start) / 1000, lastRate: rateAt(end) / 1000, dependency }
    })
  })
}

const rateIn = ({ from, until, rate, ramp }: Step, otherwise: number, time: number, duration: number): number => {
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
export const callsIn = ({ duration, kinds, segments }: Script): number => {
  const ofKinds = kinds.map(({ batch, callers, from, rate, streamFor = 0, until }) => {
    const flow = steadily(callers ? (1000 * callers.count) / callers.pause : rate!, from, Math.min(until, duration))
    const calls = Math.max(expectedCalls(flow), callers?.count ?? batch)
    const openFor = Math.min(calls * streamFor, callers ? callers.count * (duration + streamFor) : Infinity)
    return calls + openFor / BEAT
  })
  return [...segments.map(expectedCalls), ...ofKinds].reduce((sum, calls) => sum + calls)
}

const expectedCalls = ({ from, until, firstRate, lastRate }: Flow): number =>
  until === Infinity ? 0 : ((firstRate + lastRate) / 2) * (until - from)

/** The times of the calls. `gap` is how many calls' worth of traffic passes between one and the next. */
export function* arrivals(segments: ReadonlyArray<Flow>, first: number, gap: () => number): Generator<number, void> {
  let due = first
  for (const segment of segments) {
    const { from, until, firstRate, lastRate } = segment
    const slope = (lastRate - firstRate) / (until - from)
    const calls = expectedCalls(segment)
    for (; due < calls - 1e-9; due += gap()) {
      // Solves `firstRate * t + slope * t^2 / 2 = due`, in a form that holds for a slope of zero too.
      yield due <= 0 ? from : from + (2 * due) / (firstRate + Math.sqrt(firstRate ** 2 + 2 * slope * due))
    }
    due -= calls
  }
}
