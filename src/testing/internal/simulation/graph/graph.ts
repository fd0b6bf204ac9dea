/** A scenario's dependency and the services behind it, with the options of each one's policies. */
import * as Effect from "effect/Effect"
import type { InvalidOptions } from "../../../../Errors.ts"
import type { CallConfig, ScenarioConfig, ServiceConfig } from "../options.ts"
import { type NamedOptions, policiesOf } from "../policies.ts"

export interface Edge extends CallConfig {
  readonly policies: ReadonlyArray<NamedOptions>
}

export interface Service extends Omit<ServiceConfig, "ingress"> {
  readonly ingress: NamedOptions | undefined
  readonly calls: ReadonlyArray<Edge>
}

/** The scenario's dependency comes first. */
export type Graph = ReadonlyArray<Service>

const withPolicies = Effect.fnUntraced(function* (service: ServiceConfig): Effect.fn.Return<Service, InvalidOptions> {
  const { calls, ingress, name } = service
  return {
    ...service,
    ingress: ingress && (yield* policiesOf(ingress, `ingress of ${name}`))[0],
    calls: yield* Effect.forEach(calls, (call) =>
      Effect.map(policiesOf(call.policy, `from ${name}`), (policies) => ({ ...call, policies }))
    )
  }
})

export const graphOf = (scenario: ScenarioConfig): Effect.Effect<Graph, InvalidOptions> => {
  const { balancing, dependency, phases, replicas, services } = scenario
  return Effect.forEach([{ ...dependency, balancing, phases, replicas }, ...services], withPolicies)
}
