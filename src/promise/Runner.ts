/** A policy, as code that is written with promises uses it. */
import type * as Effect from "effect/Effect"
import type { Balancer, EndpointSnapshot } from "../Balancer.ts"
import type { Identity } from "../http/Ingress.ts"
import type { AdapterOptions } from "../http/ResilientClient.ts"
import type { KeyedPolicy } from "../KeyedPolicy.ts"
import type { Section, Verdict } from "../Options.ts"
import type * as Policy from "../Policy.ts"
import type { Level } from "../Priority.ts"

/** Judges how an attempt ended. `undefined` keeps the default. It never sees a timeout or a refusal. */
export type Classify<A = unknown> = (result: PromiseSettledResult<A>) => Verdict | undefined

/** Options in which `classify` is given a promise's result. */
export type ForPromises<O> = Omit<O, "classify"> & { readonly classify?: Classify | undefined }

/** Whose call it is. Calls inside it inherit both. The default is what the call or the guarded request around it has. */
export interface Caller {
  readonly priority?: Level | undefined
  /** An id, or `{ id, weight }`. */
  readonly tenant?: Identity
}

/** What `fetchWith` takes. */
export interface FetchOptions extends AdapterOptions, Caller {}

/** What any call can say about itself. */
export interface CallOptions<A = unknown> extends Caller, Pick<Policy.CallOptions<A>, "actualCost" | "expected"> {
  /** Stops the call, which then rejects with the signal's reason. That does not count against the dependency. */
  readonly signal?: AbortSignal | undefined
  /** Replaces the policy's `classify` for this call. */
  readonly classify?: Classify<A> | undefined
}

/** What `run` takes besides. */
export interface RunOptions<A = unknown, B = never> extends CallOptions<A> {
  /**
   * Answers for a call that was refused, ran out of time, failed, or gave a response such as a 503, which it gets in place of
   * an error. An answer, such as a 404, passes it by.
   */
  readonly fallback?: ((error: unknown) => B | PromiseLike<B>) | undefined
}

/** What `stream` takes besides. */
export type StreamOptions<S extends Section, A> = CallOptions<A> &
  Policy.StreamLimits<S> &
  Pick<Policy.StreamOptions<A>, "startedWhen">

type Work<At extends Array<unknown>, A> = (...given: [...at: At, signal: AbortSignal]) => A | PromiseLike<A>

/** The ways to run work. `Key` is what comes before it, and `At` what it is handed before its signal. */
export interface Methods<S extends Section, Key extends Array<unknown> = [], At extends Array<unknown> = []> {
  /**
   * Calls `work` for each attempt. It rejects with what the work threw, untouched, or with the toolkit's error. The
   * signal aborts when the attempt is no longer wanted, and its slot is kept until the promise has settled all the same.
   */
  readonly run: {
    <A>(this: Policy.WithoutCall<S>, ...call: [...key: Key, work: Work<At, A>]): Promise<A>
    <A, B = never>(
      ...call: [...key: Key, work: Work<At, A>, ...options: Policy.CallArgument<S, RunOptions<NoInfer<A>, B>>]
    ): Promise<A | B>
  }
  /** Holds a slot until the loop over it ends, bounds the wait for each element, and retries only until it has started. */
  readonly stream: <A>(
    ...call: [
      ...key: Key,
      work: (...given: [...at: At, signal: AbortSignal]) => AsyncIterable<A> | PromiseLike<AsyncIterable<A>>,
      ...options: Policy.CallArgument<S, StreamOptions<S, NoInfer<A>>>
    ]
  ) => AsyncGenerator<A, void, undefined>
  /** A standard `fetch` under the policy. It knows which requests are safe to repeat. */
  readonly fetch: typeof globalThis.fetch
  /** The same with options, such as a `baseUrl` or a `tenant`. */
  readonly fetchWith: (options: FetchOptions) => typeof globalThis.fetch
}

type Promised<Member> =
  Member extends Effect.Effect<infer A, unknown>
    ? () => Promise<A>
    : Member extends (...args: infer Args) => Effect.Effect<infer A, unknown>
      ? (...args: Args) => Promise<A>
      : never

type EachPromised<T> = T extends object ? { readonly [K in keyof T]: Promised<T[K]> } : T

type MemberOf<P, K extends string> = P extends { readonly [_ in K]: infer Member } ? Member : undefined

type SnapshotOf<P> = MemberOf<P, "snapshot"> extends Effect.Effect<infer Snapshot> ? Snapshot : never

/** What an operator can see and do. */
export interface Controls<P extends Policy.Any> {
  readonly name: string
  /** The same policy, for code that is written with Effect. */
  readonly policy: P
  /** The state now. */
  readonly snapshot: () => SnapshotOf<P>
  /** Tells the listener of each decision, soon after it, until the returned function is called. */
  readonly subscribe: (listener: (event: Policy.Event & { readonly key?: string }) => unknown) => () => void
  /** Lays new values over the current ones, all or none. */
  readonly reconfigure: MemberOf<P, "reconfigure"> extends (overrides: infer Overrides) => unknown
    ? (overrides: ForPromises<Overrides>) => Promise<void>
    : never
  /** An operator's hold on the circuit. */
  readonly circuit: EachPromised<MemberOf<P, "circuit">>
}

/** What a policy has that is made of keys or of endpoints. */
export interface Members<Snapshot> {
  /** The state of one of them, if it has any. */
  readonly snapshotOf: (name: string) => Snapshot | undefined
}

/**
 * The face of a policy, a keyed policy or a balancer.
 *
 * @example
 * ```ts
 * import type { Policy } from "effect-resilience"
 * import type { Runner } from "effect-resilience/promise"
 *
 * // A library takes the policy as an argument, and leaves the numbers to the application.
 * const search = (policy: Runner.Runner<Policy.Policy<"timeout">>, url: string) =>
 *   policy.run((signal) => fetch(url, { signal }))
 * ```
 */
export type Runner<P extends Policy.Any> = Controls<P> &
  (P extends Policy.Policy<infer S>
    ? Methods<S>
    : P extends KeyedPolicy<infer S>
      ? Methods<S, [key: string]> & Members<Policy.Snapshot<S>>
      : P extends Balancer<infer S, infer Value>
        ? Methods<S, [], [endpoint: Value]> &
            Members<EndpointSnapshot<S>> & { readonly setEndpoints: Promised<P["setEndpoints"]> }
        : unknown)
