import type { Latencies } from "./recoveryRules.ts"

/** An attempt that got no answer. Times are in milliseconds. */
export interface Miss {
  readonly ending: "timeout" | "cancelled"
  readonly startedAt: number
  readonly latency: number
  /** The slots in use as it ended. */
  readonly running: number
}

/** What was known before the attempt ended. */
export interface MissContext {
  readonly limit: number
  /** The dependency's latency without a queue, or `Infinity` if that is not known yet. */
  readonly baseline: number
  /** How long the last few successes took. */
  readonly successLatency: number
  readonly newestSuccessStartedAt: number
  readonly lateSinceSuccess: number
  /** The longest recent run of late attempts that ended in a quick success, and so was no queue. */
  readonly harmlessRun: number
}

type MissDecision =
  /** Cut to `limit`, and send nothing for `pause`. */
  | { readonly reason: "queue" | "outage"; readonly limit: number; readonly pause: number }
  /** No cut. "late" and "hung" count towards one. */
  | { readonly reason: "endedEarly" | "overtaken" | "late" | "hung" }

/** Late attempts with no success in between. Few, because each one took a whole time limit to show itself. */
const LATE_FOR_CUT = 3
/** With no sign of a queue, a run must also be this many times longer than one that proved harmless. */
const TIMES_HARMLESS_RUN = 5
/** Even where nine calls in ten hang, a run of this many is a one in 40,000 chance. */
const LONGEST_HARMLESS_RUN = 100
/** It is a sign of a queue if successes use this share of the time between the baseline and the time limit. */
const QUEUED_TIME_SHARE = 1 / 4
/** Milliseconds. Short enough that the end of the trouble is soon noticed. */
const LONGEST_PAUSE = 500
/** The share of concurrency that is kept in an overload. The cut is deep so that the dependency's queue drains. */
const KEPT_IN_OVERLOAD = 1 / 4
/** A cancellation within this many baselines says nothing about how long an answer takes. */
const EARLY_WITHIN_BASELINES = 2
/** An attempt was overtaken if one that started this far through it has succeeded. Near neighbours swap by chance. */
const OVERTAKEN_FROM_SHARE = 1 / 2

/** Decides whether an attempt that got no answer calls for a cut at once. */
export const judgeMiss = (miss: Miss, context: MissContext): MissDecision => {
  const { ending, latency, running, startedAt } = miss
  if (ending === "cancelled" && latency <= EARLY_WITHIN_BASELINES * context.baseline) return { reason: "endedEarly" }
  // In a queue nobody overtakes, so an attempt that much later ones have passed was slow for reasons of its own.
  if (context.newestSuccessStartedAt >= startedAt + OVERTAKEN_FROM_SHARE * latency) return { reason: "overtaken" }
  const run = context.lateSinceSuccess + 1
  const isQueue = showsQueue({ latency: context.successLatency, baseline: context.baseline, timeAllowed: latency })
  const tolerated = Math.min(LONGEST_HARMLESS_RUN, LATE_FOR_CUT + TIMES_HARMLESS_RUN * context.harmlessRun)
  if (!isQueue && run < tolerated) return { reason: "hung" }
  if (run < LATE_FOR_CUT) return { reason: "late" }
  // A limit far above the slots in use could be cut without holding anything back.
  const limit = KEPT_IN_OVERLOAD * Math.min(context.limit, running)
  // One slot for each of many instances can still be too many, and the only way to send less is to wait.
  const pause = isQueue && context.limit === 1 ? Math.min(LONGEST_PAUSE, run * latency) : 0
  return { reason: isQueue ? "queue" : "outage", limit, pause }
}

/** A queue slows the calls that succeed before it makes any time out. Calls that simply hang leave the rest quick. */
const showsQueue = ({ baseline, latency, timeAllowed }: Latencies): boolean => {
  const unqueued = baseline < timeAllowed ? baseline : 0
  return latency > unqueued + QUEUED_TIME_SHARE * (timeAllowed - unqueued)
}

/** Whether `run` late attempts in a row were only bad luck, going by the success that came next. */
export const wasRunHarmless = (run: number, success: Latencies): boolean =>
  run > 0 && run < LONGEST_HARMLESS_RUN && !showsQueue(success)
