// Under lasting overload the baseline (the latency without a queue) is never seen, and an average would drift up to
// the queued latency. So a probe halves the limit, round after round, until latency stops falling.
import { type QueueContext, targetLimit } from "./queueRules.ts"
import type { Round } from "./Rounds.ts"

export interface ProbeContext extends Pick<
  QueueContext,
  "baseline" | "ceiling" | "limit" | "thrashes" | "timeAllowed"
> {
  /** The probe's round before this one. Its first round is at the old limit, to have a steady one to compare with. */
  readonly previous: Round | undefined
}

type ProbeDecision =
  /** Measure another round, at `limit`. */
  | { readonly reason: "firstRound" | "latencyFell"; readonly limit: number }
  /** The probe is over, and no cut was needed. */
  | { readonly reason: "mixedWorkload"; readonly baseline: number }
  /** The probe is over. */
  | { readonly reason: "baselineFound"; readonly baseline: number; readonly capacity: number; readonly limit: number }

/** An attempt did not queue if it was this many times faster than the mean, and within this many baselines. */
const UNQUEUED_TIMES_FASTER = 3
const UNQUEUED_WITHIN_BASELINES = 1.2
/** Latency must come under this share of the round before to count as falling. Less of a fall could be noise. */
const FALLEN_LATENCY_SHARE = 0.85
/** Below this mean, attempts already run about one at a time, and there is nothing left to halve. */
const MIN_CONCURRENCY_TO_HALVE = 1.5

/** Decides what to do after each round of a probe. */
export const judgeProbeRound = (round: Round, context: ProbeContext): ProbeDecision => {
  const { previous, thrashes, timeAllowed } = context
  const halved = Math.round(round.concurrency / 2)
  if (previous === undefined) {
    // A queue holds up every call. If quick ones still get through, the slow ones are slow by nature.
    const isMixed = context.limit === context.ceiling && hasUnqueuedAttempt(round, context.baseline)
    return isMixed ? { reason: "mixedWorkload", baseline: round.latency } : { reason: "firstRound", limit: halved }
  }
  if (didLatencyFall(previous, round) && round.concurrency >= MIN_CONCURRENCY_TO_HALVE) {
    return { reason: "latencyFell", limit: halved }
  }
  const baseline = round.latency
  // The last halving may have left the dependency partly idle, so the round before it counts too.
  const capacity = Math.max(round.throughput, previous.concurrency / Math.max(previous.latency, baseline))
  const limit = targetLimit({ usable: capacity * baseline, baseline, thrashes, timeAllowed })
  return { reason: "baselineFound", baseline, capacity, limit }
}

/** A queue leaves throughput level. It must rise by this factor to be more than noise. */
const THRASHING_GAIN = 1.25

/** Whether the dependency got more done when it was given less. */
export const showsThrashing = (from: Round, to: Round): boolean =>
  to.concurrency < from.concurrency && to.throughput > THRASHING_GAIN * from.throughput

const hasUnqueuedAttempt = (round: Round, baseline: number): boolean =>
  round.fastestLatency < Math.min(round.latency / UNQUEUED_TIMES_FASTER, UNQUEUED_WITHIN_BASELINES * baseline)

/** In a queue, latency falls in step with concurrency, and outside one not at all. The square root lies halfway. */
const didLatencyFall = (from: Round, to: Round): boolean =>
  to.latency / from.latency < Math.min(FALLEN_LATENCY_SHARE, Math.sqrt(to.concurrency / from.concurrency))
