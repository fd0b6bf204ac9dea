/** How long a policy took to notice each incident, and to get over it. */
import type { Incident, Report, Summary } from "../../Report.ts"
import { callsBetween, latencyOf } from "./calls.ts"
import { type Journal, SUCCESS } from "./Journal.ts"

export type Span = Pick<Incident, "name" | "where" | "from" | "until">

export const timeIncidents = (
  journal: Journal,
  spans: ReadonlyArray<Span>,
  summarize: (from: number, until: number) => Summary
): Pick<Report, "incidents" | "timeToDetect" | "timeToRecover"> => {
  const starts = spans.map(({ from }) => from).sort((a, b) => a - b)
  const openings = [journal, ...journal.services.values()]
    .flatMap(({ transitions }) => transitions.filter(({ to }) => to === "Open").map(({ at }) => at))
    .sort((a, b) => a - b)
  const timeToRecover = recoveryTimer(journal, starts[0] ?? 0)
  const incidents = spans.map(({ name, where, from, until }): Incident => {
    const summary = summarize(from, until)
    const next = starts.find((start) => start >= until) ?? Infinity
    const opening = openings.find((at) => at >= from && at < next)
    return {
      name,
      ...(where !== undefined && { where }),
      from,
      until: summary.until,
      summary,
      timeToDetect: opening === undefined ? undefined : opening - from,
      timeToRecover: timeToRecover(until, next)
    }
  })
  const firstOpening = openings.find((at) => at >= starts[0]!)
  return {
    incidents,
    timeToDetect: firstOpening === undefined ? undefined : firstOpening - starts.findLast((at) => at <= firstOpening)!,
    timeToRecover: incidents.toSorted((a, b) => a.until - b.until).at(-1)?.timeToRecover
  }
}

/** The share of bad calls, above the share before the incident, that still counts as recovered. */
const TOLERANCE = 0.1
/** How many of the calls after an incident must follow a recovery, so that a lucky end is not taken for one. */
const evidence = (calls: number): number => Math.max(20, calls / 10)

/**
 * A call is bad if it fails, gets a fallback, or takes over twice the earlier p99. The excess of bad calls
 * is summed from the end of the incident, and the recovery is where that sum peaks. Unlike a threshold on each
 * interval, this is not moved by a single failure long afterwards.
 */
const recoveryTimer = (
  journal: Journal,
  firstTrouble: number
): ((until: number, next: number) => number | undefined) => {
  const { starts, ends, endings } = journal
  const before = callsBetween(journal, 0, firstTrouble).filter((call) => ends[call]! < firstTrouble)
  const slow = before.length === 0 ? Infinity : 2 * latencyOf(journal, before).p99 + 1
  const isBad = (call: number): boolean => endings[call] !== SUCCESS || ends[call]! - starts[call]! > slow
  const allowed = before.filter(isBad).length / Math.max(1, before.length) + TOLERANCE
  const isJudged = (call: number): boolean => ends[call]! < Infinity || journal.now() - starts[call]! > slow
  return (until, next) => {
    // A call that lasted into the next incident may have been that one's victim.
    const after = callsBetween(journal, until, next).filter(
      (call) => isJudged(call) && (ends[call]! <= next || next - starts[call]! > slow)
    )
    let excess = 0
    let peak = 0
    let troubled = 0
    for (const [index, call] of after.entries()) {
      excess += Number(isBad(call)) - allowed
      if (excess <= peak) continue
      peak = excess
      troubled = index + 1
    }
    if (after.length - troubled < evidence(after.length)) return undefined
    return troubled === 0 ? 0 : starts[after[troubled]!]! - until
  }
}
