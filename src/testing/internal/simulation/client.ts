/** A caller's real policies, around its requests to a simulated server. */
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { InvalidOptions } from "../../../Errors.ts"
import {
  type BalancedRunner,
  balancerOf,
  failureOf,
  SECTION_KINDS,
  judgeResponse,
  makeCore,
  makePool,
  millisOf,
  NO_CLOCK,
  policyOf,
  type Runner,
  type RunOptions,
  untyped,
  untypedBalancer,
  withOneEndpoint
} from "../../../internal/kit.ts"
import { DependencyError } from "../../Scenario.ts"
import { BEAT } from "./flows.ts"
import type { NamedOptions } from "./policies.ts"
import type { Call, Send, World } from "./World.ts"

/** The dependency's own errors are judged as the HTTP client would judge their status. */
const usual: RunOptions["usual"] = (exit) => {
  const error = failureOf(exit)
  if (!(error instanceof DependencyError) || error.status === undefined) return undefined
  const judgement = judgeResponse(
    { status: error.status, headers: error.headers ?? {}, request: { method: "GET", headers: {} } },
    NO_CLOCK
  )
  return { ...judgement, retryAfter: Math.max(judgement.retryAfter, millisOf(error.retryAfter ?? 0)) }
}

export type Building<A> = Effect.fn.Return<A, InvalidOptions, Scope.Scope>

const streamOf = (request: Call, streamFor: number): Stream.Stream<void, unknown> => {
  const beats = Math.ceil(streamFor / BEAT)
  const rest = Stream.take(Stream.fromEffectRepeat(Effect.sleep(streamFor / beats)), beats)
  return Stream.concat(Stream.fromEffect(request), rest)
}

/** One instance: the real policies, built afresh, around a request. */
export const client = Effect.fnUntraced(function* (
  policies: ReadonlyArray<NamedOptions>,
  world: World
): Building<Send> {
  const [innermost, ...others] = policies.toReversed()
  const inner = yield* overServers(innermost!, world)
  const outer = yield* Effect.forEach(others, (policy) => watched(policy, world))
  return (kind) => {
    const { cost, idempotent = true, streamFor, wait } = kind
    const said = { cost, idempotent, usual, wait }
    if (streamFor === undefined) {
      const request = inner.protect((send) => send(kind), said)
      return outer.reduce((work, policy) => policy.protect(work, said), request)
    }
    const stream = inner.protectStream((send) => streamOf(send(kind), streamFor), said)
    return Stream.runDrain(outer.reduce((work, policy) => policy.protectStream(work, said), stream))
  }
})

const watched = Effect.fnUntraced(function* (
  { options, policyName }: NamedOptions,
  { journal }: World
): Building<Runner> {
  const core = yield* makeCore(policyName, options, { kinds: SECTION_KINDS })
  yield* journal.watch(core)
  return untyped(policyOf(core))
})

export const inTurn = (servers: ReadonlyArray<Send>): Effect.Effect<Send> =>
  Effect.map(
    Random.nextIntBetween(1, servers.length),
    (turn) => (kind) => Effect.suspend(() => servers[turn++ % servers.length]!(kind))
  )

/** The innermost policy, which hands its work a way to send a request. */
const overServers = Effect.fnUntraced(function* (policy: NamedOptions, world: World): Building<BalancedRunner<Send>> {
  const { balancing, replicas } = world.service
  const sends = world.servers.map(({ request }) => request)
  if (replicas === undefined || balancing === "roundRobin") {
    const send = replicas ? yield* inTurn(sends) : sends[0]!
    return withOneEndpoint(yield* watched(policy, world), send)
  }
  const endpoints = replicas.map(({ name, tier, weight }, at) => ({ endpoint: sends[at]!, name, tier, weight }))
  const pool = yield* makePool<never>(policy.policyName, policy.options, { endpoints, metrics: false })
  yield* world.journal.watchPool(pool)
  return untypedBalancer(balancerOf(pool))
})
