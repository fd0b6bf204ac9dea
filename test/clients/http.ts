// HTTP clients and SDKs, against mocks.
import assert from "node:assert/strict"
import dns from "node:dns"
import type { RequestListener } from "node:http"
import { describe, it, type TestContext } from "node:test"
import { GetObjectCommand } from "@aws-sdk/client-s3"
import axios from "axios"
import got from "got"
import Stripe from "stripe"
import superagent from "superagent"
import { generateText, streamText } from "ai"
import {
  abortAfter,
  check,
  checkFlood,
  type Expected,
  refusal,
  WAIT,
  withAbortsAsFailures,
  withFetch
} from "../clientChecks.ts"
import { anthropic, CLIENTS, google, openai, s3, stripeAt, vercelModel } from "./httpClients.ts"
import { closedPort, serve } from "./servers.ts"

const json =
  (status: number, body: unknown, headers = {}): RequestListener =>
  (_, response) =>
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body))

const xml =
  (status: number, code: string, headers = {}): RequestListener =>
  (_, response) =>
    response
      .writeHead(status, { "content-type": "application/xml", ...headers })
      .end(`<Error><Code>${code}</Code></Error>`)

/** An error in a form that the client can parse. Google's SDK hides the headers, and its API gives the wait in the body. */
const problem = (client: string, status: number, headers = {}): RequestListener => {
  const details = client === "Google GenAI" && status === 429 ? [{ retryDelay: `${WAIT / 1000}s` }] : undefined
  return client === "S3"
    ? xml(status, "Problem", headers)
    : json(status, { __type: "x#Problem", error: { message: "no", details } }, headers)
}

const asksToWait = { "retry-after": `${WAIT / 1000}` }
const silence: RequestListener = () => {}

const STATUSES: ReadonlyArray<readonly [string, number, Expected]> = [
  ["not found", 404, "answer"],
  ["bad input", 400, "answer"],
  ["a conflict", 409, "answer"],
  ["an expired key", 401, "answer"],
  ["a 500", 500, "failure"],
  ["a 503", 503, "outage"]
]

for (const [name, { call, lacks }] of Object.entries(CLIENTS)) {
  describe(name, () => {
    const test = (title: string, body: (t: TestContext) => Promise<void>) => it(title, { skip: lacks?.[title] }, body)

    for (const [title, status, expected] of STATUSES) {
      test(title, async (t) => {
        const { requests, url } = await serve(t, problem(name, status))
        await check(() => call({ url }), expected)
        assert.equal(requests(), expected === "answer" ? 1 : 2, "the client's own retries are not off")
      })
    }
    test("a flood of bad input", async (t) => {
      const { url } = await serve(t, problem(name, 422))
      await checkFlood(() => call({ url }))
    })
    test("throttling", async (t) => {
      const { url } = await serve(t, problem(name, 429, asksToWait))
      await check(() => call({ url }), "failure", { waits: true })
    })
    test("a proxy's page for a 502", async (t) => {
      const { url } = await serve(t, (_, response) =>
        response.writeHead(502, { "content-type": "text/html" }).end("<h1>Bad gateway")
      )
      // Stripe's error for a body that is not JSON has no status.
      await check(() => call({ url }), name.startsWith("Stripe") ? "failure" : "outage")
    })
    test("a refused connection", async () => {
      const url = `http://127.0.0.1:${await closedPort()}`
      await check(() => call({ url }), "outage")
    })
    test("a reset", async (t) => {
      const { url } = await serve(t, ({ socket }) => socket.resetAndDestroy())
      await check(() => call({ url }), "failure")
    })
    test("a connection that closes", async (t) => {
      const { url } = await serve(t, ({ socket }) => socket.end())
      await check(() => call({ url }), "failure")
    })
    test("its own timeout", async (t) => {
      const { url } = await serve(t, silence)
      // Google's SDK gives the very error that `fetch` gives for the caller's abort. The manual says to leave its timeout unset.
      await check(() => call({ url, timeout: 100 }), name === "Google GenAI" ? "aborted" : "failure")
    })
    test("the caller's abort", async (t) => {
      const { reached, url } = await serve(t, silence)
      await check(() => call({ url, signal: abortAfter(reached) }), "aborted")
    })
    test("our refusal", async (t) => {
      const { url } = await serve(t, silence)
      await check(() => call({ url, refusal: refusal() }), "refused")
    })
  })
}

describe("where the status misleads", () => {
  const noCredit = json(429, { error: { message: "pay", type: "insufficient_quota", code: "insufficient_quota" } })
  const spendingCap = { type: "rate_limit_error", details: { error_code: "enforced_spend_limit_reached" } }
  const secondaryLimit = { message: "You have exceeded a secondary rate limit." }
  const cases: ReadonlyArray<readonly [string, string, RequestListener, Expected]> = [
    ["DynamoDB", "throttling as a 400", json(400, { __type: "x#ProvisionedThroughputExceededException" }), "failure"],
    ["DynamoDB", "a condition that fails", json(400, { __type: "x#ConditionalCheckFailedException" }), "answer"],
    ["DynamoDB", "transactions that clash", json(400, { __type: "x#TransactionConflictException" }), "contention"],
    ["S3", "SlowDown", xml(503, "SlowDown"), "failure"],
    ["Octokit", "a secondary limit as a 403", json(403, secondaryLimit, asksToWait), "failure"],
    ["Octokit", "a plain 403", json(403, { message: "Forbidden" }), "answer"],
    ["Octokit", "not modified", (_, response) => response.writeHead(304).end(), "answer"],
    [
      "Stripe",
      "throttling as a 400",
      json(400, { error: { type: "invalid_request_error", code: "rate_limit" } }),
      "failure"
    ],
    ["Stripe", "a declined card", json(402, { error: { type: "card_error", code: "card_declined" } }), "answer"],
    ["Anthropic", "a spending cap", json(429, { type: "error", error: spendingCap }), "unpaid"],
    ...["OpenAI", "Vercel AI", "axios", "got", "ky", "ofetch", "superagent", "undici with responseError"].map(
      (client) => [client, "no credit as a 429", noCredit, "unpaid"] as const
    )
  ]
  for (const [client, title, reply, expected] of cases) {
    it(`${client}: ${title}`, async (t) => {
      const { url } = await serve(t, reply)
      await check(() => CLIENTS[client]!.call({ url }), expected)
    })
  }
})

describe("a body that breaks off", () => {
  const breakOff: RequestListener = ({ socket }, response) =>
    response
      .writeHead(200, { "content-type": "application/json", "content-length": 99 })
      .write("{", () => setTimeout(() => socket.end(), 20))
  // Octokit takes such a body for an empty one, and the rest give their response before they have read it.
  for (const client of Object.keys(CLIENTS).filter((name) => !/^(Octokit|fetch|undici|S3)/.test(name))) {
    it(client, async (t) => {
      const { url } = await serve(t, breakOff)
      await check(() => CLIENTS[client]!.call({ url }), "failure")
    })
  }
})

describe("a signal that times out", () => {
  // Anthropic's and Google's SDKs drop a signal's reason, and the rest take no signal.
  for (const client of Object.keys(CLIENTS).filter((name) => !/^(Anthropic|Google|Stripe|superagent)/.test(name))) {
    it(client, async (t) => {
      const { url } = await serve(t, silence)
      await check(() => CLIENTS[client]!.call({ url, signal: AbortSignal.timeout(100) }), "failure")
    })
  }
})

it("Google GenAI: `classify` can take its own timeout for a failure, and never sees the policy's abort", async (t) => {
  const { url } = await serve(t, silence)
  const call = (timeout: number) => (signal: AbortSignal) => CLIENTS["Google GenAI"]!.call({ url, signal, timeout })
  assert.deepEqual(await withAbortsAsFailures(call(100), 20_000), { attempts: 2, classified: 2, failures: 1 })
  assert.equal((await withAbortsAsFailures(call(20_000), 100)).classified, 0)
})

describe("input that the client will not send", () => {
  for (const client of ["fetch", "undici's request", "axios", "got", "ky", "ofetch"]) {
    it(`${client}: a bad URL`, () => checkFlood(() => CLIENTS[client]!.call({ url: "http://127.0.0.1:port/" })))
  }
  for (const client of ["fetch", "undici's request", "axios", "got", "ky", "ofetch"]) {
    it(`${client}: a URL that is not HTTP, or has a password`, async (t) => {
      const { url } = await serve(t, problem(client, 401))
      await checkFlood(() => CLIENTS[client]!.call({ url: url.replace("http", "ftp") }))
      await checkFlood(() => CLIENTS[client]!.call({ url: url.replace("//", "//me:secret@") }))
    })
  }
  it("fetch and got: a bad method, a GET with a body, and a header that is not supported", async (t) => {
    const { url } = await serve(t, problem("fetch", 400))
    for (const init of [{ method: "a b" }, { body: "text" }, { headers: { expect: "more" } }]) {
      await checkFlood(() => fetch(url, init))
      await checkFlood(() => got(url, { ...init, retry: { limit: 0 } } as never))
    }
  })
  for (const client of ["fetch", "axios", "axios on fetch", "ky", "ofetch", "Octokit", "OpenAI", "Anthropic"]) {
    it(`${client}: a file's URL`, () => checkFlood(() => CLIENTS[client]!.call({ url: "file:///nothing" })))
  }
  it("superagent: a URL that is not HTTP, whose scheme it takes for a host", async (t) => {
    t.mock.method(dns, "lookup", (hostname: string, _: unknown, done: (error: Error) => void) => {
      setImmediate(done, Object.assign(new Error("not found"), { code: "ENOTFOUND", syscall: "getaddrinfo", hostname }))
    })
    for (const url of ["ftp://127.0.0.1/", "file:///nothing"]) await checkFlood(() => superagent.get(url))
    await check(() => superagent.get("http://gone.invalid/"), "outage")
    await check(() => fetch("http://ftp/"), "outage")
  })
  it("superagent: a value that is not JSON, or a header with none", async (t) => {
    const { url } = await serve(t, silence)
    for (const body of [{ id: 1n }, 1n]) await checkFlood(() => superagent.post(url).send(body as never))
    await checkFlood(() => superagent.get(url).set({ name: undefined }))
  })
  it("axios, superagent, got, Stripe and OpenAI: a value that contains itself", async (t) => {
    const { url } = await serve(t, silence)
    const circular: Record<string, never> = {}
    Object.assign(circular, { circular })
    await checkFlood(() => axios.post(url, circular, { proxy: false }))
    await checkFlood(() => axios.get(url, { params: circular, proxy: false }))
    await checkFlood(() => superagent.get(url).query(circular))
    await checkFlood(() => got(url, { searchParams: circular }))
    await checkFlood(() => stripeAt(url, {}).customers.create({ metadata: circular }))
    await checkFlood(() => openai({ url }).get("/", { query: circular }))
  })
  it("axios: a body that it cannot encode, or that is over its limit", async (t) => {
    const { url } = await serve(t, silence)
    await checkFlood(() => axios.post(url, 1n, { proxy: false }))
    await checkFlood(() => axios.post(url, "long", { maxBodyLength: 1, proxy: false }))
  })
  it("got: half a URL, or a header that is null", async (t) => {
    const { url } = await serve(t, silence)
    for (const half of ["/path", url.replace("//", "")]) await checkFlood(() => got(half))
    await checkFlood(() => got(url, { headers: { name: null as never } }))
  })
  it("Stripe, S3 and OpenAI: text that was cut in the middle of an emoji", async (t) => {
    const { url } = await serve(t, silence)
    const name = "Ada 😀".slice(0, -1)
    await checkFlood(() => stripeAt(url, {}).customers.create({ name }))
    await checkFlood(() => s3({ url }).send(new GetObjectCommand({ Bucket: "b", Key: name })))
    await checkFlood(() => openai({ url }).models.retrieve(name))
  })
  it("Anthropic: more tokens than it will wait for", async (t) => {
    const { url } = await serve(t, silence)
    await checkFlood(() => anthropic({ url }).messages.create({ model: "m", max_tokens: 1e6, messages: [] }))
  })
  it("Google GenAI: no contents, or a model that is not a name", async (t) => {
    const { url } = await serve(t, silence)
    for (const wrong of [{ contents: [] }, { model: "" }, { model: "../m" }]) {
      await checkFlood(() => google({ url }).models.generateContent({ model: "m", contents: "hi", ...wrong }))
    }
  })
  it("fetch: a forbidden method", async (t) => {
    const { url } = await serve(t, silence)
    await checkFlood(() => fetch(url, { method: "TRACK" }))
  })
  it("fetch, OpenAI and Anthropic: a bad header", async (t) => {
    const { url } = await serve(t, silence)
    await checkFlood(() => openai({ url }).models.retrieve("m", { headers: { "a b": "c" } }))
    for (const value of ["a\nb", "→"]) {
      await checkFlood(() => fetch(url, { headers: { name: value } }))
      await checkFlood(() => openai({ url }).models.retrieve("m", { headers: { name: value } }))
      await checkFlood(() => anthropic({ url }).models.retrieve("m", {}, { headers: { name: value } }))
    }
  })
  it("S3: no key, or a bad bucket", async (t) => {
    const { url } = await serve(t, silence)
    await checkFlood(() => s3({ url }).send(new GetObjectCommand({ Bucket: "b", Key: undefined })))
    await checkFlood(() => s3({ url }).send(new GetObjectCommand({ Bucket: "a/b", Key: "k" })))
  })
  it("OpenAI and Anthropic: an id that is not a path", async (t) => {
    const { url } = await serve(t, silence)
    await checkFlood(() => openai({ url }).models.retrieve(".."))
    await checkFlood(() => anthropic({ url }).models.retrieve(".."))
  })
  it("Vercel AI: messages that the model cannot take", async (t) => {
    const { url } = await serve(t, silence)
    const unanswered = {
      role: "assistant",
      content: [{ type: "tool-call", toolCallId: "1", toolName: "t", input: {} }]
    }
    for (const messages of [
      [],
      [{ role: "nobody", content: "hi" }],
      [{ role: "user", content: [{ type: "file", data: "AAAA", mediaType: "unknown/type" }] }],
      [unanswered, { role: "user", content: "hi" }]
    ]) {
      await checkFlood(() => generateText({ model: vercelModel({ url }), messages: messages as never }))
    }
  })
})

describe("a stream that opens with an error event", () => {
  const events =
    (text: string): RequestListener =>
    (_, response) =>
      response.writeHead(200, { "content-type": "text/event-stream" }).end(`${text}\n\n`)
  const serverError = events('data: {"error":{"type":"server_error","message":"sorry"}}')
  const ask = { model: "m", max_tokens: 1, messages: [], stream: true as const }

  for (const [type, expected] of [
    ["overloaded_error", "outage"],
    ["invalid_request_error", "answer"]
  ] as const) {
    it(`Anthropic: ${type}`, async (t) => {
      const { url } = await serve(t, events(`event: error\ndata: {"type":"error","error":{"type":"${type}"}}`))
      await check(async () => Array.fromAsync(await anthropic({ url }).messages.create(ask)), expected)
    })
  }
  it("OpenAI", async (t) => {
    const { url } = await serve(t, serverError)
    await check(async () => Array.fromAsync(await openai({ url }).chat.completions.create(ask)), "failure")
  })
  it("Google GenAI", async (t) => {
    const { url } = await serve(t, events('{"error":{"code":503,"status":"UNAVAILABLE"}}'))
    await check(
      async () => Array.fromAsync(await google({ url }).models.generateContentStream({ model: "m", contents: "hi" })),
      "outage"
    )
  })
  it("Vercel AI", async (t) => {
    const { url } = await serve(t, serverError)
    await check(async () => {
      const { fullStream } = streamText({ model: vercelModel({ url }), prompt: "hi", maxRetries: 0, onError() {} })
      for await (const part of fullStream) if (part.type === "error") throw part.error
    }, "failure")
  })
})

it("Vercel AI, once its own retries have run out", async (t) => {
  const { url } = await serve(t, problem("Vercel AI", 503, { "retry-after-ms": "1" }))
  await check(() => generateText({ model: vercelModel({ url }), prompt: "hi", maxRetries: 1 }), "outage")
})

describe("an SDK with its own retries on does not repeat what makeFetch has given up on", () => {
  const clients: Readonly<Record<string, (url: string, fetch: typeof globalThis.fetch) => Promise<unknown>>> = {
    OpenAI: (url, fetch) => openai({ url }).withOptions({ fetch, maxRetries: 2 }).models.retrieve("m"),
    Anthropic: (url, fetch) => anthropic({ url }).withOptions({ fetch, maxRetries: 2 }).models.retrieve("m"),
    Stripe: (url, fetch) =>
      stripeAt(url, { httpClient: Stripe.createFetchHttpClient(fetch), maxNetworkRetries: 2 }).customers.retrieve("c")
  }
  for (const [name, call] of Object.entries(clients)) {
    it(name, async (t) => {
      const { requests, url } = await serve(t, problem(name, 500))
      await withFetch((fetch) => assert.rejects(call(url, fetch)))
      assert.equal(requests(), 3)
    })
  }
})
