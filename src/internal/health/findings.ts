import * as Duration from "effect/Duration"
import type { EndpointSnapshot } from "../../Balancer.ts"
import type { Finding, Status } from "../../Health.ts"
import type { KeysState } from "../../KeyedPolicy.ts"
import type { SectionStates, Snapshot } from "../../Snapshot.ts"
import { describeFailing, endingWith } from "../telemetry/log.ts"
import { isFull } from "./Saturation.ts"

/** Open on this instance's own evidence, and refusing calls. Any other open circuit says nothing about the instance. */
export const isOpenHere = ({ circuitBreaker: circuit, observeOnly }: Snapshot): boolean =>
  !observeOnly && circuit?.state === "Open" && !circuit.forced && !circuit.byFleet && !circuit.observeOnly

/** What is wrong with one policy at this moment. */
export const policyFindings = (
  snapshot: Snapshot & {
    readonly keys?: KeysState
    readonly endpoints?: ReadonlyArray<EndpointSnapshot>
    readonly loadFailure?: string
  },
  unreadyWhenOpen: boolean
): ReadonlyArray<Finding> => {
  const { bulkhead, circuitBreaker: circuit, endpoints, failing, fleet, keys, loadFailure, name } = snapshot
  const findings: Array<Finding> = []
  const add = (reason: Finding["reason"], message: string, status: Finding["status"] = "degraded"): number =>
    findings.push({ status, reason, name, message })
  const why = endingWith(circuit?.lastError)
  if (circuit?.state === "Open") {
    const how = circuit.forced
      ? ` (forced${describeOrder(circuit.order)})`
      : circuit.byFleet
        ? " (by the fleet)"
        : circuit.observeOnly
          ? " (only observed)"
          : ""
    add(
      "circuitOpen",
      `the circuit is open${how}${why}`,
      unreadyWhenOpen && isOpenHere(snapshot) ? "unready" : "degraded"
    )
  }
  if (circuit?.forced && circuit.state === "Closed") {
    add("circuitForced", `the circuit cannot open (forced${describeOrder(circuit.order)})`)
  }
  if (circuit?.state === "HalfOpen") add("circuitHalfOpen", `the circuit is waiting for trial calls to succeed${why}`)
  if (failing) add("callsFailing", describeFailing(failing))
  // A fleet keeps each share close to its load, so a share that is used up is trouble only if it cannot grow.
  const canGrow = fleet?.connected === true && !fleet.outOfSlots
  if (isFull(snapshot) && !canGrow) add("bulkheadFull", `${bulkhead!.running} of ${bulkhead!.limit} slots are taken`)
  if (keys?.open.length) add("circuitOpen", `${keys.open.length} of ${keys.size} keys have an open circuit`)
  if (keys?.forced.length) add("circuitForced", `${keys.forced.length} of ${keys.size} keys have a forced circuit`)
  if (keys?.failing.length) add("callsFailing", `${keys.failing.length} of ${keys.size} keys have calls failing`)
  if (keys?.full.length) add("bulkheadFull", `${keys.full.length} of ${keys.size} keys have every slot taken`)
  if (endpoints?.length === 0) add("noEndpoints", "the list of endpoints is empty")
  for (const [reason, trouble, test] of ENDPOINT_TROUBLES) {
    const count = endpoints?.filter(test).length
    if (count) add(reason, `${count} of ${endpoints!.length} endpoints ${trouble}`)
  }
  if (fleet?.connected === false) add("fleetDisconnected", "the shared state is out of reach")
  if (loadFailure !== undefined) add("workerLoadFailed", loadFailure)
  return findings
}

const ENDPOINT_TROUBLES: ReadonlyArray<[Finding["reason"], string, (endpoint: EndpointSnapshot) => boolean]> = [
  ["endpointsResting", "are resting", ({ state }) => state === "resting"],
  ["circuitOpen", "have an open circuit", ({ circuitBreaker }) => circuitBreaker?.state === "Open"],
  ["circuitForced", "have a forced circuit", ({ circuitBreaker }) => circuitBreaker?.forced === true],
  [
    "bulkheadFull",
    "have every slot taken",
    ({ bulkhead }) => bulkhead !== undefined && bulkhead.running >= bulkhead.limit
  ]
]

const describeOrder = ({ endsInMillis, reason }: SectionStates["circuitBreaker"]["order"] = {}): string => {
  const left = endsInMillis && ` for another ${Duration.format(Duration.seconds(Math.ceil(endsInMillis / 1000)))}`
  return `${left ?? ""}${reason === undefined ? "" : `: ${JSON.stringify(reason)}`}`
}

export const overCeiling = (
  reason: Finding["reason"],
  offenders: ReadonlyArray<{ readonly name: string }>,
  ceiling = Infinity
): ReadonlyArray<Finding> => {
  if (offenders.length <= ceiling) return []
  const names = offenders.map(({ name }) => JSON.stringify(name)).join(", ")
  return [{ status: "unready", reason, message: `${offenders.length} against a ceiling of ${ceiling}: ${names}` }]
}

export const statusOf = (findings: ReadonlyArray<Finding>): Status =>
  findings.some(({ status }) => status === "unready") ? "unready" : findings.length > 0 ? "degraded" : "ready"
