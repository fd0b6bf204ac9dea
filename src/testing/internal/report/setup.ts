/** Options and scenarios as lines of text, so that a report can say what it shows. */
import * as Duration from "effect/Duration"
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import type { Options } from "../../../Options.ts"
import type { Fact } from "../../Report.ts"
import type { Scenario } from "../../Scenario.ts"
import type { NamedOptions } from "../simulation/client.ts"
import type { Graph } from "../simulation/graph/graph.ts"

/** A scenario can have thousands of phases, and any value at all as its error. */
const MOST_ITEMS = 12
const DEEPEST = 4

/** The name of a policy that a scenario gives as bare options. */
export const UNNAMED = "policy"

const written = (group: object): ReadonlyArray<readonly [string, unknown]> =>
  Object.entries(group).filter(([, value]) => value !== undefined)

const describe = (value: unknown, depth = 0): string => {
  if (Duration.isDuration(value)) return Duration.format(value)
  if (Schedule.isSchedule(value)) return "a Schedule"
  if (Predicate.isFunction(value)) return "a function"
  if (!Predicate.isObjectOrArray(value)) return String(value)
  if (depth > DEEPEST) return "…"
  const items = Array.isArray(value)
    ? value.slice(0, MOST_ITEMS + 1).map((item, index) => (index < MOST_ITEMS ? describe(item, depth + 1) : "…"))
    : written(value).map(([name, inner]) => `${name}: ${describe(inner, depth + 1)}`)
  if (Array.isArray(value)) return `[${items.join(", ")}]`
  if (items.length === 0) return "defaults"
  return depth === 0 ? items.join(", ") : `{ ${items.join(", ")} }`
}

/** A line for each section. A policy's name goes first, unless it is the only one and has none. */
export const describeOptions = (
  policies: ReadonlyArray<{ readonly policyName: string; readonly options: Options }>
): ReadonlyArray<Fact> =>
  policies.flatMap(({ options, policyName }) => {
    const sections = written(options).map(([label, value]) => ({ label, text: describe(value) }))
    if (policyName !== UNNAMED || policies.length > 1) return [{ label: "policy", text: policyName }, ...sections]
    return sections.length > 0 ? sections : [{ label: "policy", text: "none" }]
  })

/** The policies of a graph's services, each under a line that says where it stands. */
export const describeGraph = (graph: Graph): ReadonlyArray<Fact> =>
  graph.flatMap(({ calls, ingress, name }) => {
    const under = (text: string, policies: ReadonlyArray<NamedOptions>): ReadonlyArray<Fact> => [
      { label: "policy", text },
      ...policies.flatMap(({ options }) => written(options).map(([label, value]) => ({ label, text: describe(value) })))
    ]
    return [
      ...(ingress ? under(`${name}, for its requests`, [ingress]) : []),
      ...calls.flatMap(({ policies, service }) => under(`${name}, for calls to ${service}`, policies))
    ]
  })

/** A line for each option, phase and replica. */
export const describeScenario = ({ name: _name, policy: _policy, ...conditions }: Scenario): ReadonlyArray<Fact> =>
  written(conditions).flatMap(([label, value]) => {
    const items: ReadonlyArray<unknown> = [value].flat(2)
    const rest = items.length > MOST_ITEMS ? [{ label, text: `and ${items.length - MOST_ITEMS} more` }] : []
    return [...items.slice(0, MOST_ITEMS).map((item) => ({ label, text: describe(item) })), ...rest]
  })
