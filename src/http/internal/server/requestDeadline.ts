import * as Clock from "effect/Clock"
import type * as Fiber from "effect/Fiber"
import type { Headers } from "./Visit.ts"

const GRPC_TIMEOUT = /^\d{1,8}[HMSmun]$/
const UNIT_MILLIS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 }
/** Envoy reads zero as no limit. */
const ENVOY_MILLIS = /^[1-9]\d{0,15}$/
const EPOCH_MILLIS = /^\d{1,16}(\.\d{1,9})?$/
const RFC_3339 = /^(\d{4}-\d\d-(\d\d))[T ]\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)$/i

/** The milliseconds for which both the request's caller and its proxy will still wait. `Infinity` if neither said. */
export const requestedTime = (headers: Headers, fiber: Fiber.Fiber<unknown, unknown>): number =>
  Math.min(callersTime(headers, fiber), hasUpload(headers) ? Infinity : proxysTime(headers))

/** Envoy starts its clock once it has the whole request, so for one with a body its time counts from the body's end. */
export const timeAfterUpload = (headers: Headers): number => (hasUpload(headers) ? proxysTime(headers) : Infinity)

export const hasUpload = (headers: Headers): boolean =>
  headers["transfer-encoding"] !== undefined || (headers["content-length"] ?? "0") !== "0"

/** Envoy's limit is on the handshake of a WebSocket, whose handler runs for as long as the connection. */
const proxysTime = (headers: Headers): number => {
  const millis = headers["x-envoy-expected-rq-timeout-ms"]
  return millis !== undefined && ENVOY_MILLIS.test(millis) && headers.upgrade === undefined ? Number(millis) : Infinity
}

/** The relative header goes first, since it needs no clock. */
const callersTime = (headers: Headers, fiber: Fiber.Fiber<unknown, unknown>): number => {
  const relative = headers["grpc-timeout"]
  if (relative !== undefined && GRPC_TIMEOUT.test(relative)) return parseInt(relative) * UNIT_MILLIS[relative.at(-1)!]!
  const absolute = headers["x-request-deadline"]
  const at = absolute === undefined ? NaN : instantOf(absolute)
  return Number.isNaN(at) ? Infinity : at - fiber.getRef(Clock.Clock).currentTimeMillisUnsafe()
}

/** `Date.parse` alone would find a date in "soon 5", use the local zone, and carry 30 February into March. */
const instantOf = (text: string): number => {
  if (EPOCH_MILLIS.test(text)) return Number(text)
  const match = RFC_3339.exec(text)
  return match !== null && new Date(match[1]!).getUTCDate() === Number(match[2]) ? Date.parse(text) : NaN
}
