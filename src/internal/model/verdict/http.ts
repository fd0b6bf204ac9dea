/** What HTTP's methods and statuses mean. */
import type { Meaning, Request } from "./Facts.ts"

const READS: ReadonlySet<string> = new Set(["GET", "HEAD", "OPTIONS"])

const STATUSES: Readonly<Record<number, Meaning>> = {
  401: "unauthorized",
  408: "failed",
  409: "duplicate",
  412: "duplicate",
  423: "duplicate",
  429: "throttled",
  500: "failed",
  502: "down",
  503: "unavailable",
  504: "failed",
  529: "unavailable"
}

/** RFC 9110 has a client treat a 5xx that it does not know, such as a CDN's 520, like 500. */
const LAST_KNOWN_STATUS = 511

export const meaningOfStatus = (status: number): Meaning =>
  STATUSES[status] ?? (status > LAST_KNOWN_STATUS ? "failed" : "answer")

export const IDEMPOTENCY_KEY = "idempotency-key"

export const isRead = ({ method }: Request): boolean => READS.has(method)

/** A blank, or the text that `fetch` makes of a key that is missing or was not awaited. Every such request has the same. */
const NO_KEY = /^(undefined|null|NaN|\[object \w+\])?$/

/** A write that the server recognises when it comes again. */
export const isKeyed = (request: Request): boolean =>
  !isRead(request) && !NO_KEY.test(String(request.headers[IDEMPOTENCY_KEY]).trim())
