import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Deadline from "../../../Deadline.ts"
import type { InvalidOptions } from "../../../Errors.ts"
import {
  balancerOf,
  failureOf,
  SECTION_KINDS,
  judgeResponse,
  makeCore,
  makePool,
  millisOf,
  policyOf,
  type Runner,
  type RunOptions,
  untyped,
  untypedBalancer
} from "../../../internal/kit.ts"
import type { Options } from "../../../Options.ts"
import { DependencyError, ScenarioError } from "../../Scenario.ts"
import { LONGEST_RUN, MOST_REQUESTS } from "../limits.ts"
import type { Journal } from "../report/Journal.ts"
import type { KindConfig } from "./options.ts"
import { BEAT, type Script } from "./script.ts"
import { type Client, startTraffic } from "./traffic.ts"
import { type Call, type Send, World } from "./World.ts"

export interface NamedOptions {
  readonly policyName: string
  readonly options: Options
}

/** Between turns of the real event loop, which keep a run interruptible. */
const STEPS_A_TURN = 10_000

export const simulate = Effect.fnUntraced(function* (
  policies: ReadonlyArray<NamedOptions>,
  script: Script
): Effect.fn.Return<Journal, ScenarioError | InvalidOptions> {
  const world = new World(script)
  const { journal, time } = world

  // The scope is never closed: nothing outside this function refers to anything in it.
  const build = Effect.replicateEffect(client(policies, script, world), script.traffic.instances)
  const building = world.fork(Scope.provide(build, Scope.makeUnsafe()))
  time.flush()
  startTraffic(world, script, yield* building.pollUnsafe()!)

  for (let steps = 1; !world.isOver; steps++) {
    if (!time.step() || time.now > script.duration + LONGEST_RUN) return yield* neverEnds(journal.callers.value)
    if (world.defect !== undefined) return yield* world.defect
    if (journal.sent.value > MOST_REQUESTS) return yield* tooManyRequests()
    if (steps % STEPS_A_TURN === 0) yield* Effect.yieldNow
  }
  return journal
})

/** The dependency's own errors are judged as the HTTP client would judge their status. */
const usual: RunOptions["usual"] = (exit) => {
  const error = failureOf(exit)
  if (!(error instanceof DependencyError) || error.status === undefined) return undefined
  const judgement = judgeResponse(
    { status: error.status, headers: {}, request: { method: "GET", headers: {} } },
    { currentTimeMillisUnsafe: () => 0 }
  )
  return { ...judgement, retryAfter: millisOf(error.retryAfter ?? 0) }
}

/** A request, or a stream that opens with one. */
type Work = Call | Stream.Stream<void, unknown>
type Protected = (kind: KindConfig, said: RunOptions) => Work

const streamOf = (request: Call, streamFor: number): Stream.Stream<void, unknown> => {
  const beats = Math.ceil(streamFor / BEAT)
  const rest = Stream.take(Stream.fromEffectRepeat(Effect.sleep(streamFor / beats)), beats)
  return Stream.concat(Stream.fromEffect(request), rest)
}

const plain =
  (send: Send): Protected =>
  (kind) =>
    kind.streamFor === undefined ? send(kind) : streamOf(send(kind), kind.streamFor)

const through =
  (runner: Runner, inner: Protected): Protected =>
  (kind, said) => {
    const work = inner(kind, said)
    return Effect.isEffect(work) ? runner.protect(work, said) : runner.protectStream(work, said)
  }

/** One instance: the real policies, built afresh, around a request. */
const client = Effect.fnUntraced(function* (
  policies: ReadonlyArray<NamedOptions>,
  { balancing, replicas, traffic }: Script,
  world: World
): Effect.fn.Return<Client, InvalidOptions, Scope.Scope> {
  const { journal, server } = world
  const innermostFirst = policies.toReversed()
  let outermost = plain((kind) => server.request(kind))
  if (replicas.length > 0) {
    outermost =
      balancing === "roundRobin"
        ? plain(yield* inTurn([...world.replicas.values()]))
        : yield* balanced(innermostFirst.shift()!, replicas, world)
  }
  for (const { policyName, options } of innermostFirst) {
    const core = yield* makeCore(policyName, options, { kinds: SECTION_KINDS })
    yield* journal.watch(core)
    outermost = through(untyped(policyOf(core)), outermost)
  }
  return (kind) => {
    const { cost = traffic.cost, idempotent = traffic.idempotent, wait = traffic.wait } = kind
    const work = outermost(kind, { cost, idempotent, usual, wait })
    const call = Effect.isEffect(work) ? work : Stream.runDrain(work)
    return traffic.deadline === undefined ? call : Deadline.within(call, traffic.deadline)
  }
})

export const inTurn = (servers: ReadonlyArray<Send>): Effect.Effect<Send> =>
  Effect.map(
    Random.nextIntBetween(1, servers.length),
    (turn) => (kind) => Effect.suspend(() => servers[turn++ % servers.length]!(kind))
  )

const balanced = Effect.fnUntraced(function* (
  { options, policyName }: NamedOptions,
  replicas: Script["replicas"],
  { journal, replicas: servers }: World
): Effect.fn.Return<Protected, InvalidOptions, Scope.Scope> {
  const endpoints = replicas.map(({ name, tier, weight }) => ({ endpoint: servers.get(name)!, name, tier, weight }))
  const pool = yield* makePool<never>(policyName, options, { endpoints, metrics: false })
  yield* journal.watchPool(pool)
  const balancer = untypedBalancer<Send>(balancerOf(pool))
  return (kind, said) =>
    kind.streamFor === undefined
      ? balancer.protect((send) => send(kind), said)
      : balancer.protectStream((send) => streamOf(send(kind), kind.streamFor!), said)
})

const neverEnds = (calls: number): ScenarioError =>
  new ScenarioError({
    reason: "neverEnds",
    message: `The scenario cannot finish: ${calls} calls would still be waiting a day after the traffic ends. End the hang with "until", or give the policy a timeout or the traffic a deadline. A policy's schedule must not wait for a promise or real I/O.`
  })

const tooManyRequests = (): ScenarioError =>
  new ScenarioError({
    reason: "tooLarge",
    message: `The policy sent more than ${MOST_REQUESTS} requests, the most that a simulation takes. Shorten the scenario, or bound the retries.`
  })
