/** A scenario's services, with the options of each one's policies. */
import * as Effect from "effect/Effect"
import type { InvalidOptions } from "../../../../Errors.ts"
import type { CallConfig } from "../options.ts"
import { type NamedOptions, policiesOf } from "../policies.ts"
import type { Script } from "../script.ts"

export interface Edge extends CallConfig {
  readonly policies: ReadonlyArray<NamedOptions>
}

export interface Node {
  readonly name: string
  readonly script: Script
  readonly ingress: NamedOptions | undefined
  readonly calls: ReadonlyArray<Edge>
}

/** The scenario's dependency comes first. */
export type Graph = ReadonlyArray<Node>

const nodeOf = Effect.fnUntraced(function* (script: Script): Effect.fn.Return<Node, InvalidOptions> {
  const { calls, ingress, name } = script.dependency
  return {
    name,
    script,
    ingress: ingress && (yield* policiesOf(ingress, `ingress of ${name}`))[0],
    calls: yield* Effect.forEach(calls, (call) =>
      Effect.map(policiesOf(call.policy, `from ${name}`), (policies) => ({ ...call, policies }))
    )
  }
})

export const graphOf = (main: Script): Effect.Effect<Graph, InvalidOptions> =>
  Effect.forEach([main, ...main.services], nodeOf)
