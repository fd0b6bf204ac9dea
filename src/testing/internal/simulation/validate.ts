import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { decode, type Problem } from "../../../internal/kit.ts"
import { type Scenario, ScenarioError } from "../../Scenario.ts"
import { LONGEST_RUN, MOST_CALLS, MOST_INTERVALS } from "../limits.ts"
import { USUAL } from "../report/Journal.ts"
import { type ScenarioConfig, ScenarioSchema, type ServiceConfig } from "./options.ts"
import { callsIn, type Script, scriptOf } from "./script.ts"

type Path = Problem["path"]
type Problems = Generator<Problem, void>

export const invalid = (problems: ReadonlyArray<Problem>): Effect.Effect<never, ScenarioError> => {
  const lines = problems.map(({ path, message }) => `${path.join(".") || "scenario"}: ${message}`)
  return Effect.fail(new ScenarioError({ reason: "invalid", message: ["Invalid scenario:", ...lines].join("\n  ") }))
}

function* late(items: ReadonlyArray<{ readonly from: number }>, path: Path, duration: number): Problems {
  const message = "expected a time before the end of the scenario"
  for (const [index, { from }] of items.entries()) {
    if (from >= duration) yield { path: [...path, String(index), "from"], message }
  }
}

function* twins(items: ReadonlyArray<{ readonly name: string }>, path: Path, message: string, taken = ""): Problems {
  const names = [taken, ...items.map(({ name }) => name)]
  for (const [index, { name }] of items.entries()) {
    if (names.indexOf(name) <= index) yield { path: [...path, String(index), "name"], message }
  }
}

function* ofServer(server: Pick<ServiceConfig, "phases" | "replicas">, path: Path, duration: number): Problems {
  const { phases, replicas = [] } = server
  yield* late(phases, [...path, "phases"], duration)
  yield* twins(replicas, [...path, "replicas"], "another replica has this name")
  for (const [index, own] of replicas.entries()) yield* ofServer(own, [...path, "replicas", String(index)], duration)
}

/** Every service is reached, and no call leads back to its caller. */
function* ofGraph({ dependency, services }: ScenarioConfig): Problems {
  const reached = new Set<string>()
  function* visit({ calls, name }: typeof dependency, path: Path, callers: ReadonlyArray<string>): Problems {
    const way = [...callers, name]
    for (const [index, { service }] of calls.entries()) {
      const next = services.findIndex(({ name }) => name === service)
      const at = [...path, "calls", String(index), "service"]
      if (way.includes(service)) yield { path: at, message: `a circle: ${[...way, service].join(" calls ")}` }
      else if (next < 0) yield { path: at, message: `no service is named ${JSON.stringify(service)}` }
      else if (!reached.has(service)) yield* visit(services[next]!, ["services", String(next)], way)
    }
    reached.add(name)
  }
  yield* visit(dependency, ["dependency"], [])
  for (const [index, { name }] of services.entries()) {
    const message = `no request reaches ${JSON.stringify(name)}: add it to some "calls"`
    if (!reached.has(name)) yield { path: ["services", String(index), "name"], message }
  }
}

/** What is wrong between options that are each valid. */
function* conflictsIn(config: ScenarioConfig): Problems {
  const { dependency, duration, kinds, services } = config
  yield* ofServer(config, [], duration)
  yield* late(kinds, ["kinds"], duration)
  yield* twins(kinds, ["kinds"], `expected a name that no other kind has, and not "${USUAL}"`, USUAL)
  yield* twins(services, ["services"], "another service has this name", dependency.name)
  for (const [index, service] of services.entries()) yield* ofServer(service, ["services", String(index)], duration)
  yield* ofGraph(config)
}

/** The scenario's script, unless the scenario is not valid or is too large. Nothing is simulated to find out. */
export const checkedScript = (scenario: Scenario): Effect.Effect<Script, ScenarioError> => {
  const decoded = decode(ScenarioSchema, scenario)
  if (Result.isFailure(decoded)) return invalid(decoded.failure)
  const problems = [...conflictsIn(decoded.success)]
  if (problems.length > 0) return invalid(problems)
  const script = scriptOf(decoded.success)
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
