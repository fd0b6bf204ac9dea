import { type Round, throughputOf } from "./Rounds.ts"

/**
 * Latency alone cannot tell a queue from work that has become slower, but only a queue shortens when less is sent. So a
 * probe halves the concurrency, round after round, until latency stops falling.
 */
export class Probe {
  readonly limitBefore: number
  foundQueue = false
  /** The most attempts a millisecond that the last two rounds show the dependency to do. */
  capacity = 0
  private previous: Round | undefined = undefined

  constructor(limitBefore: number) {
    this.limitBefore = limitBefore
  }

  /** The limit for another round, or nothing if this one had no queue. The first is at the old limit. */
  next(round: Round): number | undefined {
    const { previous } = this
    const halved = Math.round(round.concurrency / 2)
    this.previous = round
    if (previous === undefined) return halved
    // In a queue, latency falls in step with concurrency, and outside one not at all. The square root lies halfway.
    const didFall = round.latency < Math.sqrt(round.concurrency / previous.concurrency) * previous.latency
    this.foundQueue ||= didFall
    // The last halving may have left the dependency partly idle, so the round before it counts too.
    this.capacity = Math.max(throughputOf(round), previous.concurrency / Math.max(previous.latency, round.latency))
    return didFall && halved < round.concurrency ? halved : undefined
  }
}
