import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Scope from "effect/Scope"
import { type Beginning, type Enclosing, type RunOptions, timeLeft } from "../../../../internal/kit.ts"
import type { Verdict } from "../../../../Options.ts"
import type { Endpoint } from "../../../ResilientClient.ts"
import { declaredLength, isStreamable } from "../body.ts"
import type { Runner } from "../endpoints.ts"
import type { Accept, Answer, Exchange } from "../Exchange.ts"
import { Streamed, Whole } from "../Reply.ts"
import type { Trip } from "../Trip.ts"
import { errorForCaller, inCallersScope, readingAhead, responseFor } from "./handOver.ts"
import { Incoming } from "./Incoming.ts"
import { Outliving } from "./Outliving.ts"
import { isServerSentEvents } from "./progress.ts"

type Opened = Beginning<HttpClientResponse, Incoming>

/** A body that says it is no longer than this is read within its attempt, where it can be timed and retried. */
const SHORT_BODY = 256 * 1024

/** How long a response is held back for its body, in milliseconds, if its caller may need the head first. */
const BRIEF_WAIT = 250

/**
 * Runs an exchange whose attempt stays open if its body is worth streaming. The body may outlast the policy's own limits,
 * so only the caller's deadline, in `enclosing`, is passed on.
 */
export const opening = (runner: Runner, exchange: Exchange, enclosing: Enclosing, isScoped: boolean): Answer => {
  const { call, request, timeLimit } = exchange
  const body = new Outliving()
  const receive = (head: HttpClientResponse, trip: Trip): Incoming =>
    (exchange.incoming = new Incoming(head, exchange, trip, body.attempt!))
  const read: Accept<HttpClientResponse> = (head, trip) =>
    timeLimit === Infinity && trip.arrival === undefined && isStreamable(head)
      ? briefly(receive(head, trip), isScoped)
      : exchange.whole(head, trip)
  const accept: Accept<Opened> = (head, trip) => {
    if (exchange.needsNoReading(trip)) return Effect.succeed({ head })
    if (!isWorthStreaming(head, exchange)) return Effect.map(read(head, trip), (head) => ({ head }))
    const rest = receive(head, trip)
    // A GET may be a subscription, and an upload a dialogue. Either can stay silent until its caller has the head.
    const isBrief = request.method === "GET" || call.runsOnce || timeLimit === Infinity
    return Effect.as(isBrief ? Effect.timeoutOption(rest.start(), BRIEF_WAIT) : rest.start(), { head, rest })
  }
  const attempt = (endpoint: Endpoint | undefined): Effect.Effect<Opened, unknown, unknown> =>
    Effect.suspend(() => {
      // An earlier error's body may still be coming.
      exchange.incoming?.cancel()
      return exchange.attempt(endpoint, timeLeft(enclosing), accept, read)
    })
  const answer = Effect.matchCauseEffect(runner.protect(attempt, { ...(call as RunOptions), body, hedge: false }), {
    onSuccess: ({ head, rest }): Answer => {
      if (rest !== undefined) return isScoped ? inCallersScope(rest) : Effect.succeed(readingAhead(rest))
      return Effect.succeed(head instanceof Streamed ? body.passingFor(head, responseFor(head.source.body)) : head)
    },
    onFailure: (cause) => Effect.failCause(Cause.map(cause, (error) => body.passingFor(error, errorForCaller(error))))
  })
  return Effect.onExitPrimitive(answer, (exit) => {
    if (exchange.incoming !== undefined) body.attempt!.forgetCaller()
    if (exit._tag === "Success") return undefined
    const closing = body.close(exit)
    // An error may carry the response.
    if (!Exit.hasFails(exit)) exchange.incoming?.cancel()
    return closing
  })
}

/**
 * Reads a body whole if it comes at once. With no time limit, one that stalls would hold its caller for ever, so the
 * response is then judged by its head, and the body follows without a slot.
 */
const briefly = Effect.fnUntraced(function* (body: Incoming, isScoped: boolean) {
  const response = readingAhead(body)
  const ended = Fiber.await(body.filling)
  const isOver = (yield* Effect.timeoutOption(ended, BRIEF_WAIT))._tag === "Some"
  if (isOver) return new Whole(body.head, yield* response.arrayBuffer)
  const scope = isScoped ? Context.getOrUndefined(body.attempt.callersContext, Scope.Scope) : undefined
  const cancel = Effect.sync(() => body.cancel())
  if (scope) yield* Effect.forkIn(Effect.ensuring(ended, cancel), scope, { startImmediately: true })
  return response
})

const isWorthStreaming = (head: HttpClientResponse, { call, options, timeLimit }: Exchange): boolean => {
  if (head.status >= 300 || !isStreamable(head) || !isSuccess(call.classify?.(Exit.succeed(head)))) return false
  // With no time limit, the caller might never get the head.
  const isShort = timeLimit !== Infinity && declaredLength(head) <= Math.min(SHORT_BODY, options.maxBodySize)
  return !isShort || isServerSentEvents(head.headers["content-type"])
}

const isSuccess = (verdict: Verdict = "success"): boolean =>
  typeof verdict === "string" ? verdict === "success" : verdict.health === "success" && verdict.retry !== true
