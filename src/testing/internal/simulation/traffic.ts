/** When each call of a scenario is made, and by which instance. */
import * as Exit from "effect/Exit"
import * as Deadline from "../../../Deadline.ts"
import * as Priority from "../../../Priority.ts"
import * as Tenant from "../../../Tenant.ts"
import { exponential } from "../latency.ts"
import { seeded, type Uniform } from "../random.ts"
import { USUAL } from "../report/Journal.ts"
import { arrivals, flowsOf, steadily } from "./flows.ts"
import type { KindConfig, TrafficConfig } from "./options.ts"
import { given } from "./phases.ts"
import type { Playback } from "./replay/Playback.ts"
import type { Call, Kind, Send, World } from "./World.ts"

/** Each kind has its own random numbers, so adding one leaves the others' calls as they were. */
export const startTraffic = (world: World, clients: ReadonlyArray<Send>, playback?: Playback): void => {
  const { scenario, time } = world
  const { arrivals: spacing, cost, idempotent, tenant, wait } = scenario.traffic
  const usual: KindConfig = { name: USUAL, batch: 1, from: 0, until: Infinity, cost, idempotent, tenant, wait }
  for (const kind of [usual, ...scenario.kinds.map((own) => ({ ...usual, ...given(own) }))]) {
    const random = seeded(scenario.seed, kind === usual ? "traffic" : `kind ${kind.name}`)
    const luck = seeded(scenario.seed, `luck ${kind.name}`)
    const makeCall = callMaker(world, clients, { ...kind, luck }, random)
    const until = Math.min(kind.until, scenario.duration)

    if (kind.callers !== undefined) {
      const { count, pause } = kind.callers
      const callAt = (at: number, caller: number): void => {
        if (at < until) time.at(at, () => makeCall(caller, () => callAt(time.now + pause, caller)))
      }
      for (let caller = 0; caller < count; caller++) callAt(kind.from + (pause * caller) / count, caller)
      continue
    }

    const flows = kind === usual ? flowsOf(scenario) : [steadily(kind.rate! / kind.batch, kind.from, until)]
    const isSteady = spacing === "steady"
    const gap = (): number => (isSteady ? 1 : exponential(random))
    const times = playback?.arrivals(random) ?? arrivals(flows, isSteady ? 0 : gap(), gap)
    let made = 0
    const awaitNext = (): void => {
      const next = times.next()
      if (!next.done) time.at(next.value, arrive)
    }
    const arrive = (): void => {
      for (let call = 0; call < kind.batch; call++) makeCall(isSteady ? made++ : undefined)
      awaitNext()
    }
    awaitNext()
  }
}

/** With no `instance`, any may make the call. */
const callMaker = (
  world: World,
  clients: ReadonlyArray<Send>,
  kind: Kind,
  random: Uniform
): ((instance: number | undefined, onEnd?: () => void) => void) => {
  const { journal } = world
  const { seed, traffic } = world.scenario
  const callsOf = (kind: Kind): ReadonlyArray<Call> =>
    clients.map((client) => (traffic.deadline ? Deadline.within(client(kind), traffic.deadline) : client(kind)))
  const goodCalls = callsOf(kind)
  const badCalls = kind.bad && callsOf({ ...kind, errorPercent: 100 })
  const pickLevel = levelPicker(traffic, random)
  const tenants = tenantsOf(kind.tenant, seeded(seed, `tenants ${kind.name}`))
  let made = 0
  let isBad = false
  return (instance, onEnd) => {
    if (kind.bad && made++ % kind.bad.inARow === 0) isBad = random() * 100 < kind.bad.percent
    const level = kind.priority ?? pickLevel()
    const call = journal.begin(level, kind.name, tenants?.name)
    const caller = (instance ?? Math.floor(random() * clients.length)) % clients.length
    const effect = (isBad ? badCalls! : goodCalls)[caller]!
    const owned = tenants?.own(effect) ?? effect
    world.fork(level === "normal" ? owned : Priority.with(owned, level)).addObserver((exit) => {
      if (Exit.hasDies(exit)) world.defect ??= exit as Exit.Exit<never>
      journal.end(call, exit, traffic.fallback && Exit.isFailure(exit))
      onEnd?.()
    })
  }
}

/** `own` gives a call to one of them. It has its own random numbers, so the calls are the same with no tenants. */
const tenantsOf = (
  given: TrafficConfig["tenant"],
  random: Uniform
): { readonly name: string; readonly own: (call: Call) => Call } | undefined => {
  if (given === undefined) return undefined
  const { count, name, weight } = typeof given === "string" ? { name: given, count: 1, weight: 1 } : given
  return { name, own: (call) => Tenant.with(call, `${Math.floor(random() * count)} ${name}`, { weight }) }
}

const levelPicker = ({ priorities }: TrafficConfig, random: Uniform): (() => Priority.Level) => {
  const weights = (Object.entries(priorities) as Array<[Priority.Level, number]>).filter(([, weight]) => weight > 0)
  const total = weights.reduce((sum, [, weight]) => sum + weight, 0)
  return () => {
    let rest = random() * total
    return (weights.find(([, weight]) => (rest -= weight) < 0) ?? weights[0]!)[0]
  }
}
