import type { HttpBody } from "effect/http/HttpBody"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import { IDEMPOTENCY_KEY, isKeyed, isRead } from "../../../internal/kit.ts"
import type { RequestConfig } from "./clientOptions.ts"

type Request = HttpClientRequest.HttpClientRequest

/** When a request may be sent again. A PUT that is still on its way could land after its repeat, and after a later write. */
export type Repeats = "always" | "onceSettled" | "never"

const SAFE: ReadonlySet<string> = new Set(["GET", "HEAD", "OPTIONS", "TRACE", "QUERY"])

/** The key does not come from `Random`: two processes with one seed would swallow each other's writes. */
export const withKey = (request: Request): Request =>
  SAFE.has(request.method) || isKeyed(request)
    ? request
    : HttpClientRequest.setHeader(request, IDEMPOTENCY_KEY, crypto.randomUUID())

export const repeatsOf = (request: Request, options: Pick<RequestConfig, "idempotent" | "hedge">): Repeats => {
  const { hedge, idempotent } = options
  const vouched = typeof idempotent === "function" ? idempotent(request) : idempotent
  if (vouched === false || !isReplayable(request.body)) return "never"
  if (vouched || SAFE.has(request.method) || isKeyed(request)) return "always"
  if (request.method !== "PUT" && request.method !== "DELETE") return "never"
  return hedge || hasPrecondition(request) ? "always" : "onceSettled"
}

/** One that a late copy would fail. `If-Match: *` holds for any version, and `If-None-Match` with a tag for any other. */
const hasPrecondition = ({ headers }: Request): boolean =>
  (headers["if-match"] ?? "*").trim() !== "*" || headers["if-none-match"] === "*" || "if-unmodified-since" in headers

/** A keyed copy would win the race with the server's "still in progress", and a losing upgrade would stay open. */
export const isHedgeable = (request: Request, { hedge }: RequestConfig): boolean =>
  (hedge ?? isRead(request)) && !isKeyed(request) && !isUpgrade(request)

export const isUpgrade = (request: Request): boolean => request.headers.upgrade !== undefined

/** Nothing tells a stream that can run again from one that would come back empty. */
export const isReplayable = (body: HttpBody): boolean => {
  if (body._tag !== "Raw") return body._tag !== "Stream"
  const raw = body.body ?? ""
  return (
    typeof raw === "string" ||
    ArrayBuffer.isView(raw) ||
    [ArrayBuffer, Blob, FormData, URLSearchParams].some((type) => raw instanceof type)
  )
}
