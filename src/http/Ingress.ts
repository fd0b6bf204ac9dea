/**
 * Middleware for the serving side. It runs each handler under its caller's deadline, sheds load, and turns the
 * toolkit's errors into 429, 503 and 504 responses.
 */
import type * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as HttpApiError from "effect/http-api/HttpApiError"
import * as HttpApiMiddleware from "effect/http-api/HttpApiMiddleware"
import * as HttpApiSchema from "effect/http-api/HttpApiSchema"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import type { RateLimiter } from "effect/persistence/RateLimiter"
import * as Schema from "effect/Schema"
import { isUnavailable, type Unavailable } from "../Errors.ts"
import { decodeOrThrow, findCause } from "../internal/kit.ts"
import type { Any, Policy, Section, ServiceClass } from "../Policy.ts"
import type { Level } from "../Priority.ts"
import type * as Tenant from "../Tenant.ts"
import { EffectVisit } from "./internal/server/EffectVisit.ts"
import { admitHandshake } from "./internal/server/Handshake.ts"
import { Entrance } from "./internal/server/Entrance.ts"
import { EntranceSchema } from "./internal/server/options.ts"
import { describeError, problems } from "./internal/server/problem.ts"

/** Whose request it is. Callers who have none, an empty one or a list of them count as one tenant. */
export type Identity = Tenant.Id | null | ReadonlyArray<string> | ({ readonly id: Tenant.Id } & Tenant.Options)

/** One quota for each tenant across all instances, kept by Effect's own `RateLimiter`. While its store is down, nobody is limited. */
export interface SharedQuota<R = never> {
  readonly limiter: RateLimiter | Context.Key<R, RateLimiter>
  /** Requests in each `per`, which come back at an even rate. */
  readonly limit: number | ((tenant: string) => number)
  /** Default: 1 s. */
  readonly per?: Duration.Input | undefined
  /** Starts each key in the store, and keeps quotas apart. Default: `"quota"`. */
  readonly name?: string | undefined
}

type Keyed = Any & { readonly snapshotOf: unknown; readonly setEndpoints?: never }

/** How requests are let in. */
export interface Options<S extends Section = never, R = never, QuotaNeeds = never, TenantNeeds = never> {
  /** Stands in front of the handlers: usually a bulkhead, a rate limit and a deadline. It never repeats one. */
  readonly policy?: Policy<S> | ServiceClass<R, string, S> | undefined
  /** Ranks a request before anything is shed. The handler's calls inherit the level. `undefined` leaves it unranked. */
  readonly priority?: ((request: HttpServerRequest) => Level | undefined) | undefined
  /** Finds whose request it is, so that tenants get fair shares of the CPU and of every policy. If it fails or throws, it finds none. */
  readonly tenant?:
    | ((request: HttpServerRequest) => Identity | Effect.Effect<Identity, unknown, TenantNeeds>)
    | undefined
  /** A keyed policy or a shared quota, asked first, by tenant. Over it the answer is 429. Every answer has `RateLimit` headers. */
  readonly quota?: Keyed | Context.Key<QuotaNeeds, Keyed> | SharedQuota<QuotaNeeds> | undefined
  /** Takes an unranked request's level from `X-Request-Priority`. Only for callers that you trust. Default: false. */
  readonly readPriority?: boolean | undefined
  /** The most that a deadline header is granted. Default: 5 minutes. */
  readonly maxDeadline?: Duration.Input | undefined
  /** `false` ignores the deadline headers. Default: true. */
  readonly readDeadline?: boolean | undefined
  /** Puts the error's tag, its message and its policy's name in the body. Default: false. */
  readonly revealDetails?: boolean | undefined
}

type Guard = <E>(
  handler: Effect.Effect<HttpServerResponse, E>
) => Effect.Effect<HttpServerResponse, Exclude<E, Unavailable>>

const makeGuard = (options: unknown): Effect.Effect<Guard> =>
  Effect.map(
    Effect.suspend(() => Entrance.make(decodeOrThrow("Ingress", EntranceSchema, options))),
    (entrance) => (handler) =>
      Effect.withFiber((fiber) => {
        const visit = new EffectVisit(handler, fiber.context)
        if (visit.headers.upgrade === undefined) return entrance.admit(visit, fiber)
        const whole = admitHandshake(
          handler,
          (part) => entrance.admit(new EffectVisit(part, fiber.context), fiber),
          fiber.context
        )
        return Effect.catchCause(whole, (cause) => entrance.answer(visit, cause, "dependency"))
      }) as never
  )

const routeMiddleware = HttpRouter.middleware<{ handles: Unavailable }>()

/**
 * Guards the `HttpRouter` routes that it is provided to, and takes the toolkit's errors out of their type.
 * With `EventLoop.layer()` in its context, it also sheds by CPU. A WebSocket is guarded only until its upgrade.
 * Bad options are a defect, an `InvalidOptions`.
 *
 * @example
 * ```ts
 * import { Layer } from "effect"
 * import { HttpRouter, HttpServerResponse } from "effect/http"
 * import { Bulkhead } from "effect-resilience"
 * import { Ingress } from "effect-resilience/http"
 *
 * class Requests extends Bulkhead.Service<Requests>()("requests", { maxConcurrent: 200 }) {}
 *
 * const Routes = HttpRouter.add("GET", "/hello", HttpServerResponse.text("hello")).pipe(
 *   Layer.provide(Ingress.layer({ policy: Requests })),
 *   Layer.provide(Requests.layer)
 * )
 * ```
 */
export const layer = <S extends Section = never, R = never, QuotaNeeds = never, TenantNeeds = never>(
  options: Options<S, R, QuotaNeeds, TenantNeeds> = {}
): Layer.Layer<
  HttpRouter.Request.From<"Error", Unavailable>,
  never,
  R | QuotaNeeds | HttpRouter.Request.From<"Requires", Exclude<TenantNeeds, HttpRouter.Provided>>
> => Layer.unwrap(Effect.map(makeGuard(options), (guard) => routeMiddleware((handler) => guard(handler)).layer))

/** The caller's quota or the server's own rate limit is used up, as an `HttpApi` client sees it. */
export class TooManyRequests extends HttpApiError.Problem<TooManyRequests>()(
  "TooManyRequests",
  problems.tooManyRequests
) {}

/** The server, or something that it needs, refused the work, as an `HttpApi` client sees it. */
export class ServiceUnavailable extends HttpApiError.Problem<ServiceUnavailable>()(
  "ServiceUnavailable",
  problems.serviceUnavailable
) {}

/** Time ran out on the server, as an `HttpApi` client sees it. The work may have been done. */
export class GatewayTimeout extends HttpApiError.Problem<GatewayTimeout>()("GatewayTimeout", problems.gatewayTimeout) {}

const header = (description: string) => Schema.optionalKey(Schema.String.annotate({ description }))

/** The headers are optional, since a proxy may drop them and a client must still know the problem. */
const withHeaders = <Problem extends typeof TooManyRequests | typeof ServiceUnavailable>(body: Problem) =>
  HttpApiSchema.encodeToWithHeaders<Problem, Problem, typeof REFUSAL_HEADERS>(
    { body, headers: REFUSAL_HEADERS },
    {
      decode: (response) => (response as { body: Problem["Type"] }).body,
      encode: (body) => ({ body, headers: {} }) as never
    }
  )(body)

const REFUSAL_HEADERS = {
  "retry-after": header("Seconds to wait before trying again"),
  ratelimit: header("What is left of the caller's quota, and the seconds until there is more"),
  "ratelimit-policy": header("The caller's quota, and its window in seconds")
}

// A handler may fail only with what is declared here. The toolkit's errors are declared in the type alone: they
// never travel, since a refusal decoded by a client would falsely promise that its own call had not started.
const errors: ReadonlyArray<
  Schema.Codec<TooManyRequests | ServiceUnavailable | GatewayTimeout | Unavailable, unknown>
> = [withHeaders(TooManyRequests), withHeaders(ServiceUnavailable), GatewayTimeout]

/**
 * The same middleware for `HttpApi`: `api.middleware(Ingress.Api)`. Handlers may then fail with the toolkit's
 * errors, and the three problems appear in the OpenAPI document and in derived clients.
 */
export class Api extends HttpApiMiddleware.Service<Api>()("effect-resilience/Ingress/Api", { error: errors }) {}

/** Implements `Api`. Provide it to the API's groups. Its `tenant` reads other middleware's services with `Effect.serviceOption`. */
export const layerApi = <S extends Section = never, R = never, QuotaNeeds = never>(
  options: Options<S, R, QuotaNeeds, HttpRouter.Provided> = {}
): Layer.Layer<Api, never, R | QuotaNeeds> => Layer.effect(Api, makeGuard(options))

/** An answer for any web framework to send. */
export interface ErrorResponse {
  readonly status: 429 | 503 | 504
  /** `content-type`, and `retry-after` and `x-should-retry` where they apply. */
  readonly headers: Readonly<Record<string, string>>
  /** Problem details, as JSON. */
  readonly body: string
}

/** How `responseFor` answers. */
export interface ResponseOptions extends Pick<Options, "revealDetails"> {
  /** The error is from the server's own policy, so `RateLimited` is the client's doing, and is 429. Default: false. */
  readonly own?: boolean | undefined
}

/**
 * What `Ingress` would answer, for Express, Fastify and the like. `undefined` unless the error, or one of its causes,
 * is the toolkit's.
 *
 * @example
 * ```ts
 * import { Duration } from "effect"
 * import { RateLimited } from "effect-resilience"
 * import { Ingress } from "effect-resilience/http"
 *
 * const response = Ingress.responseFor(new RateLimited({ policy: "quota", retryAfter: Duration.seconds(3) }))
 * console.log(response?.status, response?.headers["retry-after"])
 * ```
 */
export const responseFor = (error: unknown, options: ResponseOptions = {}): ErrorResponse | undefined => {
  const found = findCause(error, isUnavailable)
  return found && describeError(found, options.own ? "own" : "dependency", options.revealDetails === true)
}
