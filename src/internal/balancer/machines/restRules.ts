/** When an endpoint has done badly beyond chance, and when it is tried again. Times are in milliseconds. */

/** A run of bad answers must be less likely than this to have come by chance. */
const CHANCE = 1e-4
/** Even a healthy endpoint is taken to answer badly this often, which makes a run of three just enough. */
const LEAST_BAD_SHARE = 0.04

/** Whether so many bad answers in a row are more than bad luck, where `usualShare` of all answers are bad. */
export const isBeyondChance = (run: number, usualShare: number): boolean =>
  Math.max(usualShare, LEAST_BAD_SHARE) ** run < CHANCE

const SOONEST_PROBE = 1000
const LATEST_PROBE = 30_000
/** An endpoint that still owes answers will probably swallow a probe too. */
const SOONEST_PROBE_IF_SILENT = 10_000
/** Calls between probes, which doubles with each bad probe. A probe is a real call, so they are kept a small share. */
const FEWEST_CALLS = 25
const MOST_CALLS = 400
/** With next to no traffic, time alone would make every call a probe. */
const FEWEST_CALLS_WHEN_QUIET = 10
/** It doubles up to this for one that is not resting, whose follow-ups go on until a call fails. */
const MOST_CALLS_WHEN_QUIET = 40

/** `millis` have passed since the endpoint was last chosen, and `calls` have gone elsewhere. */
export const isProbeDue = (
  endpoint: { readonly badProbes: number; readonly isActive: boolean; readonly isSilent: boolean },
  millis: number,
  calls: number
): boolean => {
  const backoff = 2 ** endpoint.badProbes
  if (millis >= LATEST_PROBE) {
    return calls >= Math.min(MOST_CALLS_WHEN_QUIET, FEWEST_CALLS_WHEN_QUIET * (endpoint.isActive ? backoff : 1))
  }
  const soonest = endpoint.isSilent ? SOONEST_PROBE_IF_SILENT : SOONEST_PROBE
  return millis >= soonest && calls >= Math.min(MOST_CALLS, FEWEST_CALLS * backoff)
}
