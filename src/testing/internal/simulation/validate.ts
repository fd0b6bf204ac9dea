import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { decode, type Problem } from "../../../internal/kit.ts"
import { type Scenario, ScenarioError } from "../../Scenario.ts"
import { LONGEST_RUN, MOST_CALLS, MOST_INTERVALS } from "../limits.ts"
import { USUAL } from "../report/Journal.ts"
import {
  type KindConfig,
  KindSchema,
  type PhaseConfig,
  PhaseSchema,
  type ReplicaConfig,
  ReplicaSchema,
  ScenarioSchema
} from "./options.ts"
import { callsIn, type Script, scriptOf } from "./script.ts"

export const invalid = (
  problems: ReadonlyArray<Problem>,
  within: ReadonlyArray<string> = []
): Effect.Effect<never, ScenarioError> => {
  const lines = problems.map(({ path, message }) => `${[...within, ...path].join(".") || "scenario"}: ${message}`)
  return Effect.fail(new ScenarioError({ reason: "invalid", message: ["Invalid scenario:", ...lines].join("\n  ") }))
}

export type Decoded<T> = Result.Result<T, ReadonlyArray<Problem>>

export const problemsIn = (decoded: Decoded<unknown>): ReadonlyArray<Problem> =>
  Result.isFailure(decoded) ? decoded.failure : []

/** Every item of the list at `key`, or the problems of them all. */
export const allOf = <T>(key: string, items: ReadonlyArray<Decoded<T>>): Decoded<ReadonlyArray<T>> => {
  const problems = items.flatMap((item, index) =>
    problemsIn(item).map(({ path, message }) => ({ path: [key, String(index), ...path], message }))
  )
  return problems.length > 0 ? Result.fail(problems) : Result.succeed(items.map((item) => Result.getOrThrow(item)))
}

const startingBefore = <T extends { readonly from: number }>(duration: number, decoded: Decoded<T>): Decoded<T> =>
  Result.filterOrFail(
    decoded,
    ({ from }) => from < duration,
    () => [{ path: ["from"], message: "expected a time before the end of the scenario" }]
  )

const decodePhases = (inputs: ReadonlyArray<unknown>, duration: number): Decoded<ReadonlyArray<PhaseConfig>> =>
  allOf(
    "phases",
    inputs.flat().map((input) => startingBefore(duration, decode(PhaseSchema, input)))
  )

const decodeKinds = (inputs: ReadonlyArray<unknown>, duration: number): Decoded<ReadonlyArray<KindConfig>> => {
  const names = new Set([USUAL])
  const decodeOne = (input: unknown): Decoded<KindConfig> =>
    Result.flatMap(startingBefore(duration, decode(KindSchema, input)), (kind) => {
      if (names.has(kind.name))
        return Result.fail([{ path: ["name"], message: `expected a name that no other kind has, and not "${USUAL}"` }])
      names.add(kind.name)
      return Result.succeed(kind)
    })
  return allOf("kinds", inputs.map(decodeOne))
}

const decodeReplicas = (inputs: ReadonlyArray<unknown>, duration: number): Decoded<ReadonlyArray<ReplicaConfig>> => {
  const names = new Set<string>()
  const decodeOne = (input: unknown): Decoded<ReplicaConfig> =>
    Result.flatMap(decode(ReplicaSchema, input), (replica) => {
      if (names.has(replica.name)) return Result.fail([{ path: ["name"], message: "another replica has this name" }])
      names.add(replica.name)
      return Result.flatMap(decodePhases(replica.phases, duration), (phases) =>
        phases.some(({ rate }) => rate !== undefined)
          ? Result.fail([{ path: ["phases"], message: "a rate belongs in the scenario's phases, not a replica's" }])
          : Result.succeed({ ...replica, phases })
      )
    })
  return allOf("replicas", inputs.map(decodeOne))
}

/** The scenario's script, unless the scenario is not valid or is too large. Nothing is simulated to find out. */
export const checkedScript = (
  scenario: Scenario,
  within: ReadonlyArray<string> = []
): Effect.Effect<Script, ScenarioError> => {
  const decoded = decode(ScenarioSchema, scenario)
  if (Result.isFailure(decoded)) return invalid(decoded.failure, within)
  const config = decoded.success
  const phases = decodePhases(config.phases, config.duration)
  const replicas = decodeReplicas(config.replicas ?? [], config.duration)
  const kinds = decodeKinds(config.kinds, config.duration)
  if (Result.isFailure(phases) || Result.isFailure(replicas) || Result.isFailure(kinds)) {
    return invalid([phases, replicas, kinds].flatMap(problemsIn), within)
  }
  const script = scriptOf(config, phases.success, replicas.success, kinds.success)
  const sizes = [
    ["hours", script.duration / 3_600_000, LONGEST_RUN / 3_600_000],
    ["calls", callsIn(script), MOST_CALLS],
    ["intervals", script.duration / (script.interval ?? Infinity), MOST_INTERVALS]
  ] as const
  const excess = sizes.find(([, size, most]) => size > most + 1e-6)
  if (excess === undefined) return Effect.succeed(script)
  const [unit, size, most] = excess
  const message = `The scenario has ${Math.ceil(size)} ${unit}, and a simulation takes at most ${most}`
  return Effect.fail(new ScenarioError({ reason: "tooLarge", message }))
}
