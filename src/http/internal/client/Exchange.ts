import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as HttpClient from "effect/http/HttpClient"
import { type HttpClientError, isHttpClientError } from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import {
  acting,
  type Config,
  CurrentRank,
  failureOf,
  judged,
  type Judgement,
  judgeResponse,
  judgeUnsent,
  LEVELS,
  neverConnected,
  type RunOptions,
  Timer
} from "../../../internal/kit.ts"
import type { Endpoint } from "../../ResilientClient.ts"
import { readBody } from "./body.ts"
import type { RequestConfig } from "./clientOptions.ts"
import { withDeadline, withPriority } from "./contextHeaders.ts"
import { Bill, costOf } from "./cost.ts"
import { Delivery } from "./delivery.ts"
import { addressedTo } from "./endpoints.ts"
import { isHedgeable, isReplayable, repeatsOf, withKey } from "./idempotence.ts"
import { textOf, Whole } from "./Reply.ts"
import { ErrorEvent } from "./stream/ErrorEvent.ts"
import type { Incoming } from "./stream/Incoming.ts"
import type { Trip } from "./Trip.ts"

/** Errors and requirements pass through untouched, and the public signatures state them. */
export type AnyClient = HttpClient.HttpClient.With<unknown, unknown>
export type Answer = Effect.Effect<HttpClientResponse, unknown, unknown>

export type Accept<A> = (head: HttpClientResponse, trip: Trip) => Effect.Effect<A, unknown>
type Usual = NonNullable<RunOptions["usual"]>

/** How much of an error's body is looked at for what its status does not say. */
const JUDGED_BYTES = 16 * 1024

/** A gateway, such as Cloudflare with its 524, has stopped waiting. The server behind it may still be at work. */
const GATEWAY_GAVE_UP: ReadonlySet<number> = new Set([504, 524])

const SUCCESS = judged("success")

/** One logical request: what all its attempts share. */
export class Exchange {
  readonly request: HttpClientRequest
  readonly options: RequestConfig
  readonly call: RunOptions<HttpClientResponse>
  readonly timer: Timer
  /** The policy's settings as the call began, with the request's own timeout. */
  readonly policy: Config
  attempts = 0
  /** The latest body that was left to come. */
  incoming: Incoming | undefined = undefined
  private readonly newTrip: (exchange: Exchange) => Trip
  /** Of the latest attempt, for a request that is not idempotent. Those are never hedged. */
  private delivery: Delivery | undefined = undefined
  /** Whether the latest attempt is known to be over at the server's end as well. */
  private isSettled = false

  constructor(
    request: HttpClientRequest,
    options: RequestConfig,
    config: Config,
    fiber: Fiber.Fiber<unknown, unknown>,
    newTrip: Exchange["newTrip"]
  ) {
    const policy = acting(config, options.timeout)
    const { actualCost, classify = policy.classify, timeout } = options
    const keyed = options.serverDeduplicates ? withKey(request) : request
    const repeats = repeatsOf(keyed, options)
    this.request = options.sendPriority ? withPriority(keyed, LEVELS[fiber.getRef(CurrentRank)]!) : keyed
    this.options = options
    this.timer = Timer.of(fiber.context)
    this.policy = policy
    this.newTrip = newTrip
    this.call = {
      idempotent: repeats !== "never",
      canRepeat: repeats === "onceSettled" ? () => this.isSettled : undefined,
      hedge: isHedgeable(this.request, options),
      timeout,
      wait: options.wait,
      cost: costOf(request, options),
      actualCost:
        actualCost &&
        ((paid: HttpClientResponse | Bill) => {
          if (paid instanceof Bill) return paid.total()
          return paid instanceof Whole ? actualCost(paid, textOf(paid.bytes)) : undefined
        }),
      classify,
      usual: this.judge.bind(this),
      runsOnce: !isReplayable(this.request.body)
    }
  }

  /** The longest that an attempt may take, in milliseconds. */
  get timeLimit(): number {
    return Math.min(this.policy.timeout.duration, this.policy.deadline)
  }

  /**
   * One attempt, on a trip of its own. `timeLeft` is what to tell the server, and `accept` takes the response when its head is
   * in. `read` takes one that the wrapped client has failed with.
   */
  attempt<A>(
    endpoint: Endpoint | undefined,
    timeLeft: number,
    accept: Accept<A>,
    read: Accept<HttpClientResponse>
  ): Effect.Effect<A, unknown, unknown> {
    const addressed = endpoint === undefined ? this.request : addressedTo(this.request, endpoint)
    const request =
      this.options.sendDeadline && timeLeft !== Infinity
        ? withDeadline(addressed, timeLeft, this.timer.clock.currentTimeMillisUnsafe())
        : addressed
    const trip = this.newTrip(this)
    this.attempts++
    this.isSettled = false
    if (!this.call.idempotent) this.delivery = new Delivery(request)
    const answer = Effect.matchEffect(trip.send(this.delivery?.request ?? request), {
      onSuccess: (head) => {
        this.isSettled = !GATEWAY_GAVE_UP.has(head.status)
        return accept(head, trip)
      },
      onFailure: (error) => this.failWith(error, trip, read)
    })
    // A body that was left to come closes its trip when it ends.
    return Effect.onExitPrimitive(answer, (exit) => (trip === this.incoming?.trip ? undefined : trip.close(exit)))
  }

  /** Whether a response can go to the caller as it is. The user's callbacks are promised a body that has been read. */
  needsNoReading(trip: Trip): boolean {
    return trip.arrival === "fit" && this.options.actualCost === undefined && this.call.classify === undefined
  }

  /** Reads the body to its end, which frees the connection whether or not anybody wants the response. */
  whole(head: HttpClientResponse, trip: Trip): Effect.Effect<HttpClientResponse, HttpClientError> {
    if (this.needsNoReading(trip)) return Effect.succeed(head)
    return Effect.map(readBody(head, this.options.maxBodySize), (bytes) => {
      trip.isRead = true
      return new Whole(head, bytes)
    })
  }

  /** What HTTP makes of a response. A success is judged by the data of `event`, if there is one. */
  judgeResponse(response: HttpClientResponse, event?: string): Judgement {
    const { status } = response
    if (status < 400 && event === undefined) return SUCCESS
    const body = response instanceof Whole ? textOf(response.bytes.slice(0, JUDGED_BYTES)) : event
    return judgeResponse({ status, headers: response.headers, request: response.request, body }, this.timer.clock)
  }

  /** The core understands an `HttpClientError`. This adds what only the client knows. */
  private judge(...[exit, clock]: Parameters<Usual>): ReturnType<Usual> {
    if (exit._tag === "Success") {
      const response = exit.value as HttpClientResponse
      return response === this.incoming?.head ? this.incoming.judgeStart() : this.judgeResponse(response)
    }
    const error = failureOf(exit)
    if (!isHttpClientError(error)) return undefined
    if (this.delivery?.neverLeft(error)) return judgeUnsent(error, clock)
    const { reason } = error
    if (reason._tag === "DecodeError" && reason.cause instanceof ErrorEvent) {
      const judgement = this.judgeResponse(reason.response, reason.cause.data)
      // A code that is not known may be a healthy server's "no", as JSON-RPC's are.
      return judgement.ending === "success" ? judged("ignored") : judgement
    }
    return reason._tag === "StatusCodeError" && reason.response.status >= 400
      ? this.judgeResponse(reason.response)
      : undefined
  }

  /** A client that filters statuses fails with an unread response. The error is kept, for what it redacts. */
  private failWith(error: unknown, trip: Trip, read: Accept<HttpClientResponse>): Effect.Effect<never, unknown> {
    if (!isHttpClientError(error) || error.reason._tag !== "StatusCodeError") {
      this.isSettled = neverConnected(error)
      return Effect.fail(error)
    }
    this.isSettled = !GATEWAY_GAVE_UP.has(error.reason.response.status)
    return Effect.flatMap(read(error.reason.response, trip), (response) => {
      Object.assign(error.reason, { response })
      return Effect.fail(error)
    })
  }
}
