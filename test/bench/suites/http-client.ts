// What protection costs an HTTP client, and how punctual the transport's timeouts are.
import { Duration, Effect, Record } from "effect"
import { FetchHttpClient, HttpBody, HttpClient } from "effect/http"
import { Policy } from "effect-resilience"
import { ResilientClient } from "effect-resilience/http"
import { NodeTransport } from "effect-resilience/node"
import { fork } from "node:child_process"
import { once } from "node:events"
import { type AddressInfo, createServer } from "node:net"
import { against, type Batch, isolated, type Paired, paired, table, whole } from "../harness.ts"
import { effectLoop, keep, promiseLoop } from "../loops.ts"

const CALLERS = 16
const SLICE = 100
const TARGET = 0.9

const transports = {
  NodeTransport: NodeTransport.make(),
  fetch: Effect.provide(HttpClient.HttpClient, FetchHttpClient.layer)
}

const sections = {
  deadline: "10 seconds",
  retry: {},
  circuitBreaker: {},
  bulkhead: { maxConcurrent: CALLERS },
  timeout: "5 seconds"
} as const

const sizes = { "1 kB": 1e3, "1 MB": 1e6 }

const slicesOf = (batch: Batch) => async () => {
  const start = performance.now()
  let requests = 0
  for (; performance.now() - start < SLICE; requests += CALLERS * 4) await batch(CALLERS, 4)
  return (requests * 1000) / (performance.now() - start)
}

/** Requests a second, every response read to its end. */
export const measure = async (transport: keyof typeof transports, size: number, url: string) => {
  const slices = (client: Pick<HttpClient.HttpClient.With<unknown>, "get">) =>
    slicesOf(effectLoop(() => Effect.flatMap(client.get(`${url}/${size}`), ({ arrayBuffer }) => arrayBuffer)))
  const bare = await keep(transports[transport])
  return paired(slices(bare), slices(ResilientClient.make(await keep(Policy.make("bench", sections)), bare)))
}

const FETCH_TARGET = 0.75

const fetches = {
  makeFetch: { streaming: true, platform: fetch },
  "makeFetch, streaming: false": { streaming: false, platform: fetch },
  // It then has to read each body itself, as it does outside Node.
  "makeFetch, over a wrapped fetch": { streaming: true, platform: ((...given) => fetch(...given)) as typeof fetch }
}

/** The same for `makeFetch`, against the platform's `fetch` with no Effect around it. */
export const measureFetch = async (name: keyof typeof fetches, size: number, url: string) => {
  const slices = (send: typeof fetch) => slicesOf(promiseLoop(async () => (await send(`${url}/${size}`)).arrayBuffer()))
  const { platform, streaming } = fetches[name]
  const made = ResilientClient.makeFetch(await keep(Policy.make("bench", sections)), { streaming })
  return paired(slices(fetch), slices(await keep(Effect.provideService(made, FetchHttpClient.Fetch, platform))))
}

/** The most that each timeout came late, in milliseconds, against a server that accepts and then does nothing. */
export const lateness = async () => {
  const limit = 100
  const server = createServer({ pauseOnConnect: true })
  await once(server.listen(0, "127.0.0.1"), "listening")
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`
  const client = await keep(NodeTransport.make({ connectTimeout: limit, writeTimeout: limit, readTimeout: limit }))
  const requests = {
    connect: client.get(`https://${host}`),
    write: client.post(`http://${host}`, { body: HttpBody.uint8Array(new Uint8Array(64e6)) }),
    read: client.get(`http://${host}`)
  }
  const worst = (request: Effect.Effect<unknown, unknown>) =>
    Effect.gen(function* () {
      // The first try also loads code.
      const [, ...tries] = yield* Effect.replicateEffect(Effect.timed(Effect.flip(request)), 6)
      return Math.max(...tries.map(([took]) => Duration.toMillis(took) - limit))
    })
  return Effect.runPromise(Effect.all(Record.map(requests, worst)))
}

export const report = async () => {
  const server = fork(new URL("../bytesServer.ts", import.meta.url), { execArgv: ["--import", "tsx"] })
  try {
    const [url] = (await once(server, "message")) as [string]
    const rows: Array<Array<string>> = []
    for (const transport of Record.keys(transports)) {
      for (const [label, size] of Object.entries(sizes)) {
        const { base, other, ratio } = await isolated<Paired>(import.meta.url, "measure", transport, size, url)
        rows.push([transport, label, whole(base), whole(other), against(ratio, TARGET)])
      }
    }
    for (const name of Record.keys(fetches)) {
      for (const [label, size] of Object.entries(sizes)) {
        const { base, other, ratio } = await isolated<Paired>(import.meta.url, "measureFetch", name, size, url)
        rows.push([name, label, whole(base), whole(other), against(ratio, FETCH_TARGET)])
      }
    }
    table(
      `Requests a second from ${CALLERS} callers, through deadline, retry, breaker, bulkhead and timeout`,
      ["", "body", "bare", "protected", "kept"],
      rows
    )
  } finally {
    server.kill()
  }
  const late = await isolated<Record<string, number>>(import.meta.url, "lateness")
  table(
    "NodeTransport's timeouts, set to 100 ms",
    ["phase", "latest of five, ms late"],
    Object.entries(late).map(([phase, ms]) => [phase, `${ms.toFixed(1)} (target 25: ${ms <= 25 ? "met" : "MISSED"})`])
  )
}
