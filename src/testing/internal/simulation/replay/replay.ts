/** Turns a recording into the conditions of a run. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import {
  decode,
  FiniteDuration,
  optional,
  PositiveDuration,
  Struct,
  Unknown,
  withDefault
} from "../../../../internal/kit.ts"
import * as Traffic from "../../../../Traffic.ts"
import type { Fact, Report } from "../../../Report.ts"
import { type Replay, type Scenario, ScenarioError } from "../../../Scenario.ts"
import { MOST_CALLS } from "../../limits.ts"
import type { Span } from "../../report/incidents.ts"
import { describeScenario } from "../../report/setup.ts"
import { anything } from "../../schema.ts"
import type { ScenarioConfig } from "../options.ts"
import { checkedScenario, invalid } from "../validate.ts"
import { Playback } from "./Playback.ts"
import { incidentsIn, stretchesOf } from "./stretches.ts"
import { beyond } from "./warnings.ts"

interface Replaying {
  readonly scenario: ScenarioConfig
  readonly playback: Playback
  readonly incidents: ReadonlyArray<Span>
  readonly facts: ReadonlyArray<Fact>
  readonly warningsFor: (report: Report) => ReadonlyArray<string>
}

/** The fields that a scenario has too are checked as a scenario's. */
const ReplaySchema = Struct({
  recording: Unknown,
  from: withDefault(FiniteDuration, 0),
  until: withDefault(PositiveDuration, Infinity),
  traffic: optional(
    anything<object>(
      'an object with no "rate" or "arrivals", which come from the recording',
      (input) => Predicate.isObject(input) && !("rate" in input || "arrivals" in input)
    )
  ),
  policy: optional(Unknown),
  name: optional(Unknown),
  seed: optional(Unknown),
  interval: optional(Unknown)
})

const seconds = (millis: number): string => `"${Math.floor(millis / 1000)} seconds"`

export const replayOf = Effect.fnUntraced(function* (
  input: Replay & Pick<Scenario, "name" | "policy">
): Effect.fn.Return<Replaying, ScenarioError> {
  const decoded = decode(ReplaySchema, input)
  if (Result.isFailure(decoded)) return yield* invalid(decoded.failure)
  const { from, until } = decoded.success
  const recording = yield* Effect.mapError(
    Traffic.parse(input.recording),
    ({ message, reason }) => new ScenarioError({ reason: reason === "tooLarge" ? reason : "invalid", message })
  )
  const stretches = stretchesOf(recording, from, until)
  if (!stretches.some(({ rows }) => rows.length > 0)) {
    const where = `from ${seconds(from)} to ${seconds(Math.min(until, recording.steps.at(-1)!.until))}`
    return yield* invalid([
      { path: ["recording"], message: `it has no attempt ${where}, so there is nothing to replay` }
    ])
  }
  const worstFirst = incidentsIn(stretches)
  const calls = stretches.reduce((sum, stretch) => sum + stretch.calls, 0)
  if (calls > MOST_CALLS) {
    const [worst] = worstFirst
    const hint = worst
      ? ` Its worst trouble is from ${seconds(from + worst.from)} until ${seconds(from + worst.until)}.`
      : ""
    const message = `The recording has ${calls} calls, and a simulation takes at most ${MOST_CALLS}. Choose a part with "from" and "until".${hint}`
    return yield* new ScenarioError({ reason: "tooLarge", message })
  }

  const { interval, name, policy, seed, traffic } = input
  const duration = stretches.at(-1)!.until
  const idle = { duration, traffic: { ...traffic, rate: 0 }, dependency: { latency: 0 } }
  const scenario = yield* checkedScenario({ ...idle, interval, name, policy, seed })
  const playback = new Playback(stretches)
  const incidents = worstFirst
    .toSorted((a, b) => a.from - b.from)
    .map((span, index) => ({ ...span, name: `recorded trouble ${index + 1}` }))
  const began = new Date(recording.startedAt + from).toISOString()
  const text = `${calls} calls of ${JSON.stringify(recording.policy)}, in ${duration / 1000} s from ${began}`
  return {
    scenario,
    playback,
    incidents,
    facts: [{ label: "recording", text }, ...describeScenario({ interval, traffic, seed: scenario.seed })],
    warningsFor: (report) => beyond(recording, stretches, playback, report)
  }
})
