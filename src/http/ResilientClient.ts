/** An `HttpClient` under a policy: the whole exchange is protected, and only what is safe to repeat is repeated. */
import type * as ByteSize from "effect/ByteSize"
import type * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import * as HttpClient from "effect/http/HttpClient"
import type { HttpClientError } from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Balancer } from "../Balancer.ts"
import type { BulkheadFull } from "../Errors.ts"
import { resolve, serviceClass } from "../internal/kit.ts"
import type { KeyedPolicy } from "../KeyedPolicy.ts"
import type { Classify, Section } from "../Options.ts"
import type { Any, AnyService, Errors, Policy } from "../Policy.ts"
import { plainClient, protectClient } from "./internal/client/client.ts"
import { overriding } from "./internal/client/clientOptions.ts"
import { protectFetch } from "./internal/client/fetch/fetch.ts"

export { BodyTooLarge } from "./BodyTooLarge.ts"

/** What a client and a single request can both set. */
export interface SharedOptions {
  /** The server acts once for each `Idempotency-Key`, so writes get a key and may be retried. Default: false. */
  readonly serverDeduplicates?: boolean | undefined
  /** The largest response body that is held in memory. One above it fails with `BodyTooLarge`. Default: 32 MiB. */
  readonly maxBodySize?: ByteSize.Input | undefined
  /** Under a deadline, send the time left as `grpc-timeout` and `X-Request-Deadline`. Default: true. */
  readonly sendDeadline?: boolean | undefined
  /** Send any priority but `"normal"` as `X-Request-Priority`. Default: true. */
  readonly sendPriority?: boolean | undefined
  /** Wait in turn instead of being refused, until a deadline or an interruption. For batch jobs. Default: false. */
  readonly wait?: boolean | undefined
  /** Replaces the policy's `classify`. `undefined` keeps the verdict that HTTP gives. */
  readonly classify?: Classify<HttpClientResponse> | undefined
}

/** A client's options. */
export interface Options extends SharedOptions {
  /** Put before every request's URL. Under a `Balancer`, a URL that stands for whichever endpoint is chosen. */
  readonly baseUrl?: string | undefined
  /** Which requests are safe to send twice. `undefined` leaves it to the method and the headers. */
  readonly idempotent?: ((request: HttpClientRequest) => boolean | undefined) | undefined
  /**
   * What a request reserves of the policy's `rateLimit.maxCost`, rounded up. `body` is its text, or empty if it is a
   * form, a blob or a stream.
   */
  readonly cost?: ((request: HttpClientRequest, body: string) => number) | undefined
  /**
   * What a successful request really cost, once its body has all arrived. `body` is the text, so leave the response's own
   * body alone. The difference from `cost` is given back or charged. `cost` stands if this gives `undefined`, if the
   * reader stops early, or if the body is above `maxBodySize`.
   */
  readonly actualCost?: ((response: HttpClientResponse, body: string) => number | undefined) | undefined
  /** Hand over 2xx bodies as they come. Requests then need a `Scope`. Default: false. */
  readonly streaming?: boolean | undefined
}

/** The options of a client under a `KeyedPolicy`. */
export interface KeyedOptions extends Options {
  /** Which policy a request goes under, with its redirects. Default: its URL's origin, such as `https://example.com:8443`. */
  readonly key?: ((request: HttpClientRequest) => string) | undefined
}

/** What one request can say about itself. */
export interface RequestOptions extends SharedOptions {
  /** Overrides the method and the `Idempotency-Key`. A body that can be read only once is still sent once. */
  readonly idempotent?: boolean | undefined
  /** Whether an idempotent request may overlap with its own copy. Default: for GET, HEAD and OPTIONS. */
  readonly hedge?: boolean | undefined
  /** What each attempt reserves of the policy's `rateLimit.maxCost`. */
  readonly cost?: number | undefined
  /** Replaces the timeout of the policy, which must have one. */
  readonly timeout?: Duration.Input | undefined
}

/** The client that a policy with sections `S` makes of one with errors `E` and requirements `R`. */
export type Client<S extends Section, Streaming = false, E = never, R = never> = HttpClient.HttpClient.With<
  E | HttpClientError | Errors<S>,
  R | (Streaming extends true ? Scope.Scope : never)
>

/** A server that is reached by its address, and known by its name. It needs `NodeTransport` or `makeFetch`. */
export interface Address {
  /** The base URL, with the address in it. */
  readonly url: string
  /** Sent as the `Host` header and the TLS server name. */
  readonly host: string
}

/** What a `Balancer` under a client chooses among. A string is a base URL. */
export type Endpoint = string | Address

type Mode<Streaming> = { readonly streaming?: Streaming | undefined }

/**
 * Puts every request of `client` under the policy, or with a `KeyedPolicy` under the policy of the request's host.
 * With a `Balancer`, each attempt goes to one of its endpoints. Bad options throw `InvalidOptions`.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { FetchHttpClient, HttpClient } from "effect/http"
 * import { Policy } from "effect-resilience"
 * import { ResilientClient } from "effect-resilience/http"
 *
 * const stock = Effect.gen(function* () {
 *   const policy = yield* Policy.make("inventory", { retry: {}, timeout: "2 seconds" })
 *   const inventory = ResilientClient.make(policy, yield* HttpClient.HttpClient)
 *   const response = yield* inventory.get("http://127.0.0.1:8080/stock/42")
 *   return yield* response.json
 * }).pipe(Effect.scoped, Effect.provide(FetchHttpClient.layer))
 * ```
 */
export const make = protectClient as {
  <S extends Section, Value extends Endpoint, E, R, Streaming extends boolean = false>(
    balancer: Balancer<S, Value>,
    client: HttpClient.HttpClient.With<E, R>,
    options?: Options & Mode<Streaming>
  ): Client<S, Streaming, E | BulkheadFull, R>
  <S extends Section, E, R, Streaming extends boolean = false>(
    policy: KeyedPolicy<S>,
    client: HttpClient.HttpClient.With<E, R>,
    options?: KeyedOptions & Mode<Streaming>
  ): Client<S, Streaming, E | BulkheadFull, R>
  <S extends Section, E, R, Streaming extends boolean = false>(
    policy: Policy<S>,
    client: HttpClient.HttpClient.With<E, R>,
    options?: Options & Mode<Streaming>
  ): Client<S, Streaming, E, R>
}

/** A policy, a keyed policy or a balancer, or the service that provides one. */
export type Source<Needs> = (Any | AnyService<Needs>) & { readonly protectStream: unknown }

/** The options of `makeFetch` and `layerHttpClient`. `key` needs a `KeyedPolicy`. */
export interface AdapterOptions extends KeyedOptions {
  /** `false` reads every body within its attempt, however long, so that one which breaks off is retried. Default: true. */
  readonly streaming?: boolean | undefined
}

/**
 * A standard `fetch` under the policy, for any SDK that takes one. It rejects with the policy's own errors, or with
 * whatever the platform's `fetch` does. Its calls run with the services that it was made with, and go through
 * `FetchHttpClient.Fetch` if that is one of them. It adds no span and no trace header. A timeout above five minutes lifts
 * Node's own limit. The body of a `Request` is read into memory to be repeated, unless it may have come from a stream.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Policy } from "effect-resilience"
 * import { ResilientClient } from "effect-resilience/http"
 *
 * const stock = Effect.gen(function* () {
 *   const policy = yield* Policy.make("inventory", { retry: {}, timeout: "2 seconds" })
 *   const fetch = yield* ResilientClient.makeFetch(policy)
 *   return yield* Effect.tryPromise(() => fetch("http://127.0.0.1:8080/stock/42").then((response) => response.json()))
 * }).pipe(Effect.scoped)
 * ```
 */
export const makeFetch = <Needs = never>(
  policy: Source<Needs>,
  options?: AdapterOptions
): Effect.Effect<typeof globalThis.fetch, never, Needs> =>
  Effect.zipWith(resolve<Needs>(policy), Effect.context<never>(), (built, services) =>
    protectFetch(built, services, options)
  )

/**
 * Replaces the `HttpClient` that this layer is given with a protected one of the same type, for libraries that take it
 * from their context. The policy's errors arrive as the `cause` of an `HttpClientError`, where `Fallback`,
 * `findRefusal` and `findUnavailable` see them.
 *
 * @example
 * ```ts
 * import { Layer } from "effect"
 * import { FetchHttpClient } from "effect/http"
 * import { Policy } from "effect-resilience"
 * import { ResilientClient } from "effect-resilience/http"
 *
 * class Model extends Policy.Service<Model>()("model", { circuitBreaker: {}, timeout: "30 seconds" }) {}
 *
 * const ModelHttp = Layer.provide(ResilientClient.layerHttpClient(Model), [Model.layer, FetchHttpClient.layer])
 * ```
 */
export const layerHttpClient = <Needs = never>(
  policy: Source<Needs>,
  options?: AdapterOptions
): Layer.Layer<HttpClient.HttpClient, never, Needs | HttpClient.HttpClient> =>
  Layer.effect(
    HttpClient.HttpClient,
    Effect.zipWith(resolve<Needs>(policy), HttpClient.HttpClient, (built, client) =>
      plainClient(built, client, options)
    )
  )

/** A protected client as a service. */
export interface ServiceClass<Self, Name extends string, Shape, Needs> extends Context.Service<Self, Shape> {
  new (_: never): Context.ServiceClass.Shape<Name, Shape>
  /** Wraps the `HttpClient` that this layer is given. */
  readonly layer: Layer.Layer<Self, never, Needs | HttpClient.HttpClient>
}

/** Takes a name, the policy's service and the client's options. */
export interface Declare<Self> {
  <const Name extends string, Needs, S extends Section, Value extends Endpoint, Streaming extends boolean = false>(
    name: Name,
    balancer: Context.Key<Needs, Balancer<S, Value>>,
    options?: Options & Mode<Streaming>
  ): ServiceClass<Self, Name, Client<S, Streaming, BulkheadFull>, Needs>
  <const Name extends string, Needs, S extends Section, Streaming extends boolean = false>(
    name: Name,
    policy: Context.Key<Needs, KeyedPolicy<S>>,
    options?: KeyedOptions & Mode<Streaming>
  ): ServiceClass<Self, Name, Client<S, Streaming, BulkheadFull>, Needs>
  <const Name extends string, Needs, S extends Section, Streaming extends boolean = false>(
    name: Name,
    policy: Context.Key<Needs, Policy<S>>,
    options?: Options & Mode<Streaming>
  ): ServiceClass<Self, Name, Client<S, Streaming>, Needs>
}

/** Declares a protected client as a service, so that tests can swap it, its policy or its transport. */
export const Service =
  <Self>(): Declare<Self> =>
  <Name extends string, Needs, Shape>(name: Name, policy: Context.Key<Needs, Any>, options?: KeyedOptions) => {
    const service = serviceClass<Self, Name, Shape>("ResilientClient", name)
    const build = Effect.zipWith(policy, HttpClient.HttpClient, (built, client) =>
      protectClient(built, client, options)
    )
    // `Declare` works out the client's exact type from the policy's sections.
    return Object.assign(service, {
      layer: Layer.effect(service, build as Effect.Effect<Shape, never, Needs | HttpClient.HttpClient>)
    })
  }

/** Sets options for every request that the effect makes, so put it directly around the one that you mean. */
export const withRequestOptions: {
  (options: RequestOptions): <A, E, R>(self: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
  <A, E, R>(self: Effect.Effect<A, E, R>, options: RequestOptions): Effect.Effect<A, E, R>
} = dual(2, overriding)
