/**
 * Whether this instance should get traffic. Only its own state decides: a sick dependency is sick for every
 * instance, so it reads "degraded", and the fleet stays in rotation.
 */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { closingServer } from "./internal/health/draining.ts"
import { makeMonitor } from "./internal/health/monitor.ts"
import { drainMillis } from "./internal/health/options.ts"
import type { Snapshot, Source } from "./Policy.ts"

/** A degraded instance is ready too. */
export type Status = "ready" | "degraded" | "unready"

/**
 * - `"critical"`: callers are being hurt.
 * - `"warning"`: something is wrong, but retries, other endpoints or a limit are containing it, or it is not yet certain.
 * - `"notice"`: nobody need act, as for an operator's order, or for what a policy that only observes would have done.
 */
export type Severity = "critical" | "warning" | "notice"

/** One reason why the status is not `"ready"`. */
export interface Finding {
  readonly status: "degraded" | "unready"
  readonly reason:
    | "circuitOpen"
    | "circuitHalfOpen"
    | "circuitForced"
    | "callsFailing"
    | "callsCutOff"
    | "callsHanging"
    | "askedToWait"
    | "callsUnauthorized"
    | "callsRejected"
    | "callsRefused"
    | "attemptsFailing"
    | "requestsShed"
    | "wouldAct"
    | "bulkheadFull"
    | "endpointsResting"
    | "noEndpoints"
    | "fleetDisconnected"
    | "workerLoadFailed"
    | "ingressSaturated"
    | "tooManyOpenCircuits"
    | "tooManySaturatedBulkheads"
    | "checkFailed"
    | "draining"
  readonly severity: Severity
  /** The policy or check that it is about. */
  readonly name?: string
  /** The key or endpoint, if it is about one. A policy names 20 at most, and counts the rest. */
  readonly key?: string
  readonly message: string
}

/** Plain data for operators. It names dependencies, so keep it from the public. */
export interface Report {
  readonly status: Status
  readonly findings: ReadonlyArray<Finding>
  readonly policies: ReadonlyArray<Snapshot>
}

/** A test of the instance's own state. It passes unless it fails, dies, gives `false` or takes too long. */
export type Check<R = never> = Effect.Effect<unknown, unknown, R>

/** What to watch. A circuit that is forced, taken from the fleet or only observed never costs readiness. */
export interface Options {
  /** Dependencies. Trouble here reads "degraded". */
  readonly policies?: ReadonlyArray<Source<unknown>> | undefined
  /** The policy in front of the routes. The instance is unready while this has been saturated for `saturatedFor`. */
  readonly ingress?: Source<unknown> | undefined
  /** Default: 10 s. */
  readonly saturatedFor?: Duration.Input | undefined
  /** Dependencies that belong to this instance alone, such as a sidecar. */
  readonly unreadyWhenOpen?: ReadonlyArray<Source<unknown>> | undefined
  /** Unready while more dependencies than this have an open circuit. Default: no ceiling. */
  readonly maxOpenCircuits?: number | undefined
  /** Unready while more dependencies than this have had a saturated bulkhead for `saturatedFor`. Default: no ceiling. */
  readonly maxSaturatedBulkheads?: number | undefined
  /** Run together on each probe. They must not call a dependency. */
  readonly checks?: Readonly<Record<string, Check<unknown>>> | undefined
  /** Default: 500 ms. */
  readonly checkTimeout?: Duration.Input | undefined
}

/** The health of one instance. */
export interface Monitor {
  /** Reads the policies and runs the checks. It sends nothing to a dependency. */
  readonly report: Effect.Effect<Report>
  /** Makes the instance unready for good. It goes on serving what still arrives. */
  readonly drain: Effect.Effect<void>
}

/** The monitor as a service. */
export class Health extends Context.Service<Health, Monitor>()("effect-resilience/Health") {}

type NeedsOf<T> = T extends ReadonlyArray<infer Item> ? NeedsOf<Item> : Effect.Services<Extract<T, Check<unknown>>>
type ValuesOf<T> = T extends object ? T[keyof T] : never

/** The policy services that options `O` name, and what their checks require. */
export type Needs<O extends Options> =
  | NeedsOf<O[keyof O & ("policies" | "ingress" | "unreadyWhenOpen")]>
  | Exclude<NeedsOf<ValuesOf<O[keyof O & "checks"]>>, Scope.Scope>

/** `O`, unless it has a key that is not an option. */
export type Known<O> = O & NoInfer<Record<Exclude<keyof O, keyof Options>, never>>

/** Builds a monitor that lives as long as the scope. Bad options are a defect, an `InvalidOptions`. */
export const make = <O extends Options = {}>(
  options?: Known<O>
): Effect.Effect<Monitor, never, Needs<O> | Scope.Scope> => makeMonitor(options ?? {})

/**
 * Provides `Health`. Give it the same policy layers as the routes, so that it sees the same state.
 *
 * @example
 * ```ts
 * import { Effect, Layer } from "effect"
 * import { Bulkhead, Health } from "effect-resilience"
 *
 * class Database extends Bulkhead.Service<Database>()("database", { maxConcurrent: 10 }) {}
 *
 * const Monitor = Health.layer({ policies: [Database] }).pipe(Layer.provideMerge(Database.layer))
 * const { status } = await Effect.runPromise(Effect.provide(Health.report, Monitor))
 * ```
 */
export const layer = <O extends Options = {}>(options?: Known<O>): Layer.Layer<Health, never, Needs<O>> =>
  Layer.effect(Health, make<O>(options))

/** The state now. */
export const report: Effect.Effect<Report, never, Health> = Health.use((health) => health.report)

/**
 * At shutdown, reports unready and keeps the server open for `duration` (5 s by default), so that load balancers
 * stop sending before it stops listening. Meanwhile every response closes its connection, and at the end event streams
 * that answer a GET are cut. Apply it to the layer that serves, and provide the `HttpServer` after it.
 */
export const withDraining =
  (duration?: Duration.Input) =>
  <A, E, R>(server: Layer.Layer<A, E, R>): Layer.Layer<A, E, R | Health> =>
    Layer.suspend(() => {
      const drained = Latch.makeUnsafe()
      const drainFirst = Health.use(({ drain }) => {
        const wait = Effect.sleep(drainMillis(duration))
        return Effect.addFinalizer(() => Effect.all([drain, wait, drained.open]))
      })
      const closing = Layer.effectContext(Health.use((health) => closingServer(health, drained.await)))
      // Built after the server, so closed before it.
      return Layer.provideMerge(Layer.effectDiscard(drainFirst), Layer.provide(server, closing))
    })
