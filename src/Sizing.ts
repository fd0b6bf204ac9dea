/** How large a bulkhead and how long a timeout should be, from expected or from measured traffic. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Core } from "./internal/policy/Core.ts"
import { percentile } from "./internal/collections/Histogram.ts"
import { number, FiniteDuration } from "./internal/options/schema.ts"
import { decodeOrThrow } from "./internal/options/problems.ts"
import { resolve } from "./internal/model/source.ts"
import { optional, Struct } from "./internal/options/Option.ts"
import { coreOf } from "./internal/policy/handle.ts"
import type { Source } from "./Policy.ts"

/** The traffic from one instance to one dependency. */
export interface Load {
  /** At the peak, retries included. */
  readonly callsPerSecond: number
  /** The mean, not a percentile. */
  readonly latency: Duration.Input
}

/** A load, and how much room to leave above it. */
export interface BulkheadLoad extends Load {
  /** The limit as a multiple of the mean concurrency, 1 to 100. Default: 2, and more when fewer than 10 calls overlap. */
  readonly headroom?: number | undefined
}

/** Ready to use as a `bulkhead` section. */
export interface BulkheadSize {
  readonly maxConcurrent: number
  readonly maxQueue: number
}

/** What a policy's own traffic suggests. */
export interface Advice {
  readonly _tag: "Advice"
  /** For a policy that a fleet shares, `maxConcurrent` is for the whole fleet, and `maxQueue` for this instance. */
  readonly bulkhead: BulkheadSize
  readonly timeout: Duration.Duration
  readonly measured: {
    readonly samples: number
    /** Attempts a second in the busiest half minute so far. In a fleet, the sum of that over all instances. */
    readonly callsPerSecond: number
    /**
     * Of the last 30 to 60 s, or of all attempts if that is under 100, without queueing.
     * A stream counts until it closes, since it keeps its slot until then.
     */
    readonly meanLatency: Duration.Duration
    /** Of the same attempts, rounded up by at most 15%. Only a stream's start counts. */
    readonly p99Latency: Duration.Duration
  }
  /** A sentence for each number. */
  readonly reasons: ReadonlyArray<string>
  /** Why the measurements may mislead: over 1% refused or timed out, over 10% failed, or a fleet out of reach. */
  readonly warnings: ReadonlyArray<string>
}

/** The policy has not finished enough attempts for a p99 to mean anything. */
export interface TooFewSamples {
  readonly _tag: "TooFewSamples"
  readonly samples: number
  readonly needed: number
}

const FEWEST_SAMPLES = 100
/** In milliseconds. A pause for garbage collection should not time out a fast dependency. */
const LEAST_MARGIN = 50

const LoadSchema = Struct({
  callsPerSecond: number(0, 1e9),
  latency: FiniteDuration,
  headroom: optional(number(1, 100))
})

/** Little's law: how many calls overlap on average. 50 a second at 200 ms is 10. Bad input throws `InvalidOptions`. */
export const concurrency = (load: Load): number => overlap(decodeOrThrow("Sizing.concurrency", LoadSchema, load))

/**
 * A limit with headroom, and a queue of twice that: 20 and 40 for 50 calls a second at 200 ms.
 *
 * @example
 * ```ts
 * import { Bulkhead, Sizing } from "effect-resilience"
 *
 * const size = Sizing.bulkhead({ callsPerSecond: 50, latency: "200 millis" })
 *
 * class Database extends Bulkhead.Service<Database>()("database", size) {}
 * ```
 */
export const bulkhead = (load: BulkheadLoad): BulkheadSize => {
  const { headroom, ...traffic } = decodeOrThrow("Sizing.bulkhead", LoadSchema, load)
  const mean = overlap(traffic)
  // With random arrivals the standard deviation is the root of the mean, so doubling a small mean is not enough.
  const limit = headroom === undefined ? Math.max(2 * mean, mean + 3 * Math.sqrt(mean) + 0.5) : headroom * mean
  const maxConcurrent = Math.max(1, Math.ceil(limit - 1e-9))
  return { maxConcurrent, maxQueue: 2 * maxConcurrent }
}

/** Recommends a bulkhead and a timeout from what a live policy has measured. A keyed policy or a balancer is a defect. */
export const advise = <R = never>(policy: Source<R>): Effect.Effect<Advice | TooFewSamples, never, R> =>
  Effect.map(resolve(policy), (resolved) => {
    const core = coreOf(resolved)
    if (core === undefined) {
      throw new TypeError(
        `Sizing.advise: ${JSON.stringify(resolved.name)} is keyed or a balancer, and has no one rate or latency`
      )
    }
    return adviceFor(core)
  })

const overlap = ({ callsPerSecond, latency }: typeof LoadSchema.Type): number => (callsPerSecond * latency) / 1000

const adviceFor = (core: Core): Advice | TooFewSamples => {
  const all = core.reporter.attemptLatency
  if (all.count < FEWEST_SAMPLES) return { _tag: "TooFewSamples", samples: all.count, needed: FEWEST_SAMPLES }
  const recent = all.recent(core.timer.now())
  const sample = recent.count >= FEWEST_SAMPLES ? recent : all
  const ownRate = all.peakRate()
  const instances = core.fleet?.instances ?? 1
  const traffic = {
    callsPerSecond: ownRate + (core.othersPerSecond ?? ownRate * (instances - 1)),
    latency: sample.sum / sample.count + core.reporter.streamMillis / all.count
  }
  const p99 = Math.min(percentile(sample, 99), all.max)
  const { maxConcurrent, maxQueue } = bulkhead(traffic)
  // Slots are shared, and queues are not.
  const size = { maxConcurrent, maxQueue: Math.ceil(maxQueue * (ownRate / traffic.callsPerSecond)) }
  const isShared = core.fleet !== undefined
  const timeout = Math.ceil(p99 + Math.max(p99 / 2, LEAST_MARGIN))
  return {
    _tag: "Advice",
    bulkhead: size,
    timeout: Duration.millis(timeout),
    measured: {
      samples: sample.count,
      callsPerSecond: traffic.callsPerSecond,
      meanLatency: Duration.millis(traffic.latency),
      p99Latency: Duration.millis(p99)
    },
    reasons: [
      `At the peak, ${short(traffic.callsPerSecond)} attempts a second${isShared ? ` from ${instances} instances` : ""} at ${short(traffic.latency)} ms each is ${short(overlap(traffic))} at once; a limit of ${size.maxConcurrent} leaves headroom.`,
      `A queue of ${size.maxQueue}, twice ${isShared ? "this instance's part of " : ""}the limit, takes a short burst.`,
      `99% of ${sample.count} attempts ended within ${short(p99)} ms; a timeout of ${timeout} ms adds a margin.`
    ],
    warnings: warningsFor(core, p99)
  }
}

const warningsFor = ({ config, fleet, reporter }: Core, p99: number): ReadonlyArray<string> => {
  const { attempts, calls, refusals, timeouts } = reporter.totals
  const refused = refusals.BulkheadFull + refusals.CircuitOpen + refusals.RateLimited
  const timedOut = Object.values(timeouts).reduce((a, b) => a + b)
  const limit = config.observeOnly ? Infinity : Math.min(config.timeout.duration, config.deadline)
  const warnings: Array<string> = []
  if (fleet?.connected === false) {
    warnings.push("The fleet is out of reach, so the other instances' traffic is a guess or out of date.")
  }
  if (refused > attempts / 100) {
    warnings.push(`${refused} attempts were refused and are not in the rate, so the real demand may be higher.`)
  }
  if (p99 >= limit) {
    warnings.push(`The p99 has reached the time limit of ${short(limit)} ms, so the real latency may be higher.`)
  } else if (timedOut > attempts / 100) {
    // A call's own timeout, a transport's, or what was left of a deadline can all be shorter than `limit`.
    warnings.push(`Time ran out ${timedOut} times in ${attempts} attempts, so the real latency may be higher.`)
  }
  if (calls.failure + calls.cancelled > attempts / 10) {
    warnings.push(
      `${calls.failure} calls failed and ${calls.cancelled} were cancelled, so this may not be normal traffic.`
    )
  }
  return warnings
}

const short = (value: number): number => Number(value.toPrecision(3))
