import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import { type Beginning, type Enclosing, OpenEnded, type RunOptions, timeLeft } from "../../../../internal/kit.ts"
import type { Verdict } from "../../../../Options.ts"
import type { Endpoint } from "../../../ResilientClient.ts"
import { declaredLength, isStreamable } from "../body.ts"
import type { Runner } from "../endpoints.ts"
import type { Answer, Exchange } from "../Exchange.ts"
import type { Trip } from "../Trip.ts"
import { Incoming } from "./Incoming.ts"
import { isServerSentEvents } from "./progress.ts"

type Opened = Beginning<HttpClientResponse, Incoming>

/** Decides how long a body that is still coming lives, and how it reaches the caller. It must `close` the body in the end. */
export type HandOver = (body: Incoming) => Answer

/** A body that says it is no longer than this is read within its attempt, where it can be timed and retried. */
const SHORT_BODY = 256 * 1024

/**
 * Runs an exchange whose attempt stays open if its body is worth streaming. The body may outlast the policy's own limits,
 * so only the caller's deadline, in `enclosing`, is passed on.
 */
export const opening = (
  runner: Runner,
  exchange: Exchange,
  newTrip: (exchange: Exchange) => Trip,
  enclosing: Enclosing,
  handOver: HandOver
): Answer => {
  const body = new OpenEnded()
  const attempt = (endpoint: Endpoint | undefined): Effect.Effect<Opened, unknown, unknown> =>
    Effect.suspend(() => {
      const trip = newTrip(exchange)
      const own = body.attempt!
      let incoming: Incoming | undefined
      const accept = (head: HttpClientResponse): Effect.Effect<Opened, unknown> => {
        if (exchange.needsNoReading(trip)) return Effect.succeed({ head })
        if (!isWorthStreaming(head, exchange)) return Effect.map(exchange.whole(head, trip), (head) => ({ head }))
        exchange.incoming = incoming = new Incoming(head, exchange, trip, own)
        return Effect.as(incoming.start(), { head, rest: incoming })
      }
      return Effect.onExitPrimitive(exchange.attempt(trip, endpoint, timeLeft(enclosing), accept), (exit) =>
        incoming === undefined ? trip.close(exit) : undefined
      )
    })
  const call = runner.protect(attempt, { ...(exchange.call as RunOptions), body, hedge: false })
  return Effect.onExitPrimitive(
    Effect.flatMap(call, ({ head, rest }) => (rest === undefined ? Effect.succeed(head) : handOver(rest))),
    (exit) => (exit._tag === "Failure" ? body.close(exit) : undefined)
  )
}

const isWorthStreaming = (head: HttpClientResponse, { call, options, timeLimit }: Exchange): boolean => {
  if (head.status >= 300 || !isStreamable(head) || !isSuccess(call.classify?.(Exit.succeed(head)))) return false
  // With no time limit, the caller might never get the head.
  const isShort = timeLimit !== Infinity && declaredLength(head) <= Math.min(SHORT_BODY, options.maxBodySize)
  return !isShort || isServerSentEvents(head.headers["content-type"])
}

const isSuccess = (verdict: Verdict = "success"): boolean =>
  typeof verdict === "string" ? verdict === "success" : verdict.health === "success" && verdict.retry !== true
