/** The options of a graph of services. */
import { optional, Struct, Unknown } from "effect/Schema"
import { Flag, type Option, withDefault } from "../../../../internal/kit.ts"
import type { PolicyInput } from "../../../Scenario.ts"
import { LatencySchema } from "../../latency.ts"
import { MOST_SERVICES } from "../../limits.ts"
import { anything, Name } from "../../schema.ts"
import { behaviour, isPolicy, Policies, Share } from "../options.ts"

const listOf = (noun: string): Option<ReadonlyArray<unknown>> =>
  anything(
    `a list of at most ${MOST_SERVICES} ${noun}`,
    (input) => Array.isArray(input) && input.length <= MOST_SERVICES
  )

export const Services = Struct({ services: withDefault(listOf("services"), []) })

export const CallSchema = Struct({
  service: Name,
  policy: withDefault(Policies, {}),
  percent: withDefault(Share, 100),
  idempotent: withDefault(Flag, true),
  fallback: withDefault(Flag, false)
})

export const ServiceSchema = Struct({
  name: Name,
  latency: LatencySchema,
  ...behaviour,
  calls: withDefault(listOf("calls"), []),
  ingress: optional(anything<PolicyInput>("a policy, its options or its service", isPolicy)),
  // These three are checked as a scenario's own are.
  phases: optional(Unknown),
  replicas: optional(Unknown),
  balancing: optional(Unknown)
})
