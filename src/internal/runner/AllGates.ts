import { constUndefined } from "effect/Function"
import type { Applicant, Blocked, Gate, Score } from "./Gate.ts"

/** One for each gate that the attempt has reached. */
type Permits = Array<unknown>

/** Several gates as one, which an attempt passes in their order. */
export const allGates = (gates: ReadonlyArray<Gate>): Gate | undefined =>
  gates.length > 1 ? new AllGates(gates) : gates[0]

class AllGates implements Gate<Permits> {
  readonly hasSlots: boolean
  private readonly gates: ReadonlyArray<Gate>

  constructor(gates: ReadonlyArray<Gate>) {
    this.gates = gates
    this.hasSlots = gates.some((gate) => gate.hasSlots)
  }

  admit(applicant: Applicant, held: Permits | undefined, now: number): Permits | Blocked<Permits> {
    const { gates } = this
    // V8 may decide to make an array literal in its old generation, which would double the cost of a call.
    const permits: Permits = held ?? gates.map(constUndefined)
    for (let index = 0; index < gates.length; index++) {
      const answer = gates[index]!.admit(applicant, permits[index], now) as Blocked<unknown>
      if (answer.isBlocked) {
        permits[index] = answer.permit ?? permits[index]
        return answer.holding(permits)
      }
      permits[index] = answer
    }
    return permits
  }

  start(permits: Permits, applicant: Applicant, now: number): void {
    const { gates } = this
    for (let index = 0; index < gates.length; index++) gates[index]!.start?.(permits[index], applicant, now)
  }

  score(permits: Permits, applicant: Applicant, score: Score, now: number): void {
    const { gates } = this
    for (let index = 0; index < gates.length; index++) gates[index]!.score?.(permits[index], applicant, score, now)
  }

  withdraw(permits: Permits, applicant: Applicant, error: unknown, now: number): void {
    const { gates } = this
    for (let index = 0; index < gates.length; index++) {
      if (permits[index] !== undefined) gates[index]!.withdraw?.(permits[index], applicant, error, now)
    }
  }

  release(permits: Permits, applicant: Applicant): void {
    const { gates } = this
    for (let index = 0; index < gates.length; index++) {
      if (permits[index] !== undefined) gates[index]!.release?.(permits[index], applicant)
    }
  }

  isRefusing(now: number): boolean {
    return this.gates.some((gate) => gate.isRefusing?.(now))
  }
}
