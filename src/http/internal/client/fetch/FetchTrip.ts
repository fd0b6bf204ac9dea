import * as Effect from "effect/Effect"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import { neverConnected } from "../../../../internal/kit.ts"
import { encodeError, transportError } from "../clientErrors.ts"
import { Delivery } from "../delivery.ts"
import type { Answer, Exchange } from "../Exchange.ts"
import { isServerSentEvents } from "../stream/progress.ts"
import type { Trip } from "../Trip.ts"
import type { Arguments } from "./arguments.ts"
import { defaultDispatcher, NODES_TIME_LIMIT, Wire } from "./Wire.ts"

/** The `fetch` that requests are sent through. */
export interface Platform {
  readonly fetch: typeof fetch
  readonly isGlobal: boolean
  readonly canBeWatched: boolean
  /** Whether a request's URL and `Host` are a balancer's to choose. */
  readonly isBalanced: boolean
}

/** So that the policy's timer rings first. Node's tick only twice a second. */
const AFTER_THE_POLICY = 2000

/** A trip through the platform's `fetch`. */
export class FetchTrip implements Trip {
  arrival: Trip["arrival"] = undefined
  isRead = false
  private readonly platform: Platform
  private readonly given: Arguments
  private readonly exchange: Exchange
  private stopper: { abort(): void } | undefined = undefined

  constructor(platform: Platform, given: Arguments, exchange: Exchange) {
    this.platform = platform
    this.given = given
    this.exchange = exchange
  }

  send(request: HttpClientRequest): Answer {
    const { given, platform } = this
    const { fetch } = platform
    // A `Request` may have settings that nothing can read, such as a dispatcher of its own.
    const input = (platform.isBalanced ? undefined : given.original) ?? request.url
    const watches = platform.canBeWatched && typeof input === "string"
    const wire = this.wireFor(request, watches)
    const controller = watches && wire !== undefined ? undefined : new AbortController()
    const init = given.initFor(request, controller?.signal ?? given.signal)
    if (wire !== undefined) Object.assign(init, { dispatcher: wire })
    this.stopper = controller ?? wire
    const delivery = Delivery.begin(request)
    return Effect.callback((resume) => {
      const arrived = (response: Response): void => {
        if (wire?.isComplete) this.arrival = this.isFitToPassOn(response) ? "fit" : "complete"
        resume(Effect.succeed(HttpClientResponse.fromWeb(request, response)))
      }
      const failed = (cause: unknown): void => {
        const error = (given.hasBrokenBody ? encodeError : transportError)(request, cause)
        // The connection that was refused may have been a redirect's, after the server had acted.
        const isFirst = (init.redirect ?? "follow") !== "follow" || (watches && wire?.requests === 1)
        if (isFirst && neverConnected(error)) delivery?.foundNoConnection(error)
        resume(Effect.fail(error))
      }
      try {
        Promise.resolve(fetch(input, init)).then(arrived, failed)
      } catch (cause) {
        failed(cause)
      }
    })
  }

  close(): undefined {
    if (!this.isRead && this.arrival !== "fit") this.stopper?.abort()
  }

  private wireFor({ headers, url }: HttpClientRequest, watches: boolean): Wire | undefined {
    const { given, exchange, platform } = this
    const name = platform.isBalanced ? headers.host : undefined
    const timeLimit = Math.ceil(exchange.timeLimit) + AFTER_THE_POLICY
    // A dispatcher or a `fetch` of the caller's own has whatever limits the caller chose.
    const liftsTimeLimits =
      timeLimit > NODES_TIME_LIMIT && timeLimit !== Infinity && platform.isGlobal && given.dispatcher === undefined
    if (!watches && !liftsTimeLimits && name === undefined) return undefined
    const inner = given.dispatcher ?? defaultDispatcher()
    const host = name === undefined ? undefined : { name, origin: new URL(url).origin }
    return inner && new Wire(inner, { host, timeLimit: liftsTimeLimits ? timeLimit : undefined, watches })
  }

  /** An error's body and a stream's first event have a say in the verdict, and a whole body has a limit. */
  private isFitToPassOn({ headers, status }: Response): boolean {
    const { maxBodySize, streaming } = this.exchange.options
    if (status >= 400) return false
    if (streaming) return !isServerSentEvents(headers.get("content-type"))
    return !headers.has("content-encoding") && Number(headers.get("content-length") ?? NaN) <= maxBodySize
  }
}
