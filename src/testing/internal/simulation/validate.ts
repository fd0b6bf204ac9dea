import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import type { AST } from "effect/SchemaAST"
import { decode, fieldsOf, isGroup, type Option, type Problem } from "../../../internal/kit.ts"
import { type Scenario, ScenarioError } from "../../Scenario.ts"
import { LONGEST_RUN, MOST_CALLS, MOST_INTERVALS } from "../limits.ts"
import { USUAL } from "../report/Journal.ts"
import { itemsOf, type ScenarioConfig, ScenarioSchema, type ServiceConfig } from "./options.ts"
import { callsIn, type Script, scriptOf } from "./script.ts"

type Path = Problem["path"]
type Problems = Generator<Problem, void>

export const invalid = (problems: ReadonlyArray<Problem>): Effect.Effect<never, ScenarioError> => {
  const lines = problems.map(({ path, message }) => `${path.join(".") || "scenario"}: ${message}`)
  return Effect.fail(new ScenarioError({ reason: "invalid", message: ["Invalid scenario:", ...lines].join("\n  ") }))
}

/** Decodes options and the items of their lists. The result is whole only if nothing was added to `problems`. */
const decodeAll = <T>(schema: Option<T>, input: unknown, path: Path, problems: Array<Problem>): T => {
  const withItems = (ast: AST, value: unknown, path: Path): unknown => {
    const items = itemsOf(ast)
    if (items && Array.isArray(value)) {
      // An incident is a list of phases.
      const all = path.at(-1) === "phases" ? value.flat() : value
      return all.map((item, index) => decodeAll(items, item, [...path, String(index)], problems))
    }
    const fields = fieldsOf(ast)
    if (fields.size === 0 || !isGroup(value)) return value
    return Record.map(value, (own, name) =>
      fields.has(name) ? withItems(fields.get(name)!, own, [...path, name]) : own
    )
  }
  const decoded = decode(schema, input)
  if (Result.isSuccess(decoded)) return withItems(schema.ast, decoded.success, path) as T
  for (const problem of decoded.failure) problems.push({ ...problem, path: [...path, ...problem.path] })
  return input as T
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
  const malformed: Array<Problem> = []
  const config = decodeAll(ScenarioSchema, scenario, [], malformed)
  const problems = malformed.length > 0 ? malformed : [...conflictsIn(config)]
  if (problems.length > 0) return invalid(problems)
  const script = scriptOf(config)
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
