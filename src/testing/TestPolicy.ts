/** Layers that put a policy in a known state. Each compiles only where the real policy can give its error. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { constant } from "effect/Function"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type * as Balancer from "../Balancer.ts"
import {
  type BulkheadFull,
  type CircuitOpen,
  InvalidOptions,
  isRefusal,
  type RateLimited,
  type Timeout,
  type Unavailable
} from "../Errors.ts"
import {
  applyOverrides,
  balancerOf,
  BulkheadGate,
  type Core,
  type FullBalancedRunner,
  type FullRunner,
  SECTION_KINDS,
  isPolicyService,
  keyedOf,
  makeCore,
  makeMembers,
  makePool,
  policyOf,
  type Pool,
  rateLimited,
  refusedBy,
  show,
  timeout,
  withEndpoint
} from "../internal/kit.ts"
import type * as KeyedPolicy from "../KeyedPolicy.ts"
import type { Options, Overrides, Section, SectionName } from "../Options.ts"
import type { CallOptions, Errors, ServiceClass } from "../Policy.ts"

/** The service of a policy, a keyed policy or a balancer. */
export type Testable<Self, S extends Section, Value = string> =
  | ServiceClass<Self, string, S>
  | KeyedPolicy.ServiceClass<Self, string, S>
  | Balancer.ServiceClass<Self, string, S, Value>

/** A service whose policy can fail with `E`. */
export type Giving<Self, S extends Section, E extends Unavailable, Value = string> = Testable<Self, S, Value> &
  ([E] extends [Errors<S>] ? unknown : `This policy cannot fail with ${E["_tag"]}`)

interface Changes {
  /** The policy must have one of these sections. The types say so too, but not to `doubles` or to JavaScript. */
  readonly needs?: readonly [double: string, ...sections: Array<SectionName>]
  readonly overrides?: Overrides
  /** Whether any work runs. If none does, a balancer does not start its stream of endpoints, which may need a network. */
  readonly runsWork: boolean
  /** This is called for each key of a keyed policy, and each endpoint of a balancer. */
  readonly prepare?: (core: Core) => void
  /** In place of the real one. `closed` opens when the layer closes. */
  readonly runner?: (policy: Pick<Core, "config" | "identity" | "name">, closed: Latch.Latch) => FullRunner
}

const layer = <Self, S extends Section, Value>(
  service: Testable<Self, S, Value>,
  { needs, overrides = {}, prepare, runner, runsWork }: Changes
): Layer.Layer<Self> => {
  if (!isPolicyService(service)) {
    throw new TypeError(`A test layer needs a class made with Policy.Service or the like, got ${show(service)}`)
  }
  const { key, policyName: name } = service
  const build = Effect.gen(function* () {
    if (needs !== undefined) yield* checkSections(name, service.options, needs)
    const options = yield* applyOverrides(name, service.options, overrides)
    const closed = yield* Effect.acquireRelease(Latch.make(), (latch) => latch.open)
    if ("~keys" in service) {
      const members = yield* makeMembers(name, options, service["~keys"], key)
      if (prepare) members.onNewKey = prepare
      return keyedOf<S>(members, runner && constant(runner(members, closed)))
    }
    if (!("~replicas" in service)) {
      const core = yield* makeCore(name, options, { kinds: SECTION_KINDS, serviceKey: key })
      prepare?.(core)
      return policyOf<S>(core, runner?.(core, closed))
    }
    const replicas = service["~replicas"]
    const isUsed = runsWork || (Array.isArray(replicas.endpoints) && replicas.endpoints.length > 0)
    const pool = yield* makePool<Scope.Scope>(name, options, isUsed ? replicas : { endpoints: ["stand-in"] }, key)
    for (const { core } of pool.endpoints()) prepare?.(core)
    return balancerOf<S, Value>(pool, runner && onFirstEndpoint(runner(pool.calls, closed), pool))
  })
  return Layer.effect(service as Context.Key<Self, unknown>, Effect.orDie(build))
}

const checkSections = (
  policy: string,
  options: Options,
  [double, ...sections]: NonNullable<Changes["needs"]>
): Effect.Effect<void, InvalidOptions> => {
  if (sections.some((section) => options[section] !== undefined)) return Effect.void
  const message = `the double "${double}" needs a policy with a ${sections.join(" or a ")}, and this one has none`
  return Effect.fail(new InvalidOptions({ policy, problems: [{ path: sections.slice(0, 1), message }] }))
}

const onFirstEndpoint = (runner: FullRunner, pool: Pool): FullBalancedRunner => {
  const first = (): unknown => {
    const [endpoint] = pool.endpoints()
    if (endpoint === undefined) throw new TypeError(`${JSON.stringify(pool.name)} has no endpoint to pass through to`)
    return endpoint.value
  }
  return {
    protect: (work, call) =>
      runner.protect(
        Effect.suspend(() => work(first())),
        call
      ),
    protectStream: (work, call) =>
      runner.protectStream(
        Stream.suspend(() => work(first())),
        call
      ),
    tryPromise: (work, call) => runner.tryPromise(withEndpoint(work, first), call)
  }
}

const failing = (error: () => Unavailable, closed: Latch.Latch): FullRunner => {
  const fail = (_work: unknown, call?: Pick<CallOptions, "wait">): Effect.Effect<never, Unavailable> =>
    Effect.flatMap(Effect.sync(error), (made) =>
      call?.wait && isRefusal(made) ? Effect.andThen(closed.await, Effect.die(made)) : Effect.fail(made)
    )
  return {
    protect: fail,
    tryPromise: fail,
    protectStream: (stream, call) => Stream.fromEffect(fail(stream, call))
  } as FullRunner
}

/** Runs each call once, as it is: no limits, retries or timers. A balancer hands it the first endpoint. */
export const passthrough = <Self, S extends Section, Value = string>(
  service: Testable<Self, S, Value>
): Layer.Layer<Self> =>
  layer(service, {
    runsWork: true,
    runner: () => ({
      protect: (effect) => effect,
      protectStream: (stream) => stream,
      tryPromise: Effect.tryPromise as FullRunner["tryPromise"]
    })
  })

/**
 * The real policy with its circuit forced open. Calls fail with `CircuitOpen` until `circuit.reset`.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { CircuitBreaker } from "effect-resilience"
 * import { TestPolicy } from "effect-resilience/testing"
 *
 * class Payments extends CircuitBreaker.Service<Payments>()("payments", {}) {}
 *
 * const charge = Payments.protect(Effect.succeed("paid"))
 * const error = await Effect.runPromise(charge.pipe(Effect.flip, Effect.provide(TestPolicy.open(Payments))))
 * ```
 */
export const open = <Self, S extends Section, Value = string>(
  service: Giving<Self, S, CircuitOpen, Value>
): Layer.Layer<Self> =>
  layer(service, {
    needs: ["open", "circuitBreaker"],
    runsWork: false,
    prepare: (core) => core.breaker!.order({ state: "Open", until: Infinity })
  })

/** The real policy with every slot taken and no queue. Calls fail with `BulkheadFull`. */
export const full = <Self, S extends Section, Value = string>(
  service: Giving<Self, S, BulkheadFull, Value>
): Layer.Layer<Self> =>
  layer(service, {
    needs: ["full", "bulkhead"],
    overrides: { bulkhead: { maxQueue: 0 } },
    runsWork: false,
    prepare: (core) => core.gate(BulkheadGate)!.takeEverySlot()
  })

/** Calls fail at once with `RateLimited`, and their work is not started. One with `wait: true` waits until the layer closes. */
export const limited = <Self, S extends Section, Value = string>(
  service: Giving<Self, S, RateLimited, Value>
): Layer.Layer<Self> =>
  layer(service, {
    needs: ["limited", "rateLimit"],
    runsWork: false,
    runner: ({ config, identity, name }, closed) =>
      failing(() => refusedBy(identity, rateLimited(name, config.rateLimit!.per / config.rateLimit!.limit)), closed)
  })

/** Calls fail at once with `Timeout`, and their work is not started. */
export const timingOut = <Self, S extends Section, Value = string>(
  service: Giving<Self, S, Timeout, Value>
): Layer.Layer<Self> =>
  layer(service, {
    needs: ["timingOut", "timeout", "deadline"],
    runsWork: false,
    runner: ({ config, name }, closed) =>
      failing(
        () =>
          config.timeout.duration < config.deadline
            ? timeout(name, "attempt", config.timeout.duration)
            : timeout(name, "deadline", config.deadline),
        closed
      )
  })

const withOverrides = <Self, S extends Section, Value = string>(
  service: Testable<Self, S, Value>,
  overrides: NoInfer<Overrides<S>>
): Layer.Layer<Self> => layer(service, { overrides: overrides as Overrides, runsWork: true })

export {
  /** The real policy with some values changed, such as a shorter timeout. */
  withOverrides as with
}
