/** Records what a policy's calls meet, so that other policies can be tried on the same traffic in a simulation. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { resolve } from "./internal/model/source.ts"
import { type Tap, taps } from "./internal/observing/taps.ts"
import { stateOf } from "./internal/policy/handle.ts"
import { FORMAT, readRecording, sealed, VERSION } from "./internal/recording/format.ts"
import { Tape } from "./internal/recording/Tape.ts"
import { TapeGate } from "./internal/recording/TapeGate.ts"
import type { Any, Source } from "./Policy.ts"

/**
 * How an attempt ended. `down` is a failure that no request can cause, `overload` a 503 and `throttled` a 429, or their
 * like. One that is `cutOff` was timed out, cancelled or still running, so it would have taken at least that long.
 */
export type Outcome = "success" | "ignored" | "failure" | "down" | "overload" | "throttled" | "cutOff"

/** So many attempts took from `least` to `most` milliseconds. */
export type Times = readonly [count: number, least: number, most: number]

/** A stretch in which the traffic hardly changed. It begins where the one before it ends. */
export interface Step {
  /** In milliseconds from the start of the recording. */
  readonly until: number
  /** Those that began, refused ones included. */
  readonly calls: number
  /** How many calls come together: under 1 if they are evenly spaced, 1 if they are independent, and 50 for batches of 50. */
  readonly bunching: number
  /** The most attempts that were running when one started. */
  readonly inFlight: number
  /** Those that started in it. */
  readonly attempts: Readonly<Partial<Record<Outcome, ReadonlyArray<Times>>>>
}

/** Plain JSON, of under 1 MB, and a stored format. It has no payload, key, tenant or message. */
export interface Recording {
  readonly format: "effect-resilience/traffic"
  readonly version: 1
  readonly policy: string
  /** The traffic of all keys, or of all endpoints, is added up. */
  readonly kind: "single" | "keyed" | "balanced"
  /** In epoch milliseconds. */
  readonly startedAt: number
  /** How long streams stayed open after their start, in all. `attempts` has only the time to start. */
  readonly streamMillis: number
  readonly steps: ReadonlyArray<Step>
  readonly checksum: string
}

/** Follows one policy. */
export interface Recorder {
  /** The traffic so far, or its last 24 hours. */
  readonly recording: Effect.Effect<Recording>
}

/** What was given is not a whole recording that this release can read. */
export class InvalidRecording extends Schema.TaggedError<InvalidRecording>("effect-resilience/InvalidRecording")(
  "InvalidRecording",
  { reason: Schema.Literals(["invalid", "cutShort", "edited", "tooLarge", "newer"]), message: Schema.String }
) {}

/**
 * Records the calls that begin from now until the scope closes. It is meant for production: memory is bounded.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Policy, Traffic } from "effect-resilience"
 *
 * const program = Effect.gen(function* () {
 *   const payments = yield* Policy.make("payments", { timeout: "1 second", observeOnly: true })
 *   const recorder = yield* Traffic.record(payments)
 *   yield* payments.protect(Effect.sleep("10 millis"))
 *   return JSON.stringify(yield* recorder.recording)
 * })
 * console.log(await Effect.runPromise(Effect.scoped(program)))
 * ```
 */
export const record = <R = never>(policy: Source<R>): Effect.Effect<Recorder, never, R | Scope.Scope> =>
  Effect.gen(function* () {
    const resolved = yield* resolve(policy)
    const { kind, name, reporter } = stateOf(resolved)
    const { timer } = reporter
    const [origin, startedAt] = [timer.now(), timer.clock.currentTimeMillisUnsafe()]
    const tape = new Tape()
    const tap: Tap = (gate) => new TapeGate(gate, tape, origin)
    let stoppedAt = Infinity
    yield* Effect.acquireRelease(
      Effect.sync(() => changeTaps(resolved, (others) => [...others, tap])),
      () =>
        Effect.sync(() => {
          stoppedAt = timer.now()
          changeTaps(resolved, (all) => all.filter((other) => other !== tap))
        })
    )
    const recording = Effect.sync(() => {
      const { origin: dropped, steps } = tape.read(Math.min(timer.now(), stoppedAt) - origin)
      const about = { format: FORMAT, version: VERSION, policy: name, kind, startedAt: startedAt + dropped } as const
      return sealed({ ...about, streamMillis: Math.round(tape.streamMillis), steps })
    })
    return { recording }
  })

/** Checks a stored recording, given as its file's text or bytes, or already parsed. A simulation does this for itself. */
export const parse = (input: unknown): Effect.Effect<Recording, InvalidRecording> =>
  Effect.mapError(
    Effect.suspend(() => Effect.fromResult(readRecording(input))),
    (fault) => new InvalidRecording(fault)
  )

const changeTaps = (policy: Any, change: (taps: ReadonlyArray<Tap>) => ReadonlyArray<Tap>): void => {
  const state = stateOf(policy)
  taps.set(state.identity, change(taps.get(state.identity) ?? []))
  if (state.kind === "keyed") for (const [, core] of state.byKey()) core.replan()
  else (state.kind === "single" ? state : state.calls).replan()
}
