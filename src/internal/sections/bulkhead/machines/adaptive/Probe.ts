import type { Round } from "./Rounds.ts"

/**
 * Latency alone cannot tell a queue from work that has become slower, but only a queue shortens when less is sent. So a
 * probe halves the concurrency, round after round, until latency stops falling.
 */
export class Probe {
  readonly limitBefore: number
  foundQueue = false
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
    return didFall && halved < round.concurrency ? halved : undefined
  }
}
