// What we aim for in an incident, and the figure that each aim is judged by.
import type { Result } from "./measure.ts"
import type { PeerName } from "./peers.ts"
import { isOutage, isWell, type Row } from "./rows.ts"
import type { Score } from "./virtual.ts"

export interface Target {
  readonly name: string
  /** Its column in the table of incidents. */
  readonly column: string
  readonly bound: { readonly least: number } | { readonly most: number }
  readonly show: (figure: number) => string
  /** Nothing where the target does not apply. */
  readonly figure: (result: Result) => number | undefined
}

/** Retries a second that each instance's default budget allows whatever the traffic. */
const RESERVE = 10

const points = (figure: number) => `${figure > 0 ? "+" : ""}${figure.toFixed(1)}`
const times = (digits: number) => (figure: number) => `${figure.toFixed(digits)}x`

/** With fewer, one call is more than a point. */
const FEWEST_CALLS = 100

/** The least of a figure over the kinds of call that a timeout alone serves. */
const worstKind = (ours: Score, alone: Score, figure: (ours: number, alone: number) => number): number | undefined => {
  const figures = Object.entries(alone.byKind)
    .filter(
      ([kind, { offered, successPercent }]) => kind === "usual" || (offered >= FEWEST_CALLS && successPercent > 0)
    )
    .map(([kind, { successPercent }]) => figure(ours.byKind[kind]?.successPercent ?? 0, successPercent))
  return figures.length > 0 ? Math.min(...figures) : undefined
}

/** Callers who take turns make more calls when they are refused, so every score is weighed by one contender's mix of kinds. */
const goodPercent = ({ byKind }: Score, mix: Score): number =>
  Object.entries(mix.byKind).reduce(
    (sum, [kind, { offered }]) => sum + (offered * (byKind[kind]?.successPercent ?? 0)) / mix.offered,
    0
  )

const circuitsOf = ({ instances, replicas }: Row): number => instances * (replicas?.length ?? 1)

const gain = (ours: number, alone: number) => ours - alone
const share = (figure: number) => `${figure.toFixed(1)}%`

export const targets: ReadonlyArray<Target> = [
  {
    name: "Points above a timeout alone, in the worst kind of call",
    column: "gain",
    bound: { least: -2 },
    show: points,
    figure: ({ alone, ours }) => worstKind(ours, alone, gain)
  },
  {
    name: "The same, with a fixed limit",
    column: "gain, fixed",
    bound: { least: -2 },
    show: points,
    figure: ({ alone, fixed }) => fixed && worstKind(fixed, alone, gain)
  },
  {
    name: "Good calls served by a dependency that is well",
    column: "when well",
    bound: { least: 99 },
    show: share,
    // A kind that fails by chance fails on other calls in each run, so only those that never fail are compared.
    figure: ({ alone, ours, row }) =>
      isWell(row)
        ? worstKind(ours, alone, (ours, alone) => (alone < 99 ? 100 : Math.min(100, (100 * ours) / alone)))
        : undefined
  },
  {
    name: "Points above the best peer",
    column: "over peers",
    bound: { least: -3 },
    show: points,
    figure: ({ alone, ours, rivals }) =>
      rivals &&
      goodPercent(ours, alone) - Math.max(...Object.values(rivals.peers).map((peer) => goodPercent(peer, alone)))
  },
  {
    name: "Share of the best fixed limit in hindsight",
    column: "of hindsight",
    bound: { least: 85 },
    show: share,
    figure: ({ alone, ours, rivals, row }) =>
      rivals && !isOutage(row)
        ? (100 * goodPercent(ours, alone)) / Math.max(0.01, goodPercent(rivals.hindsight, alone))
        : undefined
  },
  {
    name: "Load beyond the budget's reserve",
    column: "load",
    bound: { most: 1.6 },
    show: times(2),
    figure: ({ ours: { offered, sent }, row }) => {
      const reserve = Math.min(RESERVE * row.instances * row.seconds, Math.max(0, sent - offered))
      return isOutage(row) ? undefined : (sent - reserve) / offered
    }
  },
  {
    name: "Sent for each accepted, under overload answers",
    column: "per accepted",
    bound: { most: 2 },
    show: times(2),
    figure: ({ ours: { refused, sent }, row: { change } }) =>
      (change.quota ?? change.maxQueue) === undefined || change.refusalStatus === 500
        ? undefined
        : sent / (sent - refused)
  },
  {
    name: "Load in a total outage, over 5% of the traffic or 5 calls a second for each circuit",
    column: "outage load",
    bound: { most: 1 },
    show: times(2),
    figure: ({ ours, row }) =>
      isOutage(row) ? ours.sent / Math.max(0.05 * ours.offered, 5 * row.seconds * circuitsOf(row)) : undefined
  },
  {
    name: "Back to normal",
    column: "recovery",
    bound: { most: 3 },
    show: (figure) => (figure < Infinity ? `${figure.toFixed(1)} s` : "not seen"),
    figure: ({ ours, row }) => (isWell(row) || row.isCold ? undefined : (ours.timeToRecover ?? Infinity) / 1000)
  }
]

/** How far a figure is on the right side of its bound. Below zero is a miss. */
export const margin = ({ bound }: Target, figure: number): number =>
  "least" in bound ? figure - bound.least : bound.most - figure

/** So that one incident in which a peer serves nothing cannot make the mean infinite. */
const LEAST_PERCENT = 1

/** The geometric mean of our successes over a peer's. Total outages are left out, since nobody succeeds in them. */
export const leadOver = (peer: PeerName, results: ReadonlyArray<Result>): number => {
  const logOf = (percent: number) => Math.log(Math.max(LEAST_PERCENT, percent))
  const logs = results.flatMap(({ alone, ours, rivals, row }) =>
    rivals && !isOutage(row) ? [logOf(goodPercent(ours, alone)) - logOf(goodPercent(rivals.peers[peer], alone))] : []
  )
  return Math.exp(logs.reduce((sum, log) => sum + log, 0) / logs.length)
}
