import * as Headers from "effect/http/Headers"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type { HttpMethod } from "effect/http/HttpMethod"
import * as UrlParams from "effect/http/UrlParams"
import * as Option from "effect/Option"
import { ANY_URL, bytesOf, copyOf, isStream, watched } from "./requestBody.ts"
import type { Dispatcher } from "./Wire.ts"

/** What a `Request` says beside its URL, method, headers, body and signal. */
const SETTINGS = [
  "cache",
  "credentials",
  "integrity",
  "keepalive",
  "mode",
  "redirect",
  "referrer",
  "referrerPolicy"
] as const

/** `fetch` reads these by name, so they may be getters or inherited, as they are when `init` is a `Request`. */
const MEMBERS = [...SETTINGS, "body", "dispatcher", "duplex", "headers", "method", "priority", "signal", "window"]

const RELATIVE = /^(?![a-z][\w+.-]*:)/i

/** The arguments of one call of `fetch`, as they were when it was made. A later attempt must send the same. */
export class Arguments {
  /** A promise if the body has first to be taken out of a `Request`. */
  readonly request: HttpClientRequest.HttpClientRequest | Promise<HttpClientRequest.HttpClientRequest>
  readonly signal: AbortSignal | undefined
  /** Stands for the `Request` that the caller gave, if any. */
  readonly original: Request | undefined
  /** The caller's own stream has failed, which is no fault of the server's. */
  hasBrokenBody = false
  private readonly init: RequestInit & { readonly dispatcher?: unknown }
  private readonly checked: Request
  private readonly headers: Headers.Headers

  /** Throws what `fetch` would for bad arguments, so that they never count against the dependency. */
  constructor(
    input: Parameters<typeof fetch>[0],
    given: RequestInit | undefined,
    resolve: (path: string) => string | undefined
  ) {
    const whole = input instanceof Request ? input : undefined
    const init = membersOf(given)
    const target = input instanceof Request ? input : String(input)
    const url = typeof target === "string" && RELATIVE.test(target) ? resolve(target) : undefined
    const { body = null, signal = whole?.signal } = init
    // A `Request` is slow to take a body, so it is shown one only where it may object, or has a body to replace.
    const showsBody = body !== null && (isStream(body) || whole || /^(get|head)$/i.test(init.method ?? "GET"))
    const shown = {
      ...HALF_DUPLEX,
      ...init,
      body: showsBody ? (isStream(body) ? body : ANY_BODY) : null,
      signal: signal instanceof AbortSignal ? null : (signal ?? null)
    }
    // Any member at all would cost a `Request` its referrer.
    const checked = new Request(
      url === undefined ? target : RELATIVE.test(url) ? ANY_URL : url,
      Object.keys(init).length > 0 ? shown : undefined
    )
    this.signal = signal ?? undefined
    this.original = whole && checked
    this.init = whole ? { ...Object.fromEntries(SETTINGS.map((name) => [name, checked[name]])), ...init } : init
    this.checked = checked
    this.headers = whole || init.headers !== undefined ? Headers.fromInput(checked.headers) : Headers.empty

    const requestWith = (content: unknown): HttpClientRequest.HttpClientRequest =>
      HttpClientRequest.makeWith(
        checked.method as HttpMethod,
        url ?? checked.url,
        UrlParams.empty,
        Option.none(),
        this.headers,
        content === null ? HttpBody.empty : HttpBody.raw(content)
      )
    if (body !== null && !isStream(body)) this.request = requestWith(copyOf(body))
    else if (checked.body === null) this.request = requestWith(null)
    else {
      const bytes = body === null ? bytesOf(checked) : undefined
      this.request =
        bytes?.then((all) => requestWith(all.byteLength > 0 || checked.body ? new Uint8Array(all) : null)) ??
        requestWith(watched(checked.body, () => (this.hasBrokenBody = true)))
    }
  }

  get dispatcher(): Dispatcher | undefined {
    return this.init.dispatcher as Dispatcher | undefined
  }

  /** What to give the platform's `fetch` for one attempt. */
  initFor(
    { body, headers, method }: HttpClientRequest.HttpClientRequest,
    signal: AbortSignal | undefined
  ): RequestInit {
    const init: RequestInit = { ...this.init, method, signal: signal ?? null }
    if (body._tag === "Raw") {
      // Node 20 loses bytes at a redirect, which it would not have done to the text in a `Request`.
      const isTakenOut = body.body instanceof Uint8Array && (this.init.body ?? null) === null
      Object.assign(init, HALF_DUPLEX, {
        body: isTakenOut ? new Blob([body.body as Uint8Array<ArrayBuffer>]) : body.body
      })
    }
    if (headers === this.headers && init.headers === undefined && !this.original) return init
    // The platform's own list keeps the order and the case that the caller wrote.
    const sent = new globalThis.Headers(this.checked.headers)
    for (const name of Object.keys(headers)) if (headers[name] !== this.headers[name]) sent.set(name, headers[name]!)
    init.headers = sent
    return init
  }
}

/** A stream cannot be sent without it, and it has no other value. */
const HALF_DUPLEX: object = { duplex: "half" }

const ANY_BODY = new Uint8Array(0)

/** Keeps the members that a platform or a framework has added, such as `cf` or `next`. */
const membersOf = (given: RequestInit | null | undefined): RequestInit => {
  if (given === undefined || given === null) return {}
  // The platform has its own words for this.
  if (typeof given !== "object") new Request(ANY_URL, given)
  const init: Record<string, unknown> = given instanceof Request ? {} : { ...given }
  for (const name of MEMBERS) {
    const value: unknown = Reflect.get(given, name)
    if (value !== undefined) init[name] = value
    else if (name in init) delete init[name]
  }
  return init
}
