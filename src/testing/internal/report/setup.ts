/** Options and scenarios as lines of text, whole and with their units, so that a report can say what it shows. */
import * as Predicate from "effect/Predicate"
import { fieldsOf, isGroup, millisOf, type Option, OptionsSchema, show, Unknown } from "../../../internal/kit.ts"
import type { Fact } from "../../Report.ts"
import type { Graph } from "../simulation/graph/graph.ts"
import { itemsOf, ScenarioSchema } from "../simulation/options.ts"
import type { NamedOptions } from "../simulation/policies.ts"
import { count } from "./format.ts"

/** The name of a policy that a scenario gives as bare options. */
export const UNNAMED = "policy"

/** A name goes first. Policies are described apart from the scenario, so that reports which differ only in those share one. */
const written = (group: object): ReadonlyArray<readonly [string, unknown]> =>
  Object.entries({ name: undefined, ...group }).filter(
    ([name, value]) => value !== undefined && name !== "policy" && name !== "ingress"
  )

const duration = (millis: number): string =>
  millis === Infinity ? "no limit" : millis < 1000 ? `${millis} ms` : `${millis / 1000} s`

const samples = (values: ReadonlyArray<unknown>): string => {
  const sorted = values.map(millisOf).sort((a, b) => a - b)
  if (sorted.length <= 10) return `[${values.map((value) => duration(millisOf(value))).join(", ")}]`
  const [least, median, most] = [0, sorted.length >> 1, -1].map((index) => duration(sorted.at(index)!))
  return `${count(sorted.length)} from ${least} to ${most}, with a median of ${median}`
}

/** The option's schema gives a bare number its unit. */
const describe = (name: string, value: unknown, parent: Option<unknown>, isNested = false): string => {
  const own = fieldsOf(parent).get(name) ?? Unknown
  const schema = itemsOf(own) ?? own
  const kind = schema.leaf?.kind
  if (kind === "duration" && !Number.isNaN(millisOf(value))) return duration(millisOf(value))
  if (Predicate.isNumber(value)) return `${value}${kind === "percent" ? "%" : name === "rate" ? " a second" : ""}`
  if (Predicate.isFunction(value)) return "a function"
  if (name === "error") return show(value)
  if (Array.isArray(value)) {
    if (name === "samples") return samples(value)
    return `[${value
      .flat()
      .map((item) => describe(name, item, parent, true))
      .join(", ")}]`
  }
  if (!isGroup(value)) return Predicate.isString(value) ? value : show(value)
  const items = written(value).map(([field, inner]) => `${field}: ${describe(field, inner, schema, true)}`)
  if (items.length === 0) return "defaults"
  return isNested ? `{ ${items.join(", ")} }` : items.join(", ")
}

const sectionsOf = ({ options }: Pick<NamedOptions, "options">): ReadonlyArray<Fact> =>
  written(options).map(([label, value]) => ({ label, text: describe(label, value, OptionsSchema) }))

/** A line for each section. A policy's name goes first, unless it is the only one and has none. */
export const describeOptions = (policies: ReadonlyArray<NamedOptions>): ReadonlyArray<Fact> =>
  policies.flatMap((policy) => {
    const sections = sectionsOf(policy)
    if (policy.policyName !== UNNAMED) return [{ label: "policy", text: policy.policyName }, ...sections]
    return sections.length > 0 ? sections : [{ label: "policy", text: "none" }]
  })

/** The policies of a graph's services, each under a line that says where it stands. */
export const describeGraph = (graph: Graph): ReadonlyArray<Fact> =>
  graph.flatMap(({ calls, ingress, name }) => [
    ...(ingress ? [{ label: "policy", text: `${name}, at its ingress` }, ...sectionsOf(ingress)] : []),
    ...calls.flatMap(({ policies, service }) =>
      policies.flatMap((policy) => {
        const sections = sectionsOf(policy)
        return [
          { label: "policy", text: `${name}, calling ${service}${sections.length > 0 ? "" : ": none"}` },
          ...sections
        ]
      })
    )
  ])

/** A line for each option, and for each item of a list. */
export const describeScenario = (scenario: object): ReadonlyArray<Fact> =>
  written({ ...scenario, name: undefined }).flatMap(([label, value]) =>
    [value].flat(2).map((item) => ({ label, text: describe(label, item, ScenarioSchema) }))
  )
