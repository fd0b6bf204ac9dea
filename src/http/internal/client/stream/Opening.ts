import * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { type HttpClientError, isHttpClientError } from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Pull from "effect/Pull"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import {
  type Enclosing,
  failureOf,
  judged,
  type Judgement,
  type RunOptions,
  type StreamRunOptions,
  timeLeft
} from "../../../../internal/kit.ts"
import type { Verdict } from "../../../../Options.ts"
import type { Endpoint } from "../../../ResilientClient.ts"
import { declaredLength, isStreamable } from "../body.ts"
import { transportError } from "../clientErrors.ts"
import { Bill } from "../cost.ts"
import type { Runner } from "../endpoints.ts"
import type { Answer, Exchange } from "../Exchange.ts"
import type { Trip } from "../Trip.ts"
import { type Chunks, Incoming } from "./Incoming.ts"
import { isSeries, isServerSentEvents } from "./progress.ts"

type Parts = Pull.Pull<readonly [unknown, ...Array<unknown>], unknown>
type AnyExit = Exit.Exit<unknown, unknown>

/** A body that is still coming. It keeps its slot and its connection until it is closed. */
export interface Body {
  readonly head: HttpClientResponse
  readonly next: Chunks<HttpClientError>
  /** Ends the call, as a success, and gives back its slot. The body can still be read, and must still be closed. */
  readonly release: Effect.Effect<void>
  close(exit: AnyExit): Effect.Effect<void> | undefined
}

/** Runs an opening, and decides how long its body lives and how that reaches the caller. */
export type HandOver = (opening: Opening) => Answer

/** A body that says it is no longer than this is read within its attempt, where it can be timed and retried. */
const SHORT_BODY = 256 * 1024

/**
 * Runs an exchange as a protected stream: the head, then the body's chunks. A response that is not worth streaming
 * is read whole and leaves as the stream's error, where the policy can judge and retry it and holds nothing for it.
 * The body may outlast the policy's own limits, so only the caller's deadline, in `enclosing`, is passed on.
 *
 * It works on pulls, since each `Stream` combinator would add a scope, and a tenth to the cost of a request.
 */
export class Opening {
  readonly exchange: Exchange
  private readonly runner: Runner
  private readonly newTrip: (exchange: Exchange) => Trip
  private readonly enclosing: Enclosing
  private readonly startedAt: number
  private readonly wholes: Array<unknown> = []
  /** An earlier attempt's stream may be the one that the caller gets. */
  private readonly streams: Array<Streaming> = []

  constructor(runner: Runner, exchange: Exchange, newTrip: Opening["newTrip"], enclosing: Enclosing) {
    this.runner = runner
    this.exchange = exchange
    this.newTrip = newTrip
    this.enclosing = enclosing
    this.startedAt = exchange.timer.now()
  }

  /**
   * Sends the request. A body that is still coming goes to `take`, and lives in `scope`. With `keepsDeadline`, the
   * policy's deadline holds for the body too, unless that is a series of events.
   */
  run(
    scope: Scope.Closeable,
    { keepsDeadline }: { readonly keepsDeadline: boolean },
    take: (body: Body) => Answer
  ): Answer {
    const parts = (endpoint: Endpoint | undefined): Stream.Stream<unknown, unknown, unknown> =>
      Stream.fromChannel(Channel.fromTransform((_, attempts) => this.attempt(endpoint, attempts)))
    const channel = Stream.toChannel(this.runner.protectStream(parts, this.callOptions()))
    const opened = Effect.flatMap(Channel.toPullScoped(channel, scope), (pull) =>
      Effect.flatMap(pull, ([head]) => {
        const stream = this.streamOf(head)!
        const { policy, timer } = this.exchange
        if (keepsDeadline && !isSeries(stream.incoming.head.headers["content-type"])) {
          stream.incoming.totalLeft = this.startedAt + policy.deadline - timer.now()
        }
        return take(bodyOf(stream, pull as Parts, scope))
      })
    )
    return Effect.catchIf(
      Effect.onExitPrimitive(opened, (exit) => (exit._tag === "Failure" ? Scope.closeUnsafe(scope, exit) : undefined)),
      (error): error is HttpClientResponse => this.wholes.includes(error),
      Effect.succeed
    )
  }

  private attempt(endpoint: Endpoint | undefined, scope: Scope.Scope): Effect.Effect<Parts, unknown, unknown> {
    const { exchange } = this
    const trip = this.newTrip(exchange)
    let stream: Streaming | undefined
    const asError = (whole: HttpClientResponse): Effect.Effect<never, unknown> => {
      this.wholes.push(whole)
      return Effect.fail(whole)
    }
    const accept = (head: HttpClientResponse): Effect.Effect<Parts, unknown> => {
      if (exchange.needsNoReading(trip)) return asError(head)
      if (!this.isWorthStreaming(head)) return Effect.flatMap(exchange.whole(head, trip), asError)
      const { actualCost, options } = exchange
      const incoming = new Incoming(head, exchange, trip)
      const bill = actualCost && new Bill(actualCost, head, options.maxBodySize)
      this.streams.push((stream = { incoming, bill, trip }))
      return Effect.as(incoming.start(), startingWith(head, bill?.after(incoming.next) ?? incoming.next))
    }
    const close = (exit: AnyExit): Effect.Effect<void> | undefined =>
      stream === undefined ? trip.close(exit) : stream.incoming.isReleased ? undefined : closeStream(stream, exit)
    return Effect.andThen(
      Scope.addFinalizerExit(scope, (exit) => close(exit) ?? Effect.void),
      Effect.suspend(() => exchange.attempt(trip, endpoint, timeLeft(this.enclosing), accept))
    )
  }

  private isWorthStreaming(head: HttpClientResponse): boolean {
    const { actualCost, call, options, timeLimit } = this.exchange
    if (head.status >= 300 || !isStreamable(head) || !isSuccess(call.classify?.(Exit.succeed(head)))) return false
    // A stream's error cannot carry a cost, and with no time limit the caller might never get the head.
    if (actualCost !== undefined || timeLimit === Infinity) return true
    const isShort = declaredLength(head) <= Math.min(SHORT_BODY, options.maxBodySize)
    return !isShort || isServerSentEvents(head.headers["content-type"])
  }

  private callOptions(): StreamRunOptions {
    const { actualCost, classify, usual } = this.exchange.call
    const asAnswered = (exit: AnyExit): Exit.Exit<HttpClientResponse, unknown> => {
      const error = failureOf(exit)
      return this.wholes.includes(error)
        ? Exit.succeed(error as HttpClientResponse)
        : (exit as Exit.Exit<never, unknown>)
    }
    return {
      ...(this.exchange.call as RunOptions),
      actualCost: actualCost && ((part) => (part instanceof Bill ? part.total() : undefined)),
      classifiesErrorsOnly: true,
      classify: classify && ((exit) => classify(asAnswered(exit))),
      usual: (exit, clock) => (exit._tag === "Failure" ? usual!(asAnswered(exit), clock) : this.judgeStart(exit.value))
    }
  }

  /** A stream of events can say 200, and then open with an error, or end with no event at all. */
  private judgeStart(head: unknown): Judgement | undefined {
    const incoming = this.streamOf(head)?.incoming
    if (incoming === undefined || !isServerSentEvents(incoming.head.headers["content-type"])) return undefined
    const { firstEvent, hasStarted } = incoming.progress
    // A subscription may well have nothing to tell.
    if (incoming.hasEnded && !hasStarted && this.exchange.request.method !== "GET") return judged("failure")
    return this.exchange.judgeResponse(incoming.head, firstEvent)
  }

  private streamOf(head: unknown): Streaming | undefined {
    return this.streams.find(({ incoming }) => incoming.head === head)
  }
}

/** What an attempt whose body is streamed has open. */
interface Streaming {
  readonly incoming: Incoming
  readonly bill: Bill | undefined
  readonly trip: Trip
}

const closeStream = ({ incoming, trip }: Streaming, exit: AnyExit): Effect.Effect<void> =>
  Effect.onExitPrimitive(Scope.close(incoming.scope, exit), () => trip.close(exit))

const bodyOf = (stream: Streaming, parts: Parts, scope: Scope.Closeable): Body => {
  const { bill, incoming } = stream
  const throughPolicy = (bill?.hidden(parts) ?? parts) as Chunks
  const next = Effect.suspend(() => (incoming.isReleased ? incoming.next : throughPolicy))
  return {
    head: incoming.head,
    next: Effect.catchCause(next, (cause) => asClientError(cause, incoming.head)) as Chunks<HttpClientError>,
    release: Effect.suspend(() => {
      incoming.isReleased = true
      return Scope.close(scope, Exit.void)
    }),
    close: (exit) => (incoming.isReleased ? closeStream(stream, exit) : Scope.closeUnsafe(scope, exit))
  }
}

const startingWith = (head: HttpClientResponse, body: Parts): Parts => {
  let next: Parts = Effect.succeed([head])
  return Effect.suspend(() => {
    const pull = next
    next = body
    return pull
  })
}

/** The policy's own error, such as a `Timeout` in mid-body, is one that no body may fail with. */
const asClientError = (cause: Cause.Cause<unknown>, { request }: HttpClientResponse): Effect.Effect<never, unknown> =>
  Effect.failCause(
    Pull.isDoneCause(cause)
      ? cause
      : Cause.map(cause, (error) => (isHttpClientError(error) ? error : transportError(request, error)))
  )

const isSuccess = (verdict: Verdict = "success"): boolean =>
  typeof verdict === "string" ? verdict === "success" : verdict.health === "success" && verdict.retry !== true
