/** A balancer, as a value and as a service. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type {
  Balancer,
  Circuit,
  Endpoint,
  EndpointSnapshot,
  Methods,
  Replicas,
  ServiceClass,
  Snapshot
} from "../../Balancer.ts"
import type { InvalidOptions } from "../../Errors.ts"
import type { Options, Section } from "../../Options.ts"
import type * as Policy from "../../Policy.ts"
import { invalidOptions } from "../model/errors.ts"
import { leaf, Struct, withDefault } from "../options/Option.ts"
import { decodeOrThrow, show } from "../options/problems.ts"
import { Flag } from "../options/schema.ts"
import { Handle } from "../policy/handle.ts"
import { openPolicy } from "../policy/lifetime.ts"
import { declareService, throughService } from "../policy/service.ts"
import { circuitOf } from "../policy/single.ts"
import { checkEndpoints } from "./endpoints.ts"
import { Pool } from "./Pool.ts"
import { type FullBalancedRunner, runnerOf } from "./runner.ts"

/** How long building a balancer waits for a stream's first list, so that the first calls find endpoints. */
const FIRST_LIST_WAIT = "5 seconds"

const ReplicasSchema = Struct({
  endpoints: leaf({ kind: "code" }, "a list, or a Stream of lists", (it) => Array.isArray(it) || Stream.isStream(it)),
  metrics: withDefault(Flag, true)
})

export const makePool = Effect.fnUntraced(function* <R = never>(
  name: string,
  options: Options,
  replicas: Replicas<Endpoint<unknown>, R>,
  serviceKey?: string
): Effect.fn.Return<Pool, InvalidOptions, Scope.Scope | R> {
  const pool = yield* openPolicy(name, options, serviceKey, (config, around, metrics) => {
    const hasGauges = decodeOrThrow(name, ReplicasSchema, replicas).metrics
    return new Pool(name, config, around, hasGauges ? metrics : undefined)
  })
  const { endpoints } = replicas
  yield* Array.isArray(endpoints) ? setEndpoints(pool, endpoints) : follow(pool, endpoints as Lists<R>)
  return pool
})

type Lists<R> = Stream.Stream<unknown, unknown, R>

const setEndpoints = (pool: Pool, list: unknown): Effect.Effect<void, InvalidOptions> =>
  Effect.suspend(() =>
    Effect.map(Effect.fromResult(checkEndpoints(pool.name, list)), (entries) => pool.setEndpoints(entries))
  )

/** Whatever goes wrong with the stream, the endpoints that the balancer has are better than none. */
const follow = Effect.fnUntraced(function* <R>(pool: Pool, lists: Lists<R>) {
  const hasAnswered = yield* Deferred.make<void>()
  const answered = Deferred.succeed(hasAnswered, undefined)
  const keeps = `Balancer ${JSON.stringify(pool.name)} keeps its endpoints`
  const apply = (list: unknown): Effect.Effect<void> =>
    Effect.catch(setEndpoints(pool, list), ({ message }) => Effect.logError(`${keeps}. ${message}`))
  yield* Stream.runForEach(lists, (list) => Effect.andThen(apply(list), answered)).pipe(
    Effect.catchCause((cause) => Effect.logError(`${keeps} from now on: their stream failed`, cause)),
    Effect.ensuring(answered),
    Effect.forkScoped({ startImmediately: true })
  )
  yield* Effect.timeoutOption(Deferred.await(hasAnswered), FIRST_LIST_WAIT)
})

/** The public face of a pool. Test layers replace the runner. */
export const balancerOf = <S extends Section, Value>(
  pool: Pool,
  runner: FullBalancedRunner = runnerOf(pool)
): Balancer<S, Value> =>
  // The config has the sections `S`, which the compiler cannot follow.
  Object.assign(new Handle(pool), runner as Methods<S, Value>, {
    setEndpoints: (list: unknown) => setEndpoints(pool, list),
    snapshot: Effect.sync(() => pool.snapshot() as Snapshot<S>),
    snapshotOf: (name: string) =>
      Effect.sync(() =>
        Option.fromUndefinedOr(pool.find(name)?.snapshot(pool.calls.timer.now()) as EndpointSnapshot<S> | undefined)
      ),
    circuit: (pool.config.circuitBreaker && circuitsOf(pool)) as Balancer<S, Value>["circuit"]
  })

export const makeBalancerService = <Self, Name extends string, S extends Section, Value>(
  name: Name,
  options: Options,
  replicas: Replicas<Endpoint<unknown>, Scope.Scope>
): ServiceClass<Self, Name, S, Value> => {
  const service = declareService<Self, Name, Balancer<S, Value>>("Balancer", name, options, (options, serviceKey) =>
    Effect.map(makePool(name, options, replicas, serviceKey), (pool) => balancerOf<S, Value>(pool))
  )
  const runner = throughService(service, (policy: Policy.Any) => policy as Policy.Any & FullBalancedRunner)
  return Object.assign(service, runner as Methods<S, Value, Self>, { "~replicas": replicas })
}

const circuitsOf = (pool: Pool): Circuit => {
  const act = (name: string, action: (circuit: Policy.Circuit) => Effect.Effect<void, InvalidOptions>) =>
    Effect.suspend(() => {
      const endpoint = pool.find(name)
      if (endpoint !== undefined) return Effect.map(action(circuitOf(endpoint.core)!), () => pool.reconsider())
      const problems = [{ path: ["endpoint"], message: `there is no endpoint named ${show(name)}` }]
      return Effect.fail(invalidOptions(pool.name, problems))
    })
  return {
    force: (name, order) => act(name, (circuit) => circuit.force(order)),
    forceOpen: (name) => act(name, (circuit) => circuit.forceOpen),
    forceClosed: (name) => act(name, (circuit) => circuit.forceClosed),
    reset: (name) => act(name, (circuit) => circuit.reset)
  }
}
