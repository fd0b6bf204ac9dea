/** When an endpoint is clearly worse than its peers, when it is tried again, and when it is needed anyway. Times are in milliseconds. */
import type { Track } from "./Track.ts"

/** Fewer bad answers in a row than this are never enough. */
export const SHORTEST_RUN = 3
/** A run of failures must be less likely than this to have come by chance. */
const CHANCE = 1e-4
/** Even a healthy endpoint is taken to fail this often, which makes `SHORTEST_RUN` failures just enough. */
const LEAST_FAILURE_RATE = 0.04
/** A gap in failure rates that is clear with no long run. Peers that fail more than this are no better place to go. */
const CLEAR_GAP = 0.5
const CLEARLY_SLOWER = 5
/** Nobody gains from resting an endpoint that answers this soon. */
const QUICK_ENOUGH = 20

export const failsClearlyMore = (
  own: Pick<Track, "failureRate" | "failuresInARow" | "earlierFailureRate">,
  peersRate: number
): boolean => {
  if (own.failuresInARow < SHORTEST_RUN || peersRate >= CLEAR_GAP) return false
  const usualRate = Math.max(peersRate, own.earlierFailureRate, LEAST_FAILURE_RATE)
  return usualRate ** own.failuresInARow < CHANCE || own.failureRate > peersRate + CLEAR_GAP
}

export const isClearlySlower = (latency: number, peersLatency: number): boolean =>
  latency > QUICK_ENOUGH && latency > CLEARLY_SLOWER * peersLatency

const SOONEST_PROBE = 1000
const LATEST_PROBE = 30_000
/** An endpoint that still owes answers will probably swallow a probe too. */
const SOONEST_PROBE_IF_SILENT = 10_000
/** A probe that is likely to fail, with a call that cannot be repeated, waits this many times longer after each bad one. */
const RISKY_BACKOFF = 3
/** Calls between probes, which doubles with each bad probe. A probe is a real call, so they are kept a small share. */
const FEWEST_CALLS = 25
const MOST_CALLS = 400
/** With next to no traffic, time alone would make every call a probe. */
const FEWEST_CALLS_WHEN_QUIET = 10

/** What has happened since an endpoint was last chosen. */
interface Neglect {
  readonly millis: number
  /** The calls that went elsewhere, for each endpoint that may be waiting for a probe. */
  readonly calls: number
  readonly badProbes: number
  readonly isSilent: boolean
  /** Its last attempt failed, and the call that would be the probe gets only one. */
  readonly isRisky: boolean
}

export const mayBeDue = (millis: number): boolean => millis >= SOONEST_PROBE

export const isProbeDue = ({ badProbes, calls, isRisky, isSilent, millis }: Neglect): boolean => {
  if (millis >= LATEST_PROBE) return calls >= FEWEST_CALLS_WHEN_QUIET
  const soonest = Math.max(
    isSilent ? SOONEST_PROBE_IF_SILENT : 0,
    SOONEST_PROBE * (isRisky ? RISKY_BACKOFF ** badProbes : 1)
  )
  return millis >= soonest && calls >= Math.min(MOST_CALLS, FEWEST_CALLS * 2 ** badProbes)
}

const STRAINED_SHARE_OF_LIMIT = 0.25

/** Whether a queue is building that will end in timeouts. `calm` is the usual latency with no queue. */
export const isStrained = (latency: number, calm: number, timeLimit: number): boolean =>
  latency > STRAINED_SHARE_OF_LIMIT * timeLimit && latency > Math.min(2 * calm, (calm + timeLimit) / 2)

const WARM_UP = 5000
const FIRST_SHARE = 0.1

/** The part of its full share that a new or returning endpoint gets. */
export const warmth = (millis: number): number => Math.min(1, FIRST_SHARE + millis / WARM_UP)
