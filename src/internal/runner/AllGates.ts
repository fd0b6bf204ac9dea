import type { Applicant, Blocked, Gate, Score } from "./Gate.ts"

/** Several gates as one, which an attempt passes in their order. */
export const allGates = ([first, ...rest]: ReadonlyArray<Gate>): Gate | undefined =>
  rest.length === 0 ? first : new TwoGates(first!, allGates(rest)!)

/** Each is unset until the attempt has reached that gate. */
class Permits {
  first: unknown = undefined
  second: unknown = undefined
}

/** Pairs cost a call far less than a loop over a list does. */
class TwoGates implements Gate<Permits> {
  readonly hasSlots: boolean
  private readonly first: Gate
  private readonly second: Gate

  constructor(first: Gate, second: Gate) {
    this.first = first
    this.second = second
    this.hasSlots = first.hasSlots === true || second.hasSlots === true
  }

  admit(applicant: Applicant, held: Permits | undefined, now: number): Permits | Blocked<Permits> {
    const permits = held ?? new Permits()
    const first = this.first.admit(applicant, permits.first, now) as Blocked<unknown>
    permits.first = first.isBlocked ? (first.permit ?? permits.first) : first
    if (first.isBlocked) return first.holding(permits)
    const second = this.second.admit(applicant, permits.second, now) as Blocked<unknown>
    permits.second = second.isBlocked ? (second.permit ?? permits.second) : second
    return second.isBlocked ? second.holding(permits) : permits
  }

  start({ first, second }: Permits, applicant: Applicant, now: number): void {
    this.first.start?.(first, applicant, now)
    this.second.start?.(second, applicant, now)
  }

  score({ first, second }: Permits, applicant: Applicant, score: Score, now: number): void {
    this.first.score?.(first, applicant, score, now)
    this.second.score?.(second, applicant, score, now)
  }

  withdraw({ first, second }: Permits, applicant: Applicant, error: unknown, now: number): void {
    if (first !== undefined) this.first.withdraw?.(first, applicant, error, now)
    if (second !== undefined) this.second.withdraw?.(second, applicant, error, now)
  }

  release({ first, second }: Permits, applicant: Applicant): void {
    if (first !== undefined) this.first.release?.(first, applicant)
    if (second !== undefined) this.second.release?.(second, applicant)
  }

  isRefusing(now: number): boolean {
    return this.first.isRefusing?.(now) === true || this.second.isRefusing?.(now) === true
  }
}
