import type { Timeout } from "../../Errors.ts"
import { timeout } from "../model/errors.ts"
import type { StreamAttempt } from "./StreamAttempt.ts"

/** The limits of a stream that has started, in milliseconds. */
export interface Limits {
  /** For each silence. If it is not set, the start's limit applies. */
  readonly idle?: number | undefined
  readonly total: number
  readonly endsAt: number
  /** Whether `endsAt` is put off by the time that the source is not being waited for. */
  readonly excusesConsumer?: boolean
}

/** How long an open stream's source may still be waited for, and whose fault it is when that runs out. */
export class Patience {
  /** A limit has run out, but mostly through a stall of this process or a slow consumer. */
  isOwnFault = false
  readonly idle: number
  private readonly attempt: StreamAttempt
  private readonly limits: Limits
  /** All the time that the source has taken, as opposed to the consumer. */
  private sourceTime: number
  private silence = 0
  private allowed = 0
  private began: number | undefined = undefined
  private stalledBefore = 0

  constructor(attempt: StreamAttempt, limits: Limits) {
    this.attempt = attempt
    this.limits = limits
    this.idle = limits.idle ?? attempt.timeLimit
    this.sourceTime = attempt.latency
  }

  /** A wait for the source begins. Gives how long it may last. */
  begin(now: number): number {
    const { attempt, limits } = this
    const counted = limits.excusesConsumer ? attempt.startedAt + this.sourceTime : now
    this.began = now
    this.stalledBefore = attempt.stalledSoFar()
    return (this.allowed = Math.min(this.idle - this.silence, limits.endsAt - counted))
  }

  /** Something has come. Padding does not end a silence. */
  end(now: number, isContent: boolean): void {
    const waited = now - (this.began ?? now)
    this.began = undefined
    this.sourceTime += waited
    this.silence = isContent ? 0 : this.silence + waited
  }

  /** The wait has lasted as long as it may. */
  expire(): Timeout {
    const { allowed, attempt, idle, silence } = this
    const { total } = this.limits
    const { name } = attempt.call.host
    const waited = Math.max(0, allowed) - (attempt.stalledSoFar() - this.stalledBefore)
    const isIdle = allowed === idle - silence
    this.isOwnFault = isIdle ? silence + waited < idle / 2 : this.sourceTime + waited < total / 2
    // The attempt reports a read's timeout itself, when it is judged.
    if (isIdle) return timeout(name, "read", idle)
    const error = timeout(name, "deadline", total)
    attempt.call.report({ _tag: "TimedOut", error })
    return error
  }
}
