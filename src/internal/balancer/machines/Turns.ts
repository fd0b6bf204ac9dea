import type { Member } from "./Member.ts"

/** The most endpoints that one turn steps over. It is reached only if all but the very lightest are resting. */
const MOST_VISITS = 10_000

/** Round robin by weight: each visit earns an endpoint some credit, and each turn spends one. */
export class Turns<M extends Member> {
  /** Only this class changes it. */
  members: Array<M> = []
  /** Whose turn it was last. */
  index = 0
  private credits: Array<number> = []

  /**
   * Those that stay keep their place and their credit, or a light one would never save up for a turn. `start`, from
   * 0 to 1, keeps clients that begin together from all calling the same endpoint first.
   */
  setMembers(members: Array<M>, start: number): void {
    const saved = new Map(this.members.map((member, index) => [member, this.credits[index]!]))
    const place = start * members.length
    const last = members.indexOf(this.members[this.index]!)
    this.index = last >= 0 ? last : Math.floor(place)
    this.credits = members.map((member) => saved.get(member) ?? place % 1)
    this.members = members
  }

  add(member: M): void {
    this.members.push(member)
    this.credits.push(0)
  }

  remove(member: M): void {
    const index = this.members.indexOf(member)
    this.members.splice(index, 1)
    this.credits.splice(index, 1)
    this.index %= Math.max(1, this.members.length)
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
}
