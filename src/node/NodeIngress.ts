/** `Ingress` for any `node:http` listener: Express, Fastify, Hono or your own. */
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import * as PrometheusMetrics from "effect/observability/PrometheusMetrics"
import * as Predicate from "effect/Predicate"
import * as Scope from "effect/Scope"
import type { IncomingMessage, ServerResponse } from "node:http"
import * as HealthRoutes from "../http/HealthRoutes.ts"
import * as Ingress from "../http/Ingress.ts"
import { Entrance } from "../http/internal/server/Entrance.ts"
import { EntranceSchema } from "../http/internal/server/options.ts"
import * as LivePage from "../http/LivePage.ts"
import { CurrentDoor, decodeOrThrow, FiniteDuration, Flag, Struct, watchingDoor, withDefault } from "../internal/kit.ts"
import type { Level } from "../Priority.ts"
import { surroundings } from "../promise/internal/ambient.ts"
import { insideOf, named } from "../promise/internal/build.ts"
import type * as Resilience from "../promise/Resilience.ts"
import { Guard } from "./internal/guard/Guard.ts"
import { send } from "./internal/guard/response.ts"
import { loopDoor } from "./internal/shedding/LoopDoor.ts"

export { responseFor } from "../http/Ingress.ts"

/** What `createServer` takes. */
export type Listener = (request: IncomingMessage, response: ServerResponse) => void

/** How requests are let in. */
export interface Options<Name extends string = string> extends Omit<
  Ingress.Options,
  "policy" | "priority" | "tenant" | "quota"
> {
  /** The name of the policy in front of the handlers: usually a bulkhead and a deadline. */
  readonly policy?: Name | undefined
  /** Ranks a request before anything is shed. The handler's calls inherit the level. */
  readonly priority?: ((request: IncomingMessage) => Level | undefined) | undefined
  /** Finds whose request it is, so that tenants get fair shares. If it rejects or throws, it finds none. */
  readonly tenant?: ((request: IncomingMessage) => Ingress.Identity | PromiseLike<Ingress.Identity>) | undefined
  /** The name of a keyed policy, which is asked first, by tenant. A shared quota's service comes from `provide`. */
  readonly quota?: Name | Ingress.SharedQuota<unknown> | undefined
  /** `false` sheds nothing by CPU. Default: true. */
  readonly shed?: boolean | undefined
  /** For how long `close` goes on serving, with every response closing its connection. Default: 5 s. */
  readonly drain?: Duration.Input | undefined
}

const OptionsSchema = Struct({
  ...EntranceSchema.fields,
  shed: withDefault(Flag, true),
  drain: withDefault(FiniteDuration, "5 seconds")
})

/**
 * Sheds what there is no room or CPU for, answers 504 when time is up, and drains at `close`. A request's deadline, priority
 * and tenant reach every call that its handler makes. Its slot is held until the response has started. Bad options throw.
 *
 * @example
 * ```ts
 * import { NodeIngress } from "effect-resilience/node"
 * import { Resilience } from "effect-resilience/promise"
 * import { createServer } from "node:http"
 *
 * const resilience = await Resilience.make({ front: { bulkhead: { maxConcurrent: 200 } } })
 * const server = createServer(NodeIngress.guard(resilience, (_, response) => response.end("hello"), { policy: "front" }))
 * ```
 */
export const guard = <Name extends string>(
  resilience: Resilience.Any<Name>,
  listener: (request: IncomingMessage, response: ServerResponse) => unknown,
  options: NoInfer<Options<Name>> = {}
): Listener => {
  const { context, scope, servers } = insideOf(resilience)
  if (typeof listener !== "function")
    throw new TypeError("NodeIngress.guard: expected a listener, such as an Express app")
  const policyFor = (option: "policy" | "quota"): unknown => {
    const given = options[option]
    return typeof given === "string"
      ? named<Resilience.Any["policies"][string]>(resilience.policies, given, "Ingress", option).policy
      : given
  }
  const { drain, shed, ...config } = decodeOrThrow("Ingress", OptionsSchema, {
    ...options,
    policy: policyFor("policy"),
    quota: policyFor("quota")
  })
  const tenant = config.tenant && ((request: unknown) => awaited(config.tenant!(request)))
  const run = Effect.runSyncWith(context)
  const door = shed ? run(Scope.provide(watchingDoor(loopDoor()), scope)) : undefined
  const entrance = run(Effect.provideService(Entrance.make({ ...config, tenant }), CurrentDoor, door))
  const guard = new Guard(entrance, listener, context)
  run(Scope.addFinalizer(servers, guard.drain(drain)))
  return guard.serve
}

const awaited = <A>(value: A): A | Effect.Effect<never, unknown> =>
  Predicate.isPromiseLike(value) ? Effect.tryPromise(() => value as PromiseLike<never>) : value

/** For Express, after the routes: `app.use(NodeIngress.errorHandler)`. It answers the toolkit's errors, and passes on the others. */
export const errorHandler = (
  error: unknown,
  _request: IncomingMessage,
  response: ServerResponse,
  next: (error: unknown) => void
): void => {
  const answer = Ingress.responseFor(error)
  if (answer !== undefined && !response.headersSent) return send(response, answer)
  // The guard has answered, or the client has left, and this is only how the handler learnt of it.
  const isEcho = error !== undefined && error === surroundings().request?.reason
  if (isEcho) response.end()
  else next(error)
}

/** The live page's options. It is served only if there is a `token` or an `authorize`. */
export interface OperationsOptions extends Omit<LivePage.Options, "policies"> {
  /** Of 16 characters or more. */
  readonly token?: string | undefined
  /** Only `true` lets the request in. */
  readonly authorize?:
    | ((request: IncomingMessage, access: LivePage.Access) => boolean | PromiseLike<boolean>)
    | undefined
}

/**
 * Serves `/livez`, `/readyz`, `/healthz`, `/metrics` and the live page. The report and the metrics name your dependencies
 * and ask for no token, so give it a port that is not public. Bad options throw.
 */
export const operations = (resilience: Resilience.Any, options: OperationsOptions = {}): Listener => {
  const { context, scope } = insideOf(resilience)
  const { authorize } = options
  const page = LivePage.layer({
    ...options,
    policies: Object.values(resilience.policies).map(({ policy }) => policy),
    ...(authorize && { authorize: ({ source }, access) => awaited(authorize(source as IncomingMessage, access)) })
  } as LivePage.Options<ReadonlyArray<Resilience.Any["policies"][string]["policy"]>> & LivePage.Guard)
  const hasPage = Object.values(options).some((option) => option !== undefined)
  const routes = Layer.mergeAll(
    HealthRoutes.layer(),
    HealthRoutes.layerReport(),
    PrometheusMetrics.layerHttp(),
    hasPage ? page : Layer.empty
  )
  const app = Scope.provide(HttpRouter.toHttpEffect(routes), scope)
  // The probes still answer after `close`, until the server stops.
  return Effect.runSyncWith(context)(
    Effect.flatMap(app, (app) => NodeHttpServer.makeHandler(app, { scope: Scope.makeUnsafe() }))
  )
}
