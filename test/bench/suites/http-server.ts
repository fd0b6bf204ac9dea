// What `Ingress` costs a server, and how soon a deadline stops a chain of them. `--small` leaves out large bodies, and
// `--deadline` all but the policy that has its own.
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { Context, Effect, Fiber, Layer } from "effect"
import { HttpRouter, HttpServer, HttpServerResponse } from "effect/http"
import { Policy } from "effect-resilience"
import { Ingress, ResilientClient } from "effect-resilience/http"
import { EventLoop, NodeTransport } from "effect-resilience/node"
import { createServer } from "node:http"
import { against, isolated, type Paired, table, whole } from "../harness.ts"
import { keep, work } from "../loops.ts"
import { CONNECTIONS, loadBoth } from "../throughput.ts"

const listen = (routes: Layer.Layer<never, never, HttpRouter.HttpRouter | HttpRouter.Request<"Error", unknown>>) =>
  HttpRouter.serve(routes, { disableLogger: true, disableListenLog: true }).pipe(
    Layer.provideMerge(NodeHttpServer.layerServer(createServer, { host: "127.0.0.1", port: 0 })),
    Layer.build,
    Effect.map((context) => HttpServer.formatAddress(Context.get(context, HttpServer.HttpServer).address))
  )

const SIZES = process.argv.includes("--small") ? { "1 kB": 1e3 } : { "1 kB": 1e3, "1 MB": 1e6 }

const FLOOR = "nothing but a second fiber (the floor)"

const setups = {
  [FLOOR]: { options: undefined, header: "grpc-timeout: 5S\r\n" },
  "shedding by CPU": { options: undefined, header: "" },
  "a bulkhead": { options: { bulkhead: { maxConcurrent: 100 } }, header: "" },
  "a bulkhead, and a deadline header": {
    options: { bulkhead: { maxConcurrent: 100 } },
    header: "grpc-timeout: 5S\r\n"
  },
  "a bulkhead and the policy's own deadline": {
    options: { deadline: "10 seconds", bulkhead: { maxConcurrent: 100 } },
    header: ""
  },
  "a bulkhead, its own deadline and a header": {
    options: { deadline: "10 seconds", bulkhead: { maxConcurrent: 100 } },
    header: "grpc-timeout: 5S\r\n"
  }
} as const

type Setup = keyof typeof setups

/** The least that any time limit must do: run the handler where it can be interrupted. */
const forking = HttpRouter.middleware((handler) =>
  Effect.callback<HttpServerResponse.HttpServerResponse>((resume) => {
    const fiber = Effect.runForkWith(Fiber.getCurrent()!.context)(
      handler as Effect.Effect<HttpServerResponse.HttpServerResponse>
    )
    fiber.addObserver(resume)
    return Fiber.interrupt(fiber)
  })
).layer

/** Serves bare, then starts a second process that serves with the middleware, which starts the load. */
export const serve = async (setup: Setup, size: number, barePort?: number): Promise<Paired> => {
  const body = new Uint8Array(size).fill(97)
  const handler = Effect.map(work, () => HttpServerResponse.uint8Array(body))
  const route = HttpRouter.add("GET", "/", handler)
  const { options } = setups[setup]
  const ingress = options
    ? Ingress.layer({ policy: await keep(Policy.make("front", options as Policy.Options)) })
    : setup === FLOOR
      ? forking
      : Layer.provide(Ingress.layer(), EventLoop.layer())
  const url = await keep(listen(barePort === undefined ? route : Layer.provide(route, ingress)))
  const port = Number(new URL(url).port)
  return barePort === undefined
    ? isolated(import.meta.url, "serve", setup, size, port)
    : loadBoth(barePort, port, size, setups[setup].header)
}

/** Milliseconds from a request with a 1 s deadline until the last of three services has stopped working on it. */
export const chain = (): Promise<number> =>
  keep(
    Effect.gen(function* () {
      const stops: Array<number> = []
      const transport = yield* NodeTransport.make()
      let handler: Effect.Effect<HttpServerResponse.HttpServerResponse, unknown> = Effect.never
      let url = ""
      for (let services = 0; services < 3; services++) {
        const noted = Effect.onExit(handler, () => Effect.sync(() => stops.push(performance.now())))
        url = yield* listen(Layer.provide(HttpRouter.add("GET", "/", noted), Ingress.layer()))
        const client = ResilientClient.make(yield* Policy.make("next", { timeout: "5 seconds" }), transport)
        handler = Effect.map(client.get(url), ({ status }) => HttpServerResponse.empty({ status }))
      }
      const start = performance.now()
      yield* transport.get(url, { headers: { "grpc-timeout": "1S" } })
      while (stops.length < 3) yield* Effect.sleep(10)
      return Math.max(...stops) - start
    })
  )

export const report = async (): Promise<void> => {
  const rows = []
  for (const setup of Object.keys(setups)) {
    if (process.argv.includes("--deadline") && !setup.includes("own deadline")) continue
    for (const [label, size] of Object.entries(SIZES)) {
      const { base, other, ratio } = await isolated<Paired>(import.meta.url, "serve", setup, size)
      rows.push([
        setup,
        label,
        whole(base),
        whole(other),
        against(ratio, setup === FLOOR ? undefined : setup.includes("own deadline") ? 0.85 : 0.9)
      ])
    }
  }
  table(
    `Requests a second served, over ${CONNECTIONS} connections`,
    ["Ingress with", "Body", "Bare", "Guarded", "Ratio"],
    rows
  )
  const stopped = await isolated<number>(import.meta.url, "chain")
  table(
    "Three services with 5 s timeouts, a 1 s deadline at the edge, and the last one hanging",
    ["All stopped after", "Target"],
    [[`${whole(stopped)} ms`, `1,100 ms: ${stopped <= 1100 ? "met" : "MISSED"}`]]
  )
}
