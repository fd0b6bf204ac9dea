// The official clients over `makeFetch`, against a mock provider on loopback.
import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Option, Schedule } from "effect"
import { FetchHttpClient } from "effect/http"
import { TestClock } from "effect/testing"
import OpenAI from "openai"
import { type ProviderOptions, startProvider } from "../../../examples/llm/provider.ts"
import { ResilientClient } from "../../../src/http/index.ts"
import { Fallback, findRefusal, Policy } from "../../../src/index.ts"
import { eventually, upstream } from "../upstream.ts"
import { estimate, MEAN_TOKENS, promptOf, type Sdk, type SdkOptions, sdks } from "./sdks.ts"

const ANSWER = "Hello from the model"
const retry = { backoff: Schedule.spaced(0) }
const options = { idempotent: () => true, cost: estimate }

const mock = (options?: ProviderOptions) =>
  Effect.acquireRelease(
    Effect.promise(() => startProvider(options)),
    (provider) => Effect.sync(() => provider.close())
  )

const attempt = <A>(promise: () => Promise<A>) => Effect.tryPromise({ try: promise, catch: (error) => error })

describe.each(Object.entries(sdks))("%s", (_, connect) => {
  const setUp = (sections: Policy.Options, providerOptions?: ProviderOptions, maxRetries = 0) =>
    Effect.gen(function* () {
      const provider = yield* mock(providerOptions)
      const policy = yield* Policy.make("model", sections)
      const sdk = connect(provider.url, { fetch: yield* ResilientClient.makeFetch(policy, options), maxRetries })
      const ask = (prompt: string | undefined, stream = false) => attempt(() => sdk.ask(prompt, stream))
      return { ask, policy, provider, sdk }
    })

  it.live("answers whole and streamed, and frees its slot", () =>
    Effect.gen(function* () {
      const { ask, policy } = yield* setUp({ retry, bulkhead: { maxConcurrent: 1, maxWait: "10 seconds" } })
      for (const stream of [false, true, false]) expect(yield* ask("Hi", stream)).toBe(ANSWER)
      yield* eventually(() => Effect.runSync(policy.snapshot).inFlight === 0)
      expect((yield* policy.snapshot).totals).toMatchObject({ attempts: 3, calls: { failure: 0 } })
    })
  )

  it.live("does not multiply the policy's retries by its own", () =>
    Effect.gen(function* () {
      const { ask, provider } = yield* setUp({ retry }, {}, 2)
      provider.state = "overloaded"
      expect(yield* Effect.flip(ask("Hi"))).toMatchObject({ status: 503 })
      expect(provider.seen.requests).toBe(3)
    })
  )

  it.live("fails a stream that breaks off, and counts it", () =>
    Effect.gen(function* () {
      const { ask, policy, provider } = yield* setUp({ retry })
      provider.state = "breaking"
      yield* Effect.flip(ask("Hi", true))
      expect([provider.seen.requests, (yield* policy.snapshot).totals.calls.failure]).toEqual([1, 1])
    })
  )

  it.live("has errors that tell a fallback an outage from a bad request", () =>
    Effect.gen(function* () {
      const orBackup = Fallback.whenDown("backup", () => Effect.succeed("backup"))
      const { ask, policy, provider } = yield* setUp({ circuitBreaker: {} })
      expect(yield* Effect.flip(orBackup(ask(undefined)))).toMatchObject({ status: 400 })
      provider.state = "overloaded"
      expect(yield* orBackup(ask("Hi"))).toBe("backup")
      provider.close()
      expect(yield* orBackup(ask("Hi"))).toBe("backup")
      yield* policy.circuit!.forceOpen
      expect(Option.getOrThrow(findRefusal(yield* Effect.flip(ask("Hi"))))._tag).toBe("CircuitOpen")

      const slow = yield* setUp({ timeout: 50 }, { latency: () => 5000 })
      for (const stream of [false, true]) expect(yield* orBackup(slow.ask("Hi", stream))).toBe("backup")
    })
  )

  // The sockets are real and the time is virtual: it moves only while nothing is on the wire.
  it.effect.each(["requests", "tokens"] as const)(
    "uses 95% of a quota of %s at three times the load, with few 429s",
    (bound) =>
      Effect.gen(function* () {
        const [minutes, callsInQuota] = [4, 40]
        const quota = Math.round(callsInQuota * (bound === "tokens" ? MEAN_TOKENS : 1))
        const clock = yield* Clock.Clock
        yield* TestClock.setTime(Date.UTC(2030, 0, 1))
        let onTheWire = 0
        const counting: typeof fetch = (...request) => (onTheWire++, fetch(...request).finally(() => onTheWire--))
        const rateLimit = { limit: 100_000, maxCost: 1e9, per: "1 minute", maxWait: "10 seconds" } as const
        const { provider, sdk } = yield* Effect.provideService(
          setUp({ retry: {}, rateLimit }, { [bound]: quota, now: () => clock.currentTimeMillisUnsafe() }),
          FetchHttpClient.Fetch,
          counting
        )
        const answers = new Set<unknown>()
        const refused = (error: unknown) => Option.getOrUndefined(findRefusal(error))?._tag ?? error
        for (let index = 0; index < 3 * callsInQuota * minutes; index++) {
          yield* TestClock.adjust(60_000 / (3 * callsInQuota))
          void sdk
            .ask(promptOf(index), index % 2 === 0)
            .catch(refused)
            .then((answer) => answers.add(answer))
          yield* Effect.promise(() => new Promise(setImmediate))
          yield* eventually(() => onTheWire === 0)
        }
        const { accepted, requests, tokens, tooMany } = provider.seen
        expect((bound === "tokens" ? tokens : accepted) / (quota * (1 + minutes))).toBeGreaterThanOrEqual(0.95)
        expect(tooMany / requests).toBeLessThan(0.01)
        expect(answers).toEqual(new Set([ANSWER, "RateLimited"]))
      })
  )
})

describe("an error event after the first word", () => {
  const event = (json: { type: string } & Record<string, unknown>) =>
    `event: ${json.type}\ndata: ${JSON.stringify(json)}\n\n`
  const responses = (url: string, options: SdkOptions): Sdk => ({
    ask: async (input) => {
      const openai = new OpenAI({ apiKey: "none", baseURL: url, ...options })
      for await (const part of await openai.responses.create({ model: "mock", input: input!, stream: true })) {
        if (part.type === "response.failed") throw part.response.error
      }
      return ""
    }
  })
  const chat = (error: object) =>
    `data: {"choices":[{"delta":{"content":"Hi"}}]}\n\ndata: ${JSON.stringify({ error })}\n\n`
  const message = (type: string) =>
    event({ type: "message_start", message: { content: [], usage: {} } }) + event({ type: "error", error: { type } })
  const created = event({ type: "response.created", response: { error: null } })

  it.live.each([
    ["OpenAI's server_error", sdks.openai, chat({ type: "server_error" }), "failure"],
    ["OpenAI's invalid_request_error", sdks.openai, chat({ type: "invalid_request_error" }), "ignored"],
    ["OpenAI's error of a response", responses, created + event({ type: "error", code: "server_error" }), "failure"],
    [
      "OpenAI's response.failed",
      responses,
      created + event({ type: "response.failed", response: { error: { code: "rate_limit_exceeded" } } }),
      "failure"
    ],
    ["Anthropic's overloaded_error", sdks.anthropic, message("overloaded_error"), "failure"],
    ["Anthropic's invalid_request_error", sdks.anthropic, message("invalid_request_error"), "ignored"]
  ] as const)("%s is counted, whether or not the server then ends the body", ([, connect, events, outcome]) =>
    Effect.gen(function* () {
      const head = { "content-type": "text/event-stream" }
      const { requests, url } = yield* upstream(
        (response) => response.writeHead(200, head).end(events),
        (response) => response.writeHead(200, head).write(events)
      )
      const policy = yield* Policy.make("model", { retry, timeout: "1 minute" })
      const sdk = connect(url, { fetch: yield* ResilientClient.makeFetch(policy, options), maxRetries: 0 })
      for (const _ of [1, 2]) yield* Effect.flip(attempt(() => sdk.ask("Hi", true)))
      yield* eventually(() => Effect.runSync(policy.snapshot).inFlight === 0)
      expect([requests.length, (yield* policy.snapshot).totals.calls[outcome]]).toEqual([2, 2])
    })
  )
})
