import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Pull from "effect/Pull"
import * as Stream from "effect/Stream"
import type { LostTime, Timer } from "../../../internal/kit.ts"

/** Adds up the time for which a handler waits for its request's body. That is the caller's slowness, not the server's. */
export class Upload implements LostTime {
  private readonly timer: Timer
  private readonly onEnd: () => void
  private readers = 0
  private since = 0
  private past = 0

  /** `onEnd` is called when the handler has read all of the body. */
  constructor(timer: Timer, onEnd: () => void) {
    this.timer = timer
    this.onEnd = onEnd
  }

  total(now: number): number {
    return this.readers > 0 ? this.past + now - this.since : this.past
  }

  watch(now: number): number {
    return this.total(now)
  }

  unwatch(now: number): number {
    return this.total(now)
  }

  /** The same request, with every way of reading its body timed. */
  timing(request: HttpServerRequest): HttpServerRequest {
    return new Proxy(request, {
      get: (target, key: keyof HttpServerRequest) => {
        switch (key) {
          case "arrayBuffer":
          case "json":
          case "multipart":
          case "text":
          case "urlParamsBody":
            return this.timed(lastingUntilResponse<unknown, unknown, unknown>(target[key]), Exit.isSuccess)
          case "multipartStream":
          case "stream":
            return this.timedStream<unknown, unknown>(target[key])
          default:
            return target[key]
        }
      }
    })
  }

  private timed<A, E, R>(
    read: Effect.Effect<A, E, R>,
    isEnd: (exit: Exit.Exit<A, E>) => boolean
  ): Effect.Effect<A, E, R> {
    const begin = Effect.sync(() => {
      if (this.readers++ === 0) this.since = this.timer.now()
    })
    const end = (_: unknown, exit: Exit.Exit<A, E>): Effect.Effect<void> =>
      Effect.sync(() => {
        if (--this.readers === 0) this.past += this.timer.now() - this.since
        if (isEnd(exit)) this.onEnd()
      })
    return Effect.acquireUseRelease(begin, () => read, end)
  }

  private timedStream<A, E>(body: Stream.Stream<A, E>): Stream.Stream<A, E> {
    return Stream.transformPull(body, (pull) => Effect.succeed(this.timed(pull, isDone)))
  }
}

const isDone = (exit: Exit.Exit<unknown, unknown>): boolean => Exit.isFailure(exit) && Pull.isDoneCause(exit.cause)

/** Interrupting a read makes Node's server drop the connection, and the caller would never get its 504. */
const lastingUntilResponse = <A, E, R>(read: Effect.Effect<A, E, R>): Effect.Effect<A, E, unknown> =>
  Effect.flatMap(Effect.forkScoped(read, { startImmediately: true }), Fiber.join)
