import * as Record from "effect/Record"
import type { Core } from "../../internal/kit.ts"
import { CATCH_UP, fading, HEADROOM, MEMORY } from "./demand.ts"

/** Less than this part of a slot is not asked for, or one call long ago would keep a slot for ever. */
const SMALLEST = 0.2
/** In intervals. However long its calls are, an instance that has gone quiet soon lets its share go. */
const LONGEST_MEMORY = 40
/** A queue of up to this many calls can be seen twice by chance. */
const CHANCE_QUEUE = 3
/** A lasting queue multiplies a share by at most this, since calls that keep coming need far less than a slot each. */
const FASTEST_GROWTH = 3

interface Calls {
  readonly running: number
  readonly queued: number
}

interface Demand {
  /** The mean number of calls that would be running, with no limit. */
  readonly needs: number
  readonly wants: number
}

/**
 * How many slots this instance needs. By Little's law that is the rate of its calls, refused ones included, times their
 * mean latency. Peaks would be a poor guide: each instance has its own at a different moment, so they add up to too much.
 */
export class SlotDemand {
  /** How long a call has lately kept its slot, in milliseconds. `undefined` until the first has been seen. */
  latency: number | undefined = undefined
  private readonly core: Core
  private readonly interval: number
  /** Older amounts count less. */
  private recent = {
    asked: 0,
    elapsed: 0,
    answered: 0,
    timeToAnswer: 0,
    /** Slots in use, times milliseconds. Streams and hung calls keep theirs for longer than their answers show. */
    timeInUse: 0
  }
  private last: Calls & { readonly at: number; readonly count: number; readonly sum: number }

  constructor(core: Core, interval: number) {
    const { count, sum } = core.reporter.attemptLatency
    this.core = core
    this.interval = interval
    this.last = { at: core.timer.now(), count, sum, running: 0, queued: 0 }
  }

  noteCall(): void {
    this.recent.asked++
  }

  measure({ queued, running }: Calls, now: number): Demand {
    const { interval, last, recent } = this
    const { count, sum } = this.core.reporter.attemptLatency
    recent.elapsed += now - last.at
    recent.answered += count - last.count
    recent.timeToAnswer += sum - last.sum
    recent.timeInUse += Math.min(running, last.running) * (now - last.at)
    this.last = { at: now, count, sum, running, queued }

    const known = count > last.count ? recent.timeToAnswer / recent.answered : (this.latency ?? 0)
    const bySlots = recent.timeInUse / Math.max(1, recent.answered)
    if (count > 0 || bySlots > 0) this.latency = Math.max(known, bySlots)
    const latency = this.latency ?? CATCH_UP * interval
    const needs = (recent.asked / Math.max(interval, recent.elapsed)) * latency
    const memory = Math.min(LONGEST_MEMORY * interval, Math.max(MEMORY * interval, 2 * latency))
    this.recent = Record.map(recent, (amount) => amount * fading(now - last.at, memory))

    // Short calls share a slot while the queue clears. Long ones need a slot each.
    const long = Math.min(1, latency / (CATCH_UP * interval))
    const withQueue = (1 - long) * needs + long * (running + queued)
    // Workers that call again only when answered slow down to fit the share, so their rate hides what they could use.
    const lastingQueue = queued >= last.queued / 2 ? Math.min(queued, last.queued) : 0
    const forWorkers = lastingQueue > CHANCE_QUEUE ? Math.min(running + lastingQueue, FASTEST_GROWTH * running) : 0
    const wants = Math.ceil(Math.max(needs * HEADROOM, withQueue, forWorkers) - SMALLEST)
    return { needs, wants: Math.max(wants, Math.min(1, running + queued)) }
  }
}
