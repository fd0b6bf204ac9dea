/**
 * A balancer that stops sending new connections leaves the open ones alone, and they would bring requests until the
 * server cut them. So while an instance drains, each response closes its connection.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { flow } from "effect/Function"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpEffect from "effect/http/HttpEffect"
import * as HttpServer from "effect/http/HttpServer"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type { Monitor } from "../../Health.ts"
import { fieldOf } from "../model/verdict/causes.ts"
import { isDraining } from "./monitor.ts"

type Server = HttpServer.HttpServer["Service"]
type Middleware = <A, E, R>(app: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R | HttpServerRequest>

const SWITCHING_PROTOCOLS = 101

const closingServers = new WeakSet<Server>()

/** Middleware. It looks as the response is sent, so it also covers errors, and requests that began before the drain. */
export const closingConnections = (monitor: Monitor): Middleware => {
  const close: HttpEffect.PreResponseHandler = (request, response) => {
    // HTTP/2 forbids the header. Its sessions are told to go away when the server closes.
    const closes =
      isDraining(monitor) &&
      response.status !== SWITCHING_PROTOCOLS &&
      fieldOf(request.source, "httpVersionMajor") !== 2
    return Effect.succeed(closes ? HttpServerResponse.setHeader(response, "connection", "close") : response)
  }
  return (app) => HttpEffect.withPreResponseHandler(app, close)
}

const currentServer = Effect.map(Effect.serviceOption(HttpServer.HttpServer), Option.getOrUndefined)

/**
 * A subscription has no end to wait for, and an `EventSource` connects again by itself. It is cut and not ended, so that no
 * client takes what it has for the whole.
 */
const cuttingSubscriptions = (drained: Effect.Effect<void>): Middleware => {
  const cut: HttpEffect.PreResponseHandler = ({ method }, response) => {
    const { body, headers } = response
    const isSubscription = method === "GET" && headers["content-type"]?.startsWith("text/event-stream")
    if (body._tag !== "Stream" || !isSubscription) return Effect.succeed(response)
    const events = Stream.interruptWhen(body.stream, Effect.andThen(drained, Effect.interrupt))
    return Effect.succeed(HttpServerResponse.setBody(response, HttpBody.stream(events, headers["content-type"])))
  }
  return (app) => HttpEffect.withPreResponseHandler(app, cut)
}

/** The server in the context, if there is one, with both of those around whatever it serves. */
export const closingServer = (monitor: Monitor, drained: Effect.Effect<void>): Effect.Effect<Context.Context<never>> =>
  Effect.map(currentServer, (server) => {
    if (server === undefined) return Context.empty()
    const middleware: Middleware = flow(closingConnections(monitor), cuttingSubscriptions(drained))
    const closing = HttpServer.make({
      address: server.address,
      serve: (app, own) => server.serve(middleware(app), own!)
    })
    closingServers.add(closing)
    return Context.make(HttpServer.HttpServer, closing)
  })

/** Whether the server in the context has that middleware already. */
export const closesConnections: Effect.Effect<boolean> = Effect.map(currentServer, (server) =>
  closingServers.has(server!)
)
