/** Says where a run went beyond what its recording saw. */
import type { Recording } from "../../../../Traffic.ts"
import type { Report } from "../../../Report.ts"
import type { Playback } from "./Playback.ts"
import { countOf, type Stretch } from "./stretches.ts"

/** A load that differs from the recorded one by less than this share is taken to be the same. */
const SAME_LOAD = 0.1

export const beyond = (
  { kind, streamMillis }: Recording,
  stretches: ReadonlyArray<Stretch>,
  { outlasted, unseen }: Playback,
  { incidents, totals }: Report
): ReadonlyArray<string> => {
  const loads = [totals, ...incidents.map(({ summary }) => summary)].map(({ from, sent, until }) => {
    const within = stretches.filter((stretch) => stretch.from >= from && stretch.from < until)
    return sent / Math.max(1, countOf(within.flatMap(({ rows }) => rows))) - 1
  })
  const [least, most] = [Math.min(...loads), Math.max(...loads)]
  const peak = totals.concurrency.dependency.max
  const recordedPeak = Math.max(...stretches.map(({ inFlight }) => inFlight))
  const percent = (share: number): string => `${Math.round(100 * Math.abs(share))}%`
  return [
    outlasted > 0 &&
      `${outlasted} requests were waited for longer than the recording waited, and are counted as failures. A policy that only observes records how they end.`,
    unseen > 0 &&
      `${unseen} requests were sent while the recorded policy let none through. They met the dependency as it was last seen.`,
    most > SAME_LOAD &&
      `The policy sent up to ${percent(most)} more requests than were recorded. The real dependency may do worse under that load.`,
    least < -SAME_LOAD &&
      `The policy sent up to ${percent(least)} fewer requests than were recorded. If the dependency was overloaded, it would have done better than is shown.`,
    // Random arrivals never peak alike twice.
    peak > 2 * recordedPeak + 10 &&
      `Up to ${peak} requests ran at once, and the recording saw at most ${recordedPeak}. The real dependency may slow down.`,
    totals.retries + totals.hedges > 0 &&
      "Each retry or hedge had the same chance as a new request. A recording cannot tell whether the same requests always fail or are slow.",
    kind !== "single" &&
      `The recording adds up all the ${kind === "keyed" ? "keys" : "endpoints"}, and they were simulated as one. Each really has limits and a circuit of its own.`,
    streamMillis > 0 &&
      "Streams were simulated only as far as their start, though they keep their slots until they end."
  ].filter((warning) => warning !== false)
}
