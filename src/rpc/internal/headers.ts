/**
 * What a request says of its caller. The names are not HTTP's: the server adds the headers of a WebSocket's handshake
 * to every request on it, and a deadline for the handshake is none for them.
 */
import type { Headers } from "effect/http/Headers"

export const TIME_LEFT = "x-rpc-timeout-ms"
export const PRIORITY = "x-rpc-priority"

const WHOLE_MILLIS = /^\d{1,16}$/

/** Anything malformed is ignored. */
export const timeLeftIn = ({ [TIME_LEFT]: text }: Headers): number | undefined =>
  typeof text === "string" && WHOLE_MILLIS.test(text) ? Number(text) : undefined
