import type { Member, Reason } from "./Member.ts"
import { isClearlySlower, isProbeDue, isStrained, mayBeDue } from "./restRules.ts"
import { Turns } from "./Turns.ts"

/** How many others the endpoint whose turn it is gets compared with. More would cost time, and gain little. */
const RIVALS = 2
/** A rival takes the call only if it is this much better, so equal endpoints take turns. */
const MARGIN = 1.25
/** The failure rate of an endpoint that is not worth a call. */
const HOPELESS = 0.9
/** How far one answer moves `typical`. */
const TYPICAL_WEIGHT = 0.05
/** One slow endpoint must not drag up the figure that it is compared with. */
const MOST_OVER_TYPICAL = 2
/** `typical` means little before this many answers. */
const FEWEST_ANSWERS = 20
const CALM_DOUBLES_IN = 300_000

/** Endpoints that share calls as equals. Choosing one takes the same time however many there are. */
export class Tier<M extends Member> {
  readonly active: Array<M>
  readonly resting: Array<M>
  /** The calls that have come to this tier. */
  calls = 0
  /** The latency of its usual answer, or 0 before the first. */
  typical = 0
  private answers = 0
  private lowest = Infinity
  private lowestAt = 0
  private readonly turns: Turns<M>
  private readonly everyone: Turns<M>

  /** `start`, from 0 to 1, keeps clients that begin together from all calling the same endpoint first. */
  constructor(members: ReadonlyArray<M>, start: number, earlier: Tier<M> | undefined) {
    const meanWeight = members.reduce((sum, { weight }) => sum + weight, 0) / members.length
    for (const member of members) member.relativeWeight = member.weight / meanWeight
    this.active = members.filter(({ restsFor }) => restsFor === undefined)
    this.resting = members.filter(({ restsFor }) => restsFor !== undefined)
    this.turns = new Turns(this.active, start, members.length)
    this.everyone = new Turns(members, start)
    if (earlier === undefined) return
    const { answers, calls, lowest, lowestAt, typical } = earlier
    Object.assign(this, { answers, calls, lowest, lowestAt, typical })
  }

  /** The endpoint for a first attempt, or nothing if all are resting and none is due a probe. */
  choose(mayRepeat: boolean, now: number): M | undefined {
    const { active, resting } = this
    const calls = ++this.calls
    if (resting.length > 0) {
      const rested = resting[calls % resting.length]!
      if (this.isDue(rested, resting.length, mayRepeat, now)) return this.chosen(rested, "probe", now)
    }
    if (active.length === 0) return undefined
    const next = this.turns.next(now)
    const others = active.length - 1
    let best = next
    let lowest = next.cost(next.relativeWeight, this.typical, now) / MARGIN
    for (let rival = 0; rival < RIVALS && rival < others; rival++) {
      const member = active[(this.turns.index + 1 + ((calls + rival) % others)) % active.length]!
      const cost = this.costOf(member, now)
      if (cost >= lowest) continue
      best = member
      lowest = cost
    }
    // An endpoint that always loses would otherwise keep its bad record for ever.
    const isProbe = best !== next && this.isDue(next, others, mayRepeat, now)
    if (isProbe) return this.chosen(next, "probe", now)
    return this.relieve(best, now) ?? this.chosen(best, "merit", now)
  }

  /**
   * If even the best endpoint has too much to do, sparing the sick ones would bring it down as well. The call then goes
   * to whichever of them all is next, so that none gets more than round robin would give it.
   */
  private relieve(best: M, now: number): M | undefined {
    const { isQueueing } = best
    if (!isQueueing && best.callsToPassOn === 0) return undefined
    // By full weight, as if every endpoint had long since warmed up.
    const member = this.everyone.next(Infinity)
    if (member === best) return undefined
    if (isQueueing) return this.chosen(member, "relief", now)
    best.callsToPassOn--
    // One that sheds what it cannot take is in no danger, so it is relieved only by one that may answer.
    return member.failureRate < HOPELESS ? this.chosen(member, "merit", now) : undefined
  }

  /** The lowest that `typical` has been. It drifts up, so that a lasting change becomes the norm. */
  private calm(now: number): number {
    return this.lowest * (1 + (now - this.lowestAt) / CALM_DOUBLES_IN)
  }

  /** The best of the next few in `members` that are not to be passed over. */
  chooseAmong(members: ReadonlyArray<M>, passedOver: ReadonlySet<M>, now: number): M | undefined {
    const from = this.calls + passedOver.size * (RIVALS + 1)
    let best: M | undefined
    for (let step = 0, seen = 0; step < members.length && seen <= RIVALS; step++) {
      const member = members[(from + step) % members.length]!
      if (passedOver.has(member)) continue
      seen++
      if (best === undefined || this.costOf(member, now) < this.costOf(best, now)) best = member
    }
    return best && this.chosen(best, "merit", now)
  }

  /** Notes a good answer's latency, and says whether it was far slower than usual. */
  isSlow(latency: number, now: number): boolean {
    const { typical } = this
    const sample = Math.min(latency, MOST_OVER_TYPICAL * typical + 1)
    this.typical = typical === 0 ? latency : typical + (sample - typical) * TYPICAL_WEIGHT
    if (++this.answers >= FEWEST_ANSWERS && this.typical < this.calm(now)) {
      this.lowest = Math.max(this.typical, 1)
      this.lowestAt = now
    }
    return isClearlySlower(latency, this.typical)
  }

  isStrained(latency: number, timeLimit: number, now: number): boolean {
    return isStrained(latency, this.calm(now), timeLimit)
  }

  /** Call this when `member.restsFor` has been set or cleared. */
  move(member: M, now: number): void {
    const [from, to] = member.restsFor === undefined ? [this.resting, this.active] : [this.active, this.resting]
    from.splice(from.indexOf(member), 1)
    to.push(member)
    this.turns.restart()
    this.chosen(member, "merit", now)
  }

  private costOf(member: M, now: number): number {
    return member.cost(member.relativeWeight, this.typical, now) / member.warmth(now)
  }

  private isDue(member: M, waiting: number, mayRepeat: boolean, now: number): boolean {
    const millis = now - member.chosenAt
    if (!mayBeDue(millis)) return false
    const { badProbes, chosenAtCall, failuresInARow, isSilent } = member
    const calls = (this.calls - chosenAtCall) / waiting
    return isProbeDue({ millis, calls, badProbes, isSilent, isRisky: failuresInARow > 0 && !mayRepeat })
  }

  private chosen(member: M, reason: Reason, now: number): M {
    member.chosenAt = now
    member.chosenAtCall = this.calls
    member.chosenFor = reason
    return member
  }
}
