import { isTrouble } from "../model/verdict/Judgement.ts"
import { tapped } from "../observing/taps.ts"
import type { Applicant, Score } from "../runner/Gate.ts"
import type { WaitingGate } from "../runner/Plan.ts"
import type { Host, Place } from "../runner/Target.ts"
import { Meters } from "../sections/rateLimit/machines/Meters.ts"
import { RateGate } from "../sections/rateLimit/RateGate.ts"
import type { Key } from "./Key.ts"
import type { Members } from "./Members.ts"

/**
 * The place for one call of a dormant key, in a policy that has only a rate limit. While over half of the limit is
 * left, nobody waits and nothing is kept for a priority or a tenant. So all that a core would do is count the call.
 */
export class Shortcut implements Place {
  readonly host: Host
  readonly policy: Members
  readonly key: Key

  static isOpenTo({ config, state }: Key, now: number): boolean {
    if (!(state instanceof Meters) || config.observeOnly) return false
    const { costs, provider, starts } = state
    return costs === undefined && provider === undefined && 2 * (starts.available(now) - 1) > starts.capacity
  }

  constructor(policy: Members, key: Key) {
    const { config, state } = key
    const { identity, name, reporter, timer } = policy
    const gate = new CountingGate(this, (state as Meters).starts)
    const plan = { config, gate, waitingGate: gate, series: undefined, parallel: undefined, budget: undefined }
    this.host = { name, identity, plan: tapped(identity, plan), reporter, sqlAilment: undefined, timer }
    this.policy = policy
    this.key = key
  }

  release(): void {
    this.policy.release(this.key)
  }
}

class CountingGate implements WaitingGate {
  private readonly place: Shortcut
  private readonly starts: Meters["starts"]

  constructor(place: Shortcut, starts: Meters["starts"]) {
    this.place = place
    this.starts = starts
  }

  admit(_applicant: Applicant, _held: unknown, now: number): true {
    this.starts.spend(1, now)
    return true
  }

  /** Only a core can follow a key's failures, or heed its provider. */
  score(_permit: unknown, { cost }: Applicant, score: Score, now: number): void {
    const news = score.quotaNews()
    if (news === undefined && !isTrouble(score.ending)) return
    const { provider } = this.place.policy.wake(this.place.key).gate(RateGate)!.limit
    provider.hear(provider.send(cost, now - score.latency), news, now)
  }

  setIdle(): void {}
}
