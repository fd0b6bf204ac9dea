/** This many failures in a row make a tenant a suspect. As many by tenants who are not excused put the dependency in doubt. */
const RUN = 5
/** For this many milliseconds an answer to one tenant shows that the dependency works. */
const ANSWER_LASTS = 30_000
/** How many calls of other tenants may try an open circuit and not be answered. */
const PASSES = 10
const MOST_RUNS = 1000

/**
 * Tells a tenant whose calls all fail from a dependency that fails everyone. Once another tenant has been answered, its
 * failures no longer count. If they open the circuit before that, other tenants still get through, and an answer closes it.
 */
export class Culprits {
  /** For each tenant whose latest call failed: how many did in a row, and how many answers there had been before. */
  private readonly runs = new Map<string, { length: number; readonly answersBefore: number }>()
  private answers = 0
  private answeredAt = -Infinity
  private failuresSinceAnswer = 0
  private hasSuspect = false
  private passes = PASSES

  answered(tenant: string, now: number): void {
    if (this.runs.size > 0) this.runs.delete(tenant)
    this.answers++
    this.answeredAt = now
    this.failuresSinceAnswer = 0
    this.passes = PASSES
  }

  /** Notes a failure or a slow call, and returns whether it is the tenant's own trouble. */
  failedAlone(tenant: string, now: number): boolean {
    const { runs } = this
    const run = runs.get(tenant) ?? { length: 0, answersBefore: this.answers }
    if (run.length++ === 0) {
      if (runs.size >= MOST_RUNS) runs.clear()
      runs.set(tenant, run)
    }
    this.hasSuspect = run.length >= RUN
    const othersAreServed =
      this.answers > run.answersBefore && this.failuresSinceAnswer < RUN && now - this.answeredAt < ANSWER_LASTS
    if (this.hasSuspect && othersAreServed) return true
    if (run.answersBefore === this.answers) this.failuresSinceAnswer++
    return false
  }

  /** Whether this tenant may try a circuit that another's failures may have opened. Those that a fleet saw are not known here. */
  takePass(tenant: string, wasOpenedElsewhere: boolean): boolean {
    return (this.hasSuspect || wasOpenedElsewhere) && (this.runs.get(tenant)?.length ?? 0) < 2 && this.passes-- > 0
  }
}
