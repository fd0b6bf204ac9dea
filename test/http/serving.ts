import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { Context, Effect, Layer, Schedule } from "effect"
import { HttpRouter, HttpServer, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { once } from "node:events"
import { createServer, get as httpGet, type IncomingMessage } from "node:http"
import { createServer as createSecureServer } from "node:https"
import type { Socket } from "node:net"
import { text } from "node:stream/consumers"
import { pem } from "./upstream.ts"

export const ok = HttpServerResponse.text("ok")

export const loopback = (server = createServer(), port = 0) =>
  NodeHttpServer.layer(() => server, { host: "127.0.0.1", port })

export const quiet = { disableLogger: true, disableListenLog: true } as const

export const urlOf = (context: Context.Context<HttpServer.HttpServer>) =>
  HttpServer.formatAddress(Context.get(context, HttpServer.HttpServer).address).replace(/\/$/, "")

/** Serves the routes on a free loopback port until the scope closes, and gives the base URL. */
export const serve = <A, E, R>(routes: Layer.Layer<A, E, R>, secure = false, port = 0) =>
  Effect.gen(function* () {
    const server = secure ? createSecureServer({ key: pem, cert: pem }) : createServer()
    const sockets: Array<Socket> = []
    server.on("connection", (socket: Socket) => sockets.push(socket))
    const context = yield* Layer.build(HttpRouter.serve(routes, quiet).pipe(Layer.provideMerge(loopback(server, port))))
    // After an abort, fetch opens a spare connection that the shutdown would wait for.
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        server.close()
        for (const socket of sockets) socket.destroy()
      })
    )
    return urlOf(context).replace("http", secure ? "https" : "http")
  })

/** One request on a connection of its own, so that none is left to delay the server's shutdown. */
export const get = (url: string, headers: Record<string, string> = {}) =>
  Effect.promise(async (signal) => {
    const [response] = (await once(httpGet(url, { headers, signal, agent: false }), "response")) as [IncomingMessage]
    const body = await text(response)
    const isJson = response.headers["content-type"]?.includes("json")
    return { status: response.statusCode, headers: response.headers, body: isJson ? JSON.parse(body) : body }
  })

/** Waits in real time, whatever the clock. */
export const until = <E, R>(condition: Effect.Effect<boolean, E, R>) =>
  TestClock.withLive(Effect.repeat(condition, { until: (met) => met, schedule: Schedule.spaced(5) }))

/** An uninterruptible route that holds a resource for 5 s, and the steps that it has taken. */
export const slowTransfer = () => {
  const steps: Array<string> = []
  const step = (name: string) => Effect.sync(() => steps.push(name))
  const transfer = Effect.all([
    Effect.acquireRelease(step("open"), () => step("close")),
    Effect.sleep(5000),
    step("use")
  ])
  return { route: HttpRouter.add("GET", "/", Effect.as(transfer, ok), { uninterruptible: true }), steps }
}
