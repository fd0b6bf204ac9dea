/** What a watched settings file tells an operator. */
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import type * as Scope from "effect/Scope"
import { workerLabel } from "../telemetry/cluster.ts"
import { counterOf } from "../telemetry/metrics/counter.ts"
import { labelOf } from "../telemetry/metrics/label.ts"

const reloads = (outcome: "applied" | "rejected"): Metric.Counter<number> =>
  counterOf("settings_reloads_total", "Changes to a watched settings file, applied or rejected", { outcome })

/** A rejection is counted once, but the file stays wrong until someone mends it. */
const stale = (file: string): Metric.Gauge<number> =>
  Metric.gauge("resilience_settings_stale", {
    description: "1 while a watched settings file is not the one in force",
    attributes: { file: labelOf(file), ...workerLabel() }
  })

/** Makes the series exist from zero, and leaves no alarm behind when the scope closes. */
export const startReporting = (file: string): Effect.Effect<void, never, Scope.Scope> =>
  Effect.gen(function* () {
    const clear = Metric.update(stale(file), 0)
    yield* Metric.update(reloads("applied"), 0)
    yield* Metric.update(reloads("rejected"), 0)
    yield* Effect.acquireRelease(clear, () => clear)
  })

/** Each line is about one option of one policy. */
interface Applied {
  readonly changed: ReadonlyArray<string>
  readonly overridden: ReadonlyArray<string>
}

export const reportApplied = Effect.fnUntraced(function* (file: string, { changed, overridden }: Applied) {
  const list = (lines: ReadonlyArray<string>): string => [...new Set(lines)].join(", ")
  yield* Effect.logInfo(`Settings reloaded from ${JSON.stringify(file)}; changed: ${list(changed) || "nothing"}`)
  if (overridden.length > 0) yield* Effect.logWarning(`Settings edited but overridden: ${list(overridden)}`)
  yield* Metric.update(reloads("applied"), 1)
  yield* Metric.update(stale(file), 0)
})

export const reportRejected = Effect.fnUntraced(function* (file: string, { message }: Error) {
  yield* Effect.logError(`The old settings stay. ${message}`)
  yield* Metric.update(reloads("rejected"), 1)
  yield* Metric.update(stale(file), 1)
})

export const reportStopped = (file: string, defect: unknown): Effect.Effect<void> =>
  Effect.andThen(Effect.logError(`Stopped watching ${JSON.stringify(file)}`, defect), Metric.update(stale(file), 1))
