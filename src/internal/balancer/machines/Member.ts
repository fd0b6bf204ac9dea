import { SHORTEST_RUN, warmth } from "./restRules.ts"
import { Track } from "./Track.ts"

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
  /** It has said that it is overloaded, and this many more calls are to go in plain turn instead of to it. */
  callsToPassOn = 0
  slowInARow = 0
  /** Attempts in a row that took so long that a queue must be building. */
  strainedInARow = 0
  badProbes = 0
  /** The time, and its tier's count of calls, when it was last chosen or began to rest. */
  chosenAt = 0
  chosenAtCall = 0
  chosenFor: Reason = "merit"
  isRemoved = false

  get isQueueing(): boolean {
    return this.strainedInARow >= SHORTEST_RUN
  }

  warmth(now: number): number {
    return this.warmingSince === -Infinity ? 1 : warmth(now - this.warmingSince)
  }
}
