/** A scenario's services, checked, with a script for each. */
import type * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { InvalidOptions } from "../../../../Errors.ts"
import { decode } from "../../../../internal/kit.ts"
import type { Scenario, ScenarioError, Service } from "../../../Scenario.ts"
import type { Span } from "../../report/incidents.ts"
import type { NamedOptions } from "../client.ts"
import type { Script } from "../script.ts"
import { allOf, checkedScript, type Decoded, invalid } from "../validate.ts"
import { CallSchema, ServiceSchema, Services } from "./options.ts"

export interface Edge extends Omit<typeof CallSchema.Type, "policy"> {
  readonly policies: ReadonlyArray<NamedOptions>
}

export interface Node {
  readonly name: string
  /** Where it is in the scenario, for an error message. */
  readonly path: ReadonlyArray<string>
  readonly script: Script
  readonly ingress: NamedOptions | undefined
  readonly calls: ReadonlyArray<Edge>
}

/** The scenario's dependency comes first. */
export type Graph = Arr.NonEmptyReadonlyArray<Node>

type PoliciesOf = (
  input: Scenario["policy"],
  unnamed: string
) => Effect.Effect<ReadonlyArray<NamedOptions>, InvalidOptions>

const checked = <T>(decoded: Decoded<T>, path: ReadonlyArray<string>): Effect.Effect<T, ScenarioError> =>
  Result.match(decoded, { onSuccess: Effect.succeed, onFailure: (problems) => invalid(problems, path) })

export const checkedGraph = Effect.fnUntraced(function* (
  { dependency, services }: Pick<Scenario, "dependency" | "services">,
  main: Script,
  policiesOf: PoliciesOf
): Effect.fn.Return<Graph, ScenarioError | InvalidOptions> {
  const nodeOf = Effect.fnUntraced(function* (input: unknown, path: ReadonlyArray<string>, script?: Script) {
    const { calls, ingress, name } = yield* checked(decode(ServiceSchema, input), path)
    const decoded = calls.map((call) => decode(CallSchema, call))
    return {
      name,
      path,
      script: script ?? (yield* scriptFor(input as Service, path, main)),
      ingress: ingress && (yield* policiesOf(ingress, `ingress of ${name}`))[0],
      calls: yield* Effect.forEach(yield* checked(allOf("calls", decoded), path), ({ policy, ...call }) =>
        Effect.map(policiesOf(policy, `from ${name}`), (policies) => ({ ...call, policies }))
      )
    }
  })
  const inputs = (yield* checked(decode(Services, { services }), [])).services
  const graph: Graph = [
    yield* nodeOf({ ...dependency, name: dependency.name ?? "dependency" }, ["dependency"], main),
    ...(yield* Effect.forEach(inputs, (input, index) => nodeOf(input, ["services", String(index)])))
  ]
  yield* checkShape(graph)
  return graph
})

/** A service is simulated as the dependency of a scenario that has no traffic of its own. */
const scriptFor = Effect.fnUntraced(function* (
  { balancing, phases, replicas, ...dependency }: Service,
  path: ReadonlyArray<string>,
  { duration, seed }: Script
) {
  const own = { balancing, dependency, phases, replicas, seed: `${seed} ${dependency.name}` }
  const script = yield* checkedScript({ ...own, duration, policy: {}, traffic: { rate: 0 } }, path)
  if (!phases?.flat().some(({ rate }) => rate !== undefined)) return script
  return yield* invalid(
    [{ path: ["phases"], message: "a rate belongs in the scenario's phases, not a service's" }],
    path
  )
})

/** Every service is named once and is reached, and no call leads back to its caller. */
const checkShape = Effect.fnUntraced(function* (graph: Graph) {
  const refuse = ({ path }: Node, field: string, message: string) => invalid([{ path: [field], message }], path)
  const named = (name: string): Node | undefined => graph.find((node) => node.name === name)
  const twin = graph.find((node) => named(node.name) !== node)
  if (twin) return yield* refuse(twin, "name", "another service has this name")

  const reached = new Set<Node>()
  const visit = Effect.fnUntraced(function* (node: Node, way: Array<string>): Effect.fn.Return<void, ScenarioError> {
    for (const [index, { service }] of node.calls.entries()) {
      const next = named(service)
      const field = `calls.${index}.service`
      if (next === undefined) return yield* refuse(node, field, `no service is named ${JSON.stringify(service)}`)
      if (way.includes(service)) return yield* refuse(node, field, `a circle: ${[...way, service].join(" calls ")}`)
      if (!reached.has(next)) yield* visit(next, [...way, service])
    }
    reached.add(node)
  })
  yield* visit(graph[0], [graph[0].name])
  const idle = graph.find((node) => !reached.has(node))
  if (idle)
    return yield* refuse(idle, "name", `no request reaches ${JSON.stringify(idle.name)}: add it to some "calls"`)
})

/** The phases and incidents of all the services. A change of rate is an incident only if nothing else goes wrong. */
export const spansOf = ([{ script: main }, ...services]: Graph): Pick<Script, "phases" | "incidents"> => {
  const faults = services.flatMap(({ name, script }) =>
    script.faults.map((span): Span => ({ ...span, where: span.where ? `${span.where} of ${name}` : name }))
  )
  return {
    phases: [...main.phases, ...services.flatMap(({ script }) => script.phases)],
    incidents: faults.length > 0 ? [...main.faults, ...faults] : main.incidents
  }
}
