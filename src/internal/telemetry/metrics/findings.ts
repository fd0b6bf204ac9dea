/** The metric that alerts go by. Every series is there from the start, since an exporter lists them before it reads any. */
import type * as Context from "effect/Context"
import type { Gauge } from "../../runner/Gate.ts"
import { SEVERITIES } from "../findings.ts"
import type { Trouble } from "../Symptoms.ts"
import { registerGauges } from "./gauges.ts"
import { labelOf } from "./label.ts"

const OF_POLICIES: ReadonlyArray<Trouble["reason"]> = [
  "callsFailing",
  "callsCutOff",
  "callsHanging",
  "callsUnauthorized",
  "callsRejected",
  "callsRefused",
  "askedToWait",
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

const severityOf = (reason: Trouble["reason"]): Gauge<Trouble> => ({
  name: "finding_severity",
  description: "0 for no finding, 1 for a notice, 2 for a warning, 3 while callers are being hurt",
  read: (trouble) => (trouble.reason === reason ? SEVERITIES[trouble.severity] : 0),
  labels: { reason },
  highest: true
})

/** Returns how to take the source out again. Policies with one name share their series, which show the worst of them. */
export const registerFindings = (
  name: string,
  context: Context.Context<never>,
  source: () => ReadonlyArray<Trouble>,
  reasons = OF_POLICIES
): (() => void) => registerGauges(source, context, reasons[0]!, { policy: labelOf(name) }, reasons.map(severityOf))
