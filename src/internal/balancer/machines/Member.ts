import { Track } from "./Track.ts"

/** A new or returning endpoint starts with this part of its share, and gains a whole share in `WARM_UP` milliseconds. */
const FIRST_SHARE = 0.1
const WARM_UP = 5000
const STRAINED_FOR_QUEUE = 3

/** A `"probe"` is to see how an endpoint is. A `"relief"` is to keep the best one from collapsing. */
export type Reason = "merit" | "probe" | "relief"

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

  warmth(now: number): number {
    return Math.min(1, FIRST_SHARE + (now - this.warmingSince) / WARM_UP)
  }
}
