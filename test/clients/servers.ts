// Loopback servers that last as long as one test.
import { once } from "node:events"
import { createServer as createHttpServer, type RequestListener } from "node:http"
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net"
import type { TestContext } from "node:test"

export { freePort as closedPort } from "../../examples/fleet/RedisServer.ts"

export const listen = async (test: TestContext, server: Server) => {
  const sockets = new Set<Socket>()
  server.on("connection", (socket) => sockets.add(socket.on("error", () => {})))
  await once(server.listen(0, "127.0.0.1"), "listening")
  test.after(() => {
    server.close()
    for (const socket of sockets) socket.destroy()
  })
  return (server.address() as AddressInfo).port
}

/** `reply` is called once a whole request is in. */
export const serve = async (test: TestContext, reply: RequestListener) => {
  let requests = 0
  const server = createHttpServer((request, response) => {
    requests++
    request.resume().on("end", () => reply(request, response))
  })
  const reached = once(server, "request")
  return { url: `http://127.0.0.1:${await listen(test, server)}`, reached, requests: () => requests }
}

/** Passes bytes on to a real server, until the client sends the word. Then it resets the connection, or falls silent. */
export const breakAt = async (test: TestContext, port: number, word: string, how: "reset" | "silence") => {
  const { promise: reached, resolve } = Promise.withResolvers<void>()
  const server = createServer((client) => {
    const upstream = connect(port, "127.0.0.1").on("error", () => {})
    upstream.pipe(client)
    client.on("close", () => upstream.destroy())
    client.on("data", (bytes) => {
      if (!bytes.includes(word)) return void upstream.write(bytes)
      resolve()
      if (how === "reset") client.resetAndDestroy()
    })
  })
  return { port: await listen(test, server), reached }
}
