import { expect, it } from "@effect/vitest"
import { Effect, Schedule } from "effect"
import { FetchHttpClient } from "effect/http"
import { TestClock } from "effect/testing"
import { getEventListeners } from "node:events"
import type { ServerResponse } from "node:http"
import { vi } from "vitest"
import { ResilientClient } from "../../../src/http/index.ts"
import { isRefusal, KeyedPolicy, Policy } from "../../../src/index.ts"
import { TestPolicy } from "../../../src/testing/index.ts"
import { type Answer, chunked, closedPort, eventually, hang, PATIENCE, reply, stall, upstream } from "../upstream.ts"

const retry = { backoff: Schedule.spaced(0), budget: false } as const
const oneSlot = { retry, circuitBreaker: {}, bulkhead: { maxConcurrent: 1 } }

const setUp = (
  answers: ReadonlyArray<Answer>,
  options?: ResilientClient.AdapterOptions,
  sections: Policy.Options = oneSlot
) =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("api", sections)
    const snapshot = () => Effect.runSync(policy.snapshot)
    const idle = () => Effect.runPromise(eventually(() => snapshot().inFlight === 0))
    return {
      ...(yield* upstream(...answers)),
      fetch: yield* ResilientClient.makeFetch(policy, options),
      idle,
      snapshot
    }
  })

const test = (
  name: string,
  given: Parameters<typeof setUp>,
  body: (parts: Effect.Success<ReturnType<typeof setUp>>) => Promise<void>
) => it.live(name, () => Effect.flatMap(setUp(...given), (parts) => Effect.promise(() => body(parts))))

const boundaryIn = (form: Buffer) => String(form).split("\r\n")[0]!.slice(2)
const broken: Answer = (response, request) =>
  response.writeHead(201, { "content-length": 100 }).write("part", () => request.socket.end())
const moved = reply(302, "", { location: "/next" })
const cookies = reply(200, '{"a":1}', { "set-cookie": ["a=1", "b=2"] })

for (const streaming of [true, false]) {
  test(
    `retries, and gives a response like the platform's (streaming: ${streaming})`,
    [[reply(503), moved, cookies, chunked(204, ""), reply(799)], { streaming }],
    async ({ fetch, url }) => {
      const response = await fetch(new URL(`${url}/a?b=c`))
      expect(response).toBeInstanceOf(Response)
      expect(response).toMatchObject({ ok: true, redirected: true, status: 200, statusText: "OK", url: `${url}/next` })
      expect(response.headers.getSetCookie()).toEqual(["a=1", "b=2"])
      expect([await response.clone().text(), await response.json()]).toEqual(['{"a":1}', { a: 1 }])
      expect(await fetch(url)).toMatchObject({ status: 204, body: null })
      expect(await fetch(url, { method: "POST" })).toMatchObject({ status: 799, ok: false })
    }
  )
}

test(
  "sends every kind of body whole, and again only if it can be",
  [[reply(503)], {}, { retry }],
  async ({ fetch, requests, url }) => {
    const form = new FormData()
    form.set("a", "text")
    const bodies = ["text", Buffer.from("text"), new Blob(["text"]), new URLSearchParams({ a: "text" }), form]
    const sent = () => requests.splice(0).map(({ body }) => body.includes("text"))
    for (const body of bodies) {
      for (const send of [fetch, (url: string, init: RequestInit) => fetch(new Request(url, init))]) {
        await send(url, { method: "PUT", body, headers: { own: "1" } })
        expect(requests[2]!.headers).toMatchObject({ own: "1", "content-length": String(requests[2]!.body.length) })
        if (body === form)
          expect(requests[2]!.headers["content-type"]).toContain(`boundary=${boundaryIn(requests[2]!.body)}`)
        expect(sent()).toEqual([true, true, true])
      }
    }
    await fetch(url, { method: "PUT", body: new Blob(["text"]).stream() })
    await fetch(new Request(url, { method: "PUT", body: new Blob(["text"]).stream(), duplex: "half" } as RequestInit))
    expect(sent()).toEqual([true, true])
  }
)

test("leaves the caller's trace headers alone, and adds none", [[reply(200, "")]], async ({ fetch, requests, url }) => {
  const traceparent = `00-${"1".repeat(32)}-${"2".repeat(16)}-00`
  await fetch(url, { headers: { traceparent } })
  await fetch(url)
  expect(requests.map(({ headers }) => [headers.traceparent, headers.b3])).toEqual([
    [traceparent, undefined],
    [undefined, undefined]
  ])
})

for (const streaming of [true, false]) {
  const inTwo: Answer = (response) => {
    const bytes = Buffer.from("é used 30")
    response.write(bytes.subarray(0, 1))
    setTimeout(() => response.end(bytes.subarray(1)), 5)
  }
  const actualCost = ({ status }: { status: number }, body: string) => {
    const used = /^é used (\d+)$/.exec(body)?.[1]
    return status === 200 && used ? Number(used) : undefined
  }
  test(
    `settles a request's cost from its response (streaming: ${streaming})`,
    [
      [inTwo, chunked(200, "no word"), reply(400, "é used 1")],
      { streaming, cost: () => 100, actualCost },
      { rateLimit: { limit: 10, maxCost: 1000, per: "1 hour" } }
    ],
    async ({ fetch, snapshot, url }) => {
      const left = async () => [await (await fetch(url)).text(), snapshot().rateLimit!.availableCost]
      expect([await left(), await left(), await left()]).toEqual([
        ["é used 30", 970],
        ["no word", 870],
        ["é used 1", 770]
      ])
    }
  )
}

test(
  "passes on a streamed body that is too long to settle, and lets its `cost` stand",
  [
    [chunked(200, "eleven long")],
    { maxBodySize: 10, cost: () => 100, actualCost: () => 1 },
    { rateLimit: { limit: 10, maxCost: 1000, per: "1 hour" } }
  ],
  async ({ fetch, snapshot, url }) => {
    expect([await (await fetch(url)).text(), snapshot().rateLimit!.availableCost]).toEqual(["eleven long", 900])
  }
)

test("keeps the settings of a `Request`", [[moved]], async ({ fetch, url }) => {
  expect((await fetch(new Request(url, { redirect: "manual" }))).status).toBe(302)
})

test(
  "repeats a POST only if told that it may, and then tells an SDK not to",
  [[reply(503)], { idempotent: ({ url }) => url.endsWith("/search") || undefined }],
  async ({ fetch, requests, url }) => {
    const advice = async (path: string) => (await fetch(url + path, { method: "POST" })).headers.get("x-should-retry")
    expect([await advice("/pay"), requests.length]).toEqual([null, 1])
    expect([await advice("/search"), requests.length]).toEqual(["false", 4])
  }
)

test("repeats a refused POST only where no redirect came first", [[hang]], async ({ fetch, snapshot }) => {
  const url = await Effect.runPromise(closedPort)
  const refused = { name: "TypeError", cause: { code: "ECONNREFUSED" } }
  const attemptsOf = async (...request: Parameters<typeof fetch>) => {
    const before = snapshot().totals.attempts
    await expect(fetch(...request)).rejects.toMatchObject(refused)
    return snapshot().totals.attempts - before
  }
  const redirected = Effect.flatMap(upstream(reply(303, "", { location: url })), (server) =>
    Effect.promise(() => attemptsOf(server.url, { method: "POST" }))
  )
  expect(await Effect.runPromise(Effect.scoped(redirected))).toBe(1)
  expect(await attemptsOf(url, { method: "POST" })).toBe(3)
  // Nothing shows what becomes of a `Request`.
  expect(await attemptsOf(new Request(url, { method: "POST" }))).toBe(1)
  expect(await attemptsOf(new Request(url, { method: "POST", redirect: "error" }))).toBe(3)
})

test(
  "hands back the platform's own Response for a body that has all arrived",
  [[reply(200)]],
  async ({ fetch, snapshot, url }) => {
    const response = await fetch(url)
    expect([Object.hasOwn(response, "clone"), snapshot().inFlight, await response.text()]).toEqual([false, 0, "200"])
  }
)

test(
  "tells SDKs not to retry what it chose not to, but leaves them what is not its to retry",
  [[reply(503, "", { "retry-after": "3600" }), reply(404)]],
  async ({ fetch, requests, url }) => {
    const advice = ({ headers }: Response) => [headers.get("x-should-retry"), headers.get("stripe-should-retry")]
    const response = await fetch(url)
    expect([advice(response), advice(response.clone()), requests.length]).toEqual([
      ["false", "false"],
      ["false", "false"],
      1
    ])
    expect(advice(await fetch(url))).toEqual([null, null])
  }
)

test(
  "retries a short body that breaks off, and otherwise still gives its status",
  [[broken, reply(200, "whole"), broken], {}, { retry, timeout: PATIENCE }],
  async ({ fetch, url }) => {
    expect(await (await fetch(url)).text()).toBe("whole")
    const response = await fetch(url, { method: "POST" })
    expect(response.status).toBe(201)
    await expect(response.text()).rejects.toMatchObject({ name: "TypeError", message: "terminated" })
  }
)

it.live.each([
  ["10 minutes", 602_000],
  ["1 minute", undefined]
] as const)("under a timeout of %s, sets Node's own limits to %s", ([timeout, expected]) =>
  Effect.gen(function* () {
    const { fetch, url } = yield* setUp([reply(200)], {}, { timeout })
    const dispatcher = yield* Effect.promise(() =>
      globalThis.fetch("data:,").then(() => Reflect.get(globalThis, Symbol.for("undici.globalDispatcher.1")))
    )
    const dispatch = vi.spyOn(dispatcher, "dispatch")
    yield* Effect.addFinalizer(() => Effect.sync(() => dispatch.mockRestore()))
    yield* Effect.promise(() => Promise.all([fetch(url), fetch(new Request(url))]))
    const limits = dispatch.mock.calls.flatMap(([options]) => [
      Object(options).headersTimeout,
      Object(options).bodyTimeout
    ])
    expect(limits).toEqual(Array(4).fill(expected))
  })
)

test("puts `baseUrl` before a path", [[hang]], async ({ requests, url }) => {
  const send = Effect.flatMap(Policy.make("api", { timeout: 1 }), (policy) =>
    ResilientClient.makeFetch(policy, { baseUrl: `${url}/v1` })
  )
  const urls: Array<unknown> = []
  const platform = async (url: unknown) => (urls.push(url), new Response())
  const fetch = await Effect.runPromise(Effect.scoped(Effect.provideService(send, FetchHttpClient.Fetch, platform)))
  await Promise.all([fetch("/a?b"), fetch(`${url}/c`)])
  expect([urls, requests]).toEqual([[`${url}/v1/a?b`, `${url}/c`], []])
})

let open: ServerResponse
const opening: Answer = (response) => (open = response).write("first")

test(
  "hands over a body as it comes, and holds the slot until its end",
  [[opening]],
  async ({ fetch, snapshot, url }) => {
    const reader = (await fetch(url)).body!.pipeThrough(new TextDecoderStream()).getReader()
    expect((await reader.read()).value).toBe("first")
    await expect(fetch(url)).rejects.toSatisfy(isRefusal)
    open.end("last")
    expect([(await reader.read()).value, (await reader.read()).done]).toEqual(["last", true])
    expect(snapshot()).toMatchObject({ inFlight: 0, totals: { calls: { success: 1 } } })
  }
)

test("frees the slot of a short body that nobody reads", [[opening]], async ({ fetch, idle, url }) => {
  const { signal } = new AbortController()
  const response = await fetch(new Request(url), { signal })
  open.end("last")
  await idle()
  expect(await response.text()).toBe("firstlast")
  expect(getEventListeners(signal, "abort")).toEqual([])
})

test("passes on a long body whole", [[reply(200, Buffer.alloc(40e6, "abc"))]], async ({ fetch, url }) => {
  expect(Buffer.from(await (await fetch(url)).arrayBuffer()).equals(Buffer.alloc(40e6, "abc"))).toBe(true)
})

test("fails a body that breaks off, and counts it", [[opening]], async ({ fetch, snapshot, url }) => {
  const response = await fetch(url)
  open.destroy()
  await expect(response.text()).rejects.toBeInstanceOf(TypeError)
  expect(snapshot().totals.calls).toMatchObject({ failure: 1, success: 0 })
})

test("rejects with the policy's timeout", [[hang], {}, { timeout: 20 }], async ({ fetch, url }) => {
  await expect(fetch(url)).rejects.toMatchObject({ _tag: "Timeout", phase: "attempt" })
})

for (const streaming of [true, false]) {
  it.effect(`closes the connection of a body that stalls or is too large (streaming: ${streaming})`, () =>
    Effect.gen(function* () {
      const tooLarge: Answer = (response) => response.writeHead(500).write("eleven long")
      const { fetch, requests, url } = yield* setUp([tooLarge, stall], { streaming, maxBodySize: 10 }, { timeout: 100 })
      const errors: Array<unknown> = []
      const read = () =>
        void fetch(url)
          .then((response) => response.text())
          .catch((error) => errors.push(error))
      read()
      yield* eventually(() => errors.length === 1)
      read()
      yield* eventually(() => requests.length === 2)
      while (errors.length < 2) yield* Effect.andThen(TestClock.withLive(Effect.sleep(20)), TestClock.adjust(100))
      expect(errors).toMatchObject([{ _tag: "BodyTooLarge" }, { _tag: "Timeout" }])
      yield* eventually(() => requests.every(({ socket }) => socket.destroyed))
    })
  )
}

test(
  "stops for a signal or a cancel, at any point",
  [[hang, stall]],
  async ({ fetch, idle, requests, snapshot, url }) => {
    await expect(fetch(url, { signal: AbortSignal.abort("before") })).rejects.toBe("before")
    const [early, late] = [new AbortController(), new AbortController()]
    const waiting = fetch(url, { signal: early.signal })
    await Effect.runPromise(eventually(() => requests.length === 1))
    early.abort("early")
    await expect(waiting).rejects.toBe("early")
    const text = (await fetch(new Request(url, { signal: late.signal }))).text()
    late.abort("late")
    await expect(text).rejects.toBe("late")
    await idle()
    await (await fetch(url)).body!.cancel()
    await idle()
    await Effect.runPromise(eventually(() => requests.every(({ socket }) => socket.destroyed)))
    expect([requests.length, snapshot().totals.calls.failure]).toEqual([3, 0])
  }
)

test("rejects bad arguments, and counts no failure", [[hang]], async ({ fetch, snapshot, url }) => {
  for (const init of [{ body: "on a GET" }, { headers: { a: "b\nc" } }, { method: "a b" }]) {
    await expect(fetch(url, init)).rejects.toBeInstanceOf(TypeError)
  }
  const failing = new ReadableStream({ pull: (controller) => controller.error(new Error("the disk failed")) })
  for (const init of [
    { headers: { expect: "100-continue" } },
    { headers: { "keep-alive": "timeout=5" } },
    { body: failing }
  ]) {
    await expect(fetch(url, { method: "PUT", body: "x", ...init })).rejects.toBeInstanceOf(TypeError)
  }
  for (const bad of ["::", url.replace("//", "//me:secret@"), "nothing:here"]) {
    await expect(fetch(bad)).rejects.toBeInstanceOf(TypeError)
  }
  expect(snapshot().totals.calls.failure).toBe(0)
})

it.live("takes a service or a keyed policy, and sends through the `fetch` in its context", () =>
  Effect.gen(function* () {
    class Api extends Policy.Service<Api>()("api", { circuitBreaker: {} }) {}
    const refusing = yield* Effect.provide(ResilientClient.makeFetch(Api), TestPolicy.open(Api))
    const hosts = yield* KeyedPolicy.make("hosts", { circuitBreaker: { window: { calls: 1 } } })
    const fetch = yield* ResilientClient.makeFetch(hosts)
    yield* Effect.promise(async () => {
      await expect(refusing("http://a.test")).rejects.toMatchObject({ _tag: "CircuitOpen" })
      await fetch("http://a.test/1")
    })
    expect((yield* hosts.snapshot).keys.open).toEqual(["http://a.test"])
  }).pipe(Effect.provideService(FetchHttpClient.Fetch, async () => new Response("down", { status: 503 })))
)
