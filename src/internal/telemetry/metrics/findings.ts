/** The metric that alerts go by. Every series is there from the start, since an exporter lists them before it reads any. */
import type * as Context from "effect/Context"
import { SEVERITIES } from "../findings.ts"
import type { Trouble } from "../Symptoms.ts"
import { labelOf } from "./label.ts"
import { seriesOf, share } from "./sharing.ts"

type Reasons = ReadonlyArray<Trouble["reason"]>
type Source = () => ReadonlyArray<Trouble>

const OF_POLICIES: Reasons = [
  "callsFailing",
  "callsCutOff",
  "callsHanging",
  "callsUnauthorized",
  "callsRejected",
  "callsRefused",
  "attemptsFailing",
  "wouldAct",
  "circuitOpen",
  "circuitHalfOpen",
  "circuitForced",
  "bulkheadFull",
  "endpointsResting",
  "noEndpoints",
  "fleetDisconnected",
  "workerLoadFailed"
]

const SEVERITY = {
  name: "finding_severity",
  description: "0 for no finding, 1 for a notice, 2 for a warning, 3 while callers are being hurt"
}

/** Returns how to take the source out again. Policies with one name share their series, which show the worst of them. */
export const registerFindings = (
  name: string,
  context: Context.Context<never>,
  source: Source,
  reasons = OF_POLICIES
): (() => void) =>
  share(source, context, reasons[0]!, { policy: labelOf(name) }, (labels) => {
    const sources = new Set<Source>()
    let latest: ReadonlyArray<Trouble> = []
    const series = reasons.map((reason, index) =>
      seriesOf("Gauge", SEVERITY, { ...labels, reason }, () => {
        // A scrape reads the series in order, so the list, which can take in many keys, is made once for all of them.
        if (index === 0) latest = [...sources].flatMap((read) => read())
        return { value: Math.max(0, ...latest.map((each) => (each.reason === reason ? SEVERITIES[each.severity] : 0))) }
      })
    )
    return { sources, series }
  })
