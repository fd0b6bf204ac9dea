/** `Health` over HTTP: two probes that are safe in public, and a report that is not. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpMiddleware from "effect/http/HttpMiddleware"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import type * as Layer from "effect/Layer"
import { Health, type Status } from "../Health.ts"
import { closesConnections, closingConnections, decodeOrThrow, Struct, withDefault } from "../internal/kit.ts"
import { Path } from "./internal/server/path.ts"

/** Where the probes answer. */
export interface Options {
  /** Default: `/livez`. */
  readonly livePath?: `/${string}` | undefined
  /** Default: `/readyz`. */
  readonly readyPath?: `/${string}` | undefined
}

/** Where the report is served. */
export interface ReportOptions {
  /** Default: `/healthz`. */
  readonly path?: `/${string}` | undefined
}

const ProbesSchema = Struct({ livePath: withDefault(Path, "/livez"), readyPath: withDefault(Path, "/readyz") })
const ReportSchema = Struct({ path: withDefault(Path, "/healthz") })

/**
 * `/livez`, which is always 200, and `/readyz`, which is 503 while unready. Their bodies hold the status alone.
 * They pass by all route middleware, so `Ingress` never sheds them, and they are not logged.
 *
 * @example
 * ```ts
 * import { Layer } from "effect"
 * import { Health } from "effect-resilience"
 * import { HealthRoutes } from "effect-resilience/http"
 *
 * const Probes = HealthRoutes.layer().pipe(Layer.provide(Health.layer()))
 * ```
 */
export const layer = (options: Options = {}): Layer.Layer<never, never, HttpRouter.HttpRouter | Health> =>
  HttpRouter.use(
    Effect.fnUntraced(function* (router) {
      const { livePath, readyPath } = decodeOrThrow("HealthRoutes", ProbesSchema, options)
      const health = yield* Health
      const live = Effect.succeed(respond({ status: "live" }))
      const ready = Effect.map(health.report, ({ status }) => respond({ status }))
      const add = router.addAll([
        HttpRouter.route("GET", livePath, HttpMiddleware.withLoggerDisabled(live)),
        HttpRouter.route("GET", readyPath, HttpMiddleware.withLoggerDisabled(ready))
      ])
      // A route gets the middleware of the context that it is added in.
      yield* Effect.setContext(add, Context.empty())
      // `Health.withDraining` cannot reach a server that was provided before it, and `drain` can be called without it.
      if (!(yield* closesConnections)) yield* router.addGlobalMiddleware(closingConnections(health))
    })
  )

/**
 * The whole `Health.Report` as JSON, with the status code of `/readyz`. It names dependencies: serve it on an
 * internal port, or behind your own middleware, which does apply to it.
 */
export const layerReport = (options: ReportOptions = {}): Layer.Layer<never, never, HttpRouter.HttpRouter | Health> =>
  HttpRouter.use(
    Effect.fnUntraced(function* (router) {
      const { path } = decodeOrThrow("HealthRoutes", ReportSchema, options)
      const { report } = yield* Health
      yield* router.add("GET", path, Effect.map(report, respond))
    })
  )

const respond = (body: { readonly status: Status | "live" }): HttpServerResponse.HttpServerResponse =>
  HttpServerResponse.jsonUnsafe(body, {
    status: body.status === "unready" ? 503 : 200,
    headers: { "cache-control": "no-store" }
  })
