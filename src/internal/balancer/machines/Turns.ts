import type { Member } from "./Member.ts"

/** The most endpoints that one turn steps over. It is reached only if all but the very lightest are resting. */
const MOST_VISITS = 10_000

/** Round robin by weight: each visit earns an endpoint some credit, and each turn spends one. */
export class Turns<M extends Member> {
  /** Whose turn it was last. */
  index: number
  private readonly members: ReadonlyArray<M>
  private readonly credits: Float64Array

  /** `start` is from 0 to 1. `members` may change, and then needs a `restart`, but never grows past `room`. */
  constructor(members: ReadonlyArray<M>, start: number, room = members.length) {
    this.members = members
    this.index = Math.floor(start * members.length)
    this.credits = new Float64Array(room)
  }

  next(now: number): M {
    const { credits, members } = this
    let { index } = this
    for (let visits = 0; credits[index]! < 1 && visits < MOST_VISITS; visits++) {
      index = index + 1 === members.length ? 0 : index + 1
      credits[index]! += members[index]!.relativeWeight * members[index]!.warmth(now)
    }
    credits[index] = Math.max(0, credits[index]! - 1)
    this.index = index
    return members[index]!
  }

  restart(): void {
    this.index %= Math.max(1, this.members.length)
    this.credits.fill(0)
  }
}
