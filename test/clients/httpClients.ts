// One call through each HTTP client and SDK, with its own retries off, a dummy key, and no address but the mock's.
import { createOpenAI } from "@ai-sdk/openai"
import Anthropic from "@anthropic-ai/sdk"
import { DynamoDBClient, GetItemCommand } from "@aws-sdk/client-dynamodb"
import { GetObjectCommand, S3Client } from "@aws-sdk/client-s3"
import { GoogleGenAI } from "@google/genai"
import { request as octokit } from "@octokit/request"
import { generateText } from "ai"
import axios from "axios"
import got from "got"
import ky from "ky"
import { ofetch } from "ofetch"
import OpenAI from "openai"
import Stripe from "stripe"
import superagent from "superagent"
import * as undici from "undici"

export interface Setup {
  readonly url: string
  readonly signal?: AbortSignal
  /** For the client's own option, in milliseconds. */
  readonly timeout?: number
  /** To be thrown from inside the client: by its `fetch` if it takes one, and otherwise by a hook. */
  readonly refusal?: Error
}

export interface Client {
  readonly call: (setup: Setup) => PromiseLike<unknown>
  /** The cases that the client has no way to meet, with the reason. */
  readonly lacks?: Readonly<Record<string, string>>
}

const fetchOf = ({ refusal }: Setup) => (refusal ? () => Promise.reject(refusal) : fetch)
const hookOf =
  ({ refusal }: Setup) =>
  () => {
    if (refusal) throw refusal
  }
/** For a client whose only time limit is a signal. */
const signalOf = ({ signal, timeout }: Setup) => (timeout ? AbortSignal.timeout(timeout) : signal)

const aws = (setup: Setup) => ({
  endpoint: setup.url,
  region: "us-east-1",
  defaultsMode: "standard" as const,
  maxAttempts: 1,
  credentials: { accessKeyId: "dummy", secretAccessKey: "dummy" },
  requestHandler: setup.refusal
    ? { handle: fetchOf(setup) }
    : { requestTimeout: setup.timeout, throwOnRequestTimeout: true }
})

const llm = (setup: Setup) => ({
  baseURL: setup.url,
  apiKey: "dummy",
  maxRetries: 0,
  timeout: setup.timeout,
  fetch: fetchOf(setup)
})

export const openai = (setup: Setup) => new OpenAI(llm(setup))
export const anthropic = (setup: Setup) => new Anthropic({ ...llm(setup), authToken: null })
export const google = (setup: Setup) =>
  new GoogleGenAI({
    apiKey: "dummy",
    vertexai: false,
    httpOptions: { baseUrl: setup.url, timeout: setup.timeout, fetch: fetchOf(setup) }
  })
export const vercelModel = (setup: Setup) =>
  createOpenAI({ apiKey: "dummy", baseURL: setup.url, fetch: fetchOf(setup) }).chat("m")
export const s3 = (setup: Setup) => new S3Client({ ...aws(setup), forcePathStyle: true })

export const stripeAt = (url: string, options: Stripe.StripeConfig) =>
  new Stripe("sk_test_dummy", {
    host: "127.0.0.1",
    port: new URL(url).port,
    protocol: "http",
    telemetry: false,
    ...options
  })

const stripe = (httpClient: (setup: Setup) => Stripe.HttpClient) => (setup: Setup) =>
  stripeAt(setup.url, {
    maxNetworkRetries: 0,
    timeout: setup.timeout,
    httpClient: httpClient(setup)
  }).customers.retrieve("c")

const NO_SIGNAL = { "the caller's abort": "it takes no signal" }
const NO_HOOK = { "our refusal": "it runs none of our code" }

export const CLIENTS: Readonly<Record<string, Client>> = {
  fetch: { call: (setup) => fetch(setup.url, { signal: signalOf(setup) }), lacks: NO_HOOK },
  "undici's fetch": { call: (setup) => undici.fetch(setup.url, { signal: signalOf(setup) }), lacks: NO_HOOK },
  "undici's request": {
    call: ({ signal, timeout, url }) => undici.request(url, { signal, headersTimeout: timeout }),
    lacks: NO_HOOK
  },
  "undici with responseError": {
    call: (setup) => {
      const { signal, timeout, url } = setup
      const hook: undici.Dispatcher.DispatcherComposeInterceptor = (dispatch) => (options, handler) => (
        hookOf(setup)(),
        dispatch(options, handler)
      )
      const dispatcher = new undici.Agent().compose(hook, undici.interceptors.responseError())
      return undici.request(url, { signal, headersTimeout: timeout, dispatcher })
    }
  },
  axios: { call: ({ signal, timeout, url }) => axios.get(url, { signal, timeout, proxy: false }), lacks: NO_HOOK },
  "axios on fetch": {
    call: (setup) =>
      axios.get(setup.url, {
        signal: setup.signal,
        timeout: setup.timeout,
        adapter: "fetch",
        env: { fetch: fetchOf(setup) }
      })
  },
  got: {
    call: (setup) =>
      got(setup.url, {
        signal: setup.signal,
        timeout: { request: setup.timeout },
        retry: { limit: 0 },
        hooks: { beforeRequest: [hookOf(setup)] }
      })
  },
  ky: {
    call: (setup) =>
      ky(setup.url, { signal: setup.signal, timeout: setup.timeout ?? false, retry: 0, fetch: fetchOf(setup) }).text()
  },
  ofetch: {
    call: (setup) =>
      ofetch.create({}, { fetch: fetchOf(setup) })(setup.url, {
        signal: setup.signal,
        timeout: setup.timeout,
        retry: false
      })
  },
  superagent: {
    call: ({ signal, timeout = 0, url }) => {
      const request = superagent.get(url).timeout(timeout)
      signal?.addEventListener("abort", () => void request.abort())
      return request
    },
    lacks: NO_HOOK
  },
  Octokit: {
    call: (setup) =>
      octokit("GET /x", { baseUrl: setup.url, request: { signal: signalOf(setup), fetch: fetchOf(setup) } })
  },
  Stripe: { call: stripe(() => Stripe.createNodeHttpClient()), lacks: { ...NO_SIGNAL, ...NO_HOOK } },
  "Stripe on fetch": { call: stripe((setup) => Stripe.createFetchHttpClient(fetchOf(setup))), lacks: NO_SIGNAL },
  S3: {
    call: (setup) => s3(setup).send(new GetObjectCommand({ Bucket: "b", Key: "k" }), { abortSignal: setup.signal })
  },
  DynamoDB: {
    call: (setup) =>
      new DynamoDBClient(aws(setup)).send(new GetItemCommand({ TableName: "t", Key: {} }), {
        abortSignal: setup.signal
      })
  },
  OpenAI: { call: (setup) => openai(setup).models.retrieve("m", { signal: setup.signal }) },
  Anthropic: { call: (setup) => anthropic(setup).models.retrieve("m", {}, { signal: setup.signal }) },
  "Google GenAI": {
    call: (setup) =>
      google(setup).models.generateContent({ model: "m", contents: "hi", config: { abortSignal: setup.signal } })
  },
  "Vercel AI": {
    call: (setup) =>
      generateText({
        model: vercelModel(setup),
        prompt: "hi",
        maxRetries: 0,
        abortSignal: setup.signal,
        timeout: setup.timeout
      })
  }
}
