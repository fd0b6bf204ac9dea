import type { Refusal } from "../../Errors.ts"
import type { Account, Holding } from "../collections/Shares.ts"
import type { Applicant, Blocked, Score } from "../runner/Gate.ts"
import type { Wait } from "../time/Wait.ts"
import type { Endpoint } from "./Endpoint.ts"
import type { Reason, Sent } from "./machines/Track.ts"
import type { Trail } from "./Trail.ts"

/** One attempt's endpoint, and its permit from that endpoint's gates. */
export class Placement implements Sent {
  readonly applicant: Applicant
  endpoint: Endpoint | undefined = undefined
  wait: Wait | undefined = undefined
  /** Its tenant's, in the balancer's queue. */
  account: Account | undefined = undefined
  holding: Holding | undefined = undefined
  chosenFor: Reason = "merit"
  isProbe = false
  serial = 0
  /** `NaN` until the attempt starts. */
  sentAt = NaN
  previous: Sent | undefined = undefined
  next: Sent | undefined = undefined
  private permit: unknown = undefined

  constructor(applicant: Applicant) {
    this.applicant = applicant
  }

  get trail(): Trail {
    return this.applicant.route as Trail
  }

  /** Asks an endpoint's gates, for the first time or again after a wait. Returns the refusal, if there is one. */
  ask(endpoint: Endpoint, now: number): Refusal | undefined {
    if (this.endpoint === undefined) {
      this.endpoint = endpoint
      this.chosenFor = endpoint.chosenFor
      this.isProbe = endpoint.chosenFor === "probe" || endpoint.restsFor !== undefined
    }
    const answer = endpoint.gate?.admit(this.applicant, this.permit, now) as Blocked<unknown> | undefined
    this.permit = answer?.isBlocked ? (answer.permit ?? this.permit) : answer
    if (!answer?.isBlocked) return undefined
    // One that waits asks again and again.
    if (this.wait === undefined) endpoint.refusals++
    this.withdraw(answer.error, now)
    this.release()
    return answer.error as Refusal
  }

  start(now: number): void {
    const endpoint = this.endpoint!
    this.sentAt = now
    this.serial = endpoint.attempts
    endpoint.send(this)
    endpoint.gate?.start?.(this.permit, this.applicant, now)
  }

  score(score: Score, now: number): void {
    const { core, durations, gate } = this.endpoint!
    if (score.stage !== "closed") durations.record(score.latency, now)
    // While a balancer only observes, no attempt really times out.
    const isImagined = score.ending === "timeout" && core.config.observeOnly
    if (score.stage !== "opened" && !isImagined) core.reporter.countAttempt(score)
    gate?.score?.(this.permit, this.applicant, score, now)
  }

  withdraw(error: unknown, now: number): void {
    if (this.permit !== undefined) this.endpoint!.gate!.withdraw?.(this.permit, this.applicant, error, now)
  }

  release(): void {
    const { endpoint, permit } = this
    if (endpoint === undefined) return
    this.endpoint = this.permit = undefined
    if (!Number.isNaN(this.sentAt)) endpoint.release(this)
    if (permit !== undefined) endpoint.gate!.release?.(permit, this.applicant)
  }
}
