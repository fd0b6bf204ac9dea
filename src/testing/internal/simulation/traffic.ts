/** When each call of a script is made, and by which instance. */
import * as Exit from "effect/Exit"
import * as Priority from "../../../Priority.ts"
import * as Tenant from "../../../Tenant.ts"
import { exponential } from "../latency.ts"
import { seeded, type Uniform } from "../random.ts"
import { errorTag, FALLBACK, SUCCESS, USUAL } from "../report/Journal.ts"
import type { KindConfig, TrafficConfig } from "./options.ts"
import { arrivals, type Script, steadily } from "./script.ts"
import type { Call, World } from "./World.ts"

/** One instance. It gives the call that it makes for a kind. */
export type Client = (kind: KindConfig) => Call

const usual: KindConfig = { name: USUAL, batch: 1, from: 0, until: Infinity }

/** Each kind has its own random numbers, so adding one leaves the others' calls as they were. */
export const startTraffic = (world: World, script: Script, clients: ReadonlyArray<Client>): void => {
  const { time } = world
  for (const kind of [usual, ...script.kinds]) {
    const random = seeded(script.seed, kind === usual ? "traffic" : `kind ${kind.name}`)
    const makeCall = callMaker(world, script, clients, kind, random)
    const until = Math.min(kind.until, script.duration)

    if (kind.callers !== undefined) {
      const { count, pause } = kind.callers
      const callAt = (at: number, caller: number): void => {
        if (at < until) time.at(at, () => makeCall(caller, () => callAt(time.now + pause, caller)))
      }
      for (let caller = 0; caller < count; caller++) callAt(kind.from + (pause * caller) / count, caller)
      continue
    }

    const segments = kind === usual ? script.segments : [steadily(kind.rate! / kind.batch, kind.from, until)]
    const isSteady = script.traffic.arrivals === "steady"
    const gap = (): number => (isSteady ? 1 : exponential(random))
    const times = script.playback?.arrivals(random) ?? arrivals(segments, isSteady ? 0 : gap(), gap)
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
  { seed, traffic }: Script,
  clients: ReadonlyArray<Client>,
  kind: KindConfig,
  random: Uniform
): ((instance: number | undefined, onEnd?: () => void) => void) => {
  const { journal } = world
  const goodCalls = clients.map((client) => client(kind))
  const badCalls = kind.bad && clients.map((client) => client({ ...kind, errorPercent: 100 }))
  const pickLevel = levelPicker(traffic, random)
  const tenants = tenantsOf(kind.tenant ?? traffic.tenant, seeded(seed, `tenants ${kind.name}`))
  let made = 0
  let isBad = false
  return (instance, onEnd) => {
    if (kind.bad && made++ % kind.bad.inARow === 0) isBad = random() * 100 < kind.bad.percent
    const level = kind.priority ?? pickLevel()
    const call = journal.begin(level, kind.name, tenants?.name)
    const effect = (isBad ? badCalls! : goodCalls)[
      (instance ?? Math.floor(random() * clients.length)) % clients.length
    ]!
    const owned = tenants?.own(effect) ?? effect
    world.fork(level === "normal" ? owned : Priority.with(owned, level)).addObserver((exit) => {
      if (Exit.hasDies(exit)) world.defect ??= exit as Exit.Exit<never>
      journal.end(call, Exit.isSuccess(exit) ? SUCCESS : traffic.fallback ? FALLBACK : errorTag(exit))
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
