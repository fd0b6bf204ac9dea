/** What an error or a response means, with no help from the user. */
import type { HttpClientError } from "effect/http/HttpClientError"
import type { Ending } from "../Ending.ts"
import { isRefusal } from "../guards.ts"
import { findCause } from "./causes.ts"
import type { Facts } from "./Facts.ts"
import { factsOf } from "./factsOf.ts"
import { meaningOfStatus } from "./http.ts"
import { FAILURE, type Judgement, REFUSED, SUCCESS, type WallClock } from "./Judgement.ts"
import { judgeFacts, JUDGEMENTS } from "./rules.ts"

/** For when it does not matter how long an error asks to wait. */
export const NO_CLOCK: WallClock = { currentTimeMillisUnsafe: () => 0 }

/** Gives nothing for an error that does not say what it means. */
export const recognize = (error: unknown, clock: WallClock): Judgement | undefined => {
  if (typeof error !== "object") return undefined
  const refusal = findCause(error, isRefusal)
  const facts = factsOf(refusal ?? error)
  return refusal === undefined ? judgeFacts(facts, clock) : { ...REFUSED, retryAfter: facts.wait ?? 0 }
}

/** `body` is the start of the body if the status is an error's. Otherwise it is the data of one event in a stream. */
export const judgeResponse = (
  { body, headers, request, status }: Pick<Facts, "body" | "headers" | "request"> & { readonly status: number },
  clock: WallClock
): Judgement => {
  if (status >= 400) return judgeFacts({ body, headers, request, status }, clock)!
  return (typeof body === "string" ? judgeFacts({ body, headers, request }, clock) : undefined) ?? SUCCESS
}

export const endingOfStatus = (status: number): Ending =>
  status < 400 ? "success" : JUDGEMENTS[meaningOfStatus(status)].ending

/** For the error of a request that is known never to have left this process. */
export const judgeUnsent = (error: HttpClientError, clock: WallClock): Judgement =>
  isRefusal(error.cause) ? REFUSED : { ...(recognize(error, clock) ?? FAILURE), applied: "none" }

/** Whether a transport's error shows that the request did not leave this process. */
export const neverConnected = (error: unknown): boolean => {
  const { meaning } = factsOf(error)
  return meaning === "unreachable" || meaning === "untrusted" || findCause(error, isRefusal) !== undefined
}

export const judgeSqlError = (error: unknown): Judgement => recognize(error, NO_CLOCK) ?? FAILURE

/** Two transactions wanted the same rows. The database is well, and another try will probably get through. */
export const isConflict = (error: unknown): boolean => factsOf(error).meaning === "contention"
