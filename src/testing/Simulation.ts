/** Runs real policies against a scripted dependency in virtual time, to see an incident before it happens. */
import * as Effect from "effect/Effect"
import type { InvalidOptions } from "../Errors.ts"
import { isPolicyService, stateOf, validate } from "../internal/kit.ts"
import { isPolicy } from "../Policy.ts"
import type { NamedOptions } from "./internal/simulation/client.ts"
import { checkedGraph, spansOf } from "./internal/simulation/graph/graph.ts"
import { simulate } from "./internal/simulation/simulate.ts"
import { describeGraph, describeOptions, describeScenario, UNNAMED } from "./internal/report/setup.ts"
import { reportOf } from "./internal/report/summarize.ts"
import { checkedScript } from "./internal/simulation/validate.ts"
import type { Report } from "./Report.ts"
import type { Conditions, PolicyInput, Scenario, ScenarioError } from "./Scenario.ts"

const named = (policy: PolicyInput, policyName: string): NamedOptions => {
  if (isPolicy(policy)) return { policyName: policy.name, options: stateOf(policy).config.options }
  return isPolicyService(policy) ? policy : { policyName, options: policy }
}

/** Bare options are called `unnamed`. An error is under `reportName`, so that a comparison says which policy is at fault. */
const policiesOf = Effect.fnUntraced(function* (input: Scenario["policy"], unnamed: string, reportName?: string) {
  const inputs = [input].flat()
  const policies = inputs.map((policy, index) => named(policy, inputs.length > 1 ? `${unnamed} ${index + 1}` : unnamed))
  for (const { policyName, options } of policies) yield* validate(reportName ?? policyName, options)
  return policies
})

/**
 * The same scenario always gives the same report. A defect in a policy's callback is a defect of the run.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Incident, Report, Simulation } from "effect-resilience/testing"
 *
 * const run = Simulation.run({
 *   policy: { circuitBreaker: {}, timeout: "500 millis" },
 *   duration: "30 seconds",
 *   traffic: { rate: 50 },
 *   dependency: { workers: 20, latency: "50 millis" },
 *   phases: Incident.hang({ from: "10 seconds", until: "20 seconds" })
 * })
 * console.log(Report.toTable(await Effect.runPromise(run)))
 * ```
 */
export const run = (scenario: Scenario): Effect.Effect<Report, ScenarioError | InvalidOptions> =>
  Effect.gen(function* () {
    const script = yield* checkedScript(scenario)
    const policies = yield* policiesOf(scenario.policy, UNNAMED, scenario.name)
    const graph = yield* checkedGraph(scenario, script, policiesOf)
    const journal = yield* simulate(policies, script, graph)
    const name = scenario.name ?? policies[0]!.policyName
    return {
      ...reportOf(journal, { ...script, ...spansOf(graph), name }),
      ...(graph.length > 1 && { dependency: graph[0].name }),
      options: [...describeOptions(policies), ...describeGraph(graph)],
      scenario: describeScenario({
        ...scenario,
        traffic: { ...scenario.traffic, arrivals: script.traffic.arrivals },
        seed: script.seed
      })
    }
  })

/** Runs each policy on identical traffic. Each report has its key as its name. */
export const compare = <Name extends string>(
  policies: Readonly<Record<Name, Scenario["policy"]>>,
  conditions: Conditions
): Effect.Effect<Record<Name, Report>, ScenarioError | InvalidOptions> =>
  Effect.forEach(Object.entries<Scenario["policy"]>(policies), ([name, policy]) =>
    Effect.map(run({ ...conditions, name, policy }), (report) => [name, report] as const)
  ).pipe(Effect.map((reports) => Object.fromEntries(reports) as Record<Name, Report>))
