import type * as Fiber from "effect/Fiber"
import { describeError } from "../model/errorTag.ts"
import type { Score } from "../runner/Gate.ts"
import { type Enclosing, enclosingOf, workAround } from "../time/Enclosing.ts"
import type { Symptom } from "./Symptoms.ts"

/** A caller who leaves sooner, and before any time limit, has most likely lost interest. In milliseconds. */
const LONG_WAIT = 1000
/** A call that is dropped sooner has most likely lost a race. */
const SHORTEST_WAIT = 100
/** When this many callers in a row get no answer, less is needed to show that there was none to be had. */
const LONG_RUN = 20
/** With no time limit, only silence shows a hang. It must last for this many milliseconds, and this many usual latencies. */
const LONG_SILENCE = 60_000
const SILENT_LATENCIES = 10
/** The weight of each answer in the usual latency. */
const WEIGHT = 1 / 32

/**
 * Says what an attempt that did not fail may be a symptom of. None of this reaches the breaker: a caller in a hurry, or one
 * with a bad token, must not be able to open a circuit.
 */
export class Diagnosis {
  private usualLatency = 0
  private unansweredInARow = 0
  /** When the first attempt began since the last one ended. */
  private silentSince = Infinity

  /** An attempt begins. Returns whether those before it seem to hang, since none has ended for a long time. */
  beginsInSilence(now: number): boolean {
    if (now < this.silentSince) this.silentSince = now
    const silence = now - this.silentSince
    return silence >= LONG_SILENCE && silence >= SILENT_LATENCIES * this.usualLatency
  }

  endSilence(): void {
    this.silentSince = Infinity
  }

  /** `isLocal` is for work of this process's own, whose errors are not a dependency's answers. */
  of(attempt: Score, isLocal: boolean): Symptom | undefined {
    const { ending, status } = attempt.judgement
    if (ending === "cancelled") return this.wasCutOff(attempt) ? "callsCutOff" : undefined
    if (ending !== "success" && ending !== "ignored") return undefined
    if (attempt.silence !== undefined && isOutOfTime(attempt.enclosing, attempt.silence)) return "callsCutOff"
    this.usualLatency += (attempt.latency - this.usualLatency) * (this.usualLatency === 0 ? 1 : WEIGHT)
    this.unansweredInARow = 0
    if (ending === "success" || isLocal) return undefined
    return status === 401 || status === 403 ? "callsUnauthorized" : "callsRejected"
  }

  /** Whether the caller gave up, though it waited for as long as answers take. */
  private wasCutOff({ enclosing, latency, stage, timeLimit }: Score): boolean {
    if (stage !== "whole") return false
    if (latency >= Math.min(LONG_WAIT, timeLimit / 2) || isOutOfTime(enclosing, latency)) {
      return ++this.unansweredInARow >= LONG_RUN || latency > this.usualLatency
    }
    // It may have had a timer of its own, such as `AbortSignal.timeout`, which looks just like a loss of interest.
    return latency >= Math.max(SHORTEST_WAIT, 2 * this.usualLatency) && ++this.unansweredInARow >= LONG_RUN
  }
}

/** For a call that was left before its turn came. Only a time limit shows that it was still wanted: a job may have been stopped. */
export const waitedInVain = (caller: Fiber.Fiber<unknown, unknown> | undefined): boolean =>
  caller !== undefined && isOutOfTime(enclosingOf(caller), SHORTEST_WAIT)

/** A caller's own timer can ring, and its connection close, a little before the deadline that it sent. */
const isOutOfTime = (enclosing: Enclosing, waited: number): boolean =>
  workAround(enclosing).some(({ expiresAt, timer }) => expiresAt - timer.now() <= waited / 2)

/** Names the answer behind a symptom. An attempt that was cut off has none. */
export const causeIn = ({ answer, judgement: { ending, status } }: Score): string | undefined =>
  ending === "cancelled"
    ? undefined
    : (describeError(answer) ?? (status === undefined ? undefined : `status ${status}`))
