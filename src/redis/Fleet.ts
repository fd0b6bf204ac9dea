/** Breakers, bulkheads and rate limits that all instances of a service share through Redis. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { InvalidOptions } from "../Errors.ts"
import { type Core, coreOf, resolve } from "../internal/kit.ts"
import type { Any, AnyService, Source } from "../Policy.ts"
import { connect, type RedisLayer } from "./internal/connection.ts"
import { Link } from "./internal/Link.ts"
import { settingsOf } from "./internal/settings.ts"

/** What to share, and where. */
export interface Options<P extends Source<unknown>, E, R> {
  /** Policies, or their services. Instances share a policy when they give it the same name and `prefix`. */
  readonly policies: ReadonlyArray<P>
  /**
   * Provides Effect's `Redis` service, such as `NodeRedis.layer({ url })`. It is built in the background, and
   * again after each failure, so that a service can start while Redis is down.
   */
  readonly redis: RedisLayer<E, R>
  /**
   * About how many instances there are. One that starts while Redis is down divides the limits by this. It has
   * no default: a guess too low would multiply the ceiling, and one too high would refuse calls.
   */
  readonly expectedInstances: number
  /** Names the service and environment, as in `"shop:production"`. It starts every key, and keeps fleets apart. */
  readonly prefix: string
  /** The time between an instance's exchanges with Redis. 10 ms to 1 minute. Default: 250 ms. */
  readonly interval?: Duration.Input | undefined
  /** A dead instance's shares come back within this time. 10 intervals to 1 hour. Default: 20 intervals. */
  readonly lease?: Duration.Input | undefined
  /**
   * The circuit opens for all once this many have tripped, and never for fewer than two. A vote lapses `trialTimeout`
   * after that instance's open period. 1 to 100. Default: 50.
   */
  readonly quorumPercent?: number | undefined
}

/** The services among `P`. */
export type ServicesOf<P> = P extends AnyService<infer Self> ? Self : never

/**
 * Shares the policies while the layer lives. Their `maxConcurrent`, rate and burst become the whole fleet's.
 * Building it waits for the fleet's state and a first share, for at most `lease`, and does not fail because of
 * Redis. Bad options are a defect, an `InvalidOptions`.
 *
 * An idle instance keeps a tenth of an equal share for its first call, and a slot if there are two for each instance.
 * With fewer slots than busy instances, they take turns of about eight intervals. An adaptive bulkhead uses the lower of
 * its limit and its share. A call that costs more than the share starts once all of the share is free. Instances whose
 * breakers have different options can share a circuit, and ceilings that differ for a minute are logged.
 *
 * @example
 * ```ts
 * import * as NodeRedis from "@effect/platform-node/NodeRedis"
 * import { Layer } from "effect"
 * import { Bulkhead } from "effect-resilience"
 * import { Fleet } from "effect-resilience/redis"
 *
 * class Database extends Bulkhead.Service<Database>()("database", { maxConcurrent: 100 }) {}
 *
 * const Shared = Fleet.layer({
 *   policies: [Database],
 *   redis: NodeRedis.layer({ url: "redis://redis:6379" }),
 *   prefix: "shop:production",
 *   expectedInstances: 10
 * }).pipe(Layer.provideMerge(Database.layer))
 * ```
 */
export const layer = <P extends Source<unknown>, E, R>(
  options: Options<P, E, R>
): Layer.Layer<never, never, ServicesOf<P> | R> =>
  Layer.effectDiscard(
    Effect.gen(function* () {
      const settings = settingsOf(options)
      const policies = yield* Effect.forEach(options.policies, (policy) => resolve(policy as Source<ServicesOf<P>>))
      const link = new Link(
        yield* Effect.acquireRelease(
          Effect.sync(() => claim(policies)),
          release
        ),
        settings,
        yield* Effect.context<never>()
      )
      yield* Effect.forkScoped(link.run(connect(options.redis)))
      yield* Effect.timeoutOption(link.started.await, settings.lease)
    })
  )

/** The cores that some fleet layer is sharing now. */
const shared = new WeakSet<Core>()

const claim = (policies: ReadonlyArray<Any>): ReadonlyArray<Core> => {
  const problems = policies.flatMap((policy, index) => {
    const problem = problemWith(policy, policies.slice(0, index))
    return problem === undefined ? [] : [{ path: ["policies", String(index)], message: problem }]
  })
  if (problems.length > 0) throw new InvalidOptions({ policy: "Fleet", problems })
  const cores = policies.map((policy) => coreOf(policy)!)
  for (const core of cores) shared.add(core)
  return cores
}

const release = (cores: ReadonlyArray<Core>): Effect.Effect<void> =>
  Effect.sync(() => cores.forEach((core) => shared.delete(core)))

const problemWith = (policy: Any, earlier: ReadonlyArray<Any>): string | undefined => {
  const core = coreOf(policy)
  const name = JSON.stringify(policy.name)
  if (core === undefined) return `${name} has keys or replicas, and a balancer or a keyed policy cannot be shared`
  if (core.gateKinds.length === 0) return `${name} has no circuitBreaker, bulkhead or rateLimit to share`
  if (shared.has(core)) return `${name} is already shared by another Fleet layer`
  if (earlier.some((other) => other.name === policy.name)) return `two policies are named ${name}; rename one`
  return undefined
}
