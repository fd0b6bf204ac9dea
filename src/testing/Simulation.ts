/** Runs real policies against a scripted or recorded dependency in virtual time, to see an incident before it happens. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Struct from "effect/Struct"
import type { InvalidOptions } from "../Errors.ts"
import { graphOf } from "./internal/simulation/graph/graph.ts"
import { type NamedOptions, policiesOf } from "./internal/simulation/policies.ts"
import { replayOf, type Setup } from "./internal/simulation/replay/replay.ts"
import { simulate } from "./internal/simulation/simulate.ts"
import { describeGraph, describeOptions, describeScenario, UNNAMED } from "./internal/report/setup.ts"
import { reportOf } from "./internal/report/summarize.ts"
import { checkedScript } from "./internal/simulation/validate.ts"
import type { Report } from "./Report.ts"
import type { Conditions, Replay, Scenario, ScenarioError } from "./Scenario.ts"

const madeToAct = ({ options, policyName }: NamedOptions): NamedOptions => ({
  options: Struct.omit(options, ["observeOnly"]),
  policyName
})

const ifObserving = ({ options, policyName }: NamedOptions): ReadonlyArray<string> =>
  options.observeOnly
    ? [`Policy ${JSON.stringify(policyName)} only observes, so it protected nothing in this run.`]
    : []

const scripted = (scenario: Scenario): Effect.Effect<Setup, ScenarioError> =>
  Effect.map(checkedScript(scenario), (script) => ({
    script,
    about: () => ({
      scenario: describeScenario({
        ...scenario,
        traffic: { ...scenario.traffic, arrivals: script.traffic.arrivals },
        seed: script.seed
      }),
      warnings: []
    })
  }))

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
export const run = (
  input: Scenario | (Replay & Pick<Scenario, "name" | "policy">)
): Effect.Effect<Report, ScenarioError | InvalidOptions> =>
  Effect.gen(function* () {
    const isReplay = Predicate.hasProperty(input, "recording")
    const { about, script } = yield* isReplay ? replayOf(input) : scripted(input)
    const given = yield* policiesOf(input.policy, UNNAMED, input.name)
    // A recording is replayed to see what acting would do. A scenario checks the settings as they are.
    const policies = isReplay ? given.map(madeToAct) : given
    const graph = yield* graphOf(script)
    const journal = yield* simulate(policies, script, graph)
    const name = input.name ?? policies[0]!.policyName
    const report = reportOf(journal, { ...script, name })
    const conditions = about(report)
    const inner = graph.flatMap(({ calls, ingress }) => [
      ...(ingress ? [ingress] : []),
      ...calls.flatMap((call) => call.policies)
    ])
    const warnings = [...[...policies, ...inner].flatMap(ifObserving), ...conditions.warnings]
    return {
      ...report,
      ...(graph.length > 1 && { dependency: script.dependency.name }),
      options: [...describeOptions(policies), ...describeGraph(graph)],
      scenario: conditions.scenario,
      ...(warnings.length > 0 && { warnings })
    }
  })

/** Runs each policy on identical traffic. Each report has its key as its name. */
export const compare = <Name extends string>(
  policies: Readonly<Record<Name, Scenario["policy"]>>,
  conditions: Conditions | Replay
): Effect.Effect<Record<Name, Report>, ScenarioError | InvalidOptions> =>
  Effect.forEach(Object.entries<Scenario["policy"]>(policies), ([name, policy]) =>
    Effect.map(run({ ...conditions, name, policy }), (report) => [name, report] as const)
  ).pipe(Effect.map((reports) => Object.fromEntries(reports) as Record<Name, Report>))
