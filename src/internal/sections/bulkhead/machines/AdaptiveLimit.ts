import type { Ending } from "../../../model/Ending.ts"
import { judgeMiss, type Miss, wasRunHarmless } from "./adaptive/missRules.ts"
import { QueueLimit } from "./adaptive/QueueLimit.ts"
import { RecoveryLimit } from "./adaptive/RecoveryLimit.ts"
import { growthWhileQuiet } from "./adaptive/recoveryRules.ts"
import { SheddingLimit } from "./adaptive/SheddingLimit.ts"

/** Milliseconds. A shorter latency is timer noise, and one of zero would make throughput infinite. */
const MIN_LATENCY = 1
/** The limit when a circuit starts its trials: low, since the dependency may only just be back. */
const HALF_OPEN_LIMIT = 2
/** How much of a slow success is remembered after each quicker one. */
const SUCCESS_LATENCY_KEPT = 0.8
/** How much of a harmless run of late attempts is remembered after each success. */
const HARMLESS_RUN_KEPT = 0.97

/**
 * A concurrency limit that stays at its ceiling until calls come to harm. It is the lowest of three limits:
 *
 * - `RecoveryLimit` is cut within a few attempts when answers stop, and climbs back as they return.
 * - `QueueLimit` takes many attempts to find how much concurrency the dependency can use.
 * - `SheddingLimit` eases off when the dependency answers "overload", if that helps.
 *
 * The classes only hold state. Every decision is a pure function, in one of the `adaptive/*Rules.ts` files, that
 * returns a change and its reason. Times are in milliseconds.
 */
export class AdaptiveLimit {
  private readonly recovery: RecoveryLimit
  private readonly queue: QueueLimit
  private readonly shedding = new SheddingLimit()
  private lastBusyAt = 0
  private lastCutAt = -Infinity
  private newestSuccessStartedAt = -Infinity
  private lateSinceSuccess = 0
  private harmlessRun = 0
  private pausedUntil = -Infinity
  /** Whether the last cut was for a queue, which would be back if the limit climbed too fast. */
  private wasQueue = false
  private successLatency = 0
  /** A time limit that the policy was not told of: how long callers were last seen to wait before they gave up. */
  private callersGiveUpAfter = Infinity

  constructor(ceiling: number) {
    this.recovery = new RecoveryLimit(ceiling)
    this.queue = new QueueLimit(ceiling)
  }

  get limit(): number {
    return Math.floor(Math.min(this.recovery.limit, this.queue.limit, this.shedding.limit))
  }

  setCeiling(ceiling: number): void {
    this.recovery.setCeiling(ceiling)
    this.queue.setCeiling(ceiling)
  }

  circuitMoved(to: "Closed" | "Open" | "HalfOpen", now: number): void {
    this.lastBusyAt = now
    if (to === "Open") this.cutTo(1, now)
    if (to === "HalfOpen") this.recovery.restartAt(HALF_OPEN_LIMIT)
  }

  /** An attempt asks for a slot while `running` are in use. Returns false if it is to be turned away regardless. */
  ask(running: number, now: number): boolean {
    const growth = running === 0 ? growthWhileQuiet(now - this.lastBusyAt) : 1
    if (growth > 1) {
      this.recovery.raiseBy(growth)
      this.queue.raiseBy(growth)
    }
    this.lastBusyAt = now
    return now >= this.pausedUntil && this.shedding.allows(now)
  }

  /** `running` counts the slots in use as the attempt ends; `timeLimit` is what it was allowed, or `Infinity`. */
  record(ending: Ending, startedAt: number, now: number, running: number, timeLimit: number): void {
    // A refusal further in never reached the dependency.
    if (ending === "refused" || ending === "ownFault") return
    this.lastBusyAt = now
    if (ending === "overload") return this.shedding.record("refused", { others: running - 1, startedAt }, now)
    const latency = Math.max(MIN_LATENCY, now - startedAt)
    // An ignored result, such as a 404, is still an answer.
    const isSuccess = ending === "success" || ending === "ignored"
    if (ending === "timeout" || ending === "cancelled") {
      const isLatencyUseful = this.recordMiss({ ending, startedAt, latency, running }, now)
      if (!isLatencyUseful) return
    } else {
      this.shedding.record("accepted", { others: running - 1, startedAt }, now)
      // A plain failure says nothing about load, however many there are.
      if (!isSuccess) return
      this.recordSuccess(startedAt, latency, timeLimit)
    }
    // An attempt from before the last cut shows the load that the cut has already dealt with.
    if (startedAt < this.lastCutAt) return

    const timeAllowed = Math.min(timeLimit, this.callersGiveUpAfter)
    const isAtLimit = running >= this.limit
    this.queue.record({ latency, running, isAtLimit, timeAllowed }, now)
    this.recovery.record(
      { latency, isSuccess, wasQueue: this.wasQueue, baseline: this.queue.baseline, timeAllowed },
      now
    )
  }

  private recordSuccess(startedAt: number, latency: number, timeLimit: number): void {
    const run = this.lateSinceSuccess
    const timeAllowed = Math.min(timeLimit, this.callersGiveUpAfter)
    const isHarmless = wasRunHarmless(run, { latency, baseline: this.queue.baseline, timeAllowed })
    this.harmlessRun = Math.max(HARMLESS_RUN_KEPT * this.harmlessRun, isHarmless ? run : 0)
    // Any cut that it led to was a mistake.
    if (isHarmless && !this.wasQueue) this.recovery.restartAt(Infinity)
    this.lateSinceSuccess = 0
    // A rise counts at once, and a fall only when it lasts.
    this.successLatency = Math.max(latency, SUCCESS_LATENCY_KEPT * this.successLatency)
    this.newestSuccessStartedAt = Math.max(this.newestSuccessStartedAt, startedAt)
    if (latency > this.callersGiveUpAfter) this.callersGiveUpAfter = Infinity
  }

  /** Returns whether the attempt's latency should be averaged in with those of the successes. */
  private recordMiss(miss: Miss, now: number): boolean {
    const decision = judgeMiss(miss, {
      limit: this.limit,
      baseline: this.queue.baseline,
      newestSuccessStartedAt: this.newestSuccessStartedAt,
      lateSinceSuccess: this.lateSinceSuccess,
      harmlessRun: this.harmlessRun,
      successLatency: this.successLatency
    })
    if (decision.reason === "endedEarly" || decision.reason === "overtaken") return false
    this.lateSinceSuccess++
    switch (decision.reason) {
      case "queue":
      case "outage":
        this.wasQueue = decision.reason === "queue"
        this.callersGiveUpAfter = miss.ending === "cancelled" ? miss.latency : Infinity
        // One cut is enough for all the attempts that were running when it was made.
        if (miss.startedAt < this.lastCutAt) return false
        this.cutTo(decision.limit, now)
        this.pausedUntil = now + decision.pause
        return false
      case "late":
        return true
      case "hung":
        return false
    }
  }

  private cutTo(limit: number, now: number): void {
    this.lastCutAt = now
    this.recovery.cutTo(limit, now)
    this.queue.restartAfterCut(this.recovery.limit)
  }
}
