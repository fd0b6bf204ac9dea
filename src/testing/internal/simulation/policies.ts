/** The options of a scenario's policies, however they were given. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { isPolicyService, stateOf, validate } from "../../../internal/kit.ts"
import type { Options } from "../../../Options.ts"
import { isPolicy } from "../../../Policy.ts"
import type { PolicyInput, Scenario } from "../../Scenario.ts"

export interface NamedOptions {
  readonly policyName: string
  readonly options: Options
}

const named = Effect.fnUntraced(function* (input: PolicyInput, policyName: string): Effect.fn.Return<NamedOptions> {
  const policy = isPolicyService(input) ? Option.getOrUndefined(yield* Effect.serviceOption(input)) : input
  if (isPolicy(policy)) return { policyName: policy.name, options: stateOf(policy).config.options }
  return isPolicyService(input) ? input : { policyName, options: input as Options }
})

/** Bare options are called `unnamed`. An error is under `reportName`, so that a comparison says which policy is at fault. */
export const policiesOf = Effect.fnUntraced(function* (
  input: Scenario["policy"],
  unnamed: string,
  reportName?: string
) {
  const inputs = [input].flat()
  const policies = yield* Effect.forEach(inputs, (policy, index) =>
    named(policy, inputs.length > 1 ? `${unnamed} ${index + 1}` : unnamed)
  )
  for (const { policyName, options } of policies) yield* validate(reportName ?? policyName, options)
  return policies
})
