/** An HTTP response that work gives as its value: one of `fetch`, of Effect's client, or of undici's `request`. */
import * as Effect from "effect/Effect"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Stream from "effect/Stream"
import { fieldOf } from "./causes.ts"
import type { Headers, Request } from "./Facts.ts"
import { headersOf, requestOf, valueAt } from "./factsOf.ts"
import { type Judgement, SUCCESS, type WallClock } from "./Judgement.ts"
import { judgeResponse } from "./recognize.ts"

/** Each kind of response, and how to free its connection. A value with only a `status` is the user's own data. */
const KINDS: ReadonlyArray<{ is: (value: never) => boolean; drop: (value: never) => unknown }> = [
  {
    is: (value: Response) => value instanceof Response || fieldOf(value, Symbol.toStringTag) === "Response",
    drop: ({ body }: Response) => body?.cancel().catch(() => {})
  },
  {
    is: (value: object) => "~effect/http/HttpClientResponse" in value,
    // It has no method for this, but a reader that leaves cancels the body.
    drop: ({ stream }: HttpClientResponse) => Effect.runFork(Effect.ignore(Stream.runDrain(stream))).interruptUnsafe()
  },
  {
    is: ({ body }: { body: { dump: unknown } }) => typeof body.dump === "function",
    drop: ({ body }: { body: { dump(options: object): Promise<void> } }) => body.dump({ limit: 1 }).catch(() => {})
  }
]

const kindOf = (value: unknown): (typeof KINDS)[number] | undefined => KINDS.find(({ is }) => valueAt(value, is))

/** Every success comes through here, so it is two reads by name, which an engine can cache. */
const statusOf = (value: unknown): unknown => {
  if (typeof value !== "object" || value === null) return undefined
  try {
    return (value as { status?: unknown }).status ?? (value as { statusCode?: unknown }).statusCode
  } catch {
    return undefined
  }
}

/** Any other value is a success. */
export const judgeValue = (value: unknown, clock: WallClock): Judgement => {
  const status = statusOf(value)
  if (typeof status !== "number" || status < 400 || kindOf(value) === undefined) return SUCCESS
  const headers = valueAt(fieldOf(value, "headers"), headersOf) as Headers | undefined
  const request = valueAt(fieldOf(value, "request"), requestOf) as Request | undefined
  return judgeResponse({ status, headers, request }, clock)
}

/** Cancels the body of a response that nobody will read. Any other value is left alone. */
export const drop = (value: unknown): void => void valueAt(value, kindOf(value)?.drop)
