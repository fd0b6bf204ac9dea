import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Finding, Monitor, Options, Report } from "../../Health.ts"
import type { Any, Snapshot, Source } from "../../Policy.ts"
import { invalidOptions } from "../model/errors.ts"
import { resolve } from "../model/source.ts"
import { coreOf } from "../policy/handle.ts"
import { registerFindings } from "../telemetry/metrics/findings.ts"
import { sleepInBackground } from "../time/sources.ts"
import { boundedCheck } from "./check.ts"
import { findingsOf, isOpenHere, overCeiling, statusOf, unready } from "./findings.ts"
import { decodeOptions } from "./options.ts"
import { READINGS, Saturation } from "./Saturation.ts"
import { instanceFindings } from "./shedding.ts"

/** The requirements of the policy services and the checks are stated by `Health.make`. */
export const makeMonitor = Effect.fnUntraced(function* (
  options: Options
): Effect.fn.Return<Monitor, never, Scope.Scope> {
  const config = decodeOptions(options)
  const { checkTimeout, maxOpenCircuits, maxSaturatedBulkheads, saturatedFor } = config
  const [ingress] = yield* resolveAll(config.ingress && [config.ingress])
  const local = yield* resolveAll(config.unreadyWhenOpen)
  const listed = new Set([...(yield* resolveAll(config.policies)), ...local])
  const dependencies = [...listed].filter((policy) => policy !== ingress)
  const policies = ingress === undefined ? dependencies : [ingress, ...dependencies]
  if (ingress !== undefined) yield* demand(ingress, "ingress", ["bulkhead", "rateLimit"])
  for (const policy of local) yield* demand(policy, "unreadyWhenOpen", ["circuitBreaker"])

  const saturated = yield* watchSaturation(
    ingress,
    maxSaturatedBulkheads === undefined ? [] : dependencies,
    saturatedFor
  )
  const context = yield* Effect.context<never>()
  const checks = Object.entries(config.checks).map(([name, check]) =>
    boundedCheck(name, check, Duration.millis(checkTimeout), context)
  )
  let latest: ReadonlyArray<Finding> = []
  // A scrape must not wait for a check, so the metric has what the latest probe found.
  const meter = (reason: Finding["reason"], name?: string): Effect.Effect<void, never, Scope.Scope> => {
    const remove = registerFindings(name ?? "Health", context, () => latest.filter((each) => each.name === name), [
      reason
    ])
    return Effect.addFinalizer(() => Effect.sync(remove))
  }
  for (const name of Object.keys(config.checks)) yield* meter("checkFailed", name)
  if (ingress !== undefined) yield* meter("ingressSaturated", ingress.name)
  if (maxOpenCircuits !== undefined) yield* meter("tooManyOpenCircuits")
  if (maxSaturatedBulkheads !== undefined) yield* meter("tooManySaturatedBulkheads")
  let wasReady = true

  const report = Effect.gen(function* () {
    const failedChecks = (yield* Effect.all(checks, { concurrency: "unbounded" })).flat()
    const snapshots = yield* Effect.forEach(policies, (policy) => policy.snapshot)
    const open = snapshots.filter((snapshot, index) => policies[index] !== ingress && isOpenHere(snapshot))
    const findings: Array<Finding> = [
      ...instanceFindings(),
      ...policies.flatMap((policy, index) => {
        const costsReadiness = local.includes(policy) && isOpenHere(snapshots[index]!)
        return findingsOf(policy).map((finding) =>
          costsReadiness && finding.reason === "circuitOpen" ? { ...finding, status: "unready" as const } : finding
        )
      }),
      ...overCeiling("tooManyOpenCircuits", open, maxOpenCircuits),
      ...overCeiling("tooManySaturatedBulkheads", dependencies.filter(saturated), maxSaturatedBulkheads),
      ...failedChecks
    ]
    if (ingress !== undefined && saturated(ingress)) {
      const message = `saturated for ${Duration.format(Duration.millis(saturatedFor))} or more`
      findings.push(unready("ingressSaturated", message, ingress.name))
    }
    if (isDraining(monitor)) findings.push(unready("draining", "shutting down"))
    latest = findings
    const report: Report = { status: statusOf(findings), findings, policies: snapshots }
    if (wasReady === (report.status === "unready")) {
      wasReady = !wasReady
      yield* logChange(findings)
    }
    return report
  })

  const monitor: Monitor = { report, drain: Effect.sync(() => void draining.add(monitor)) }
  yield* Effect.addFinalizer(() => monitor.drain)
  return monitor
})

const draining = new WeakSet<Monitor>()

export const isDraining = (monitor: Monitor): boolean => draining.has(monitor)

const resolveAll = (sources: ReadonlyArray<Source<unknown>> = []): Effect.Effect<ReadonlyArray<Any>> =>
  Effect.forEach(sources as ReadonlyArray<Source>, resolve)

/** An option that could never take effect is a mistake. */
const demand = (policy: Any, option: string, sections: ReadonlyArray<keyof Snapshot>): Effect.Effect<void> =>
  Effect.flatMap(policy.snapshot, (snapshot) => {
    if (sections.some((section) => section in snapshot)) return Effect.void
    const message = `expected a policy with a ${sections.join(" or ")}, but ${JSON.stringify(policy.name)} has none`
    return Effect.die(invalidOptions("Health", [{ path: [option], message }]))
  })

/** Reads on a timer of its own, since probes may be too far apart to tell a lasting state from two brief ones. */
const watchSaturation = Effect.fnUntraced(function* (
  ingress: Any | undefined,
  bulkheads: ReadonlyArray<Any>,
  period: number
) {
  // One key's limit says nothing of the other keys.
  const hasOneLimit = (policy: Any): boolean => coreOf(policy) !== undefined
  const watched = new Map(
    bulkheads
      .filter(hasOneLimit)
      .map((policy) => [policy, new Saturation(({ totals }) => totals.refusals.BulkheadFull)])
  )
  if (ingress !== undefined && hasOneLimit(ingress)) {
    watched.set(ingress, new Saturation(({ totals: { refusals } }) => refusals.BulkheadFull + refusals.RateLimited))
  }
  const readAll = Effect.forEach(watched, ([policy, saturation]) =>
    Effect.map(policy.snapshot, (snapshot) => saturation.read(snapshot))
  )
  const readForEver = Effect.forever(Effect.andThen(readAll, sleepInBackground(period / READINGS)))
  if (watched.size > 0) yield* Effect.forkScoped(readForEver, { startImmediately: true })
  return (policy: Any): boolean => watched.get(policy)?.sustained === true
})

const logChange = (findings: ReadonlyArray<Finding>): Effect.Effect<void> => {
  const reasons = findings
    .filter(({ status }) => status === "unready")
    .map(({ name, reason }) => (name === undefined ? reason : `${reason} ${JSON.stringify(name)}`))
  return reasons.length > 0 ? Effect.logWarning(`Not ready: ${reasons.join(", ")}`) : Effect.logInfo("Ready again")
}
