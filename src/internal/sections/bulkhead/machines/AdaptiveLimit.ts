import type { Ending } from "../../../model/Ending.ts"
import { Misses } from "./adaptive/Misses.ts"
import { QueueLimit } from "./adaptive/QueueLimit.ts"
import { SheddingLimit } from "./adaptive/SheddingLimit.ts"

/** A shorter latency is timer noise, and one of zero would make throughput infinite. */
const MIN_LATENCY = 1
/** The share of concurrency that a cut keeps. It is deep so that the dependency's queue drains. */
const KEPT_BY_CUT = 1 / 5
/** A cancellation within this many baselines says nothing about how long an answer takes. */
const EARLY_WITHIN_BASELINES = 2
/** Until a cut shows how long callers wait, an attempt is overdue after this many baselines. */
const OVERDUE_BASELINES = 10
/** With no news, the limit doubles in the time that an attempt may take, or in this if that is longer. */
const LONGEST_DOUBLING = 1000

/**
 * A concurrency limit that stays at its ceiling until calls come to harm. Times are in milliseconds.
 *
 * - `QueueLimit` keeps the queue inside the dependency short.
 * - `Misses` tells when answers have stopped, and that limit must be cut at once.
 * - `SheddingLimit` eases off when the dependency answers "overload", if that helps.
 */
export class AdaptiveLimit {
  private readonly queue: QueueLimit
  private readonly misses = new Misses()
  private readonly shedding = new SheddingLimit()
  private lastNewsAt = 0
  private lastCutAt = -Infinity
  private pausedUntil = -Infinity
  /** How long the attempt that led to the last cut had waited. */
  private overdueAfter: number | undefined = undefined

  constructor(ceiling: number) {
    this.queue = new QueueLimit(ceiling)
  }

  get limit(): number {
    return Math.floor(Math.min(this.queue.limit, this.shedding.limit))
  }

  setCeiling(ceiling: number): void {
    this.queue.setCeiling(ceiling)
  }

  /** Calls that a circuit kept away are no sign that the trouble is over. */
  circuitMoved(now: number): void {
    this.lastNewsAt = now
  }

  /** An attempt asks for a slot while `running` are in use. Returns false if it is to be turned away regardless. */
  ask(running: number, now: number): boolean {
    if (this.queue.isLowered) this.growWithoutNews(running, now)
    if (running < this.limit) this.lastNewsAt = now
    return now >= this.pausedUntil && this.shedding.allows(now)
  }

  /** `running` counts the slots in use as the attempt ends; `timeLimit` is what it was allowed, or `Infinity`. */
  record(ending: Ending, startedAt: number, now: number, running: number, timeLimit: number, isRetry: boolean): void {
    // A refusal further in never reached the dependency.
    if (ending === "refused" || ending === "ownFault") return
    this.lastNewsAt = now
    this.shedding.record(ending === "overload", running, now)
    const { misses, queue } = this
    const latency = Math.max(MIN_LATENCY, now - startedAt)
    // An attempt from before the last cut shows the load that the cut has already dealt with.
    const isSinceCut = startedAt >= this.lastCutAt
    // A 404 is an answer too. A plain failure is neither that nor a miss: it says nothing about load.
    if (ending === "success" || ending === "ignored") {
      misses.answered(startedAt, latency, queue.usualLatency, timeLimit)
      if (isSinceCut) queue.record(latency, running, timeLimit, now)
    } else if (ending === "timeout" || (ending === "cancelled" && latency > EARLY_WITHIN_BASELINES * queue.baseline)) {
      // A request that is heavy misses each time that it is sent, so only its first attempt is evidence.
      if (isRetry || !misses.haveStopped(startedAt, latency, queue.usualLatency) || !isSinceCut) return
      this.lastCutAt = now
      this.overdueAfter = latency
      const { limit } = this
      // A limit far above the slots in use could be cut without holding anything back.
      queue.cutTo(KEPT_BY_CUT * Math.min(limit, running))
      // One slot for each of many instances can still be too many, and the only way to send less is to wait.
      if (limit === 1) this.pausedUntil = now + Math.min(latency, LONGEST_DOUBLING)
    }
  }

  /** Answers raise the limit, but none will come between two batches, or while work that never ends has every slot. */
  private growWithoutNews(running: number, now: number): void {
    const overdueAfter = this.overdueAfter ?? OVERDUE_BASELINES * this.queue.baseline
    const quietFor = now - this.lastNewsAt - (running === 0 ? 0 : overdueAfter)
    const doublings = quietFor / Math.min(overdueAfter, LONGEST_DOUBLING)
    if (doublings >= 1) this.queue.raiseBy(2 ** doublings)
  }
}
