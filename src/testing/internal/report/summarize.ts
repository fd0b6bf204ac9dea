import * as Arr from "effect/Array"
import * as Record from "effect/Record"
import type { Outcomes, Report, Summary } from "../../Report.ts"
import { MOST_INTERVALS } from "../limits.ts"
import { callsBetween, outcomesOf } from "./calls.ts"
import { type Span, timeIncidents } from "./incidents.ts"
import type { Journal } from "./Journal.ts"

interface Frame {
  readonly name: string
  readonly duration: number
  readonly interval?: number | undefined
  readonly phases: ReadonlyArray<Span>
  readonly incidents: ReadonlyArray<Span>
}

const ROUND_INTERVALS = [100, 250, 500, 1000, 2000, 5000, 10_000, 30_000, 60_000, 300_000]

export const reportOf = (journal: Journal, frame: Frame): Report => {
  const { name, duration, interval, phases, incidents } = frame
  const step = interval ?? ROUND_INTERVALS.find((step) => duration / step <= 120) ?? duration / 120
  // A short remainder joins the last interval, where it would otherwise show as a spike.
  const points = Math.max(1, Math.round(duration / step))
  if (points > MOST_INTERVALS) throw new RangeError(`A report holds at most ${MOST_INTERVALS} intervals, not ${points}`)
  const between = (from: number, until: number): Summary => summarize(journal, from, Math.min(until, duration))
  const named = byName(phases)
  return {
    name,
    totals: summarize(journal, 0, duration, Infinity),
    timeline: Arr.makeBy(points, (index) =>
      between(index * step, index === points - 1 ? duration : (index + 1) * step)
    ),
    phases: Object.fromEntries([...named].map(([name, { from, until }]) => [name, between(from, until)])),
    circuits: [...journal.circuits],
    transitions: [...journal.transitions],
    ...timeIncidents(journal, incidents, between),
    ...(journal.services.size > 0 && {
      services: Object.fromEntries(
        [...journal.services].map(([name, own]) => [name, reportOf(own, { ...frame, name })])
      )
    })
  }
}

const byName = (phases: ReadonlyArray<Span>): Map<string, Span> =>
  new Map(phases.map(({ name }) => [name, extent(phases.filter((phase) => phase.name === name))]))

const extent = (spans: ReadonlyArray<Span>): Span =>
  spans.reduce((a, b) => ({ name: a.name, from: Math.min(a.from, b.from), until: Math.max(a.until, b.until) }))

const summarize = (journal: Journal, from: number, until: number, sentUntil = until): Summary => {
  const calls = callsBetween(journal, from, sentUntil)
  const outcomes = outcomesOf(journal, calls)
  const groupedBy = (column: ReadonlyArray<string | undefined>): Record<string, Outcomes> => {
    const groups = [...new Set(calls.map((call) => column[call]))]
    const of = (group: string): Outcomes =>
      outcomesOf(
        journal,
        calls.filter((call) => column[call] === group)
      )
    return Object.fromEntries(
      groups.flatMap((group) => (group === undefined ? [] : [[group, groups.length === 1 ? outcomes : of(group)]]))
    )
  }
  const sent = journal.sent.growth(from, sentUntil)
  const useful = journal.useful.growth(from, until)
  const capacity = journal.capacity.over(from, until).mean * (until - from)
  const circuits = journal.circuits.length
  return {
    from,
    until,
    ...outcomes,
    sent,
    load: calls.length === 0 ? 0 : sent / calls.length,
    refused: journal.refused.growth(from, sentUntil),
    retries: journal.retries.growth(from, sentUntil),
    hedges: journal.hedges.growth(from, sentUntil),
    useful,
    wasted: journal.wasted.growth(from, until),
    capacity: capacity < Infinity ? capacity : undefined,
    usefulPercent: capacity > 0 && capacity < Infinity ? (100 * useful) / capacity : undefined,
    concurrency: { callers: journal.callers.over(from, until), dependency: journal.atDependency.over(from, until) },
    limit: journal.limit?.over(from, until).mean,
    circuit:
      circuits === 0
        ? undefined
        : Record.map(journal.circuitsIn, (series) => (100 * series.over(from, until).mean) / circuits),
    replicas: Object.fromEntries(
      [...journal.replicas].map(([name, series]) => {
        const own = series.growth(from, sentUntil)
        return [name, { sent: own, sharePercent: sent === 0 ? 0 : (100 * own) / sent }]
      })
    ),
    byPriority: groupedBy(journal.levels),
    byKind: groupedBy(journal.kinds),
    byTenant: groupedBy(journal.tenants)
  }
}
