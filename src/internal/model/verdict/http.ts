/** What HTTP's statuses and headers, and Effect's `HttpClientError`, say about an attempt. */
import type { HttpClientError } from "effect/http/HttpClientError"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { isRefusal } from "../../../Errors.ts"
import type { Ending } from "../Ending.ts"
import {
  type Applied,
  IGNORED,
  isTrouble,
  judged,
  type Judgement,
  REFUSED,
  SUCCESS,
  type WallClock
} from "./Judgement.ts"
import { factsInBody } from "./body.ts"
import { cannotHeal, neverConnected } from "./network.ts"
import { readingsIn } from "./quota.ts"
import { retryAfterIn } from "./retryAfter.ts"

type Headers = Readonly<Record<string, string | undefined>>

interface Request {
  readonly method: string
  readonly headers: Headers
}

interface Response {
  readonly status: number
  readonly headers: Headers
  readonly request: Request
  /** The start of the body if the status is an error's. Otherwise the data of one of a stream's first events. */
  readonly body?: string | undefined
}

const READS: ReadonlySet<string> = new Set(["GET", "HEAD", "OPTIONS"])
const OVERLOADED: ReadonlySet<number> = new Set([429, 503, 529])
/** GitHub, for one, says 403 where others say 429. It is known by the wait that comes with it. */
const MAY_BE_QUOTA: ReadonlySet<number> = new Set([403, 429])
const UNAVAILABLE: ReadonlySet<number> = new Set([502, 503, 529])
const FAILED: ReadonlySet<number> = new Set([408, 500, 502, 504])
/** After an attempt that did land, a repeat can meet any of these. */
const SEEMS_NOT_DONE: ReadonlySet<number> = new Set([401, 408, 409, 412, 423, 429])
/** RFC 9110 has a client treat a 5xx that it does not know, such as a CDN's 520, like 500. */
const LAST_KNOWN_STATUS = 511

export const IDEMPOTENCY_KEY = "idempotency-key"

export const isRead = ({ method }: Request): boolean => READS.has(method)

/** A write that the server recognises when it comes again. */
export const isKeyed = (request: Request): boolean =>
  !isRead(request) && Boolean(request.headers[IDEMPOTENCY_KEY]?.trim())

export const endingOfStatus = (status: number): Ending => {
  if (status < 400) return "success"
  if (OVERLOADED.has(status)) return "overload"
  return FAILED.has(status) || status > LAST_KNOWN_STATUS ? "failure" : "ignored"
}

export const judgeResponse = (response: Response, clock: WallClock): Judgement => {
  const { headers } = response
  const told = response.body === undefined ? undefined : factsInBody(response.body)
  const status = response.status < 400 ? (told?.status ?? response.status) : response.status
  if (status < 400) return SUCCESS
  if (told?.status === 402)
    return judged("failure", { applied: "seemsNone", isDependencysFault: true, retry: false, status: 402 })
  const retryAfter =
    retryAfterIn(headers, clock) || told?.wait || (MAY_BE_QUOTA.has(status) ? untilQuotaIsBack(headers, clock) : 0)
  const meant = status === 403 && retryAfter > 0 ? 429 : status
  const ending = endingOfStatus(meant)
  const applied = appliedBy(meant, response)
  return judged(ending, {
    applied,
    isDependencysFault: UNAVAILABLE.has(status),
    retry: shouldRetry(headers) ?? isTrouble(ending),
    retryAfter,
    status: meant
  })
}

/** How long until each quota that is used up has room again. One that comes back bit by bit has some before it is full. */
const untilQuotaIsBack = (headers: Headers, clock: WallClock): number => {
  const usedUp = readingsIn(headers, clock).filter(({ remaining }) => remaining < 1)
  return Math.max(0, ...usedUp.map(({ isGradual, limit = 1, resetIn }) => (isGradual ? resetIn / limit : resetIn)))
}

/** The server's own word on whether another try is worth making. It never makes a write safe to repeat. */
const shouldRetry = (headers: Headers): boolean | undefined => {
  const word = (headers["x-should-retry"] ?? headers["stripe-should-retry"])?.trim().toLowerCase()
  return word === "true" ? true : word === "false" ? false : undefined
}

export const judgeHttpError = ({ reason }: HttpClientError, clock: WallClock): Judgement => {
  const { cause, request } = reason as { readonly cause?: unknown; readonly request: Request }
  if (reason._tag === "TransportError") {
    if (isBadHeader(request, cause)) return IGNORED
    const applied = !isRead(request) && neverConnected(cause) ? "seemsNone" : "unknown"
    return judged("failure", { applied, isDependencysFault: neverConnected(cause), retry: !cannotHeal(cause) })
  }
  const byStatus = "response" in reason && reason.response ? judgeResponse(reason.response, clock) : IGNORED
  // One with no cause is `HttpApiClient`'s, for a whole response with a status or a type that was not declared.
  const isWhole = cause === undefined || cause instanceof SyntaxError || Predicate.isTagged(cause, "BodyTooLarge")
  const brokeOff = reason._tag === "DecodeError" && !isWhole
  if (brokeOff && !isTrouble(byStatus.ending)) return judged("failure", { retryAfter: byStatus.retryAfter })
  return byStatus === SUCCESS ? IGNORED : byStatus
}

/** For the error of a request that is known never to have left this process. */
export const judgeUnsent = (error: HttpClientError, clock: WallClock): Judgement =>
  isRefusal(error.cause) ? REFUSED : { ...judgeHttpError(error, clock), applied: "none" }

/** A read has no effect to be in doubt about, so its latest answer is always the best one. */
const appliedBy = (status: number, { headers, request }: Response): Applied => {
  if (isRead(request) || !SEEMS_NOT_DONE.has(status)) return "unknown"
  return status === 409 && isKeyed(request) && shouldRetry(headers) !== false ? "awaitsEarlier" : "seemsNone"
}

/** `fetch` reports a header that it refuses to send as it reports an outage. */
const isBadHeader = ({ headers }: Request, cause: unknown): boolean =>
  cause instanceof TypeError &&
  Result.isFailure(Result.try(() => new globalThis.Headers(headers as Record<string, string>)))
