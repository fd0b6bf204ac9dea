import type { Ending } from "../../model/Ending.ts"
import type { Member } from "./Member.ts"
import { isClearlySlower } from "./Norm.ts"
import { isBeyondChance } from "./restRules.ts"
import { Tier } from "./Tier.ts"
import type { Sent } from "./Track.ts"

/** An endpoint is judged against this many others at most. */
const MOST_PEERS = 8
/** Below this failure rate, an endpoint is a good place for a retry to go at once. */
const WELL = 0.25

/** What became of an attempt. A stream has two results, and its latency is the time that it took to open. */
export interface Result {
  readonly ending: Ending
  readonly stage: "whole" | "opened" | "closed"
  readonly latency: number
  readonly timeLimit: number
}

/** Which endpoints get calls, which are resting, and whose turn it is. */
export class Rotation<M extends Member> {
  /** The earliest first. */
  private tiers: ReadonlyArray<Tier<M>> = []
  private byNumber = new Map<number, Tier<M>>()
  private readonly onMove: (member: M) => void

  /** `onMove` is told when an endpoint has begun or ended a rest. */
  constructor(onMove: (member: M) => void) {
    this.onMove = onMove
  }

  /** `start` is a random number from 0 to 1. */
  setMembers(members: ReadonlyArray<M>, start: number): void {
    const groups = new Map<number, Array<M>>()
    for (const member of members.toSorted((a, b) => a.tier - b.tier)) {
      if (groups.has(member.tier)) groups.get(member.tier)!.push(member)
      else groups.set(member.tier, [member])
    }
    // A rest is only ever in favour of somebody else.
    const allRest = members.every(({ restsFor }) => restsFor !== undefined)
    if (allRest) for (const member of members) member.restsFor = undefined
    this.byNumber = new Map([...groups.keys()].map((number) => [number, this.byNumber.get(number) ?? new Tier<M>()]))
    for (const [number, tier] of this.byNumber) tier.setMembers(groups.get(number)!, start)
    this.tiers = [...this.byNumber.values()]
    if (allRest) for (const member of members) this.onMove(member)
  }

  /** The endpoint for a call's first attempt. */
  choose(now: number): M | undefined {
    const { tiers } = this
    for (let index = 0; index < tiers.length; index++) {
      const member = tiers[index]!.choose(now)
      if (member !== undefined) return member
    }
    return undefined
  }

  /** The best endpoint, among those that are active or those that are resting, that is not to be passed over. */
  chooseAnother(among: "active" | "resting", passedOver: ReadonlySet<M>, now: number): M | undefined {
    for (const tier of this.tiers) {
      const member = tier.chooseAmong(tier[among], passedOver, now)
      if (member !== undefined) return member
    }
    return undefined
  }

  /** Whether any active endpoint that has been answering well passes the test. */
  hasWell(test: (member: M) => boolean): boolean {
    return this.tiers.some(({ active }) => active.some((member) => member.failureRate < WELL && test(member)))
  }

  record(member: M, attempt: Sent, result: Result, now: number): void {
    const { ending, stage } = result
    if (ending === "refused" || ending === "ownFault") return
    const tier = this.byNumber.get(member.tier)
    if (member.isRemoved || tier === undefined) return
    const hasFailed = ending !== "success" && ending !== "ignored" && ending !== "cancelled"
    if (stage !== "closed") this.time(member, tier, attempt, result, now)
    // A stream is judged by how it ends. It may never end, though, so a probe is judged by how it opens.
    if (stage === "opened" && !attempt.isProbe) return
    if (hasFailed) member.failed(attempt)
    else if (ending !== "cancelled") member.didNotFail(ending === "ignored")
    const isBad = hasFailed || member.slowInARow > 0
    // Other calls reach a resting endpoint only when its peers are in trouble too, so they do not put off its probes.
    if (isBad && (attempt.chosenFor === "probe" || attempt.chosenFor === "followUp")) member.badProbes++
    if (member.restsFor === undefined) {
      if (isBad) this.restIfWorse(member, tier, now)
    } else if (attempt.isProbe && !isBad && ending !== "cancelled") this.bringBack(member, now)
  }

  private time(member: M, { norm }: Tier<M>, attempt: Sent, { ending, latency, timeLimit }: Result, now: number): void {
    if (ending === "success") {
      member.slowInARow = norm.typical > 0 && isClearlySlower(latency, norm.typical) ? member.slowInARow + 1 : 0
      norm.record(latency, timeLimit, now)
      member.answered(attempt, latency, member.slowInARow === 1 && !attempt.isProbe)
    } else if (ending === "ignored") {
      // A quick 404 is not speed.
      member.answered(attempt, Math.max(latency, norm.typical), false)
    } else member.gaveNoAnswer(attempt, latency, norm.typical)
    const isThirdInARow = member.isQueueing && member.failuresInARow >= 2
    if (ending === "timeout" && isThirdInARow) norm.overflowed(timeLimit, now)
    if (ending === "overload" || norm.isStrained(latency, timeLimit)) member.strainedInARow++
    else if (ending === "success" || ending === "ignored") member.strainedInARow = 0
  }

  private restIfWorse(member: M, tier: Tier<M>, now: number): void {
    const { earlierFailureRate, failuresInARow, latency, slowInARow } = member
    const [mayFail, mayBeSlow] = [isBeyondChance(failuresInARow, earlierFailureRate), isBeyondChance(slowInARow, 0)]
    if (!mayFail && !mayBeSlow) return
    const peersIn = ({ active }: Tier<M>): Array<M> => active.slice(0, MOST_PEERS).filter((peer) => peer !== member)
    const equals = peersIn(tier)
    // The last of a tier gives way to another tier if it fails, but not for being slower.
    const peers = equals.length > 0 ? equals : this.tiers.map(peersIn).find(({ length }) => length > 0)
    if (peers === undefined) return
    // A peer that answers 401 where this one used to succeed is no better place to go.
    const peersRate = mean(peers.map((peer) => peer.failureRate + Math.max(0, peer.ignoredRate - member.ignoredRate)))
    const peersLatency = mean(equals.map((peer) => peer.expectedLatency(tier.norm.typical, now)))
    if (mayFail && isBeyondChance(failuresInARow, peersRate)) member.restsFor = "failures"
    else if (mayBeSlow && isClearlySlower(latency, peersLatency)) member.restsFor = "slowness"
    else return
    tier.move(member, now)
    this.onMove(member)
  }

  private bringBack(member: M, now: number): void {
    member.restsFor = undefined
    member.warmingSince = now
    member.badProbes = 0
    // Its share is small at first, so it can start with a clean record. Three more failures will rest it again.
    if (member.failuresInARow === 0) member.failureRate = 0
    this.byNumber.get(member.tier)!.move(member, now)
    this.onMove(member)
  }
}

const mean = (values: ReadonlyArray<number>): number => values.reduce((sum, value) => sum + value, 0) / values.length
