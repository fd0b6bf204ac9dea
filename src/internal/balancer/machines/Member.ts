import { type Reason, Track } from "./Track.ts"

/** A new or returning endpoint starts with this part of its share, and gains a whole share in `WARM_UP` milliseconds. */
const FIRST_SHARE = 0.1
const WARM_UP = 5000
const STRAINED_FOR_QUEUE = 3

/** An endpoint's place in the rotation. Times are in milliseconds. */
export class Member extends Track {
  tier = 1
  weight = 1
  /** `weight` over the average of its tier. */
  relativeWeight = 1
  restsFor: "failures" | "slowness" | undefined = undefined
  /** When it joined or came back, if it is still being brought in. */
  warmingSince = -Infinity
  slowInARow = 0
  /** Attempts in a row that were told of an overload, or took so long that a queue must be building. */
  strainedInARow = 0
  /** Probes and follow-ups that went badly since it was last as good as its rivals, or came back. */
  badProbes = 0
  /** The time, and its tier's count of calls, when it was last chosen or began to rest. */
  chosenAt = 0
  chosenAtCall = 0
  chosenFor: Reason = "merit"
  isRemoved = false

  get isActive(): boolean {
    return !this.isRemoved && this.restsFor === undefined
  }

  get isQueueing(): boolean {
    return this.strainedInARow >= STRAINED_FOR_QUEUE
  }

  /** Follow-ups go one at a time, so an endpoint that is still sick spoils only one call before they stop. */
  get isDueFollowUp(): boolean {
    return this.inFlight === 0 && this.slowInARow === 0 && this.isOutdated
  }

  warmth(now: number): number {
    return Math.min(1, FIRST_SHARE + (now - this.warmingSince) / WARM_UP)
  }
}
