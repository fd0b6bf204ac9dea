/** A caller's real policies, around its requests to a simulated server. */
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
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
import { DependencyError } from "../../Scenario.ts"
import { BEAT } from "./flows.ts"
import type { NamedOptions } from "./policies.ts"
import type { Call, Kind, Send, World } from "./World.ts"

/** The dependency's own errors are judged as the HTTP client would judge their status. */
const usual: RunOptions["usual"] = (exit) => {
  const error = failureOf(exit)
  if (!(error instanceof DependencyError) || error.status === undefined) return undefined
  const judgement = judgeResponse(
    { status: error.status, headers: error.headers ?? {}, request: { method: "GET", headers: {} } },
    { currentTimeMillisUnsafe: () => 0 }
  )
  return { ...judgement, retryAfter: Math.max(judgement.retryAfter, millisOf(error.retryAfter ?? 0)) }
}

/** A request, or a stream that opens with one. */
type Work = Call | Stream.Stream<void, unknown>
type Protected = (kind: Kind, said: RunOptions) => Work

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
export const client = Effect.fnUntraced(function* (
  policies: ReadonlyArray<NamedOptions>,
  world: World
): Effect.fn.Return<Send, InvalidOptions, Scope.Scope> {
  const { journal, service } = world
  const sends = world.servers.map(({ request }) => request)
  const innermostFirst = policies.toReversed()
  let outermost = plain(sends[0]!)
  if (service.replicas) {
    const isInTurn = service.balancing === "roundRobin"
    outermost = isInTurn ? plain(yield* inTurn(sends)) : yield* balanced(innermostFirst.shift()!, world)
  }
  for (const { policyName, options } of innermostFirst) {
    const core = yield* makeCore(policyName, options, { kinds: SECTION_KINDS })
    yield* journal.watch(core)
    outermost = through(untyped(policyOf(core)), outermost)
  }
  return (kind) => {
    const { cost, idempotent = true, wait } = kind
    const work = outermost(kind, { cost, idempotent, usual, wait })
    return Effect.isEffect(work) ? work : Stream.runDrain(work)
  }
})

export const inTurn = (servers: ReadonlyArray<Send>): Effect.Effect<Send> =>
  Effect.map(
    Random.nextIntBetween(1, servers.length),
    (turn) => (kind) => Effect.suspend(() => servers[turn++ % servers.length]!(kind))
  )

const balanced = Effect.fnUntraced(function* (
  { options, policyName }: NamedOptions,
  { journal, servers, service }: World
): Effect.fn.Return<Protected, InvalidOptions, Scope.Scope> {
  const endpoints = service.replicas!.map(({ name, tier, weight }, at) => ({
    endpoint: servers[at]!.request,
    name,
    tier,
    weight
  }))
  const pool = yield* makePool<never>(policyName, options, { endpoints, metrics: false })
  yield* journal.watchPool(pool)
  const balancer = untypedBalancer<Send>(balancerOf(pool))
  return (kind, said) =>
    kind.streamFor === undefined
      ? balancer.protect((send) => send(kind), said)
      : balancer.protectStream((send) => streamOf(send(kind), kind.streamFor!), said)
})
