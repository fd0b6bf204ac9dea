import * as Fiber from "effect/Fiber"
import type { Applicant } from "../runner/Gate.ts"
import type { Host } from "../runner/Target.ts"
import { type Bounds, workAround } from "../time/Enclosing.ts"

/**
 * Tells when a policy's waiting calls may be waiting for themselves: every attempt that holds a slot has a waiting call
 * of the same policy inside it, or is a stream whose consumer is busy. No slot comes free until one of them goes on.
 */
export class Standstill {
  private readonly host: Host
  /** Attempts with waiting calls inside them, and how many. */
  private readonly callers = new Map<Bounds, number>()
  /** Open streams that nobody is reading, and the fiber that read each last. */
  private readonly idleStreams = new Map<Bounds, Fiber.Fiber<unknown, unknown>>()
  private reads = 0

  constructor(host: Host) {
    this.host = host
  }

  /** It changes whenever an attempt starts or a stream is read. */
  get progress(): number {
    return this.reads + this.host.reporter.totals.attempts
  }

  get isReached(): boolean {
    const { callers, host, idleStreams } = this
    const needed = Math.max(1, host.reporter.unfinished)
    if (callers.size + idleStreams.size < needed) return false
    // An attempt can be in both, and a waiting call that was forked can outlast the attempt that made it.
    let held = idleStreams.size
    for (const caller of callers.keys()) if (caller.state !== "finished" && !idleStreams.has(caller)) held++
    return held >= needed
  }

  setIdle(stream: Bounds, reader: Fiber.Fiber<unknown, unknown> | undefined): void {
    this.reads++
    if (reader === undefined) this.idleStreams.delete(stream)
    else this.idleStreams.set(stream, reader)
  }

  /** The policy's own attempts that this one is inside. */
  callersOf({ enclosing }: Applicant): ReadonlyArray<Bounds> {
    return workAround(enclosing).filter(({ host }) => host === this.host)
  }

  /** How many of the policy's streams the fiber that is asking has stopped reading in order to ask. */
  streamsLeftIdle(): number {
    const asking = Fiber.getCurrent()
    return [...this.idleStreams.values()].filter((reader) => reader === asking).length
  }

  countWaiting(callers: ReadonlyArray<Bounds>, change: 1 | -1): void {
    for (const caller of callers) {
      const count = (this.callers.get(caller) ?? 0) + change
      if (count === 0) this.callers.delete(caller)
      else this.callers.set(caller, count)
    }
  }
}
