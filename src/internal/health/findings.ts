import type { Finding, Status } from "../../Health.ts"
import type { Any } from "../../Policy.ts"
import type { Snapshot } from "../../Snapshot.ts"
import { stateOf } from "../policy/handle.ts"
import { worstFirst, worstPartFirst } from "../telemetry/findings.ts"
import type { Trouble } from "../telemetry/Symptoms.ts"

/** Open on this instance's own evidence, and refusing calls. Any other open circuit says nothing about the instance. */
export const isOpenHere = ({ circuitBreaker: circuit, observeOnly }: Snapshot): boolean =>
  !observeOnly && circuit?.state === "Open" && !circuit.forced && !circuit.byFleet && !circuit.observeOnly

export const degraded = (name: string, troubles: ReadonlyArray<Trouble>): ReadonlyArray<Finding> =>
  troubles.toSorted(worstFirst).map((trouble) => ({ status: "degraded", name, ...trouble }))

/** What is wrong with a policy, or with one of its keys or endpoints, the worst first. */
export const findingsOf = (policy: Any, key?: string): ReadonlyArray<Finding> => {
  const state = stateOf(policy)
  return degraded(policy.name, key === undefined || state.kind === "single" ? state.troubles() : state.troublesOf(key))
}

/** Every key or endpoint that has a finding, the worst first. */
export const troubledParts = (policy: Any): ReadonlyArray<string> => {
  const state = stateOf(policy)
  const troubles = state.kind === "single" ? [] : state.troublesOfParts()
  return [...new Set(troubles.sort(worstPartFirst).map(({ key }) => key!))]
}

export const unready = (reason: Finding["reason"], message: string, name?: string): Finding => ({
  status: "unready",
  reason,
  severity: reason === "draining" ? "notice" : "critical",
  ...(name !== undefined && { name }),
  message
})

export const overCeiling = (
  reason: Finding["reason"],
  offenders: ReadonlyArray<{ readonly name: string }>,
  ceiling = Infinity
): ReadonlyArray<Finding> => {
  if (offenders.length <= ceiling) return []
  const names = offenders.map(({ name }) => JSON.stringify(name)).join(", ")
  return [unready(reason, `${offenders.length} against a ceiling of ${ceiling}: ${names}`)]
}

export const statusOf = (findings: ReadonlyArray<Finding>): Status =>
  findings.some(({ status }) => status === "unready") ? "unready" : findings.length > 0 ? "degraded" : "ready"
