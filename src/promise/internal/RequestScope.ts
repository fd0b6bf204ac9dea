import * as Context from "effect/Context"
import { changed, CurrentEnclosing, isRead, timeout, Timer } from "../../internal/kit.ts"

/** What the handlers of one server have under way, whether or not their requests have been answered. */
export interface Unfinished {
  count: number
}

/** Each body listens, and Node 20 takes more than ten listeners for a leak. An import would keep this out of browsers. */
const forManyListeners = (): AbortController => {
  const controller = new AbortController()
  globalThis.process?.getBuiltinModule?.("node:events").setMaxListeners(Infinity, controller.signal)
  return controller
}

/**
 * One request, as the calls of its handler see it. When it ends early, the calls that it has then are told. Later ones run
 * as usual: promises have no finalizers, so nothing tells a rollback or a refund from work that is no longer wanted.
 */
export class RequestScope {
  /** Has its deadline, priority and tenant. */
  readonly context: Context.Context<never>
  /** Set once it has ended early, to the error that its calls got. */
  reason: unknown = undefined
  private readonly unfinished: Unfinished
  private readonly timer: Timer
  private readonly startedAt: number
  private hasWritten = false
  private calls: Set<(reason: unknown) => void> | undefined = undefined
  private controller: AbortController | undefined = undefined

  constructor(context: Context.Context<never>, unfinished: Unfinished) {
    this.context = context
    this.unfinished = unfinished
    this.timer = Timer.of(context)
    this.startedAt = this.timer.now()
  }

  /** For a body that is still coming when its call has returned. Nothing if the request has ended already. */
  get signal(): AbortSignal | undefined {
    return this.reason === undefined ? (this.controller ??= forManyListeners()).signal : undefined
  }

  /** `stop` is called if the request ends early, until the returned function has been. */
  onStop(stop: (reason: unknown) => void): () => void {
    const calls = (this.calls ??= new Set()).add(stop)
    return () => void calls.delete(stop)
  }

  /** Has a shutdown wait for the work. Its rejection passes to the result, so that it is still noticed if nobody handles it. */
  finishing<A>(work: Promise<A>): Promise<A> {
    this.unfinished.count++
    return work.finally(() => this.unfinished.count--)
  }

  /** The same request, with nothing that would stop a call. */
  detached(): RequestScope {
    const enclosing = changed(Context.get(this.context, CurrentEnclosing), { hidesDeadlines: true })
    return new RequestScope(Context.add(this.context, CurrentEnclosing, enclosing), this.unfinished)
  }

  timeIsUp(): void {
    this.stop(timeout("deadline", "deadline", Math.round(this.timer.now() - this.startedAt)))
  }

  /** One of its calls is not safe to repeat, whatever its own method says. */
  noteWrite(): void {
    this.hasWritten = true
  }

  /** Returns whether that stops the calls. A handler that writes was written to run to its end, whoever is listening. */
  clientLeft(method: string): boolean {
    if (this.hasWritten || !isRead({ method, headers: {} })) return false
    this.stop(new DOMException("The client has left", "AbortError"))
    return true
  }

  /** Only once, or the deadline could cut off the clean-up after a client that left. */
  private stop(reason: unknown): void {
    if (this.reason !== undefined) return
    this.reason = reason
    // A call that one of these makes as it stops is a later one.
    for (const stop of [...(this.calls ?? [])]) stop(reason)
    this.controller?.abort(reason)
  }
}
