/** A standard `fetch` under a policy, which in turn sends through the platform's `fetch`. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import { isHttpClientError } from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import type { Any } from "../../../../Policy.ts"
import { BodyTooLarge } from "../../../BodyTooLarge.ts"
import type { KeyedOptions } from "../../../ResilientClient.ts"
import type { Exchange } from "../Exchange.ts"
import { Reply, type Streamed, Whole } from "../Reply.ts"
import { Sender } from "../Sender.ts"
import type { Reader } from "../stream/handOver.ts"
import { Arguments } from "./arguments.ts"
import { FetchTrip, type Platform } from "./FetchTrip.ts"
import { readableOf, reasonOf, type Signals, type Source, withBody } from "./response.ts"
import { canBeWatched } from "./Wire.ts"

type Fetch = typeof globalThis.fetch
type Received = HttpClientResponse.HttpClientResponse

/** The SDKs of OpenAI, Anthropic and Stripe obey these, so their attempts do not multiply the policy's. */
const DO_NOT_RETRY = ["x-should-retry", "stripe-should-retry"]

/** What the calls of a `fetch` are part of. */
interface Around {
  readonly run: <A>(
    effect: Effect.Effect<A, unknown>,
    options: { readonly signal: AbortSignal | undefined },
    request: HttpClientRequest.HttpClientRequest
  ) => Promise<Exit.Exit<A, unknown>>
  /** Stops a body that is still coming, as the call's own signal does. */
  readonly signal?: () => AbortSignal | undefined
}

export const protectFetch = (
  policy: Any,
  context: Context.Context<never>,
  options: KeyedOptions = {},
  // A call acquires nothing that outlives it.
  around: Around = { run: Effect.runPromiseExitWith(Context.omit(Scope.Scope)(context)) }
): Fetch => {
  const sender = new Sender(policy, { ...options, streaming: options.streaming ?? true }, false)
  const { config, isBalanced } = sender
  // Taken now, so that the result can replace the global one without calling itself.
  const fetch = Context.getOrUndefined(context, FetchHttpClient.Fetch) ?? globalThis.fetch
  const platform: Platform = {
    fetch,
    isGlobal: fetch === globalThis.fetch,
    canBeWatched: canBeWatched(fetch),
    isBalanced
  }
  const resolve = (path: string): string | undefined =>
    isBalanced ? path : config.baseUrl && HttpClientRequest.prependUrl(HttpClientRequest.get(path), config.baseUrl).url

  return async (input, init) => {
    const given = new Arguments(input, init, resolve)
    const { signal } = given
    const request = given.request instanceof Promise ? await given.request : given.request
    signal?.throwIfAborted()
    let exchange: Exchange | undefined
    const answer = Effect.withFiber((caller) =>
      sender.send(request, caller, (begun) => new FetchTrip(platform, given, (exchange = begun)))
    )
    const exit = await around.run(answer as Effect.Effect<Received, unknown>, { signal }, request)
    const signals = [signal, exchange?.incoming && around.signal?.()].filter((each) => each !== undefined)
    const response = Exit.isSuccess(exit) ? responseOf(exit.value, exchange!, signals) : brokenOff(exit.cause, signals)
    signal?.throwIfAborted()
    return response
  }
}

const responseOf = (received: Received, exchange: Exchange, signals: Signals): Response => {
  if (!(received instanceof Reply)) return originalOf(received)
  const original = originalOf(received.head)
  // A response with no URL was made by hand, perhaps of chunks that are used again. A failure may be with a listener.
  const ownsChunks = original.url !== "" && original.ok
  const source =
    received instanceof Whole ? holding(received.bytes) : reading((received as Streamed<Reader>).source, signals)
  const body = original.body && readableOf(source, ownsChunks, signals)
  if (!isGivenUp(received, exchange)) return body === null ? original : withBody(original, body)
  const headers = new Headers(original.headers)
  for (const name of DO_NOT_RETRY) headers.set(name, "false")
  return withBody(original, body, headers)
}

/** Whether the policy has retried a failure, or could have and chose not to, as when its budget is spent. */
const isGivenUp = (received: Reply, exchange: Exchange): boolean => {
  const { attempts, call, policy } = exchange
  if (received.status < 400 || policy.retry === undefined) return false
  return attempts > 1 || (call.idempotent === true && exchange.judgeResponse(received).retry)
}

/** Throws, unless it is only the body that failed. `fetch` then gives the status, which may say that a write was done. */
const brokenOff = (cause: Cause.Cause<unknown>, signals: Signals): Response => {
  for (const signal of signals) signal.throwIfAborted()
  const error = Cause.squash(cause)
  if (!isHttpClientError(error) || error.reason._tag !== "DecodeError" || error.cause instanceof BodyTooLarge) {
    throw reasonOf(cause)
  }
  const source = { take: Effect.failCause(cause) }
  return withBody(originalOf(error.reason.response), readableOf(source, false, signals))
}

const originalOf = (head: Received): Response => Option.getOrThrow(HttpClientResponse.toWeb(head))

const holding = (bytes: ArrayBuffer): Source => {
  const chunks = [new Uint8Array(bytes)]
  return { take: Effect.suspend(() => (chunks.length > 0 ? Effect.succeed(chunks.pop()!) : Cause.done())) }
}

const reading = (reader: Reader, signals: Signals): Source => {
  const { body } = reader
  for (const signal of signals) stopOn(signal, body)
  return { take: body.backlog.take, stop: () => reader.body.cancel() }
}

/** One signal may serve many requests, so it is let go as soon as the body has ended. */
const stopOn = (signal: AbortSignal, body: Reader["body"]): void => {
  const stop = (): void => body.cancel()
  if (signal.aborted) return stop()
  signal.addEventListener("abort", stop)
  body.filling.addObserver(() => signal.removeEventListener("abort", stop))
}
