// Real loopback servers that answer as scripted, and the four ways to reach them.
import { Effect, type Scope } from "effect"
import { FetchHttpClient, HttpClient } from "effect/http"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import * as http from "node:http"
import * as https from "node:https"
import type { AddressInfo, Server, Socket } from "node:net"
import { buffer } from "node:stream/consumers"
import { freePort } from "../../examples/fleet/RedisServer.ts"
import * as NodeTransport from "../../src/node/NodeTransport.ts"

export const pem = readFileSync(new URL("../fixtures/loopback.pem", import.meta.url))

/** Longer than any test, so that no limit is met only because the machine is busy. */
export const PATIENCE = 120_000

export type Answer = (response: http.ServerResponse, request: http.IncomingMessage) => unknown

export const reply =
  (status: number, body: string | Buffer = String(status), headers: http.OutgoingHttpHeaders = {}): Answer =>
  (response) =>
    response.writeHead(status, { "content-length": Buffer.byteLength(body), ...headers }).end(body)

export const chunked =
  (status: number, body: string | Buffer, headers: http.OutgoingHttpHeaders = {}): Answer =>
  (response) =>
    response.writeHead(status, headers).end(body)

export const hang: Answer = () => undefined

export const reset: Answer = (_, request) => request.socket.destroy()

export const stall: Answer = (response) => response.write("part")

export const drip: Answer = (response) => {
  const timer = setInterval(() => response.write("."), 10)
  response.on("close", () => clearInterval(timer))
}

/** Listens on a free loopback port until the scope closes. */
export const listening = (server: Server) =>
  Effect.gen(function* () {
    const sockets: Array<Socket> = []
    server.on("connection", (socket) => sockets.push(socket.on("error", () => undefined)))
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        server.close()
        for (const socket of sockets) socket.destroy()
      })
    )
    yield* Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening"))
    return { host: `127.0.0.1:${(server.address() as AddressInfo).port}`, sockets }
  })

/** Gives each answer in turn once a request has all arrived, and repeats the last. */
const serve = (secure: boolean, answers: ReadonlyArray<Answer>) =>
  Effect.gen(function* () {
    const requests: Array<http.IncomingMessage & { body: Buffer }> = []
    const server = secure ? https.createServer({ key: pem, cert: pem }) : http.createServer()
    server.keepAliveTimeout = PATIENCE
    server.on("request", (request: http.IncomingMessage, response: http.ServerResponse) => {
      buffer(request).then(
        (body) =>
          answers[Math.min(requests.push(Object.assign(request, { body })), answers.length) - 1]!(response, request),
        () => undefined
      )
    })
    const { host, sockets } = yield* listening(server)
    return { url: `${secure ? "https" : "http"}://${host}`, requests, sockets, server }
  })

export const upstream = (...answers: ReadonlyArray<Answer>) => serve(false, answers)

/** A pool for Node's own fetch. Node exports no name for its agent. */
export const fetchAgent = (connect: object, connections?: number) =>
  Effect.gen(function* () {
    yield* Effect.promise(() => fetch("data:,"))
    const Agent = Reflect.get(globalThis, Symbol.for("undici.globalDispatcher.1")).constructor
    return yield* Effect.acquireRelease(
      Effect.sync(() => new Agent({ connections, connect })),
      (agent) => Effect.promise(() => agent.destroy())
    )
  })

/** Node's own fetch, with a pool of its own that trusts the test certificate. */
const fetchClient = (connections?: number) =>
  Effect.gen(function* () {
    const dispatcher = yield* fetchAgent({ ca: pem, timeout: PATIENCE }, connections)
    const client = yield* Effect.provide(HttpClient.HttpClient, FetchHttpClient.layer)
    const init = { dispatcher } as RequestInit
    return HttpClient.transformResponse(client, Effect.provideService(FetchHttpClient.RequestInit, init))
  })

export const transport = (options: NodeTransport.Options = {}) =>
  NodeTransport.make({
    queueTimeout: PATIENCE,
    connectTimeout: PATIENCE,
    idleTimeout: PATIENCE,
    connect: { ca: pem },
    ...options
  })

const nodeClient = (maxConnections?: number) => transport({ maxConnections })

export const routes = [false, true].flatMap((secure) =>
  Object.entries({ fetch: fetchClient, NodeTransport: nodeClient }).map(([name, connect]) => ({
    name: `${name} over ${secure ? "HTTPS" : "HTTP"}`,
    secure,
    isFetch: name === "fetch",
    connect: connect as (connections?: number) => Effect.Effect<HttpClient.HttpClient, never, Scope.Scope>,
    serve: (...answers: ReadonlyArray<Answer>) => serve(secure, answers)
  }))
)

/** Polls in real time. The test's own time limit ends a wait that is in vain. */
export const eventually = (condition: () => boolean) =>
  Effect.promise(async (signal) => {
    while (!condition() && !signal.aborted) await new Promise((resolve) => setTimeout(resolve, 2))
  })

/** The URL of a loopback port that refuses connections, and that no other test's server can be given. */
export const closedPort = Effect.map(Effect.promise(freePort), (port) => `http://127.0.0.1:${port}`)
