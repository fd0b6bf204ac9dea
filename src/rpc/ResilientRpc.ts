/** Effect RPC with a policy on each side, and the caller's deadline and priority carried between them. */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { Headers } from "effect/http/Headers"
import * as Layer from "effect/Layer"
import type * as Rpc from "effect/rpc/Rpc"
import type { RpcClient } from "effect/rpc/RpcClient"
import type { RpcClientError } from "effect/rpc/RpcClientError"
import type { RpcGroup } from "effect/rpc/RpcGroup"
import * as RpcMiddleware from "effect/rpc/RpcMiddleware"
import * as Schema from "effect/Schema"
import type * as Balancer from "../Balancer.ts"
import type { Unavailable } from "../Errors.ts"
import type { Identity } from "../http/Ingress.ts"
import type * as KeyedPolicy from "../KeyedPolicy.ts"
import type { Section } from "../Options.ts"
import type { CallFor, CallOptions, Errors, Policy, StreamLimits } from "../Policy.ts"
import { IsIdempotent, protectProcedures } from "./internal/client.ts"
import { makeGuard } from "./internal/server.ts"
import { ServerRefused, ServerUnavailable } from "./RpcErrors.ts"

/** `rpc.annotate(ResilientRpc.Idempotent, true)` vouches that a procedure is safe to run twice. Default: false. */
export const Idempotent: Context.Reference<boolean> = IsIdempotent

// A handler may fail only with what is declared here. The toolkit's errors are declared in the type alone: they never
// travel, since the server turns each into one of the other two.
const error: Schema.Codec<ServerRefused | ServerUnavailable | Unavailable, unknown> = Schema.Union([
  ServerRefused,
  ServerUnavailable
])

/** `group.middleware(ResilientRpc.Middleware)` lets its handlers fail with the toolkit's errors. `layer` implements it. */
export class Middleware extends RpcMiddleware.Service<Middleware>()("effect-resilience/ResilientRpc/Middleware", {
  error
}) {}

/** A request, as the `key` of a keyed policy sees it. */
export interface Request<Payload = unknown> {
  /** The procedure's name. */
  readonly tag: string
  readonly payload: Payload
}

/** How a server lets requests in. */
export interface ServerOptions<S extends Section = never, Needs = never> {
  /** Stands in front of the handlers: usually a bulkhead, a rate limit and a deadline. It never repeats one. */
  readonly policy?:
    | Policy<S>
    | KeyedPolicy.KeyedPolicy<S>
    | Context.Key<Needs, Policy<S>>
    | Context.Key<Needs, KeyedPolicy.KeyedPolicy<S>>
    | undefined
  /** For a keyed policy, which key a request goes under. Default: the procedure's name. */
  readonly key?: ((request: Request & { readonly headers: Headers }) => string) | undefined
  /** Finds whose request it is, so that tenants get fair shares of the CPU and of every policy. If it fails or throws, it finds none. */
  readonly tenant?:
    | ((request: Request & { readonly headers: Headers }) => Identity | Effect.Effect<Identity, unknown>)
    | undefined
  /** The most that a caller's deadline is granted. Default: 5 minutes. */
  readonly maxDeadline?: Duration.Input | undefined
  /** `false` ignores the caller's deadline. Default: true. */
  readonly readDeadline?: boolean | undefined
  /** Runs each handler at its caller's priority. Any caller can claim any, so it is for callers you trust. Default: false. */
  readonly readPriority?: boolean | undefined
}

/**
 * Implements `Middleware`. Provide it to the `RpcServer`. With `EventLoop.layer()` in its context, it also sheds by CPU.
 * Bad options are a defect, an `InvalidOptions`.
 *
 * @example
 * ```ts
 * import { Layer } from "effect"
 * import { Bulkhead } from "effect-resilience"
 * import { ResilientRpc } from "effect-resilience/rpc"
 *
 * class Requests extends Bulkhead.Service<Requests>()("requests", { maxConcurrent: 200 }) {}
 *
 * const Guard = ResilientRpc.layer({ policy: Requests, readPriority: true }).pipe(Layer.provide(Requests.layer))
 * ```
 */
export const layer = <S extends Section = never, Needs = never>(
  options: ServerOptions<S, Needs> = {}
): Layer.Layer<Middleware, never, Needs> => Layer.effect(Middleware, makeGuard(options))

/** What `Middleware` is to a client, which gets only the two errors that travel. */
export interface MiddlewareForClient extends RpcMiddleware.AnyService {
  readonly error: Schema.Codec<ServerRefused | ServerUnavailable, unknown>
  readonly "~ClientError": never
}

/** The procedures as a client sees them. */
export type ForClient<Rpcs extends Rpc.Any> =
  Rpcs extends Rpc.Rpc<infer Tag, infer Payload, infer Success, infer Error, infer Used, infer Requires>
    ? Rpc.Rpc<Tag, Payload, Success, Error, Used extends typeof Middleware ? MiddlewareForClient : Used, Requires>
    : never

/** A client's options. */
export interface ClientOptions<Rpcs extends Rpc.Any = Rpc.Any, S extends Section = Section> {
  /** What some procedures do differently, such as `{ Report: { timeout: "1 minute" } }`. */
  readonly calls?:
    | {
        readonly [Tag in Rpcs["_tag"]]?: Pick<
          CallOptions,
          "classify" | "expected" | Extract<keyof CallFor<S>, "timeout" | "hedge" | "cost">
        > &
          StreamLimits<S>
      }
    | undefined
}

/** The options of a client under a `KeyedPolicy`. */
export interface KeyedClientOptions<Rpcs extends Rpc.Any = Rpc.Any, S extends Section = Section> extends ClientOptions<
  Rpcs,
  S
> {
  /** Which key a call goes under. Default: the procedure's name. */
  readonly key?: ((request: Request<Rpc.PayloadConstructor<Rpcs>>) => string) | undefined
}

/**
 * Puts every procedure of a client under the policy, streams included. A balancer takes no `client`: its endpoints are the
 * clients. Bad options are a defect, an `InvalidOptions`.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Rpc, RpcClient, RpcGroup } from "effect/rpc"
 * import { Policy } from "effect-resilience"
 * import { ResilientRpc } from "effect-resilience/rpc"
 *
 * const Stock = Rpc.make("Stock", { success: Schema.Int }).annotate(ResilientRpc.Idempotent, true)
 * const Api = RpcGroup.make(Stock).middleware(ResilientRpc.Middleware)
 * class Inventory extends Policy.Service<Inventory>()("inventory", { retry: {}, timeout: "1 second" }) {}
 *
 * const stock = Effect.gen(function* () {
 *   const client = yield* ResilientRpc.protectClient(Inventory, Api, yield* RpcClient.make(Api))
 *   return yield* client.Stock()
 * })
 * ```
 */
export const protectClient = protectProcedures as {
  <S extends Section, Rpcs extends Rpc.Any, Client extends RpcClient<Rpcs, RpcClientError>, Needs = never>(
    balancer: Balancer.Balancer<S, Client> | Context.Key<Needs, Balancer.Balancer<S, Client>>,
    group: RpcGroup<Rpcs>,
    options?: NoInfer<ClientOptions<Rpcs, S>>
  ): Effect.Effect<RpcClient<ForClient<Rpcs>, RpcClientError | Balancer.Errors<S>>, never, Needs>
  <S extends Section, Rpcs extends Rpc.Any, Needs = never>(
    policy: KeyedPolicy.KeyedPolicy<S> | Context.Key<Needs, KeyedPolicy.KeyedPolicy<S>>,
    group: RpcGroup<Rpcs>,
    client: NoInfer<RpcClient<Rpcs, RpcClientError>>,
    options?: NoInfer<KeyedClientOptions<Rpcs, S>>
  ): Effect.Effect<RpcClient<ForClient<Rpcs>, RpcClientError | KeyedPolicy.Errors<S>>, never, Needs>
  <S extends Section, Rpcs extends Rpc.Any, Needs = never>(
    policy: Policy<S> | Context.Key<Needs, Policy<S>>,
    group: RpcGroup<Rpcs>,
    client: NoInfer<RpcClient<Rpcs, RpcClientError>>,
    options?: NoInfer<ClientOptions<Rpcs, S>>
  ): Effect.Effect<RpcClient<ForClient<Rpcs>, RpcClientError | Errors<S>>, never, Needs>
}
