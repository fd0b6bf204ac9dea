/** Misses with no answer in between. Few, because each one took a whole time limit to show itself. */
const RUN_FOR_CUT = 3
/** With no sign of a queue, a run must also be this many times longer than one that proved harmless. */
const TIMES_HARMLESS_RUN = 5
/** Even where nine calls in ten hang, a run of this many is a one in 40,000 chance. */
const LONGEST_HARMLESS_RUN = 100
/** How much of a harmless run is remembered after each answer. */
const HARMLESS_RUN_KEPT = 0.97
/** It is a sign of a queue if answers take twice the usual time, and this share of the time limit. */
const QUEUED_TIME_SHARE = 1 / 4

/**
 * Tells attempts that got no answer because of load from those that would have got none anyway, such as heavy queries.
 * Times are in milliseconds, and `usual` is the latency before the trouble.
 */
export class Misses {
  private run = 0
  /** The longest recent run that ended in a quick answer, and so was no queue. */
  private harmlessRun = 0
  private lastLatency = 0
  /** Of the attempts that were answered, the one that started last. */
  private newestStartedAt = -Infinity
  private newestLatency = 0

  answered(startedAt: number, latency: number, usual: number, timeAllowed: number): void {
    this.lastLatency = latency
    const wasHarmless = this.run < LONGEST_HARMLESS_RUN && !this.showsQueue(usual, timeAllowed)
    this.harmlessRun = Math.max(HARMLESS_RUN_KEPT * this.harmlessRun, wasHarmless ? this.run : 0)
    this.run = 0
    if (startedAt < this.newestStartedAt) return
    this.newestStartedAt = startedAt
    this.newestLatency = latency
  }

  /** Notes an attempt that got no answer in `latency`, and says whether answers have stopped. */
  haveStopped(startedAt: number, latency: number, usual: number): boolean {
    // It was in no queue if one that came no sooner was answered in half the time.
    if (this.newestStartedAt >= startedAt && this.newestLatency < latency / 2) return false
    const byChance = this.showsQueue(usual, latency) ? 0 : TIMES_HARMLESS_RUN * this.harmlessRun
    return ++this.run >= Math.min(LONGEST_HARMLESS_RUN, RUN_FOR_CUT + byChance)
  }

  /** A queue slows the calls that succeed before it makes any time out. Calls that simply hang leave the rest quick. */
  private showsQueue(usual: number, timeAllowed: number): boolean {
    return this.lastLatency > Math.max(2 * usual, QUEUED_TIME_SHARE * timeAllowed)
  }
}
