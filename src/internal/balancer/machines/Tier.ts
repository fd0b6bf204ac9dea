import type { Member } from "./Member.ts"
import { Norm } from "./Norm.ts"
import { isProbeDue } from "./restRules.ts"
import type { Reason } from "./Track.ts"
import { Turns } from "./Turns.ts"

/** How many others the endpoint whose turn it is gets compared with. More would cost time, and gain little. */
const RIVALS = 2
/** A rival takes the call only if it is this much better, so equal endpoints take turns. */
const MARGIN = 1.25

/** Endpoints that share calls as equals. Choosing one takes the same time however many there are. */
export class Tier<M extends Member> {
  readonly norm = new Norm()
  resting: Array<M> = []
  /** The calls that have come to this tier. */
  calls = 0
  private readonly turns = new Turns<M>()
  private readonly everyone = new Turns<M>()

  get active(): ReadonlyArray<M> {
    return this.turns.members
  }

  /** `start` is a random number from 0 to 1. */
  setMembers(members: Array<M>, start: number): void {
    const meanWeight = members.reduce((sum, { weight }) => sum + weight, 0) / members.length
    for (const member of members) {
      member.relativeWeight = member.weight / meanWeight
      // Each tier counts its own calls, and this may have come from a busier one.
      member.chosenAtCall = Math.min(member.chosenAtCall, this.calls)
    }
    const active = members.filter(({ restsFor }) => restsFor === undefined)
    this.resting = members.filter(({ restsFor }) => restsFor !== undefined)
    this.turns.setMembers(active, start)
    this.everyone.setMembers(members, start)
  }

  /** The endpoint for a first attempt, or nothing if all are resting and none is due a probe. */
  choose(now: number): M | undefined {
    const { active, resting } = this
    const calls = ++this.calls
    if (resting.length > 0) {
      const rested = resting[calls % resting.length]!
      if (this.isDue(rested, resting.length, now)) return this.chosen(rested, "probe", now)
    }
    if (active.length === 0) return undefined
    const next = this.turns.next(now)
    const others = active.length - 1
    const own = next.cost(next.relativeWeight, this.norm.typical, now)
    let best = next
    let lowest = own
    for (let rival = 0; rival < RIVALS && rival < others; rival++) {
      const member = active[(this.turns.index + 1 + ((calls + rival) % others)) % active.length]!
      const cost = this.costOf(member, now)
      if (cost >= lowest) continue
      best = member
      lowest = cost
    }
    if (best === next) next.badProbes = 0
    else if (own <= lowest * MARGIN) best = next
    // After trouble that all shared, the first to get calls clears its record with them, and the others need calls too.
    else if (next.isDueFollowUp && !best.isQueueing) return this.chosen(next, "followUp", now)
    // An endpoint that always loses would otherwise keep its bad record for ever.
    else if (this.isDue(next, others, now)) return this.chosen(next, "probe", now)
    // If even the best has too much to do, sparing the sick ones would bring it down as well. The call then goes to
    // whichever of them all is next, as if each had long since warmed up, so that none gets more than round robin gives.
    const inTurn = best.isQueueing ? this.everyone.next(Infinity) : best
    return this.chosen(inTurn, inTurn === best ? "merit" : "relief", now)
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

  /** Call this when `member.restsFor` has been set or cleared. */
  move(member: M, now: number): void {
    if (member.restsFor === undefined) {
      this.resting.splice(this.resting.indexOf(member), 1)
      this.turns.add(member)
    } else {
      this.turns.remove(member)
      this.resting.push(member)
    }
    this.chosen(member, "merit", now)
  }

  private costOf(member: M, now: number): number {
    return member.cost(member.relativeWeight, this.norm.typical, now) / member.warmth(now)
  }

  /** `waiting` counts the endpoints that may be waiting for a probe. */
  private isDue(member: M, waiting: number, now: number): boolean {
    return isProbeDue(member, now - member.chosenAt, (this.calls - member.chosenAtCall) / waiting)
  }

  private chosen(member: M, reason: Reason, now: number): M {
    member.chosenAt = now
    member.chosenAtCall = this.calls
    member.chosenFor = reason
    return member
  }
}
