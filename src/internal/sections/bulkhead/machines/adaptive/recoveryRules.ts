/** Times are in milliseconds. */
export interface Latencies {
  readonly latency: number
  /** The dependency's latency without a queue, or `Infinity` if that is not known yet. */
  readonly baseline: number
  /** The time limit, or `Infinity`. */
  readonly timeAllowed: number
}

interface RecoveryStep {
  readonly reason: "plentyOfTime" | "someTimeLeft" | "nearTimeLimit"
  /** Slots to add to the limit. Negative near the time limit. */
  readonly change: number
}

/** The most that one success adds. Each slot then becomes four in a round trip, which a slow dependency needs. */
const LARGE_STEP = 3
/** The most that one attempt adds or removes once latency is a fair part of the time allowed. */
const SMALL_STEP = 1 / 3
/** The same after an outage, which gave no reason to think that there is less room than before. */
const STEP_AFTER_OUTAGE = 1
/** Large steps can make latency four times longer before it shows, and must still leave half of the spare time. */
const PLENTY_OF_TIME_SHARE = 1 / 8
/** Milliseconds. Avoids a division by zero when the baseline takes all the time allowed. */
const MIN_SPARE_TIME = 1
/** Milliseconds. Without it, quick answers would send full traffic to a dependency the moment that it came back. */
const MIN_DOUBLING_TIME = 200

/** Growth slows as latency rises, and turns into decline halfway between the baseline and the time allowed. */
export const recoveryStep = (
  { baseline: measuredBaseline, latency, timeAllowed }: Latencies,
  { wasQueue }: { readonly wasQueue: boolean }
): RecoveryStep => {
  const baseline = Math.min(measuredBaseline, timeAllowed)
  if (latency < PLENTY_OF_TIME_SHARE * (baseline + timeAllowed)) return { reason: "plentyOfTime", change: LARGE_STEP }
  const spareTime = Math.max(MIN_SPARE_TIME, timeAllowed - baseline)
  const shareUsed = Math.max(0, Math.min(1, (latency - baseline) / spareTime))
  const change = (wasQueue ? SMALL_STEP : STEP_AFTER_OUTAGE) * (1 - 2 * shareUsed)
  return { reason: change < 0 ? "nearTimeLimit" : "someTimeLeft", change }
}

/**
 * The highest that the limit may grow to, `elapsed` milliseconds after `previousCap` was set. It doubles with time,
 * but stays near the limit, so that a quiet spell does not save up for a sudden jump.
 */
export const growthCap = (options: {
  readonly previousCap: number
  readonly elapsed: number
  readonly limit: number
}): number => Math.min(options.previousCap * 2 ** (options.elapsed / MIN_DOUBLING_TIME), 2 * options.limit + LARGE_STEP)

/**
 * What a limit is multiplied by after `quietFor` milliseconds with nothing running, in which any queue has been
 * draining. The short gaps in steady traffic count for nothing.
 */
export const growthWhileQuiet = (quietFor: number): number =>
  quietFor < MIN_DOUBLING_TIME ? 1 : 2 ** (quietFor / MIN_DOUBLING_TIME)
