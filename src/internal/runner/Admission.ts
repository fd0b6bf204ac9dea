import * as Effect from "effect/Effect"
import { constUndefined } from "effect/Function"
import type * as Tracer from "effect/Tracer"
import { isRefusal } from "../../Errors.ts"
import { type Applicant, Blocked, type Gate, type Route, type Score } from "./Gate.ts"
import { timeout } from "../model/errors.ts"
import { refusedBy } from "../model/refusals.ts"
import { type Enclosing, expireOverdue, isAdmitted } from "../time/Enclosing.ts"
import type { PlatformRequest } from "../time/PlatformRequest.ts"
import { ROUNDING, type Timer } from "../time/Timer.ts"
import type { Terms } from "./Terms.ts"

const NO_GATES: ReadonlyArray<Gate> = []

/**
 * One attempt's way through the gates, and the permits that it holds. Each permit is noted in the same synchronous
 * step that takes it, so `withdraw` and `release` are right wherever an interruption lands.
 */
export class Admission implements Applicant {
  readonly mayWait: boolean
  private readonly attemptNumber: number
  protected readonly terms: Terms
  private readonly gates: ReadonlyArray<Gate>
  /** One for each gate that has been reached. */
  private readonly permits: Array<unknown>
  private stage: "asking" | "started" | "released" = "asking"

  constructor(terms: Terms, mayWait: boolean) {
    this.mayWait = mayWait
    this.attemptNumber = terms.attempts + 1
    this.terms = terms
    this.gates = isAdmitted(terms.enclosing, terms.host) ? NO_GATES : terms.host.gates
    // V8 may decide to make an array literal in its old generation, which would double the cost of a call.
    this.permits = this.gates.map(constUndefined)
    terms.request?.onGone(this.withdraw.bind(this, undefined))
  }

  get number(): number {
    return this.attemptNumber
  }

  get rank(): number {
    return this.terms.rank
  }

  get cost(): number {
    return this.terms.cost
  }

  get deadlineAt(): number {
    return this.terms.deadlineAt
  }

  get enclosing(): Enclosing {
    return this.terms.enclosing
  }

  get span(): Tracer.AnySpan | undefined {
    return this.terms.span
  }

  get timer(): Timer {
    return this.terms.host.timer
  }

  get request(): PlatformRequest | undefined {
    return this.terms.request
  }

  get route(): Route | undefined {
    return this.terms.extras?.route
  }

  /**
   * Returns nothing if the attempt is through, and must start now. After a wait, ask again: the deadline may have
   * passed or the circuit opened meanwhile. An attempt that is turned away holds nothing.
   */
  ask(now: number): Blocked<unknown> | undefined {
    const { terms } = this
    if (terms.deadlineAt - now <= ROUNDING) return this.outOfTime("deadline", terms.config.deadline)
    if (terms.timeout <= 0) return this.outOfTime("attempt", 0)
    // Expiry interrupts this fiber, unless it is a finalizer or detached, and those are then free to go on.
    if (expireOverdue(terms.enclosing, this.timer, now)) return Blocked.until(Effect.yieldNow)
    return this.askGates(now)
  }

  protected askGates(now: number): Blocked<unknown> | undefined {
    const { gates, permits } = this
    for (let index = 0; index < gates.length; index++) {
      const answer = gates[index]!.admit(this, permits[index], now) as Blocked<unknown>
      if (answer.isBlocked) {
        if (answer.wait === undefined) return this.refuse(answer, now)
        permits[index] = answer.permit
        return answer
      }
      permits[index] = answer
    }
    this.stage = "started"
    for (let index = 0; index < gates.length; index++) gates[index]!.start?.(permits[index], this, now)
    return undefined
  }

  score(score: Score, now: number): void {
    const { gates, permits } = this
    if (this.stage !== "started") return
    for (let index = 0; index < gates.length; index++) gates[index]!.score?.(permits[index], this, score, now)
  }

  /** Gives everything back. `error` is what turned the attempt away, if anything did. */
  withdraw(error: unknown): void {
    if (this.stage === "asking") this.withdrawPermits(error)
    this.release()
  }

  /** Only the first call does anything. */
  release(): void {
    if (this.stage === "released") return
    this.stage = "released"
    this.releasePermits()
  }

  /** Gives everything back, in order to ask again later. */
  protected startOver(): void {
    this.withdrawPermits(undefined)
    this.releasePermits()
    this.permits.fill(undefined)
  }

  protected refuse(answer: Blocked<unknown>, _now: number): Blocked<unknown> {
    const { error } = answer
    if (isRefusal(error)) {
      refusedBy(this.terms.host.identity, error)
      // No caller is turned away when a hedge finds no room.
      if (this.mayWait) this.terms.report({ _tag: "Refused", error })
    }
    this.withdraw(error)
    return answer
  }

  private withdrawPermits(error: unknown): void {
    const { gates, permits } = this
    const now = this.timer.now()
    for (let index = 0; index < gates.length; index++) {
      if (permits[index] !== undefined) gates[index]!.withdraw?.(permits[index], this, error, now)
    }
  }

  private releasePermits(): void {
    const { gates, permits } = this
    for (let index = 0; index < gates.length; index++) {
      if (permits[index] !== undefined) gates[index]!.release?.(permits[index], this)
    }
  }

  private outOfTime(phase: "deadline" | "attempt", limit: number): Blocked {
    const error = timeout(this.terms.host.name, phase, limit)
    if (this.mayWait) this.terms.report({ _tag: "TimedOut", error })
    this.withdraw(undefined)
    return Blocked.refuse(error)
  }
}
