import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { decode, type Problem } from "../../../internal/kit.ts"
import { type Scenario, ScenarioError } from "../../Scenario.ts"
import { LONGEST_RUN, MOST_CALLS, MOST_INTERVALS } from "../limits.ts"
import { USUAL } from "../report/Journal.ts"
import { callsIn } from "./flows.ts"
import { type ScenarioConfig, ScenarioSchema } from "./options.ts"

type Path = Problem["path"]
type Problems = Generator<Problem, void>

export const invalid = (problems: ReadonlyArray<Problem>): Effect.Effect<never, ScenarioError> => {
  const lines = problems.map(({ path, message }) => `${path.join(".") || "scenario"}: ${message}`)
  return Effect.fail(new ScenarioError({ reason: "invalid", message: ["Invalid scenario:", ...lines].join("\n  ") }))
}

/** The scenario, or an item of one of its lists. */
type Part = { readonly name?: string | undefined; readonly from?: number } & {
  readonly [List in (typeof LISTS)[number]]?: ReadonlyArray<Part> | undefined
}

const LISTS = ["phases", "replicas", "kinds", "services"] as const

const NAME_IS_TAKEN = {
  replicas: "another replica has this name",
  kinds: `expected a name that no other kind has, and not "${USUAL}"`,
  services: "another service has this name"
}

/** Everything starts before the end, and only phases may share a name. */
function* ofLists(config: ScenarioConfig, part: Part = config, path: Path = []): Problems {
  for (const list of LISTS) {
    const names = new Set<unknown>(list === "kinds" ? [USUAL] : list === "services" ? [config.dependency.name] : [])
    for (const [index, item] of (part[list] ?? []).entries()) {
      const at = [...path, list, String(index)]
      if ((item.from ?? 0) >= config.duration)
        yield { path: [...at, "from"], message: "expected a time before the end of the scenario" }
      if (list !== "phases" && names.has(item.name)) yield { path: [...at, "name"], message: NAME_IS_TAKEN[list] }
      names.add(item.name)
      yield* ofLists(config, item, at)
    }
  }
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

/** The scenario's options, unless they are not valid or it is too large. Nothing is simulated to find out. */
export const checkedScenario = (input: Scenario): Effect.Effect<ScenarioConfig, ScenarioError> => {
  const decoded = decode(ScenarioSchema, input)
  if (Result.isFailure(decoded)) return invalid(decoded.failure)
  const scenario = decoded.success
  const conflicts = [...ofLists(scenario), ...ofGraph(scenario)]
  if (conflicts.length > 0) return invalid(conflicts)
  const sizes = [
    ["hours", scenario.duration / 3_600_000, LONGEST_RUN / 3_600_000],
    ["calls", callsIn(scenario), MOST_CALLS],
    ["intervals", scenario.duration / (scenario.interval ?? Infinity), MOST_INTERVALS]
  ] as const
  const excess = sizes.find(([, size, most]) => size > most + 1e-6)
  if (excess === undefined) return Effect.succeed(scenario)
  const [unit, size, most] = excess
  const message = `The scenario has ${Math.ceil(size)} ${unit}, and a simulation takes at most ${most}`
  return Effect.fail(new ScenarioError({ reason: "tooLarge", message }))
}
