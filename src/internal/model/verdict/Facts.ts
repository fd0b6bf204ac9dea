/**
 * A result is understood in two steps. The rows in `shapes/` say where each client keeps a few facts, and `rules.ts` turns
 * facts into a judgement. A new client is a new row.
 */

/** What happened, in words that no client owns. `rules.ts` says how each is judged. */
export type Meaning =
  /** The request was wrong, or the answer is "no". */
  | "answer"
  | "unauthorized"
  | "forbidden"
  /** It clashes with what is there, which an earlier attempt may have put there. */
  | "duplicate"
  /** Two transactions wanted the same rows. */
  | "contention"
  /** This caller has asked too often. */
  | "throttled"
  /** The account has no credit. */
  | "unpaid"
  /** The server has no room, and did not start on the request. */
  | "full"
  /** As a 503. */
  | "unavailable"
  /** As a 502: it is shutting down, or is no longer the primary. */
  | "down"
  /** No connection was made. */
  | "unreachable"
  /** No connection was made, because of a certificate. */
  | "untrusted"
  /** Only a change of settings, on one side or the other, would make another try end differently. */
  | "misconfigured"
  /** As a 500 or a lost connection, which one request can cause. */
  | "failed"
  | "timeout"
  /** By the caller's own signal. */
  | "aborted"
  /** By a limiter on our own side. */
  | "heldBack"

export type Headers = Readonly<Record<string, string | undefined>>

export interface Request {
  readonly method: string
  readonly headers: Headers
}

/** All that can be read from a result. Any of it may be missing. */
export interface Facts {
  /** It says more than the status, if there are both. */
  readonly meaning?: Meaning | undefined
  readonly status?: number | undefined
  readonly headers?: Headers | undefined
  /** An error body, as text or parsed. */
  readonly body?: unknown
  /** Without it, the request is taken for a write. */
  readonly request?: Request | undefined
  /** The least wait that the error asks for, in milliseconds. */
  readonly wait?: number | undefined
  /** The error's own word on whether another try is worth making. */
  readonly retry?: boolean | undefined
  /** It reads as "nothing happened", whatever else it means. */
  readonly seemsUndone?: boolean | undefined
}

/** A field must be there, and equal a string, match a pattern, pass a function or have these fields. `true` asks no more. */
export type Test = string | RegExp | true | ((value: never) => boolean) | { readonly [field: string]: Test }

/** A dotted path from the error, or a function of it. */
export type Place = string | ((error: never) => unknown)

/** The first pattern that matches a code gives its meaning. */
export type Codes = { readonly [M in Meaning]?: RegExp }

/** One kind of error. It never goes by a class or a class's name, which a bundler changes. */
export interface Shape {
  readonly has: Test
  /** For each path, what the code there means. */
  readonly codes?: Readonly<Record<string, Codes>>
  readonly at?: { readonly [F in "status" | "headers" | "body" | "request" | "wait" | "retry"]?: Place }
  /** What it means if no code or status says. */
  readonly means?: Meaning
  readonly seemsUndone?: true
  /** Where the error that it wraps is, if not in the usual places. `false` if that has nothing to add. */
  readonly inside?: Place | false
}
