// One contender's server, in a process of its own. `GET /5` computes for 5 ms.
import { createServer, type RequestListener, type Server } from "node:http"
import { once } from "node:events"
import { createRequire } from "node:module"
import type { AddressInfo } from "node:net"

const require = createRequire(import.meta.url)

const compute = (url: string): string => {
  for (const until = performance.now() + Number(url.slice(1)); performance.now() < until;);
  return "ok"
}

const answer: RequestListener = (request, response) => response.end(compute(request.url!))

const plain = async (listener: RequestListener): Promise<Server> => {
  const server = createServer(listener).listen(0, "127.0.0.1")
  await once(server, "listening")
  return server
}

const onEffect = async (isGuarded: boolean, waitsFirst: boolean): Promise<Server> => {
  const NodeHttpServer = await import("@effect/platform-node/NodeHttpServer")
  const { Effect, Layer, Scope } = await import("effect")
  const { HttpRouter, HttpServerResponse } = await import("effect/http")
  const { Ingress } = await import("effect-resilience/http")
  const { EventLoop } = await import("effect-resilience/node")
  const route = HttpRouter.add("GET", "/:millis", ({ url }) => {
    const respond = Effect.sync(() => HttpServerResponse.text(compute(url)))
    return waitsFirst && url !== "/0" ? Effect.delay(respond, 20) : respond
  })
  const guarded = route.pipe(Layer.provide(Ingress.layer({ readPriority: true })), Layer.provide(EventLoop.layer()))
  const server = createServer()
  const serving = HttpRouter.serve(isGuarded ? guarded : route, { disableLogger: true, disableListenLog: true }).pipe(
    Layer.provide(NodeHttpServer.layerServer(() => server, { host: "127.0.0.1", port: 0 }))
  )
  await Effect.runPromise(Layer.buildWithScope(serving, Scope.makeUnsafe()))
  return server
}

const servers = {
  bare: () => onEffect(false, false),
  Ingress: () => onEffect(true, false),
  "Ingress, after a 20 ms wait": () => onEffect(true, true),
  guard: async () => {
    const { NodeIngress } = await import("effect-resilience/node")
    const { Resilience } = await import("effect-resilience/promise")
    return plain(NodeIngress.guard(await Resilience.make({}), answer, { readPriority: true }))
  },
  "under-pressure": async (settings: object) => {
    const app = require("fastify")()
    await app.register(require("@fastify/under-pressure"), settings)
    app.get("/:millis", ({ url }: { url: string }) => compute(url))
    await app.listen({ host: "127.0.0.1", port: 0 })
    return app.server as Server
  },
  "overload-protection": (settings: object) => {
    const protect = require("overload-protection")("http", { production: true, ...settings })
    return plain((request, response) => protect(request, response) || response.end(compute(request.url!)))
  },
  toobusy: ({ interval, maxLag }: { interval: number; maxLag: number }) => {
    const toobusy = require("toobusy-js")
    toobusy.maxLag(maxLag)
    toobusy.interval(interval)
    return plain((request, response) => {
      if (toobusy()) response.statusCode = 503
      response.end(response.statusCode === 503 ? "busy" : compute(request.url!))
    })
  }
}

export type Contender = keyof typeof servers

const server = await servers[process.argv[2] as Contender](JSON.parse(process.argv[3]!))
process.on("disconnect", () => process.exit())
process.send!((server.address() as AddressInfo).port)
