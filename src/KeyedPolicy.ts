/** One policy for each host or tenant, so that one of them in trouble leaves the others alone. */
import type * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { BulkheadFull, InvalidOptions } from "./Errors.ts"
import { keyedOf, makeKeyedService, makeMembers } from "./internal/keyed/keyed.ts"
import type { Exactly, Options, Overrides, Section, SectionsOf } from "./Options.ts"
import type * as Policy from "./Policy.ts"

/** How many keys are kept, for how long, and how they differ. */
export interface KeyOptions<S extends Section = never> {
  /**
   * The most keys at one time, up to 1,000,000. When none can go, those that `optionsFor` knows have as much room
   * again, and idle ones that keep coming back have a tenth. Default: 100,000.
   */
  readonly capacity?: number | undefined
  /** A key that has had no call for this long is dropped. Default: 10 minutes. */
  readonly idleAfter?: Duration.Input | undefined
  /** Give up to 1,000 keys gauges labelled `key`, those in trouble first. The rest share gauges. Default: true. */
  readonly metrics?: boolean | undefined
  /**
   * Values to lay over the policy's options for one key, such as its customer's plan. It is asked for each call, so it
   * must be quick. To change a plan, give another object. Values that are not valid are a defect of that key's calls.
   * Give `{}` for a customer on the usual plan, and nothing for a stranger: strangers cannot lock the others out.
   */
  readonly optionsFor?: ((key: string) => Overrides<S> | undefined) | undefined
}

/** The errors of the sections, and `BulkheadFull` for a new key that finds no room. */
export type Errors<S extends Section> = [S] extends [Section] ? Policy.Errors<S> | BulkheadFull : never

/** The errors that are left for a call. One that waits is never refused. */
export type Left<S extends Section, Wait> = [Wait] extends [true] ? Policy.Left<S, true> : Errors<S>

/** Runs an effect under one key's policy, data-first or in a `pipe`. A key is 1 to 512 characters. */
export interface Protect<S extends Section, Needs = never> {
  (
    this: Policy.WithoutCall<S>,
    key: string
  ): <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E | Errors<S>, R | Needs>
  <Wait extends boolean | undefined = false>(
    key: string,
    ...call: Policy.CallArgument<S, Policy.Waiting<Wait> & Policy.Untyped & { readonly expected?: undefined }>
  ): <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E | Left<S, Wait>, R | Needs>
  <const Tag extends string, Wait extends boolean | undefined = false>(
    key: string,
    call: Policy.CallFor<S> & Policy.Waiting<Wait> & Policy.Untyped & { readonly expected: ReadonlyArray<Tag> }
  ): <A, E, R>(
    effect: Effect.Effect<A, E, R> & Policy.Failing<E, Tag>
  ) => Effect.Effect<A, E | Left<S, Wait>, R | Needs>
  <A, E, R, Wait extends boolean | undefined = false>(
    key: string,
    call: Policy.CallFor<S> & Policy.Waiting<Wait> & Policy.Typed<A, E>
  ): (effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E | Left<S, Wait>, R | Needs>
  <A, E, R, Wait extends boolean | undefined = false>(
    key: string,
    effect: Effect.Effect<A, E, R>,
    ...call: Policy.CallArgument<S, Policy.Waiting<Wait> & NoInfer<Policy.Typed<A, E>>>
  ): Effect.Effect<A, E | Left<S, Wait>, R | Needs>
}

/** Runs a stream under one key's policy, data-first or in a `pipe`. The key is kept for the stream's life. */
export interface ProtectStream<S extends Section, Needs = never> {
  (
    this: Policy.WithoutCall<S>,
    key: string
  ): <A, E, R>(stream: Stream.Stream<A, E, R>) => Stream.Stream<A, E | Errors<S>, R | Needs>
  <Wait extends boolean | undefined = false>(
    key: string,
    ...call: Policy.CallArgument<
      S,
      Policy.Waiting<Wait> & Policy.StreamLimits<S> & Policy.Untyped & { readonly expected?: undefined }
    >
  ): <A, E, R>(stream: Stream.Stream<A, E, R>) => Stream.Stream<A, E | Left<S, Wait>, R | Needs>
  <const Tag extends string, Wait extends boolean | undefined = false>(
    key: string,
    call: Policy.CallFor<S> &
      Policy.Waiting<Wait> &
      Policy.StreamLimits<S> &
      Policy.Untyped & { readonly expected: ReadonlyArray<Tag> }
  ): <A, E, R>(
    stream: Stream.Stream<A, E, R> & Policy.Failing<E, Tag>
  ) => Stream.Stream<A, E | Left<S, Wait>, R | Needs>
  <A, E, R, Wait extends boolean | undefined = false>(
    key: string,
    call: Policy.CallFor<S> & Policy.Waiting<Wait> & Policy.StreamLimits<S> & Policy.StreamTyped<A, E>
  ): (stream: Stream.Stream<A, E, R>) => Stream.Stream<A, E | Left<S, Wait>, R | Needs>
  <A, E, R, Wait extends boolean | undefined = false>(
    key: string,
    stream: Stream.Stream<A, E, R>,
    ...call: Policy.CallArgument<S, Policy.Waiting<Wait> & Policy.StreamLimits<S> & NoInfer<Policy.StreamTyped<A, E>>>
  ): Stream.Stream<A, E | Left<S, Wait>, R | Needs>
}

/** Runs a promise under one key's policy. It takes what `Effect.tryPromise` does. */
export interface TryPromise<S extends Section, Needs = never> {
  <A, E = Cause.UnknownError>(
    this: Policy.WithoutCall<S>,
    key: string,
    options: Policy.PromiseOptions<A, E>
  ): Effect.Effect<A, E | Left<S, false>, Needs>
  <A, E = Cause.UnknownError, Wait extends boolean | undefined = false>(
    key: string,
    options: Policy.PromiseOptions<A, E>,
    ...call: Policy.CallArgument<S, Policy.Waiting<Wait> & NoInfer<Policy.Typed<A, E>>>
  ): Effect.Effect<A, E | Left<S, Wait>, Needs>
}

/** Gives a copy of an object in which the members that `calls` names are protected. */
export interface ProtectAll<S extends Section, Needs = never> {
  <T extends object, const Calls extends object>(
    key: string,
    service: T,
    calls: Calls & NoInfer<Policy.CallsFor<S, T> & Policy.KnownIn<Calls, T>>
  ): Policy.Protected<T, Calls, { errors: Errors<S>; waiting: Left<S, true>; needs: Needs }>
}

/** The ways to run work under a keyed policy, or under its service. They are a policy's, with the key first. */
export interface Methods<S extends Section, Needs = never> {
  readonly protect: Protect<S, Needs>
  readonly protectStream: ProtectStream<S, Needs>
  readonly tryPromise: TryPromise<S, Needs>
  readonly protectAll: ProtectAll<S, Needs>
}

/** The keys at one moment. */
export interface KeysState {
  readonly size: number
  readonly capacity: number
  /** Keys dropped since the policy was built. */
  readonly evicted: number
  /** Keys whose circuit is refusing calls. */
  readonly open: ReadonlyArray<string>
  /** Keys whose circuit is held open or closed by an order. */
  readonly forced: ReadonlyArray<string>
  /** Keys whose own snapshot has `failing`. */
  readonly failing: ReadonlyArray<string>
  /** Keys whose bulkhead has every slot taken. */
  readonly full: ReadonlyArray<string>
}

/** Counts summed over all keys, evicted ones included, and the keys that are in trouble. */
export type Snapshot = Policy.Snapshot & { readonly keys: KeysState }

/** A decision and the key that it was made for. `Reconfigured` has none, nor has `Failing` or `Recovered` of all keys together. */
export type Event = Policy.Event & { readonly key?: string }

/** An operator's hold on one key's circuit. A key is kept for as long as its circuit is forced. */
export interface Circuit {
  readonly force: (key: string, order: Policy.Order) => Effect.Effect<void, BulkheadFull | InvalidOptions>
  readonly forceOpen: (key: string) => Effect.Effect<void, BulkheadFull>
  readonly forceClosed: (key: string) => Effect.Effect<void, BulkheadFull>
  readonly reset: (key: string) => Effect.Effect<void, BulkheadFull>
}

/** Policies with sections `S`, each made on its key's first call. It holds state, so build it once and share it. */
export interface KeyedPolicy<in out S extends Section> extends Policy.Any, Methods<S> {
  readonly snapshot: Effect.Effect<Snapshot>
  /** One key's state, if it has any. Reading neither adds the key nor keeps it. */
  readonly snapshotOf: (key: string) => Effect.Effect<Option.Option<Policy.Snapshot<S>>>
  readonly events: Stream.Stream<Event>
  /** Lays new values over the current ones, for every key present and to come. State is kept. */
  readonly reconfigure: (overrides: Overrides<S>) => Effect.Effect<void, InvalidOptions>
  readonly circuit: "circuitBreaker" extends S ? Circuit : "circuitBreaker?" extends S ? Circuit | undefined : undefined
}

/** A keyed policy as a service. */
export interface ServiceClass<Self, Name extends string, S extends Section>
  extends Policy.Declared<Self, Name, KeyedPolicy<S>>, Methods<S, Self> {
  /** As declared, for test layers. */
  readonly "~keys": KeyOptions<S>
}

/** Builds a keyed policy that lives as long as the scope. Bad options are a defect, an `InvalidOptions`. */
export const make = <const O extends Options>(
  name: string,
  options: Exactly<O, Options>,
  keys: NoInfer<KeyOptions<SectionsOf<O>>> = {}
): Effect.Effect<KeyedPolicy<SectionsOf<O>>, never, Scope.Scope> =>
  Effect.map(Effect.orDie(makeMembers(name, options, keys)), (members) => keyedOf(members))

/**
 * Declares a keyed policy as a service.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { KeyedPolicy } from "effect-resilience"
 *
 * class Tenants extends KeyedPolicy.Service<Tenants>()("tenants", { rateLimit: { limit: 100 } }) {}
 *
 * const report = Effect.succeed("done").pipe(Tenants.protect("acme"))
 * await Effect.runPromise(Effect.provide(report, Tenants.layer))
 * ```
 */
export const Service =
  <Self>() =>
  <const Name extends string, const O extends Options>(
    name: Name,
    options: Exactly<O, Options>,
    keys: NoInfer<KeyOptions<SectionsOf<O>>> = {}
  ): ServiceClass<Self, Name, SectionsOf<O>> =>
    makeKeyedService(name, options, keys)
