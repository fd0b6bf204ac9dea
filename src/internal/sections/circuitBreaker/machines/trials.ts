/** The rules for a round of trials in a breaker with no `window`. */
import type { BreakerConfig } from "./Breaker.ts"

/** The circuit may have opened by chance on a dependency that still answers some, so rounds start at this and halve. */
const FIRST_ROUND = 20
/** Rounds also grow with the traffic, so a busy caller soon finds a partial recovery and a quiet one adds little load. */
const REFUSALS_PER_TRIAL = 50
const LARGEST_ROUND = 100

export interface Results {
  readonly calls: number
  readonly failures: number
  readonly slow: number
}

/** `refused` counts the calls that were refused since the circuit opened, or since its last round began. */
export const roundSize = ({ failedRounds, refused }: { failedRounds: number; refused: number }): number => {
  const forChance = FIRST_ROUND / 2 ** failedRounds
  const forTraffic = Math.min(LARGEST_ROUND, refused / REFUSALS_PER_TRIAL)
  return Math.floor(Math.max(1, forChance, forTraffic))
}

/** The state that a round leads to, as soon as the trials still to come could not change it. */
export const earlyVerdict = (results: Results, size: number, config: BreakerConfig): "Open" | "Closed" | undefined => {
  const total = Math.max(size, results.calls)
  const isBadWith = (more: number): boolean =>
    (results.failures + more) * 100 >= config.failurePercent * total ||
    (config.slowCall !== Infinity && (results.slow + more) * 100 >= config.slowPercent * total)
  if (isBadWith(0)) return "Open"
  return isBadWith(total - results.calls) ? undefined : "Closed"
}
