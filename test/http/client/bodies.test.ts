// What `makeFetch` makes of a body that is still coming, on virtual time.
import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, type Exit, Schedule } from "effect"
import { FetchHttpClient } from "effect/http"
import { TestClock } from "effect/testing"
import { ResilientClient } from "../../../src/http/index.ts"
import { Policy } from "../../../src/index.ts"

const retry = { backoff: Schedule.spaced(0), budget: false } as const
const SSE = "text/event-stream"
const JSON_TYPE = "application/json"
const POST = { method: "POST" }

/** Its parts come 100 ms apart, the first at once. `forever` then repeats, or else the body ends. */
interface Script {
  readonly type?: string
  readonly status?: number
  readonly parts?: ReadonlyArray<string>
  readonly forever?: string | undefined
}

const setUp = (
  sections: Policy.Options,
  scripts: ReadonlyArray<Script>,
  options: ResilientClient.AdapterOptions = {}
) =>
  Effect.gen(function* () {
    const clock = yield* Clock.Clock
    const run = Effect.runPromiseWith(yield* Effect.context<never>())
    const sentAt: Array<number> = []
    const platform = async () => {
      const { forever, parts = [], status, type = SSE } = scripts[Math.min(sentAt.length, scripts.length - 1)]!
      sentAt.push(clock.currentTimeMillisUnsafe())
      let index = 0
      const pull = async (controller: ReadableStreamDefaultController) => {
        if (index > 0) await run(Effect.sleep(100))
        const part = parts[index++] ?? forever
        if (part === undefined) controller.close()
        else controller.enqueue(new TextEncoder().encode(part))
      }
      return new Response(new ReadableStream({ pull }, { highWaterMark: 0 }), {
        status,
        headers: { "content-type": type }
      })
    }
    const policy = yield* Policy.make("api", sections)
    const made = ResilientClient.makeFetch(policy, { idempotent: () => true, ...options })
    const fetch = yield* Effect.provideService(made, FetchHttpClient.Fetch, platform)
    /** Moves time until the promise has settled. Gives its value or its timeout's phase, and how long it took. */
    const settle = (begin: () => Promise<unknown>) =>
      Effect.gen(function* () {
        const began = clock.currentTimeMillisUnsafe()
        let result: unknown
        const note = (value: unknown) => (result = [value, clock.currentTimeMillisUnsafe() - began])
        void begin().then(note, (error) => note(error.phase ?? error))
        for (let step = 0; step < 400; step++) {
          for (const _ of [1, 2, 3]) yield* Effect.promise(() => new Promise(setImmediate))
          if (result !== undefined) return result
          yield* TestClock.adjust(50)
        }
        return "never"
      })
    const text = (init?: RequestInit) => settle(() => fetch("http://a.test", init).then((response) => response.text()))
    const calls = Effect.map(policy.snapshot, ({ totals }) => totals.calls)
    return { calls, fetch, policy, sentAt, settle, text }
  })

describe.each([
  [SSE, ": working\n\n", "data: 1\n\n"],
  [SSE, 'event: ping\r\ndata: {"type":"ping"}\r\n\r\n', "event: word\r\ndata: 1\r\n\r\n"],
  [SSE, "id: 1\ndata:\n\n", "plain text under the wrong type\n"],
  ["application/x-ndjson", "\n", "1\n"],
  [JSON_TYPE, " \n", "[1"]
])("%s with the padding %j", (type, padding, content) => {
  it.effect("has not started, so the attempt times out and is retried", () =>
    Effect.gen(function* () {
      const { sentAt, text } = yield* setUp({ retry, timeout: 950 }, [
        { type, forever: padding },
        { type, parts: [padding, content] }
      ])
      expect([yield* text(POST), sentAt]).toEqual([
        [padding + content, 1150],
        [0, 950]
      ])
    })
  )

  it.effect("is not kept alive by it, though the caller gets it as it comes", () =>
    Effect.gen(function* () {
      const parts = [content, padding, padding, content]
      const { calls, fetch, settle } = yield* setUp({ timeout: 950 }, [{ type, parts, forever: padding }])
      const chunks: Array<unknown> = []
      const read = async () => {
        for await (const chunk of (await fetch("http://a.test")).body!) chunks.push(chunk)
      }
      expect([yield* settle(read), chunks.length, (yield* calls).failure]).toEqual([["read", 1250], 13, 1])
    })
  )

  it.effect("gives a GET its head after a moment all the same", () =>
    Effect.gen(function* () {
      const parts = [...Array(5).fill(padding), content]
      const { fetch, settle } = yield* setUp({ timeout: 950 }, [{ type, parts }])
      let response!: Response
      expect(yield* settle(async () => (response = await fetch("http://a.test")).status)).toEqual([200, 250])
      expect(yield* settle(() => response.text())).toEqual([parts.join(""), 350])
    })
  )
})

it.effect.each([
  [JSON_TYPE, ["deadline", 1950]],
  ["application/zip", ["deadline", 1950]],
  [SSE, [expect.stringContaining("data"), 3000]],
  ["application/x-ndjson", [expect.stringContaining("data"), 3000]]
] as const)("holds a body of %s that drips to the deadline, unless it is a series of events", ([type, expected]) =>
  Effect.gen(function* () {
    const { text } = yield* setUp({ timeout: 1000, deadline: 1950 }, [{ type, parts: Array(30).fill("data: 1\n\n") }])
    expect(yield* text()).toEqual(expected)
  })
)

it.effect.each([undefined, null, NaN, {}, Promise.resolve("k1")])("takes an Idempotency-Key of %s for none", (key) =>
  Effect.gen(function* () {
    for (const serverDeduplicates of [false, true]) {
      const busy = { status: 503, type: JSON_TYPE }
      const { sentAt, text } = yield* setUp({ retry }, [busy], { idempotent: undefined, serverDeduplicates })
      yield* text({ ...POST, headers: { "idempotency-key": key as never } })
      expect(sentAt).toHaveLength(serverDeduplicates ? 3 : 1)
    }
  })
)

describe("a body that says more than the status", () => {
  const overloaded = 'event: error\ndata: {"type":"error","error":{"type":"overloaded_error"}}\n\n'

  it.effect("retries a 200 that opens with an error, however it is cut up, and gives the last one whole", () =>
    Effect.gen(function* () {
      const parts = [": hi\n\n", overloaded.slice(0, 30), overloaded.slice(30), "data: more\n\n"]
      const { calls, sentAt, text } = yield* setUp({ retry, timeout: 1000 }, [{ parts }])
      expect([yield* text(POST), sentAt]).toEqual([
        [parts.join(""), 800],
        [0, 200, 400]
      ])
      expect(yield* calls).toMatchObject({ failure: 1, success: 0 })
    })
  )

  it.effect("retries a POST whose stream ends with no event", () =>
    Effect.gen(function* () {
      const { text } = yield* setUp({ retry, timeout: 1000 }, [{ parts: [": hi\n\n"] }, { parts: ["data: 1\n\n"] }])
      expect(yield* text(POST)).toEqual(["data: 1\n\n", 200])
    })
  )

  it.effect.each([true, false])("waits as long as an error's body asks (streaming: %s)", (streaming) =>
    Effect.gen(function* () {
      const details = [{ "@type": "type.googleapis.com/google.rpc.RetryInfo", retryDelay: "3s" }]
      const busy = { status: 429, type: JSON_TYPE, parts: [JSON.stringify({ error: { code: 429, details } })] }
      const { sentAt, text } = yield* setUp({ retry }, [busy, { type: JSON_TYPE, parts: ["1"] }], { streaming })
      expect(yield* text()).toMatchObject(["1", expect.any(Number)])
      expect(sentAt[1]).toSatisfy((at: number) => at >= 3100 && at < 4000)
    })
  )
})

describe("a stream that has started", () => {
  const event = (json: object, name?: string) => `${name ? `event: ${name}\n` : ""}data: ${JSON.stringify(json)}\n\n`
  const word = (content: string) => event({ choices: [{ delta: { content } }] })
  const problem = { error: { type: "server_error" } }
  const long = "x".repeat(100_000)
  const failed = (instructions: string) =>
    event({ type: "response.failed", response: { error: { code: "server_error" }, instructions } }, "response.failed")

  it.effect.each([
    ["an error", event(problem), "failure"],
    ["an error and [DONE]", `${event(problem)}: bye\n\nevent: ping\ndata: {}\n\ndata: [DONE]\n\n`, "failure"],
    ["an error in two lines", 'data: {"error":\r\ndata: {"code":503}}\r\n\r\n', "failure"],
    ["an error with no blank line", event(problem).trim(), "failure"],
    ["a failed response", failed(""), "failure"],
    ["a failed response that is too long to keep", failed(long), "failure"],
    ["a long word and an error", word(long) + event(problem), "failure"],
    ["an error about the request", event({ error: { type: "invalid_request_error" } }), "ignored"],
    ["an error that is not known", event({ jsonrpc: "2.0", error: { code: -32601 } }), "ignored"],
    ["an error in plain words", "event: error\ndata: sorry\n\n", "ignored"],
    ["the word 'error'", word("error"), "success"],
    ["text that quotes an error", word(`\n\n${event(problem, "error")}`), "success"],
    ["long text that quotes an error", word(JSON.stringify(problem) + long), "success"],
    ["a tool's input with an error", event({ type: "tool_use", input: problem }), "success"],
    ["a long one", event({ type: "tool_use", input: problem, long }), "success"],
    ["a response with no error", event({ type: "response.completed", response: { error: null } }), "success"],
    ["news of an error, and more news", event(problem) + word("more"), "success"]
  ])("and ends with %s is passed on untouched, once, and counted", ([, end, outcome]) =>
    Effect.gen(function* () {
      for (const cuts of [1, 7]) {
        const size = Math.ceil(end!.length / cuts)
        const parts = [word("Hi"), ...end!.match(new RegExp(`[^]{1,${size}}`, "g"))!]
        const sections = { retry, circuitBreaker: {}, timeout: 10_000 }
        const { calls, policy, sentAt, text } = yield* setUp(sections, [{ parts }])
        expect([yield* text(POST), sentAt.length]).toEqual([[parts.join(""), expect.any(Number)], 1])
        expect(yield* calls).toMatchObject({ success: 0, failure: 0, ignored: 0, [outcome!]: 1 })
        expect((yield* policy.snapshot).circuitBreaker!.failurePercent > 0).toBe(outcome === "failure")
      }
    })
  )

  it.effect("still ends for its reader if `classify` throws at its error event", () =>
    Effect.gen(function* () {
      const classify = (exit: Exit.Exit<unknown, unknown>) => {
        if (exit._tag === "Failure") throw new Error("a bug in classify")
        return undefined
      }
      const parts = [word("Hi"), event(problem)]
      const { policy, text } = yield* setUp({ circuitBreaker: {} }, [{ parts }], { classify })
      expect(yield* text(POST)).toEqual([parts.join(""), 200])
      expect(yield* policy.snapshot).toMatchObject({ inFlight: 0, circuitBreaker: { failurePercent: 0 } })
    })
  )
})

describe("with no time limit, an error whose body stalls", () => {
  const stalling = { status: 503, type: JSON_TYPE, parts: ["{"], forever: " " }

  it.effect.each([{}, { timeout: 1000, observeOnly: true }])("reaches its caller, and has its verdict (%j)", (more) =>
    Effect.gen(function* () {
      const { calls, fetch, policy, settle } = yield* setUp({ bulkhead: { maxConcurrent: 1 }, ...more }, [stalling])
      let response!: Response
      expect(yield* settle(async () => (response = await fetch("http://a.test")).status)).toEqual([503, 250])
      expect([(yield* calls).failure, (yield* policy.snapshot).inFlight]).toEqual([1, 0])
      expect(yield* settle(async () => (await response.body!.getReader().read()).value![0])).toEqual([123, 0])
    })
  )

  it.effect("is retried, and the last one can be read to its end", () =>
    Effect.gen(function* () {
      const slow = { ...stalling, parts: "slowly".split(""), forever: undefined }
      const { fetch, sentAt, settle } = yield* setUp({ retry }, [stalling, stalling, slow])
      const read = async (response: Response) => [response.headers.get("x-should-retry"), await response.text()]
      expect([yield* settle(() => fetch("http://a.test").then(read)), sentAt]).toEqual([
        [["false", "slowly"], 1100],
        [0, 250, 500]
      ])
    })
  )
})

it.effect(
  "counts a reader who leaves at the last event as served and bills it, and one who gives up as cancelled",
  () =>
    Effect.gen(function* () {
      const rateLimit = { limit: 10, maxCost: 1000, per: "100 hours" } as const
      const options = { cost: () => 100, actualCost: (_: unknown, body: string) => Number(/\d+/.exec(body)) }
      const scripts = [
        { parts: ["data: 30\n\n", "data: [DO", "NE]\n\n"], forever: "\n" },
        { parts: ["data: 30\n\n"], forever: "\n" }
      ]
      const { calls, fetch, policy, settle } = yield* setUp({ rateLimit }, scripts, options)
      const readUntil = async (reads: number, isStillWaiting: boolean) => {
        const reader = (await fetch("http://a.test", POST)).body!.getReader()
        for (let read = 0; read < reads; read++) await reader.read()
        if (isStillWaiting) await Promise.race([reader.read(), new Promise(setImmediate)])
        await reader.cancel()
      }
      yield* settle(() => readUntil(3, false))
      expect([yield* calls, (yield* policy.snapshot).rateLimit!.availableCost]).toMatchObject([{ success: 1 }, 970])
      yield* settle(() => readUntil(1, true))
      expect([yield* calls, (yield* policy.snapshot).rateLimit!.availableCost]).toMatchObject([
        { success: 1, cancelled: 1 },
        870
      ])
    })
)

it.effect.each([1_600_000, 6_000_000])(
  "lets a caller get six responses of %d bytes through two slots before it reads any",
  (size) =>
    Effect.gen(function* () {
      const script = { type: "text/plain", parts: ["x".repeat(size), "!"] }
      const { calls, fetch, settle } = yield* setUp({ bulkhead: { maxConcurrent: 2 }, timeout: 10_000 }, [script], {
        wait: true
      })
      const [lengths] = (yield* settle(async () => {
        const responses = await Promise.all(Array.from({ length: 6 }, () => fetch("http://a.test")))
        return Promise.all(responses.map(async (response) => (await response.text()).length))
      })) as Array<unknown>
      expect([lengths, (yield* calls).success]).toEqual([Array(6).fill(size + 1), 6])
    })
)

it.effect("still times a body that has given back its slot", () =>
  Effect.gen(function* () {
    const script = { type: JSON_TYPE, parts: ["1".repeat(6_000_000)], forever: " " }
    const { fetch, policy, settle } = yield* setUp({ timeout: 950, deadline: 3000 }, [script])
    const response = yield* Effect.promise(() => fetch("http://a.test"))
    yield* TestClock.adjust(10_000)
    expect([(yield* policy.snapshot).inFlight, yield* settle(() => response.text())]).toEqual([0, ["read", 950]])
  })
)

it.effect("bills a reader who leaves at the last event, though padding has come since", () =>
  Effect.gen(function* () {
    const billed: Array<string> = []
    const actualCost = (_: unknown, text: string) => billed.push(text)
    const script = { parts: ["data: [DONE]\n\n"], forever: ": ping\n\n" }
    const { fetch, settle } = yield* setUp({}, [script], { actualCost })
    const context = yield* Effect.context<never>()
    let response!: Response
    yield* settle(async () => (response = await fetch("http://a.test")))
    yield* settle(() => Effect.runPromiseWith(context)(Effect.sleep(300)))
    yield* settle(() => response.body!.cancel())
    expect(billed).toHaveLength(1)
  })
)
