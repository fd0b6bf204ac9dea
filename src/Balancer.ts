/** Sends each call to a replica that works: one of several servers, regions, database replicas or providers. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { BulkheadFull, InvalidOptions } from "./Errors.ts"
import { balancerOf, makeBalancerService, makePool } from "./internal/balancer/balancer.ts"
import type { Exactly, NamesIn, Options, Overrides, Section, SectionsOf } from "./Options.ts"
import type * as Policy from "./Policy.ts"
import type { SectionStates } from "./Snapshot.ts"

/** An endpoint with more to say about itself. */
export interface Described<Value> {
  /** What the work is handed. */
  readonly endpoint: Value
  /**
   * Its name in logs, metrics and snapshots, and between one list and the next, of 1 to 512 characters. Default: the
   * endpoint if it is a string, without a URL's password or query.
   */
  readonly name?: string | undefined
  /** A later tier gets calls only while the earlier ones cannot take them. Default: 1. */
  readonly tier?: number | undefined
  /** Its share of its tier's calls, beside the others' weights, from 0.001 to 1,000,000. Default: 1. */
  readonly weight?: number | undefined
}

/** One entry in a list of endpoints: a string, or any value with a name. */
export type Endpoint<Value = string> = (Value & string) | Described<Value>

/** What the work is handed, for entries of type `Entry`. */
export type ValueOf<Entry> = [Entry] extends [never] ? string : Entry extends Described<infer Value> ? Value : string

/** Where a balancer's calls can go. */
export interface Replicas<Entry = Endpoint, R = never> {
  /** At most 10,000, each with a name of its own. Each list from a stream replaces the one before. */
  readonly endpoints: ReadonlyArray<Entry> | Stream.Stream<ReadonlyArray<Entry>, unknown, R>
  /** Give each endpoint gauges of its own, labelled `key`. Default: true. */
  readonly metrics?: boolean | undefined
}

/** The errors of the sections, and `BulkheadFull` when there are no endpoints. */
export type Errors<S extends Section> = [S] extends [Section] ? Policy.Errors<S> | BulkheadFull : never

/** The errors that are left for a call. One that waits is never refused. */
export type Left<S extends Section, Wait> = [Wait] extends [true] ? Policy.Left<S, true> : Errors<S>

/** Runs work on the best endpoint. The function is called for each attempt, with that attempt's endpoint. */
export interface Protect<S extends Section, Value, Needs = never> {
  <A, E, R>(
    this: Policy.WithoutCall<S>,
    work: (endpoint: Value) => Effect.Effect<A, E, R>
  ): Effect.Effect<A, E | Errors<S>, R | Needs>
  <A, E, R, Wait extends boolean | undefined = false>(
    work: (endpoint: Value) => Effect.Effect<A, E, R>,
    ...call: Policy.CallArgument<S, Policy.Waiting<Wait> & Policy.Typed<A, E>>
  ): Effect.Effect<A, E | Left<S, Wait>, R | Needs>
}

/** Runs a stream on the best endpoint. It can move to another only until it has started. */
export interface ProtectStream<S extends Section, Value, Needs = never> {
  <A, E, R>(
    this: Policy.WithoutCall<S>,
    work: (endpoint: Value) => Stream.Stream<A, E, R>
  ): Stream.Stream<A, E | Errors<S>, R | Needs>
  <A, E, R, Wait extends boolean | undefined = false>(
    work: (endpoint: Value) => Stream.Stream<A, E, R>,
    ...call: Policy.CallArgument<S, Policy.Waiting<Wait> & Policy.StreamLimits<S> & Policy.StreamTyped<A, E>>
  ): Stream.Stream<A, E | Left<S, Wait>, R | Needs>
}

/** What `Effect.tryPromise` takes, with the endpoint before the signal. */
export type PromiseOptions<Value, A, E> =
  | ((endpoint: Value, signal: AbortSignal) => PromiseLike<A>)
  | { readonly try: (endpoint: Value, signal: AbortSignal) => PromiseLike<A>; readonly catch: (error: unknown) => E }

/** Runs a promise on the best endpoint, which keeps its slot until the promise has settled. */
export interface TryPromise<S extends Section, Value, Needs = never> {
  <A, E = Cause.UnknownError>(
    this: Policy.WithoutCall<S>,
    options: PromiseOptions<Value, A, E>
  ): Effect.Effect<A, E | Errors<S>, Needs>
  <A, E = Cause.UnknownError, Wait extends boolean | undefined = false>(
    options: PromiseOptions<Value, A, E>,
    ...call: Policy.CallArgument<S, Policy.Waiting<Wait> & NoInfer<Policy.Typed<A, E>>>
  ): Effect.Effect<A, E | Left<S, Wait>, Needs>
}

/** The ways to run work under a balancer, or under its service. */
export interface Methods<S extends Section, Value, Needs = never> {
  readonly protect: Protect<S, Value, Needs>
  readonly protectStream: ProtectStream<S, Value, Needs>
  readonly tryPromise: TryPromise<S, Value, Needs>
}

/** A `"resting"` endpoint gets only probes. A `"warming"` one is new or has just come back, and its share is growing. */
export type EndpointState = "active" | "warming" | "resting"

type EndpointSection = Exclude<keyof SectionStates, "retry">

/** One endpoint at one moment, with the state of its own breaker, rate limit and bulkhead. */
export type EndpointSnapshot<S extends Section = never> = {
  readonly name: string
  readonly tier: number
  readonly weight: number
  readonly state: EndpointState
  /** Attempts that are running there. */
  readonly inFlight: number
  /** Attempts that were sent there since it joined, and those of them that failed. */
  readonly attempts: number
  readonly failures: number
  /** A moving average, or nothing before its first answer. */
  readonly latencyMillis: number | undefined
  /** A moving average over about its last ten attempts. */
  readonly failurePercent: number
} & Pick<SectionStates, S & EndpointSection> &
  Partial<Pick<SectionStates, EndpointSection>>

/** Counts for the whole balancer, and each endpoint in the order of the list. */
export type Snapshot<S extends Section = never> = Policy.Snapshot &
  Pick<SectionStates, S & "retry"> & {
    /** Calls that are waiting for any endpoint to have room. */
    readonly queued: number
    readonly endpoints: ReadonlyArray<EndpointSnapshot<S>>
  }

/** A decision. One about a single endpoint has that endpoint's name as its `key`. */
export type Event = Policy.Event & { readonly key?: string }

/** An operator's hold on one endpoint's circuit. Forcing it open drains the endpoint. An unknown name is an error. */
export interface Circuit {
  readonly force: (name: string, order: Policy.Order) => Effect.Effect<void, InvalidOptions>
  readonly forceOpen: (name: string) => Effect.Effect<void, InvalidOptions>
  readonly forceClosed: (name: string) => Effect.Effect<void, InvalidOptions>
  readonly reset: (name: string) => Effect.Effect<void, InvalidOptions>
}

/** A policy with sections `S` over endpoints of type `Value`. It holds state, so build it once and share it. */
export interface Balancer<in out S extends Section, in out Value = string> extends Policy.Any, Methods<S, Value> {
  /** Replaces the list, all or nothing. Endpoints that stay keep their state, and calls to the others finish. */
  readonly setEndpoints: (endpoints: ReadonlyArray<Endpoint<Value>>) => Effect.Effect<void, InvalidOptions>
  readonly snapshot: Effect.Effect<Snapshot<S>>
  /** One endpoint's state, if there is one of that name. */
  readonly snapshotOf: (name: string) => Effect.Effect<Option.Option<EndpointSnapshot<S>>>
  readonly events: Stream.Stream<Event>
  /** Lays new values over the current ones, for every endpoint present and to come. State is kept. */
  readonly reconfigure: (overrides: Overrides<S>) => Effect.Effect<void, InvalidOptions>
  readonly circuit: "circuitBreaker" extends S
    ? Circuit
    : "circuitBreaker" extends NamesIn<S>
      ? Circuit | undefined
      : undefined
}

/** A balancer as a service. */
export interface ServiceClass<Self, Name extends string, S extends Section, Value = string>
  extends Policy.Declared<Self, Name, Balancer<S, Value>>, Methods<S, Value, Self> {
  readonly "~replicas": Replicas<Endpoint<unknown>, Scope.Scope>
}

/**
 * Builds a balancer that lives as long as the scope. The deadline, retries and hedges belong to the call, and the
 * breaker, rate limit, bulkhead and timeout to each endpoint. Bad options or endpoints are a defect, an `InvalidOptions`.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Balancer } from "effect-resilience"
 *
 * const main = Effect.gen(function* () {
 *   const search = yield* Balancer.make("search", { retry: {}, timeout: "1 second" }, { endpoints: ["east", "west"] })
 *   return yield* search.protect((region) => Effect.succeed(`a result from ${region}`), { idempotent: true })
 * })
 * await Effect.runPromise(Effect.scoped(main))
 * ```
 */
export const make = <const O extends Options, Entry extends Endpoint<unknown> = never, R = never>(
  name: string,
  options: Exactly<O, Options>,
  replicas: Replicas<Entry, R>
): Effect.Effect<Balancer<SectionsOf<O>, ValueOf<Entry>>, never, Scope.Scope | R> =>
  Effect.map(Effect.orDie(makePool(name, options, replicas)), (pool) => balancerOf(pool))

/**
 * Declares a balancer as a service. What a stream of endpoints acquires in its `Scope`, such as connection pools, lives as
 * long as the layer.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Balancer } from "effect-resilience"
 *
 * class Models extends Balancer.Service<Models>()(
 *   "models",
 *   { retry: {}, timeout: "30 seconds" },
 *   { endpoints: ["primary", { endpoint: "backup", tier: 2 }] }
 * ) {}
 *
 * const answer = Models.protect((provider) => Effect.succeed(`an answer from ${provider}`), { idempotent: true })
 * await Effect.runPromise(Effect.provide(answer, Models.layer))
 * ```
 */
export const Service =
  <Self>() =>
  <const Name extends string, const O extends Options, Entry extends Endpoint<unknown> = never>(
    name: Name,
    options: Exactly<O, Options>,
    replicas: Replicas<Entry, Scope.Scope>
  ): ServiceClass<Self, Name, SectionsOf<O>, ValueOf<Entry>> =>
    makeBalancerService(name, options, replicas)
