// Runs one contender through one incident in virtual time. All of them meet the same dependency and the same traffic.
import { Effect, Record, Scope } from "effect"
import type { Options } from "../../../src/Options.ts"
import { Policy } from "../../../src/index.ts"
import { stateOf } from "../../../src/internal/kit.ts"
import { type Report, type Scenario, Simulation } from "../../../src/testing/index.ts"
import { reportOf } from "../../../src/testing/internal/report/summarize.ts"
import { graphOf } from "../../../src/testing/internal/simulation/graph/graph.ts"
import { spansOf } from "../../../src/testing/internal/simulation/phases.ts"
import { inTurn } from "../../../src/testing/internal/simulation/client.ts"
import { startTraffic } from "../../../src/testing/internal/simulation/traffic.ts"
import { checkedScenario } from "../../../src/testing/internal/simulation/validate.ts"
import type { VirtualTime } from "../../../src/testing/internal/simulation/VirtualTime.ts"
import { type Call, type Kind, type Send, World } from "../../../src/testing/internal/simulation/World.ts"
import { seededRandom } from "../dependency.ts"
import type { Peer } from "./peers.ts"
import { conditionsOf, dependsOnLoad, hangsFillSlots, MAX_CONCURRENT, type Row, TIMEOUT, timesOf } from "./rows.ts"

/** Our one configuration. */
export const ours = {
  retry: {},
  circuitBreaker: {},
  bulkhead: { maxConcurrent: MAX_CONCURRENT, adaptive: true },
  timeout: TIMEOUT
} as const

export const oursWithFixedLimit = { ...ours, bulkhead: { maxConcurrent: MAX_CONCURRENT } } as const

const withLimit = (maxConcurrent: number): Options => ({ bulkhead: { maxConcurrent }, timeout: TIMEOUT })

/** What we must never be worse than. */
export const unprotected = (row: Row): Options =>
  hangsFillSlots(row) ? withLimit(MAX_CONCURRENT) : { timeout: TIMEOUT }

export interface Score {
  readonly successPercent: number
  readonly offered: number
  readonly sent: number
  readonly refused: number
  readonly byKind: Readonly<Record<string, { readonly offered: number; readonly successPercent: number }>>
  /** Absent if it was not back to normal when the run ended. */
  readonly timeToRecover?: number | undefined
}

export const scoreOf = ({ phases, timeToRecover }: Report.Report): Score => {
  const { offered, refused, sent, successPercent } = phases.incident!
  const byKind = Record.map(phases.incident!.byKind, ({ offered, successPercent }) => ({ offered, successPercent }))
  return { successPercent, offered, sent, refused, byKind, timeToRecover }
}

/** Long enough for the last calls of an incident to end among traffic, as they would in a whole run. */
const SHORT_AFTERMATH = 2000

export const runPolicy = (row: Row, policy: Options, { timesRecovery = true } = {}): Promise<Score> => {
  const shortened = timesRecovery ? {} : { duration: timesOf(row).until + SHORT_AFTERMATH }
  // Only a policy of ours has a breaker, and only ours gets a balancer.
  const balancing = policy.circuitBreaker ? "balancer" : "roundRobin"
  return Effect.runPromise(
    Effect.map(Simulation.run({ ...conditionsOf(row), ...shortened, balancing, policy }), scoreOf)
  )
}

const shortWorld = (row: Row): Promise<World> =>
  Effect.gen(function* () {
    const duration = timesOf(row).until + SHORT_AFTERMATH
    const scenario = yield* checkedScenario({ ...conditionsOf(row), duration, policy: {} })
    return new World(scenario, (yield* graphOf(scenario))[0]!)
  }).pipe(Effect.runPromise)

const scoreIn = ({ journal, scenario }: World): Score =>
  scoreOf(reportOf(journal, { ...scenario, ...spansOf(scenario), name: "run" }))

const LIMITS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, MAX_CONCURRENT]

/** No controller can know sooner that a dependency has begun to thrash, and by then it has the calls of that time. */
const LATE = 500

/** A timeout and every slot, until `limit` is applied. Unlike ours, its streams give their slots back once they are open. */
const runLate = async (row: Row, limit: number): Promise<Score> => {
  const { from } = timesOf(row)
  const world = await shortWorld(row)
  const make = (limit: number) =>
    now(world, Scope.provide(Policy.make("hindsight", withLimit(limit)), Scope.makeUnsafe()))
  const limited = stateOf(make(limit)).config
  const clients = Array.from({ length: row.instances }, () => {
    const [policy, send] = [make(MAX_CONCURRENT), sender(world)]
    world.time.at(from + LATE, () => stateOf(policy).reconfigure(limited))
    return (kind: Kind) => lasting(policy.protect(send(kind)), kind)
  })
  startTraffic(world, clients)
  while (!world.isOver && world.time.step());
  return scoreIn(world)
}

const now = <A>(world: World, effect: Effect.Effect<A, unknown>): A => {
  const fiber = world.fork(effect)
  world.time.flush()
  return Effect.runSync(fiber.pollUnsafe()!)
}

const sender = (world: World): Send =>
  world.journal.replicas.size === 0
    ? world.servers[0]!.request
    : now(world, inTurn(world.servers.map(({ request }) => request)))

/** For a contender that protects only the opening of a stream. */
const lasting = (call: Call, { streamFor }: Kind): Call =>
  streamFor === undefined ? call : Effect.andThen(call, Effect.sleep(streamFor))

/** A timeout and whichever fixed limit turns out best. Where load does no harm, that is the highest. */
export const runHindsight = async (row: Row): Promise<Score & { readonly limit: number }> => {
  const tried = new Map<number, Score>()
  const best = () => [...tried].reduce((a, b) => (b[1].successPercent > a[1].successPercent ? b : a))
  const attempt = async (limit: number) => {
    if (limit >= 1 && limit <= MAX_CONCURRENT && !tried.has(limit))
      tried.set(
        limit,
        await (row.change.contention ? runLate(row, limit) : runPolicy(row, withLimit(limit), { timesRecovery: false }))
      )
  }
  if (dependsOnLoad(row)) {
    for (const limit of LIMITS) await attempt(limit)
    const [rough] = best()
    for (const limit of [Math.floor(rough * 0.85), Math.ceil(rough * 1.15)]) await attempt(limit)
  } else await attempt(MAX_CONCURRENT)
  const [limit, score] = best()
  return { ...score, limit }
}

/** Puts the platform's timers, clock and random numbers under the simulation, and returns how to undo that. */
const takeOverTimers = (time: VirtualTime, seed: number): (() => void) => {
  const real = { setTimeout, clearTimeout, setInterval }
  const [now, random, stackTraceLimit] = [Date.now, Math.random, Error.stackTraceLimit]
  const after = (ring: () => void, millis: number) =>
    Object.assign(time.at(time.now + millis, ring), { unref: () => {} })
  const every = (ring: () => void, millis: number): object =>
    after(() => {
      ring()
      every(ring, millis)
    }, millis)
  const cancel = (alarm?: ReturnType<typeof after>) => alarm && time.cancel(alarm)
  Object.assign(globalThis, { setTimeout: after, clearTimeout: cancel, setInterval: every })
  Date.now = () => time.currentTimeMillisUnsafe()
  Math.random = seededRandom(seed)
  // The peers make an Error for every refusal, and its stack would be most of the run's time.
  Error.stackTraceLimit = 0
  return () => {
    Object.assign(globalThis, real)
    Date.now = now
    Math.random = random
    Error.stackTraceLimit = stackTraceLimit
  }
}

/** A tick that is asked for inside a promise comes only when no promise has anything left to do. */
const promisesSettled = () => new Promise((resolve) => process.nextTick(resolve))

const isAnswer = (error: unknown): boolean => [401, 404].includes((error as Scenario.DependencyError).status!)

export const runPeer = async (row: Row, peer: Peer): Promise<Score> => {
  const world = await shortWorld(row)
  const senders = Array.from({ length: row.instances }, () => sender(world))
  const restoreTimers = takeOverTimers(world.time, row.seed)
  try {
    const clients = senders.map((send) => {
      const protect = peer(
        (kind: Kind) =>
          new Promise((resolve, reject) => {
            // A caller would not hold an answer such as a 404 against the dependency, so it passes as a value.
            const onFailure = (error: unknown) => (isAnswer(error) ? resolve(error) : reject(error))
            world.fork(Effect.match(send(kind), { onSuccess: resolve, onFailure }))
          })
      )
      return (kind: Kind) => {
        const answer = Effect.tryPromise(() => protect(kind, { idempotent: kind.idempotent }))
        return lasting(
          Effect.flatMap(answer, (error) => (error === undefined ? Effect.void : Effect.fail(error))),
          kind
        )
      }
    })
    startTraffic(world, clients)
    while (!world.isOver && world.time.step()) await promisesSettled()
  } finally {
    restoreTimers()
  }
  return scoreIn(world)
}
