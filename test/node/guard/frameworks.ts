// The same routes in each framework, served behind the guard on loopback.
import { getRequestListener } from "@hono/node-server"
import { Layer, Metric } from "effect"
import express from "express"
import Fastify from "fastify"
import { Hono } from "hono"
import { once } from "node:events"
import { createServer, type IncomingMessage, request, type RequestListener, type RequestOptions } from "node:http"
import type { AddressInfo } from "node:net"
import { Readable } from "node:stream"
import { text } from "node:stream/consumers"
import { onTestFinished } from "vitest"
import { NodeIngress } from "../../../src/node/index.ts"
import { Resilience } from "../../../src/promise/index.ts"

export type Handler = (body: string) => Promise<string | Readable>

export const frameworks = {
  Express: (handle: Handler) =>
    express()
      .use(express.text({ type: "*/*" }), async ({ body }, response) => {
        const result = await handle(body ?? "")
        if (typeof result === "string") response.send(result)
        else result.pipe(response)
      })
      .use(NodeIngress.errorHandler),
  Fastify: async (handle: Handler) => {
    let listener!: RequestListener
    const app = Fastify({ serverFactory: (given) => createServer((listener = given)) })
    app.all("/", ({ body }) => handle((body as string) ?? ""))
    app.setErrorHandler((error, _, reply) => {
      const answer = NodeIngress.responseFor(error)
      if (answer === undefined) throw error
      return reply.code(answer.status).headers(answer.headers).send(answer.body)
    })
    await app.ready()
    return listener
  },
  Hono: (handle: Handler) => {
    const app = new Hono().all("/", async (c) => {
      const result = await handle(await c.req.text())
      return c.body(typeof result === "string" ? result : (Readable.toWeb(result) as never))
    })
    app.onError((error) => {
      const answer = NodeIngress.responseFor(error)
      return new Response(answer?.body, answer ?? { status: 500 })
    })
    return getRequestListener(app.fetch, { overrideGlobalObjects: false })
  },
  "node:http": (handle: Handler) => async (request: IncomingMessage, response) => {
    const result = await handle(await text(request))
    response.setHeader("content-type", "text/plain")
    if (typeof result === "string") response.end(result)
    else result.pipe(response)
  }
}

export const listen = async (listener: RequestListener) => {
  const server = createServer(listener).listen(0, "127.0.0.1")
  await once(server, "listening")
  onTestFinished(() => server.close().closeAllConnections())
  const { port } = server.address() as AddressInfo
  const open = (options: RequestOptions = {}) =>
    request({ host: "127.0.0.1", port, agent: false, ...options }).on("error", () => {})
  const send = async (options: RequestOptions = {}, body?: string) => {
    const sending = open(options)
    if (body !== undefined) sending.setHeader("content-type", "text/plain")
    const [response] = (await once(sending.end(body), "response")) as [IncomingMessage]
    return { status: response.statusCode, headers: response.headers, body: await text(response) }
  }
  /** Sends a request, leaves once `began` has resolved, and waits until the server has noticed. */
  const leave = async (method: string, began: Promise<unknown>) => {
    const sending = open({ method, headers: { "content-type": "text/plain" } }).end()
    const [, response] = await once(server, "request")
    await began
    await once(sending.destroy() && response.socket, "close")
  }
  return { server, port, open, send, leave }
}

export const makeResilience = async <const Entries extends Record<string, Resilience.Entry>>(policies: Entries) => {
  const log: Array<string> = []
  const resilience = await Resilience.make<Entries>(policies as never, {
    provide: Layer.succeed(Metric.MetricRegistry, new Map()),
    log: ({ message }) => log.push(message)
  })
  onTestFinished(resilience.close)
  return { resilience, log }
}

export const gate = <A = void>() => {
  let open!: (value: A) => void
  return Object.assign(new Promise<A>((resolve) => (open = resolve)), { open })
}
