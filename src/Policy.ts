/** One description of how to call a dependency: its time limits, retries, breaker and bulkhead. */
import type * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { Inspectable } from "effect/Inspectable"
import type * as Layer from "effect/Layer"
import type { Pipeable } from "effect/Pipeable"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { Balancer } from "./Balancer.ts"
import type { BulkheadFull, CircuitOpen, InvalidOptions, RateLimited, Timeout, Unavailable } from "./Errors.ts"
import type { Event } from "./Event.ts"
import { SECTION_KINDS } from "./internal/sections/all.ts"
import { isPolicy as isBranded, type PolicyTypeId, type ServiceTypeId } from "./internal/model/source.ts"
import { makePolicy, makeService } from "./internal/policy/single.ts"
import { CurrentEnclosing } from "./internal/time/Enclosing.ts"
import type { KeyedPolicy } from "./KeyedPolicy.ts"
import type { Classify, Exactly, NamesIn, Options, Overrides, Section, SectionName, SectionsOf } from "./Options.ts"
import type { Snapshot } from "./Snapshot.ts"

export type { Event, SkipReason, Transition } from "./Event.ts"
export type { Classify, Health, Options, Overrides, Section, SectionsOf, Verdict } from "./Options.ts"
export type { CircuitState, RecentCalls, Setting, Snapshot, Totals } from "./Snapshot.ts"

type SectionErrors = {
  deadline: Timeout
  retry: never
  hedge: never
  circuitBreaker: CircuitOpen
  rateLimit: RateLimited
  bulkhead: BulkheadFull
  timeout: Timeout
}

type SectionError<S> = S extends Section ? SectionErrors[NamesIn<S>] : never

type PolicyError<P> =
  P extends Policy<infer S>
    ? SectionError<S>
    : P extends KeyedPolicy<infer S>
      ? SectionError<S> | BulkheadFull
      : P extends Balancer<infer S, infer _Value>
        ? SectionError<S> | BulkheadFull
        : P extends { readonly run: (...call: never) => Effect.Effect<unknown, infer E, unknown> }
          ? Extract<E, Unavailable>
          : Unavailable

/**
 * The errors that a policy adds to a call. It takes the names of sections, or a policy of any kind, or its service.
 *
 * @example
 * ```ts
 * import { Policy, type Timeout } from "effect-resilience"
 *
 * class Search extends Policy.Service<Search>()("search", { timeout: "1 second" }) {}
 *
 * const limitOf = (error: Policy.Errors<Search>): Timeout["limit"] => error.limit
 * ```
 */
export type Errors<P extends Section | Any | { readonly Service: Any }> = P extends Section
  ? SectionErrors[NamesIn<P>]
  : PolicyError<P extends { readonly Service: infer Shape } ? Shape : P>

type IfAny<S extends Section, Name extends SectionName, Then, Else> = [Extract<NamesIn<S>, Name>] extends [never]
  ? Else
  : Then

/** The tag of an error, or the error itself if it is a string. */
export type TagOf<E> = unknown extends E ? string : E extends { readonly _tag: infer Tag } ? Tag & string : E & string

/** Accepts work that can fail with each `Tag`, and otherwise has the compiler name the tag that it cannot. */
export type Failing<E, Tag extends string> = [Tag] extends [TagOf<E>]
  ? unknown
  : { readonly "expected names an error that this cannot fail with": Exclude<Tag, TagOf<E>> }

/** What one call can say about itself. */
export interface CallOptions<A = unknown, E = unknown> {
  /** `true` vouches that everything inside is safe to run twice. Any other call is repeated only after a `notApplied` verdict. */
  readonly idempotent?: boolean | undefined
  /** Replaces the policy's `classify` for this call. */
  readonly classify?: Classify<A, E> | undefined
  /** The tags of errors that are answers and not trouble, beside the policy's own `expected`. */
  readonly expected?: ReadonlyArray<TagOf<E>> | undefined
  /** Replaces the policy's timeout for this call. */
  readonly timeout?: Duration.Input | undefined
  /** `false` allows retries but no hedge, for a call that must not overlap with its own copy. */
  readonly hedge?: boolean | undefined
  /** `true` waits in turn instead of being refused, until a deadline or an interruption. For consumers and batch jobs. */
  readonly wait?: boolean | undefined
  /** What each attempt reserves of `rateLimit.maxCost`: a whole number, no more than that. Default: 0. */
  readonly cost?: number | undefined
  /**
   * Reads the real cost from the value, and the difference is given back or charged. It is rounded up, and counts as
   * `maxCost` at most. `undefined` keeps `cost`. So does a throw or a bad number, which is logged. For a stream it sees
   * each element, and the last number that it gives is charged at the end.
   */
  readonly actualCost?: ((value: A) => number | undefined) | undefined
}

/** What the compiler prints for a call that lacks `idempotent`. */
export type SayIfIdempotent = "This policy may repeat the call, so pass { idempotent: true } or { idempotent: false }"

/** A call that says whether it is safe to repeat. `_Why` is there for the compiler's messages. */
export interface Idempotence<_Why extends string> {
  readonly idempotent: boolean
}

/** The call options that sections `S` accept, apart from those that are typed from the effect. */
export type CallFor<S extends Section> = IfAny<S, "retry" | "hedge", Idempotence<SayIfIdempotent>, unknown> &
  Pick<
    CallOptions,
    "idempotent" | "wait" | Extract<NamesIn<S>, "timeout" | "hedge"> | IfAny<S, "rateLimit", "cost", never>
  >

/** The `call` argument, which is required where the policy may repeat the call. */
export type CallArgument<S extends Section, More = unknown> = IfAny<
  S,
  "retry" | "hedge",
  [call: CallFor<S> & More],
  [call?: CallFor<S> & More]
>

/**
 * The `this` of a signature that has no `call` argument. Where the policy may repeat the call nothing fits it, so the
 * compiler prints this sentence in place of a count of arguments.
 */
export type WithoutCall<S extends Section> = IfAny<S, "retry" | "hedge", SayIfIdempotent, unknown>

/** What a stream can say about itself, beside `CallOptions`. There, `timeout` and the deadline bound its start. */
export interface StreamOptions<A = unknown> {
  /** The element that starts it. Up to 1,024 before that are held back, so it can still be retried. Default: the first. */
  readonly startedWhen?: ((element: A) => boolean) | undefined
  /** Bounds each wait for the source after the start. Default: the limit on the start. */
  readonly idleTimeout?: Duration.Input | undefined
  /** Bounds the whole stream, queueing and retries included. Default: none. */
  readonly totalTimeout?: Duration.Input | undefined
}

/** The limits of a stream, which a policy accepts if it can fail with `Timeout`. */
export type StreamLimits<S extends Section> = Pick<
  StreamOptions,
  IfAny<S, "timeout" | "deadline", "idleTimeout" | "totalTimeout", never>
>

/** The call options that are typed from the effect. */
export type Typed<A, E> = Pick<CallOptions<A, E>, "classify" | "actualCost"> & {
  readonly expected?: ReadonlyArray<NoInfer<TagOf<E>>> | undefined
}

/** The call options that are typed from the stream. `classify` and `actualCost` see each element. */
export type StreamTyped<A, E> = Typed<A, E> & Pick<StreamOptions<A>, "startedWhen">

/** A call with no function that would tie it to one type of work. */
export type Untyped = Partial<Readonly<Record<"classify" | "actualCost" | "startedWhen", undefined>>>

/** Lets the compiler see whether a call waits. */
export type Waiting<Wait> = { readonly wait: Wait } | ([Wait] extends [true] ? never : Pick<CallOptions, "wait">)

/** The errors that are left for a call. One that waits is never refused. */
export type Left<S extends Section, Wait> = [Wait] extends [true] ? Extract<Errors<S>, Timeout> : Errors<S>

/** A function that returns a promise, or one with a `catch` that makes its error. */
export type PromiseOptions<A, E> =
  | ((signal: AbortSignal) => PromiseLike<A>)
  | { readonly try: (signal: AbortSignal) => PromiseLike<A>; readonly catch: (error: unknown) => E }

type CallOn<S extends Section, Work> = [Work] extends [Effect.Effect<infer A, infer E, unknown>]
  ? CallFor<S> & Typed<A, E>
  : [Work] extends [Stream.Stream<infer A, infer E, unknown>]
    ? CallFor<S> & StreamLimits<S> & StreamTyped<A, E>
    : never

/** For any of an object's effects, streams and methods that return one: its call options, or a function from its arguments to them. */
export type CallsFor<S extends Section, T> = {
  readonly [K in keyof T]?: T[K] extends (...args: infer Args) => infer Work
    ? CallOn<S, Work> | ((...args: Args) => CallOn<S, Work>)
    : CallOn<S, T[K]>
}

/** Refuses a member that `T` lacks, and an option that no call has. */
export type KnownIn<Calls, T> = {
  readonly [K in keyof Calls]: K extends keyof T
    ? Partial<Record<Exclude<keyof Calls[K], keyof CallOptions | keyof StreamOptions>, never>>
    : never
}

type Adding<Member, More, Needs> =
  Member extends Effect.Effect<infer A, infer E, infer R>
    ? Effect.Effect<A, E | More, R | Needs>
    : Member extends Stream.Stream<infer A, infer E, infer R>
      ? Stream.Stream<A, E | More, R | Needs>
      : Member extends (...args: infer Args) => infer Work
        ? (...args: Args) => Adding<Work, More, Needs>
        : never

type Waits = { readonly wait: true } | ((...args: never) => { readonly wait: true })

/** `T`, with a policy's errors and requirements added to the members that `Calls` names. */
export type Protected<T, Calls, Added extends Record<"errors" | "waiting" | "needs", unknown>> = {
  [K in keyof T]: K extends keyof Calls
    ? Adding<T[K], Added[Calls[K] extends Waits ? "waiting" : "errors"], Added["needs"]>
    : T[K]
}

/**
 * Runs an effect under a policy, data-first or in a `pipe`. For `Effect.fn`, write `protect()` with its parentheses, or it
 * takes the function's first argument for its call options.
 */
export interface Protect<S extends Section, Needs = never> {
  // For code that is generic in `S`, where the compiler cannot tell what `call` must hold.
  <A, E, R>(
    effect: Effect.Effect<A, E, R>,
    call: NoInfer<Typed<A, E>> & {
      readonly idempotent: boolean
      readonly timeout?: undefined
      readonly wait?: undefined
    }
  ): Effect.Effect<A, E | Errors<S>, R | Needs>
  (this: WithoutCall<S>): <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E | Errors<S>, R | Needs>
  <Wait extends boolean | undefined = false>(
    ...call: CallArgument<S, Waiting<Wait> & Untyped & { readonly expected?: undefined }>
  ): <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E | Left<S, Wait>, R | Needs>
  <const Tag extends string, Wait extends boolean | undefined = false>(
    call: CallFor<S> & Waiting<Wait> & Untyped & { readonly expected: ReadonlyArray<Tag> }
  ): <A, E, R>(effect: Effect.Effect<A, E, R> & Failing<E, Tag>) => Effect.Effect<A, E | Left<S, Wait>, R | Needs>
  <A, E, R, Wait extends boolean | undefined = false>(
    call: CallFor<S> & Waiting<Wait> & Typed<A, E>
  ): (effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E | Left<S, Wait>, R | Needs>
  <A, E, R, Wait extends boolean | undefined = false>(
    effect: Effect.Effect<A, E, R>,
    ...call: CallArgument<S, Waiting<Wait> & NoInfer<Typed<A, E>>>
  ): Effect.Effect<A, E | Left<S, Wait>, R | Needs>
}

/** Runs a stream under a policy, data-first or in a `pipe`. */
export interface ProtectStream<S extends Section, Needs = never> {
  (this: WithoutCall<S>): <A, E, R>(stream: Stream.Stream<A, E, R>) => Stream.Stream<A, E | Errors<S>, R | Needs>
  <Wait extends boolean | undefined = false>(
    ...call: CallArgument<S, Waiting<Wait> & StreamLimits<S> & Untyped & { readonly expected?: undefined }>
  ): <A, E, R>(stream: Stream.Stream<A, E, R>) => Stream.Stream<A, E | Left<S, Wait>, R | Needs>
  <const Tag extends string, Wait extends boolean | undefined = false>(
    call: CallFor<S> & Waiting<Wait> & StreamLimits<S> & Untyped & { readonly expected: ReadonlyArray<Tag> }
  ): <A, E, R>(stream: Stream.Stream<A, E, R> & Failing<E, Tag>) => Stream.Stream<A, E | Left<S, Wait>, R | Needs>
  <A, E, R, Wait extends boolean | undefined = false>(
    call: CallFor<S> & Waiting<Wait> & StreamLimits<S> & StreamTyped<A, E>
  ): (stream: Stream.Stream<A, E, R>) => Stream.Stream<A, E | Left<S, Wait>, R | Needs>
  <A, E, R, Wait extends boolean | undefined = false>(
    stream: Stream.Stream<A, E, R>,
    ...call: CallArgument<S, Waiting<Wait> & StreamLimits<S> & NoInfer<StreamTyped<A, E>>>
  ): Stream.Stream<A, E | Left<S, Wait>, R | Needs>
}

/** Runs a promise under a policy. It takes what `Effect.tryPromise` does. */
export interface TryPromise<S extends Section, Needs = never> {
  <A, E = Cause.UnknownError>(
    this: WithoutCall<S>,
    options: PromiseOptions<A, E>
  ): Effect.Effect<A, E | Errors<S>, Needs>
  <A, E = Cause.UnknownError, Wait extends boolean | undefined = false>(
    options: PromiseOptions<A, E>,
    ...call: CallArgument<S, Waiting<Wait> & NoInfer<Typed<A, E>>>
  ): Effect.Effect<A, E | Left<S, Wait>, Needs>
}

/** Gives a copy of an object in which the members that `calls` names are protected. */
export interface ProtectAll<S extends Section, Needs = never> {
  <T extends object, const Calls extends object>(
    service: T,
    calls: Calls & NoInfer<CallsFor<S, T> & KnownIn<Calls, T>>
  ): Protected<T, Calls, { errors: Errors<S>; waiting: Left<S, true>; needs: Needs }>
}

/** The ways to run work under a policy, or under its service. */
export interface Methods<S extends Section, Needs = never> {
  readonly protect: Protect<S, Needs>
  /**
   * Holds a slot for the stream's life, bounds the wait for each element, and retries only until it has started.
   * The deadline ends with the start. Streams are never hedged. Each timed wait for an element has its own fiber,
   * whose children end with it, so start a producer with `Effect.forkScoped`.
   */
  readonly protectStream: ProtectStream<S, Needs>
  /**
   * Aborts the signal at a timeout or an interruption, and keeps its slot until the promise has settled all the same.
   *
   * @example
   * ```ts
   * import { Effect } from "effect"
   * import { Policy } from "effect-resilience"
   * import { setTimeout } from "node:timers/promises"
   *
   * class Mail extends Policy.Service<Mail>()("mail", { bulkhead: { maxConcurrent: 5 }, timeout: "1 second" }) {}
   *
   * const send = Mail.tryPromise((signal) => setTimeout(10, "sent", { signal }))
   * await Effect.runPromise(Effect.provide(send, Mail.layer))
   * ```
   */
  readonly tryPromise: TryPromise<S, Needs>
  /**
   * Protects the named methods of an object, each with its own call options. The others stay as they are.
   * A method that calls another through `this` reaches the original, so it takes one slot. TypeScript cannot carry type
   * parameters or overloads across, so wrap such a method with `protect` yourself.
   *
   * @example
   * ```ts
   * import { Effect } from "effect"
   * import { Policy } from "effect-resilience"
   *
   * class Db extends Policy.Service<Db>()("db", { retry: {}, timeout: "1 second" }) {}
   *
   * const plain = { get: (id: number) => Effect.succeed({ id }), add: (name: string) => Effect.log(name) }
   * const users = Db.protectAll(plain, { get: { idempotent: true }, add: { idempotent: false } })
   * await Effect.runPromise(Effect.provide(users.get(1), Db.layer))
   * ```
   */
  readonly protectAll: ProtectAll<S, Needs>
}

/** An order to hold a circuit in one state. */
export interface Order {
  readonly state: "Open" | "Closed"
  /** Then the circuit is reset. `"Infinity"` lasts until `reset`. */
  readonly for: Duration.Input
  /** For whoever finds it, in the log, the snapshot and the health report. Up to 200 characters. */
  readonly reason?: string | undefined
}

/** An operator's hold on a circuit. Each order replaces the one before it, is logged, and reads as degraded. */
export interface Circuit {
  /** Holds the circuit open or closed for a time. */
  readonly force: (order: Order) => Effect.Effect<void, InvalidOptions>
  /** Holds it open until `reset`. */
  readonly forceOpen: Effect.Effect<void>
  /** Holds it closed until `reset`. */
  readonly forceClosed: Effect.Effect<void>
  /** Closes the circuit, empties its window and lets it decide again. */
  readonly reset: Effect.Effect<void>
}

/** Any policy, seen only by what it reports. */
export interface Any extends Pipeable, Inspectable {
  readonly [PolicyTypeId]: typeof PolicyTypeId
  readonly name: string
  /** The state now. Reading it changes nothing. */
  readonly snapshot: Effect.Effect<Snapshot>
  /** Decisions from now until the policy's scope closes. A subscriber over 1,024 behind loses the oldest. */
  readonly events: Stream.Stream<Event>
}

/** A policy with sections `S`. It holds state, so build it once and share it. */
export interface Policy<in out S extends Section> extends Any, Methods<S> {
  readonly snapshot: Effect.Effect<Snapshot<S>>
  /** Lays new values over the current ones, all or none. An open circuit stays open, and running calls go on. */
  readonly reconfigure: (overrides: Overrides<S>) => Effect.Effect<void, InvalidOptions>
  readonly circuit: "circuitBreaker" extends S ? Circuit : IfAny<S, "circuitBreaker", Circuit | undefined, undefined>
}

/** Any policy's service class. */
export interface AnyService<Self> extends Context.Key<Self, Any> {
  readonly [ServiceTypeId]: typeof ServiceTypeId
  readonly policyName: string
  /** The options as written in code. */
  readonly options: Options
}

/** A service that is declared with a name and a policy's options: a policy, keyed or not, a balancer or a worker pool. */
export interface Declared<Self, Name extends string, Shape> extends Context.Service<Self, Shape> {
  new (_: never): Context.ServiceClass.Shape<Name, Shape>
  readonly [ServiceTypeId]: typeof ServiceTypeId
  readonly policyName: Name
  /** The options as written in code. */
  readonly options: Options
  /** Holds the policy's state. Provide it once, at the root: provided to one call, it starts afresh each time. */
  readonly layer: Layer.Layer<Self>
  /**
   * `layer`, with values from Effect's `Config` laid over those in code, such as
   * `RESILIENCE_PAYMENT_SERVICE_BULKHEAD_MAX_CONCURRENT=40`. A bad or misspelt variable is an error.
   */
  readonly layerConfig: Layer.Layer<Self, InvalidOptions>
  readonly "~build": (options: Options) => Effect.Effect<Shape, never, Scope.Scope>
}

/** A policy as a service. */
export interface ServiceClass<Self, Name extends string, S extends Section>
  extends Declared<Self, Name, Policy<S>>, Methods<S, Self> {}

/** The `make` of a module for one section, such as `Bulkhead.make`. */
export type MakeSection<S extends SectionName> = <const O extends NonNullable<Options[S]>>(
  name: string,
  options: Exactly<O, NonNullable<Options[S]>>
) => Effect.Effect<Policy<S>, never, Scope.Scope>

/** What the `Service` of a module for one section returns. */
export type SectionService<Self, S extends SectionName> = <
  const Name extends string,
  const O extends NonNullable<Options[S]>
>(
  name: Name,
  options: Exactly<O, NonNullable<Options[S]>>
) => ServiceClass<Self, Name, S>

/** A policy, or the service that provides one. */
export type Source<R = never> = Any | AnyService<R>

/** Whether a value is a policy, a keyed policy, a balancer or a worker pool. Their service classes are not. */
export const isPolicy: (value: unknown) => value is Any = isBranded

/**
 * Builds a policy that lives as long as the scope. Bad options are a defect, an `InvalidOptions`.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Policy } from "effect-resilience"
 *
 * const main = Effect.gen(function* () {
 *   const search = yield* Policy.make("search", { circuitBreaker: {}, timeout: "1 second" })
 *   return yield* search.protect(Effect.succeed(["a result"]))
 * })
 * await Effect.runPromise(Effect.scoped(main))
 * ```
 */
export const make: <const O extends Options>(
  name: string,
  options: Exactly<O, Options>
) => Effect.Effect<Policy<SectionsOf<O>>, never, Scope.Scope> = (name, options) =>
  makePolicy(name, options, SECTION_KINDS)

/**
 * Declares a policy as a service, so that tests can swap its layer.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Policy } from "effect-resilience"
 *
 * class Inventory extends Policy.Service<Inventory>()("inventory", { retry: {}, timeout: "2 seconds" }) {}
 *
 * const stock = Effect.succeed(3).pipe(Inventory.protect({ idempotent: true }))
 * await Effect.runPromise(Effect.provide(stock, Inventory.layer))
 * ```
 */
export const Service =
  <Self>() =>
  <const Name extends string, const O extends Options>(
    name: Name,
    options: Exactly<O, Options>
  ): ServiceClass<Self, Name, SectionsOf<O>> =>
    makeService(name, options, SECTION_KINDS)

/** Inside protected work: which attempt this is, from 1. Retries and hedges both count. */
export const attempt: Effect.Effect<number> = CurrentEnclosing.useSync((enclosing) => enclosing.attempt)
