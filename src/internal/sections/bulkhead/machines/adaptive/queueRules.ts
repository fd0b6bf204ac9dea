// By Little's law, throughput times the baseline (the latency without a queue) is the concurrency that a dependency
// can use. Whatever is sent beyond that usable concurrency only waits in its queue. Times are in milliseconds.
import type { Round } from "./Rounds.ts"

/** What was known when a round ended. */
export interface QueueContext {
  readonly limit: number
  readonly ceiling: number
  readonly baseline: number
  /** The throughput that went with the baseline. With much less, the baseline itself may have changed. */
  readonly capacity: number
  /** The time limit, or `Infinity`. */
  readonly timeAllowed: number
  /** The share of recent attempts that ended with every slot in use. */
  readonly shareAtLimit: number
  /** Rounds since the last probe, this one included, in which a lowered limit was often reached. */
  readonly roundsHeldBack: number
  /** Whether there has been a probe since the limit left the ceiling. */
  readonly hasProbed: boolean
  /** Whether a probe found that the dependency gets less done when it is given more. */
  readonly thrashes: boolean
}

type QueueDecision =
  | { readonly action: "keep"; readonly reason: "steady" | "limitSeldomReached" }
  | { readonly action: "move"; readonly reason: "queueing" | "roomToGrow"; readonly limit: number }
  | { readonly action: "probe"; readonly reason: "throughputFell" | "baselineIsOld" }

/** The limit aims above the usable concurrency, so that the dependency is never idle and a gain in capacity shows. */
const TARGET_FACTOR = 1.5
/** It counts as a queue only well above that target, so that noise does not move the limit back and forth. */
const QUEUEING_FACTOR = 2
/** Added to the target, and twice to the mark for a queue, since a factor alone leaves a small limit no room. */
const SPARE_SLOTS = 3
/** The same two marks for a dependency that thrashes, where every call beyond the usable ones costs throughput. */
const THRASHING_TARGET_FACTOR = 1.15
const THRASHING_QUEUEING_FACTOR = 1.3
/** The same two marks under a time limit, as shares of the time between the baseline and that limit. */
const TARGET_TIME_SHARE = 0.25
const QUEUEING_TIME_SHARE = 0.5
/** The least spare time that is assumed, in baselines. Else any jitter under a tight time limit would be a queue. */
const MIN_SPARE_BASELINES = 0.5
/** Lowering the limit refuses calls, so it waits until this share of attempts find it reached anyway. */
const OFTEN_AT_CEILING = 0.04
/** A limit that has been lowered already has shown that there is trouble, so less evidence will do. */
const OFTEN_AT_LOWERED_LIMIT = 0.005
/** A queue alone leaves throughput at capacity. Below this share of it, the work itself may have become slower. */
const FALLEN_THROUGHPUT_SHARE = 0.75
/** A lowered limit could rest on a wrong baseline for ever. A probe costs a few rounds, so this keeps the cost low. */
const ROUNDS_BETWEEN_PROBES = 200
/** The first comes early, because only a probe tells thrashing from a queue. */
const ROUNDS_BEFORE_FIRST_PROBE = 3
/** Under a time limit of fewer baselines, the queue is already kept about as short as thrashing would need. */
const ROOMY_BASELINES = 3
/** A limit is idle once it has not been reached for this long, or for this many latencies if that is longer. */
const IDLE_AFTER = 500
const IDLE_AFTER_LATENCIES = 4
/** The share of the concurrency that an idle limit gains in a round, so that it grows in step with the traffic. */
const IDLE_GROWTH_SHARE = 1 / 4

/** Decides what to do after a round, while the limit is in use. */
export const judgeRound = (round: Round, context: QueueContext): QueueDecision => {
  const { baseline, thrashes, timeAllowed } = context
  const usable = round.throughput * baseline
  const isLowered = context.limit < context.ceiling
  const hasQueue = isQueueing(round, context)
  if (isOftenReached(context)) {
    if (hasQueue && round.throughput < FALLEN_THROUGHPUT_SHARE * context.capacity) {
      return { action: "probe", reason: "throughputFell" }
    }
    const probesEarly = !context.hasProbed && timeAllowed > ROOMY_BASELINES * baseline
    if (isLowered && context.roundsHeldBack >= (probesEarly ? ROUNDS_BEFORE_FIRST_PROBE : ROUNDS_BETWEEN_PROBES)) {
      return { action: "probe", reason: "baselineIsOld" }
    }
    if (hasQueue)
      return { action: "move", reason: "queueing", limit: targetLimit({ usable, baseline, thrashes, timeAllowed }) }
  }
  if (hasQueue) return { action: "keep", reason: "limitSeldomReached" }
  // Going by the peak leaves room for traffic that comes in bursts.
  const usableAtPeak = (usable * round.peakConcurrency) / round.concurrency
  const limit = targetLimit({ usable: usableAtPeak, baseline, thrashes, timeAllowed })
  if (isLowered && limit > context.limit) return { action: "move", reason: "roomToGrow", limit }
  return { action: "keep", reason: "steady" }
}

/** Whether the limit is in nobody's way, given how long ago it was last reached. */
export const isIdle = (round: Round, sinceReached: number): boolean =>
  sinceReached > Math.max(IDLE_AFTER, IDLE_AFTER_LATENCIES * round.latency)

/** An idle limit goes back towards the ceiling, unless a queue is building. */
export const judgeIdleRound = (
  round: Round,
  { baseline, ceiling, limit }: Pick<QueueContext, "baseline" | "ceiling" | "limit">
): { readonly reason: "queueBuilding" | "noQueue"; readonly limit: number } =>
  round.concurrency > round.throughput * baseline + SPARE_SLOTS
    ? { reason: "queueBuilding", limit }
    : { reason: "noQueue", limit: Math.min(ceiling, limit + IDLE_GROWTH_SHARE * round.concurrency + 1) }

export const isOftenReached = (context: Pick<QueueContext, "ceiling" | "limit" | "shareAtLimit">): boolean =>
  context.shareAtLimit > (context.limit < context.ceiling ? OFTEN_AT_LOWERED_LIMIT : OFTEN_AT_CEILING)

/** The limit that keeps the dependency busy, with a queue that is short and fits well inside the time allowed. */
export const targetLimit = (options: {
  readonly usable: number
  readonly baseline: number
  readonly thrashes: boolean
  readonly timeAllowed: number
}): number => {
  const { baseline, thrashes, timeAllowed, usable } = options
  const withShortQueue = thrashes ? usable * THRASHING_TARGET_FACTOR : usable * TARGET_FACTOR + SPARE_SLOTS
  const spareBaselines = Math.max(0, timeAllowed / baseline - 1)
  const withinTime = usable * (1 + TARGET_TIME_SHARE * spareBaselines)
  return Math.ceil(Math.min(withShortQueue, withinTime))
}

const isQueueing = (round: Round, { baseline, thrashes, timeAllowed }: QueueContext): boolean => {
  const usable = round.throughput * baseline
  const spareTime = Math.max(timeAllowed - baseline, MIN_SPARE_BASELINES * baseline)
  return (
    round.concurrency > (thrashes ? usable * THRASHING_QUEUEING_FACTOR : usable * QUEUEING_FACTOR + 2 * SPARE_SLOTS) ||
    round.latency > baseline + QUEUEING_TIME_SHARE * spareTime
  )
}
