/**
 * Node's `fetch` hands each request to a dispatcher. One of our own, in front of the real one, can do what `fetch` does
 * not offer: send a `Host`, lift Node's own time limits, and see that a body has all arrived without reading it.
 */

interface Handler {
  onConnect(abort: (reason: Error) => void, ...rest: ReadonlyArray<unknown>): unknown
  onComplete(...rest: ReadonlyArray<unknown>): unknown
}

interface Dispatched {
  readonly origin: unknown
  readonly headers: object
  readonly headersTimeout?: number
  readonly bodyTimeout?: number
}

export interface Dispatcher {
  readonly isMockActive?: boolean | undefined
  dispatch(options: Dispatched, handler: Handler): boolean
}

/** The major version of undici, the library behind Node's `fetch`. NaN on other platforms. */
const UNDICI = parseInt(Reflect.get(globalThis, "process")?.versions?.undici ?? "")

/** Version 8 changed what a handler looks like, and so where the default dispatcher is kept. */
const DEFAULT_DISPATCHER = Symbol.for(`undici.globalDispatcher.${UNDICI >= 8 ? 2 : 1}`)

/** How long Node waits for a head, or for more of a body, in milliseconds. */
export const NODES_TIME_LIMIT = 300_000

/** Node sets it when `Request` or `fetch` is first used. */
export const defaultDispatcher = (): Dispatcher | undefined => Reflect.get(globalThis, DEFAULT_DISPATCHER)

/** Only Node's own `fetch`, with nothing wrapped around it, is sure to use a dispatcher as `Wire` expects. */
export const canBeWatched = (platform: typeof fetch): boolean =>
  UNDICI < 8 && String(platform).includes("internal/deps/undici")

interface WireOptions {
  /** Sent to this origin, as the TLS server name too, and not to where it redirects. */
  readonly host: { readonly name: string; readonly origin: string } | undefined
  /** In place of Node's own, in milliseconds. */
  readonly timeLimit: number | undefined
  readonly watches: boolean
}

/** The dispatcher for one call of `fetch`. */
export class Wire implements Dispatcher {
  /** One, and one more for each redirect. */
  requests = 0
  private readonly inner: Dispatcher
  private readonly options: WireOptions
  private completed = -1
  private abortedWith: Error | undefined = undefined
  private abortRequest: ((reason: Error) => void) | undefined = undefined

  constructor(inner: Dispatcher, options: WireOptions) {
    this.inner = inner
    this.options = options
  }

  get isMockActive(): boolean | undefined {
    return this.inner.isMockActive
  }

  get isComplete(): boolean {
    return this.completed === this.requests
  }

  /** A signal would do the same, and add a seventh to the cost of every request. */
  abort(): void {
    this.abortedWith = new DOMException("This operation was aborted", "AbortError")
    this.abortRequest?.(this.abortedWith)
  }

  dispatch(given: Dispatched, handler: Handler): boolean {
    const { host, timeLimit, watches } = this.options
    const named = given.origin === host?.origin ? { ...given, headers: { ...given.headers, host: host?.name } } : given
    this.requests++
    if (watches) this.watch(handler, this.requests)
    return this.inner.dispatch(
      timeLimit === undefined ? named : { ...named, headersTimeout: timeLimit, bodyTimeout: timeLimit },
      handler
    )
  }

  private watch(handler: Handler, number: number): void {
    const onConnect = handler.onConnect.bind(handler)
    const onComplete = handler.onComplete.bind(handler)
    handler.onConnect = this.connected.bind(this, onConnect)
    handler.onComplete = this.complete.bind(this, onComplete, number)
  }

  private connected(onConnect: Handler["onConnect"], abort: (reason: Error) => void, ...rest: Array<unknown>): void {
    this.abortRequest = abort
    if (this.abortedWith === undefined) onConnect(abort, ...rest)
    else abort(this.abortedWith)
  }

  private complete(onComplete: Handler["onComplete"], number: number, ...rest: Array<unknown>): void {
    this.completed = Math.max(this.completed, number)
    onComplete(...rest)
  }
}
