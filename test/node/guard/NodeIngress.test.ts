import { Clock, Effect, Layer, Metric } from "effect"
import { TestClock } from "effect/testing"
import { AsyncLocalStorage } from "node:async_hooks"
import { once } from "node:events"
import { Agent, type IncomingMessage, type ServerResponse } from "node:http"
import { PassThrough } from "node:stream"
import { text } from "node:stream/consumers"
import { setTimeout as sleep } from "node:timers/promises"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { WebSocket, WebSocketServer } from "ws"
import { KeyedPolicy } from "../../../src/index.ts"
import { NodeIngress } from "../../../src/node/index.ts"
import { Resilience } from "../../../src/promise/index.ts"
import { frameworks, gate, type Handler, listen, makeResilience } from "./frameworks.ts"
import { block } from "../../process.ts"

class Quotas extends KeyedPolicy.Service<Quotas>()("quotas", { rateLimit: { limit: 1, per: "1 hour" } }) {}

const policies = {
  front: { bulkhead: { maxConcurrent: 1 }, deadline: "1 minute" },
  stock: { retry: { backoff: { base: 0 } }, circuitBreaker: {}, timeout: "1 minute" },
  quotas: Quotas
} as const

const idempotent = { idempotent: true }
/** For a deadline that a test waits out. The handler must have begun by then, even on a machine that pauses. */
const DEADLINE = 1500
const soon = (check: () => void) => vi.waitFor(check, { timeout: 20_000, interval: 2 })
const hang = (signal: AbortSignal) => new Promise<never>((_, reject) => (signal.onabort = () => reject(signal.reason)))
const tagOf = (call: Promise<unknown>) => call.then(String, (error) => error._tag ?? error.name)

describe.each(Object.entries(frameworks))("%s", (_, framework) => {
  const serve = async (handle: Handler, options: NodeIngress.Options<keyof typeof policies> = {}) => {
    const { log, resilience } = await makeResilience(policies)
    const listener = NodeIngress.guard(resilience, await framework(handle), { policy: "front", drain: 0, ...options })
    const { front, stock } = resilience.policies
    return {
      ...(await listen(listener)),
      resilience,
      log,
      front,
      stock,
      running: () => front.snapshot().bulkhead.running
    }
  }

  it("refuses what there is no room for", async () => {
    const answer = gate<string>()
    const { running, send } = await serve(() => answer)
    const first = send()
    await soon(() => expect(running()).toBe(1))
    expect(await send({ method: "POST" }, "unread")).toMatchObject({ status: 503, headers: { "retry-after": "1" } })
    answer.open("ok")
    expect([(await first).body, (await send()).body, running()]).toEqual(["ok", "ok", 0])
  })

  it("answers a dependency's refusal, and says when retrying is no use", async () => {
    const down = () => Promise.reject(new Error("down"))
    const { send, stock } = await serve((): Promise<never> => stock.run(down, idempotent))
    expect(await send()).toMatchObject({ status: 500, headers: { "x-should-retry": "false" } })
    await stock.circuit.force({ state: "Open", for: "30 seconds" })
    const { body, headers, status } = await send()
    expect([status, Number(headers["retry-after"]) > 0, JSON.parse(body).title]).toEqual([
      503,
      true,
      "Service Unavailable"
    ])
  })

  it("answers 504 at the caller's deadline, stops its calls, and drops the handler's late answer", async () => {
    const seen = gate<Array<string>>()
    const { log, running, send, stock } = await serve(async (body) => {
      if (body === "") return "next"
      const finish = gate<string>()
      const work = (signal: AbortSignal) => Promise.race([hang(signal), finish])
      const detached = tagOf(Resilience.detach(() => stock.run(work, idempotent)))
      const during = await tagOf(stock.run(work, idempotent))
      finish.open("ran")
      seen.open([during, await detached, await tagOf(stock.run(() => "cleaned up", idempotent))])
      return "late"
    })
    const agent = new Agent({ keepAlive: true, maxSockets: 1 })
    onTestFinished(() => agent.destroy())
    expect((await send({ agent, method: "POST", headers: { "grpc-timeout": `${DEADLINE}m` } }, "body")).status).toBe(
      504
    )
    expect(await seen).toEqual(["Timeout", "ran", "cleaned up"])
    expect([(await send({ agent })).body, running(), log]).toEqual(["next", 0, []])
  })

  it.each([
    ["GET", true, "AbortError"],
    ["GET", false, "done"],
    ["POST", true, "done"]
  ])(
    "when the client of a %s leaves, a call with idempotent: %s ends with %s",
    async (method, idempotent, expected) => {
      const [began, finish, ended] = [gate(), gate<string>(), gate<string>()]
      const { leave, running, stock } = await serve(async () => {
        const work = (signal: AbortSignal) => (began.open(), Promise.race([hang(signal), finish]))
        ended.open(await tagOf(stock.run(work, { idempotent })))
        return "unheard"
      })
      await leave(method, began)
      finish.open("done")
      expect(await ended).toBe(expected)
      await vi.waitFor(() => expect(running()).toBe(0), 5000)
      expect(stock.snapshot().totals.calls.failure).toBe(0)
    }
  )

  it("frees the slot of a handler that fails because its client has left, and logs nothing", async () => {
    const began = gate()
    const { leave, log, running, stock } = await serve((): Promise<never> =>
      stock.run((signal) => (began.open(), hang(signal)), idempotent)
    )
    await leave("GET", began)
    await vi.waitFor(() => expect(running()).toBe(0), 5000)
    expect(log).toEqual([])
  })

  it.each(["GET", "POST"])("keeps the slot of a %s whose client has left, until its handler ends", async (method) => {
    const [began, finish] = [gate(), gate<string>()]
    const { leave, resilience, running } = await serve(() => (began.open(), finish))
    await leave(method, began)
    expect(running()).toBe(1)
    const closing = resilience.close().then(running)
    setTimeout(finish.open, 50, "unheard")
    expect(await closing).toBe(0)
  })

  it("ends the slot and the deadline when a streamed response starts", async () => {
    const body = new PassThrough()
    const { front, open, running } = await serve(async () => (body.write("a"), body))
    await front.reconfigure({ deadline: DEADLINE })
    const [response] = (await once(open().end(), "response")) as [IncomingMessage]
    expect(running()).toBe(0)
    setTimeout(() => body.end("b"), DEADLINE + 50)
    expect([response.statusCode, await text(response)]).toEqual([200, "ab"])
  })

  it("leaves a WebSocket alone", async () => {
    const { port, running, server } = await serve(async () => "ok")
    new WebSocketServer({ server }).on("connection", (socket) => socket.on("message", (data) => socket.send(data)))
    const socket = new WebSocket(`ws://127.0.0.1:${port}`)
    await once(socket, "open")
    socket.send("echo")
    expect([String((await once(socket, "message"))[0]), running()]).toEqual(["echo", 0])
    socket.terminate()
  })

  it("drains: a kept-alive connection is answered and closed, and `close` waits for what is running", async () => {
    const answer = gate<string>()
    const { resilience, running, send, server } = await serve(async (body) => (body === "" ? "ok" : answer))
    const agent = new Agent({ keepAlive: true })
    expect((await send({ agent })).headers.connection).toBe("keep-alive")
    const slow = send({ agent, method: "POST" }, "slow")
    await soon(() => expect(running()).toBe(1))
    const closing = resilience.close().then(() => "closed")
    expect((await resilience.health()).status).toBe("unready")
    expect(await Promise.race([closing, new Promise((resolve) => setTimeout(resolve, 30, "open"))])).toBe("open")
    answer.open("done")
    expect(await slow).toMatchObject({ body: "done", headers: { connection: "close" } })
    await closing
    await once(server.close(), "close")
  })

  it("keeps a quota for each tenant", async () => {
    const { send } = await serve(async () => "ok", { tenant: async ({ headers }) => headers.tenant, quota: "quotas" })
    const from = (tenant: string) => send({ headers: { tenant } })
    expect(await from("a")).toMatchObject({ status: 200, headers: { "ratelimit-policy": '"default";q=1;w=3600' } })
    expect([(await from("a")).status, (await from("b")).status]).toEqual([429, 200])
  })
})

describe("a bare listener", () => {
  const serve = async (
    listener: Parameters<typeof NodeIngress.guard>[1],
    options: NodeIngress.Options<"front"> = {}
  ) => {
    const { log, resilience } = await makeResilience({ ...policies, front: { ...policies.front, circuitBreaker: {} } })
    const guarded = NodeIngress.guard(resilience, listener, { policy: "front", drain: 0, ...options })
    return { ...(await listen(guarded)), resilience, log, ...resilience.policies }
  }

  it("passes the request's deadline and priority on, even from an event of its body", async () => {
    const next = await listen(({ headers }, response) => response.end(JSON.stringify(headers)))
    const { send, stock } = await serve(
      (request, response) =>
        request
          .resume()
          .on(
            "end",
            () => void stock.fetch(`http://127.0.0.1:${next.port}`).then(async (got) => response.end(await got.text()))
          ),
      { priority: () => "critical" }
    )
    const { body } = await send({ method: "POST", headers: { "grpc-timeout": "30S" } }, "x".repeat(200_000))
    expect(JSON.parse(body)).toMatchObject({
      "x-request-priority": "critical",
      "grpc-timeout": expect.stringMatching(/^[23]\d{4}m$/)
    })
  })

  it("stays in its own async context, through the waits for CPU and for a slot, and through retries and hedges", async () => {
    const ids = new AsyncLocalStorage<unknown>()
    const queue = { maxConcurrent: 2, maxQueue: 20, maxWait: "1 minute" } as const
    const { resilience } = await makeResilience({
      front: { bulkhead: { ...queue, maxConcurrent: 4 }, deadline: "1 minute" },
      stock: { retry: { backoff: { base: 1 }, budget: false }, hedge: { after: 1 }, bulkhead: queue },
      plain: { bulkhead: { ...queue, maxConcurrent: 1 } }
    })
    const { plain, stock } = resilience.policies
    const listener = async (_: unknown, response: ServerResponse) => {
      const seen = new Set([ids.getStore()])
      const failing = async () => (seen.add(ids.getStore()), await sleep(3), Promise.reject(new Error("down")))
      const fallback = () => seen.add(ids.getStore())
      await stock.run(failing, { idempotent: true, fallback })
      await plain.run(failing, { fallback })
      response.end([...seen].join())
    }
    const guarded = NodeIngress.guard(resilience, listener, { policy: "front", drain: 0 })
    const { send } = await listen((request, response) => ids.run(request.url, guarded, request, response))
    const paths = Array.from({ length: 10 }, (_, index) => `/${index}`)
    expect(await Promise.all(paths.map(async (path) => (await send({ path })).body))).toEqual(paths)
  })

  it("has no deadline on the calls that it makes once its response has started", async () => {
    const result = gate<string>()
    const { send, stock } = await serve(async (_, response) => {
      response.end()
      await sleep(1)
      result.open(await tagOf(stock.run(() => sleep(DEADLINE + 50, "ran"), idempotent)))
    })
    await send({ headers: { "grpc-timeout": `${DEADLINE}m` } })
    expect(await result).toBe("ran")
  })

  it("counts a request whose tenant cannot be read as having none", async () => {
    const tenant = ({ headers }: IncomingMessage) => JSON.parse(headers.token as string).id
    const { send } = await serve((_, response) => response.end(), { tenant, quota: "quotas" as never })
    const statusWith = async (token: string) => (await send({ headers: { token } })).status
    expect([await statusWith("{"), await statusWith("}"), await statusWith('{"id":1}')]).toEqual([200, 429, 200])
  })

  it("that throws gets 500, and is logged", async () => {
    const { front, log, send } = await serve(() => {
      throw new Error("a bug")
    })
    expect((await send()).status).toBe(500)
    expect([log.join(), front.snapshot().bulkhead.running]).toEqual([expect.stringContaining("a bug"), 0])
  })

  it("gets 504 with its own headers, but not those of its body", async () => {
    const { send } = await serve((_, response) => {
      response.setHeader("access-control-allow-origin", "*").setHeader("content-encoding", "gzip")
    })
    const { headers, status } = await send({ headers: { "grpc-timeout": `${DEADLINE}m` } })
    expect([status, headers["access-control-allow-origin"], headers["content-encoding"]]).toEqual([504, "*", undefined])
  })

  it("is not blamed for an upload that stalls", async () => {
    const { front, open } = await serve((request, response) => request.resume().on("end", () => response.end()))
    await front.reconfigure({ deadline: 200 })
    const sending = open({ method: "POST", headers: { "content-length": 2 } })
    sending.write("1")
    const [response] = (await once(sending, "response")) as [IncomingMessage]
    expect([response.statusCode, front.snapshot().circuitBreaker.calls]).toEqual([504, 0])
  })

  it("frees the slot of a long poll that never answers once its client has left", async () => {
    const began = gate()
    const { front, leave } = await serve((request) => request.on("close", () => {}) && began.open())
    await leave("GET", began)
    await vi.waitFor(() => expect(front.snapshot().bulkhead.running).toBe(0), 5000)
  })

  it("does not cut off a GET's own POST when its client leaves", async () => {
    const [began, status] = [gate<ServerResponse>(), gate<string>()]
    const next = await listen((_, response) => began.open(response))
    const { leave, stock } = await serve(async (_, response) => {
      const posted = stock.fetch(`http://127.0.0.1:${next.port}`, { method: "POST" })
      status.open(await tagOf(posted.then(({ status }) => status)))
      response.end()
    })
    await leave("GET", began)
    void (await began).end()
    expect(await status).toBe("200")
  })

  it.each(["call", "detached work"])("has `close` wait for its %s, though it has been answered", async (kind) => {
    const [steps, finish] = [[] as Array<string>, gate()]
    const work = () => finish.then(() => steps.push("written"))
    const { resilience, send, stock } = await serve((_, response) => {
      void (kind === "call" ? stock.run(work, { idempotent: false }) : Resilience.detach(work))
      response.end()
    })
    await send()
    setTimeout(finish.open, 200)
    await resilience.close()
    expect(steps).toEqual(["written"])
  })

  it("has its subscriptions ended at `close`", async () => {
    const { open, resilience } = await serve((_, response) => response.write("data: 1\n\n"))
    const [response] = await once(open({ headers: { accept: "text/event-stream" } }).end(), "response")
    await Promise.all([resilience.close(), expect(text(response)).rejects.toThrow("aborted")])
  })

  it("sends the events that a subscription has written before it is cut", async () => {
    const events = "data: 1\n\n".repeat(2_000_000)
    const { open, resilience } = await serve((_, response) => response.write(events))
    const [response] = await once(open({ headers: { accept: "text/event-stream" } }).end(), "response")
    const closed = resilience.close()
    await sleep(50)
    let received = 0
    response.on("data", (chunk: Buffer) => (received += chunk.length))
    await Promise.all([closed, once(response, "error")])
    expect(received).toBe(events.length)
  })

  it("cuts a subscription that connects again while `close` waits for another response", async () => {
    const answer = gate<void>()
    const { open, resilience, send } = await serve(
      ({ headers }, response) =>
        headers.accept ? response.write("data: 1\n\n") : answer.then(() => response.end("whole")),
      { policy: "stock" }
    )
    const subscribe = async () =>
      text((await once(open({ headers: { accept: "text/event-stream" } }).end(), "response"))[0])
    const slow = send()
    await soon(() => expect(resilience.policies.stock.snapshot().inFlight).toBe(1))
    const closed = resilience.close()
    await sleep(50)
    await expect(subscribe()).rejects.toThrow()
    answer.open()
    expect((await slow).body).toBe("whole")
    await closed
  })

  it("starts the most important request first, though handlers compute only after an `await`", async () => {
    // After 200 ms the door stops waiting for more connections. So here no pause counts for more than a handler does.
    const real = performance.now.bind(performance)
    let last = real()
    let now = last
    const clock = vi.spyOn(performance, "now").mockImplementation(() => {
      const before = last
      last = real()
      return (now += Math.min(last - before, 10))
    })
    onTestFinished(() => clock.mockRestore())
    const started: Array<unknown> = []
    const { send } = await serve(
      async ({ headers }, response) => {
        await Promise.resolve()
        started.push(headers["x-request-priority"])
        block(10)
        response.end()
      },
      { policy: undefined, readPriority: true }
    )
    const levels = ["low", "low", "low", "low", "low", "critical"]
    await Promise.all(levels.map((level) => send({ headers: { "x-request-priority": level } })))
    expect(started.indexOf("critical")).toBeLessThan(3)
  })

  it.each([
    [{ policy: "back" }, /policy: expected one of front, stock, quotas, got "back"/],
    [{ policy: "quotas" }, /got a keyed policy/],
    [{ quota: "quotas" }, /tenant: missing/],
    [{ drian: 1 }, /drian: unknown option/]
  ])("is refused with %j", (options, message) => expect(serve(() => {}, options as never)).rejects.toThrow(message))
})

it("tells health, the metrics and the log of the requests that it sheds", async () => {
  const clock = await Effect.runPromise(Effect.scoped(TestClock.make()))
  const log: Array<string> = []
  const resilience = await Resilience.make(
    {},
    {
      provide: Layer.merge(Layer.succeed(Clock.Clock, clock), Layer.succeed(Metric.MetricRegistry, new Map())),
      log: ({ message }) => log.push(message)
    }
  )
  const compute = (_: unknown, response: ServerResponse) => response.end(block(10))
  const { send } = await listen(NodeIngress.guard(resilience, compute, { drain: 0 }))
  // One burst would be worked off whole, so each answer brings three more requests.
  let [sent, shed] = [0, 0]
  const flood = async (): Promise<unknown> => {
    if (shed >= 20 || ++sent > 1000) return
    const { status } = await send()
    return status === 503 ? shed++ : Promise.all([flood(), flood(), flood()])
  }
  await flood()
  await Effect.runPromise(clock.adjust(10_000))
  expect((await resilience.health()).findings).toMatchObject([{ name: "EventLoop", reason: "requestsShed" }])
  expect(resilience.metrics()).toMatch(/resilience_finding_severity\{.*requestsShed.*\} [1-3]/)
  expect(log).toEqual([expect.stringContaining("were shed for want of CPU")])
  await resilience.close()
  expect((await resilience.health()).findings).not.toContainEqual(expect.objectContaining({ name: "EventLoop" }))
})

describe("operations", () => {
  const token = "0123456789abcdef"

  it("serves probes, metrics and the page, for the same policies", async () => {
    const { resilience } = await makeResilience(policies)
    const { send } = await listen(NodeIngress.operations(resilience, { token }))
    const headers = { authorization: `Bearer ${token}` }
    const statuses = (...paths: Array<string>) => Promise.all(paths.map(async (path) => (await send({ path })).status))
    expect(await statuses("/livez", "/readyz", "/resilience", "/resilience/state", "/else")).toEqual([
      200, 200, 200, 401, 404
    ])
    expect((await send({ path: "/metrics" })).body).toMatch(/^resilience_\w+\{.*policy="stock"/m)
    await resilience.policies.stock.circuit.forceOpen()
    expect(JSON.parse((await send({ path: "/healthz" })).body).status).toBe("degraded")
    const state = JSON.parse((await send({ path: "/resilience/state", headers })).body)
    expect(state.policies[1]).toMatchObject({ name: "stock", circuit: { forced: true } })
    await resilience.close()
    expect(await statuses("/livez", "/readyz")).toEqual([200, 503])
  })

  it("has no page unless it is guarded, and asks `authorize`", async () => {
    const { resilience } = await makeResilience(policies)
    expect((await (await listen(NodeIngress.operations(resilience))).send({ path: "/resilience" })).status).toBe(404)
    expect(() => NodeIngress.operations(resilience, { token: "short" })).toThrow(/16 to 1,024/)
    const { send } = await listen(
      NodeIngress.operations(resilience, { authorize: async ({ headers }) => headers.pass === "1" })
    )
    const statusWith = async (pass: string) => (await send({ path: "/resilience/state", headers: { pass } })).status
    expect([await statusWith("1"), await statusWith("2")]).toEqual([200, 403])
  })
})
