import * as Context from "effect/Context"
import { changed, CurrentEnclosing, isRead, timeout, Timer } from "../../internal/kit.ts"

/**
 * A handler cannot be interrupted, so for this many milliseconds its later calls are turned away. Not for ever: a timer
 * or a connection that it made keeps its request for life.
 */
const STOPPED_FOR = 10_000

/** One request, as the calls of its handler see it. */
export class RequestScope {
  /** Has its deadline, priority and tenant. */
  readonly context: Context.Context<never>
  private readonly timer: Timer
  private readonly startedAt: number
  private hasWritten = false
  private calls: Set<(reason: unknown) => void> | undefined = undefined
  private ending: { readonly reason: unknown; readonly at: number } | undefined = undefined

  constructor(context: Context.Context<never>) {
    this.context = context
    this.timer = Timer.of(context)
    this.startedAt = this.timer.now()
  }

  /** Set if no call may start, to the error that it gets. */
  get stopped(): unknown {
    const { ending } = this
    if (ending === undefined) return undefined
    return this.timer.now() - ending.at < STOPPED_FOR ? ending.reason : undefined
  }

  /** `stop` is called if the request is stopped, until the returned function has been. */
  onStop(stop: (reason: unknown) => void): () => void {
    const calls = (this.calls ??= new Set()).add(stop)
    return () => void calls.delete(stop)
  }

  /** The same request, with nothing that would stop a call. */
  detached(): RequestScope {
    const enclosing = changed(Context.get(this.context, CurrentEnclosing), { hidesDeadlines: true })
    return new RequestScope(Context.add(this.context, CurrentEnclosing, enclosing))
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

  private stop(reason: unknown): void {
    this.ending = { reason, at: this.timer.now() }
    for (const stop of this.calls ?? []) stop(reason)
  }
}
