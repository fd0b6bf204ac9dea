import type * as Context from "effect/Context"
import type * as Tracer from "effect/Tracer"
import type { Account, Holding } from "../collections/Shares.ts"
import type { Applicant, Blocked, Score } from "../runner/Gate.ts"
import type { Sent } from "./machines/Track.ts"
import type { Enclosing } from "../time/Enclosing.ts"
import type { PlatformRequest } from "../time/PlatformRequest.ts"
import type { Timer } from "../time/Timer.ts"
import type { Wait } from "../time/Wait.ts"
import type { Endpoint } from "./Endpoint.ts"

/**
 * One attempt's endpoint, and its permits from that endpoint's gates. To those gates it is an applicant that may not
 * wait, since another endpoint may have room. If none has, it waits in the balancer's one queue.
 */
export class Placement implements Applicant, Sent {
  readonly applicant: Applicant
  endpoint: Endpoint | undefined = undefined
  wait: Wait | undefined = undefined
  /** Its tenant's, in the balancer's queue. */
  account: Account | undefined = undefined
  holding: Holding | undefined = undefined
  isProbe = false
  serial = 0
  /** `NaN` until the attempt starts. */
  sentAt = NaN
  previous: Sent | undefined = undefined
  next: Sent | undefined = undefined
  private permits: Array<unknown> = NO_PERMITS

  constructor(applicant: Applicant) {
    this.applicant = applicant
  }

  get mayWait(): boolean {
    return false
  }

  get number(): number {
    return this.applicant.number
  }

  get overdraws(): boolean {
    return this.applicant.overdraws === true
  }

  get rank(): number {
    return this.applicant.rank
  }

  get cost(): number {
    return this.applicant.cost
  }

  get deadlineAt(): number {
    return this.applicant.deadlineAt
  }

  get callersContext(): Context.Context<never> {
    return this.applicant.callersContext
  }

  get enclosing(): Enclosing {
    return this.applicant.enclosing
  }

  get span(): Tracer.AnySpan | undefined {
    return this.applicant.span
  }

  get timer(): Timer {
    return this.applicant.timer
  }

  get request(): PlatformRequest | undefined {
    return this.applicant.request
  }

  /** Asks an endpoint's gates, for the first time or again after a wait. Returns the refusal, if there is one. */
  ask(endpoint: Endpoint, now: number): unknown {
    const { gates } = endpoint
    if (this.endpoint === undefined) {
      this.endpoint = endpoint
      this.isProbe = endpoint.chosenFor === "probe" || endpoint.restsFor !== undefined
      this.permits = gates.map(noPermit)
    }
    const { permits } = this
    for (let index = 0; index < gates.length; index++) {
      const answer = gates[index]!.admit(this, permits[index], now) as Blocked<unknown>
      if (answer.isBlocked) {
        // One that waits asks again and again.
        if (this.wait === undefined) endpoint.refusals++
        this.withdraw(answer.error, now)
        this.release()
        return answer.error
      }
      permits[index] = answer
    }
    return undefined
  }

  start(now: number): void {
    const { permits } = this
    const endpoint = this.endpoint!
    this.sentAt = now
    this.serial = endpoint.attempts
    endpoint.send(this)
    for (let index = 0; index < permits.length; index++) endpoint.gates[index]!.start?.(permits[index], this, now)
  }

  score(score: Score, now: number): void {
    const { permits } = this
    const { core, durations, gates } = this.endpoint!
    if (score.stage !== "closed") durations.record(score.latency, now)
    if (score.stage !== "opened") core.reporter.countAttempt(score)
    for (let index = 0; index < permits.length; index++) gates[index]!.score?.(permits[index], this, score, now)
  }

  withdraw(error: unknown, now: number): void {
    const { endpoint, permits } = this
    for (let index = 0; index < permits.length; index++) {
      if (permits[index] !== undefined) endpoint!.gates[index]!.withdraw?.(permits[index], this, error, now)
    }
  }

  release(): void {
    const { endpoint, permits } = this
    if (endpoint === undefined) return
    this.endpoint = undefined
    this.permits = NO_PERMITS
    if (!Number.isNaN(this.sentAt)) endpoint.release(this)
    for (let index = 0; index < permits.length; index++) {
      if (permits[index] !== undefined) endpoint.gates[index]!.release?.(permits[index], this)
    }
  }
}

const NO_PERMITS: Array<unknown> = []
const noPermit = (): unknown => undefined
