/** A scenario's options, and what they decode to: times in milliseconds, and latencies as distributions. */
import * as Predicate from "effect/Predicate"
import {
  accepts,
  either,
  FiniteDuration,
  FinitePositiveDuration,
  Flag,
  integer,
  LEVELS,
  isPolicyService,
  leaf,
  oneOf,
  number,
  type Option,
  optional,
  Percent,
  PositiveDuration,
  Struct,
  Unknown,
  withDefault
} from "../../../internal/kit.ts"
import type { PolicyInput, Scenario } from "../../Scenario.ts"
import { LatencySchema } from "../latency.ts"
import * as limits from "../limits.ts"
import { anything, Name, Seed } from "../schema.ts"

const word = <const Word extends string>(...words: ReadonlyArray<Word>): Option<Word> =>
  oneOf(words, `one of "${words.join('", "')}"`)

type List<T> = Option<ReadonlyArray<T>> & { readonly items?: Option<T> }

/** With a `depth` of 1 an item may itself be a list, as an incident is a list of phases. */
const listOf = <T>(items: Option<T>, noun: string, most: number, { depth = 0, least = 0 } = {}): List<T> => {
  const list = anything<ReadonlyArray<T>>(
    `a list of ${least === 0 ? "at most" : `${least} to`} ${most} ${noun}`,
    (input) => Array.isArray(input) && input.length >= least && Math.max(input.length, input.flat().length) <= most
  )
  const read: List<T>["read"] = (input, path, problems) => {
    if (!accepts(list)(input)) return list.read(input, path, problems)
    const all = (input as ReadonlyArray<unknown>).flat(depth)
    return all.map((item, index) => items.read(item, [...path, String(index)], problems))
  }
  return { ...list, items, read }
}

/** The schema of each item, if the option is a list. */
export const itemsOf = (schema: Option<unknown>): Option<unknown> | undefined => (schema as List<unknown>).items

const isPercent = accepts(Percent)
const Share = leaf<number>(
  { kind: "percent" },
  "0, or a percentage from 1 to 100",
  (input) => input === 0 || isPercent(input)
)
const Rate = number(0, 10_000_000)
const Weight = optional(number(0, 1_000_000))
const Status = optional(integer(400, 599))
const Tenants = Struct({
  name: Name,
  weight: withDefault(number(0.001, 1000), 1),
  count: withDefault(integer(1, limits.MOST_CALLS), 1)
})

/** What the traffic says of its calls, and a kind may say otherwise. */
const manner = {
  idempotent: optional(Flag),
  wait: optional(Flag),
  cost: optional(integer(0, 1_000_000_000_000)),
  tenant: optional(either(Name, Tenants))
}

/** These have no defaults here, since a phase changes only what it names. */
const behaviour = {
  latency: optional(LatencySchema),
  slow: optional(Struct({ percent: Share, latency: LatencySchema })),
  errorPercent: optional(Share),
  errorStatus: Status,
  hangPercent: optional(Share),
  error: optional(Unknown),
  workers: optional(integer(1)),
  contention: optional(Struct({ above: integer(1), power: withDefault(number(0, 4), 2) })),
  maxQueue: optional(integer(0)),
  quota: optional(
    Struct({
      limit: integer(1, 1_000_000_000),
      per: FinitePositiveDuration,
      burst: optional(integer(1, 1_000_000_000))
    })
  ),
  refusalStatus: Status,
  refusalCost: optional(FiniteDuration),
  retryAfter: optional(FiniteDuration),
  abandoned: optional(word("finish", "drop")),
  state: optional(word("up", "hung", "down"))
}

export const SERVER_OPTIONS = Object.keys(behaviour) as ReadonlyArray<keyof typeof behaviour>

const ENDS_FIRST = { option: "until", expected: 'a time after "from"' }

/** Only the scenario's own phases change the rate. */
const phasesOf = ({ haveRates }: { readonly haveRates: boolean }) => {
  const phase = Struct(
    {
      ...behaviour,
      name: optional(Name),
      from: FiniteDuration,
      until: withDefault(PositiveDuration, Infinity),
      rate: optional(either(Rate, Struct({ times: number(0, 1_000_000) }))),
      ramp: optional(Flag)
    },
    ({ from, ramp, rate, until }) => {
      if (until <= from) return ENDS_FIRST
      if (rate === undefined) return !ramp || { option: "rate", expected: "a rate to ramp to" }
      return haveRates || { option: "rate", expected: "none, since a rate belongs in the scenario's phases" }
    }
  )
  return withDefault(listOf(phase, "phases", limits.MOST_PHASES, { depth: 1 }), [])
}

const ReplicaSchema = Struct({
  ...behaviour,
  name: Name,
  phases: phasesOf({ haveRates: false }),
  tier: optional(integer(1)),
  weight: optional(number(0.001, 1_000_000))
})

const KindSchema = Struct(
  {
    name: Name,
    rate: optional(Rate),
    batch: withDefault(integer(1, limits.MOST_CALLERS), 1),
    callers: optional(Struct({ count: integer(1, limits.MOST_CALLERS), pause: FinitePositiveDuration })),
    from: withDefault(FiniteDuration, 0),
    until: withDefault(PositiveDuration, Infinity),
    latency: optional(LatencySchema),
    errorPercent: optional(Share),
    bad: optional(Struct({ percent: Share, inARow: withDefault(integer(1), 1) })),
    errorStatus: Status,
    streamFor: optional(FinitePositiveDuration),
    priority: optional(word(...LEVELS)),
    ...manner
  },
  ({ batch, callers, from, rate, until }) => {
    if (until <= from) return ENDS_FIRST
    if (callers !== undefined && batch > 1) return { option: "batch", expected: 'no batch, since "callers" take turns' }
    return (rate === undefined) !== (callers === undefined) || "either rate or callers"
  }
)

const isPolicy = (input: unknown): boolean => Predicate.isObject(input) || isPolicyService(input)

const Policies = anything<Scenario["policy"]>(
  "a policy, its options or its service, or a list of 1 to 10 of those",
  (input) => (Array.isArray(input) ? input.length > 0 && input.length <= 10 && input.every(isPolicy) : isPolicy(input))
)

const CallSchema = Struct({
  service: Name,
  policy: withDefault(Policies, {}),
  percent: withDefault(Share, 100),
  idempotent: withDefault(Flag, true),
  fallback: withDefault(Flag, false)
})

const DependencySchema = Struct({
  ...behaviour,
  latency: LatencySchema,
  name: withDefault(Name, "dependency"),
  calls: withDefault(listOf(CallSchema, "calls", limits.MOST_SERVICES), []),
  ingress: optional(anything<PolicyInput>("a policy, its options or its service", isPolicy))
})

const replication = {
  replicas: optional(listOf(ReplicaSchema, "replicas", limits.MOST_REPLICAS, { least: 1 })),
  balancing: withDefault(word("balancer", "roundRobin"), "balancer")
}

const ServiceSchema = Struct({
  ...DependencySchema.fields,
  name: Name,
  phases: phasesOf({ haveRates: false }),
  ...replication
})

export const ScenarioSchema = Struct({
  policy: Policies,
  name: optional(Name),
  duration: FinitePositiveDuration,
  traffic: Struct({
    rate: Rate,
    arrivals: withDefault(word("poisson", "steady"), "poisson"),
    instances: withDefault(integer(1, limits.MOST_INSTANCES), 1),
    priorities: withDefault(
      Struct(
        { low: Weight, normal: Weight, high: Weight, critical: Weight },
        (weights) => Object.values(weights).some(Boolean) || "a weight above zero"
      ),
      { normal: 1 }
    ),
    ...manner,
    deadline: optional(PositiveDuration),
    fallback: withDefault(Flag, false)
  }),
  kinds: withDefault(listOf(KindSchema, "kinds", limits.MOST_KINDS), []),
  dependency: DependencySchema,
  ...replication,
  services: withDefault(listOf(ServiceSchema, "services", limits.MOST_SERVICES), []),
  phases: phasesOf({ haveRates: true }),
  seed: withDefault(Seed, 1),
  interval: optional(FinitePositiveDuration)
})

export type Behaviour = Pick<ServiceConfig, keyof typeof behaviour | "calls">
export type KindConfig = typeof KindSchema.Type
export type PhaseConfig = ScenarioConfig["phases"][number]
export type CallConfig = typeof CallSchema.Type
export type ServiceConfig = typeof ServiceSchema.Type
export type ScenarioConfig = typeof ScenarioSchema.Type
export type TrafficConfig = ScenarioConfig["traffic"]
