/** Runs real policies against a scripted or recorded dependency in virtual time, to see an incident before it happens. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Struct from "effect/Struct"
import type { InvalidOptions } from "../Errors.ts"
import { graphOf } from "./internal/simulation/graph/graph.ts"
import { spansOf } from "./internal/simulation/phases.ts"
import { type NamedOptions, policiesOf } from "./internal/simulation/policies.ts"
import { replayOf } from "./internal/simulation/replay/replay.ts"
import { simulate } from "./internal/simulation/simulate.ts"
import { describeGraph, describeOptions, describeScenario, UNNAMED } from "./internal/report/setup.ts"
import { reportOf } from "./internal/report/summarize.ts"
import { checkedScenario } from "./internal/simulation/validate.ts"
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
    const replay = Predicate.hasProperty(input, "recording") ? yield* replayOf(input) : undefined
    const scenario = replay?.scenario ?? (yield* checkedScenario(input as Scenario))
    const given = yield* policiesOf(input.policy, UNNAMED, input.name)
    // A recording is replayed to see what acting would do. A scenario checks the settings as they are.
    const policies = replay ? given.map(madeToAct) : given
    const graph = yield* graphOf(scenario)
    const journal = yield* simulate(policies, scenario, graph, replay?.playback)
    const name = input.name ?? policies[0]!.policyName
    const { incidents, phases } = spansOf(scenario)
    const report = reportOf(journal, { ...scenario, name, phases, incidents: replay?.incidents ?? incidents })
    const inner = graph.flatMap(({ calls, ingress }) => [
      ...(ingress ? [ingress] : []),
      ...calls.flatMap((call) => call.policies)
    ])
    const warnings = [...[...policies, ...inner].flatMap(ifObserving), ...(replay?.warningsFor(report) ?? [])]
    const { seed, traffic } = scenario
    return {
      ...report,
      ...(graph.length > 1 && { dependency: scenario.dependency.name }),
      options: [...describeOptions(policies), ...describeGraph(graph)],
      scenario:
        replay?.facts ??
        describeScenario({ ...input, traffic: { ...input.traffic, arrivals: traffic.arrivals }, seed }),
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
