/**
 * A time limit for everything inside an effect. Policies read it, skip waits that would not fit, and start
 * nothing once it has passed.
 */
import * as Channel from "effect/Channel"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import * as Stream from "effect/Stream"
import type { Timeout } from "./Errors.ts"
import { millisOrThrow } from "./internal/model/duration.ts"
import { timeout } from "./internal/model/errors.ts"
import { DEFAULT_ABANDON_AFTER } from "./internal/time/Stopping.ts"
import { changed, CurrentEnclosing, type Enclosing, enclosingOf, timeLeft } from "./internal/time/Enclosing.ts"
import { limited } from "./internal/time/limited.ts"
import { updating } from "./internal/model/scopedContext.ts"
import { Timer } from "./internal/time/Timer.ts"
import { aroundWholeStream } from "./internal/stream/wholeStream.ts"

/** How a deadline treats the work that it interrupts. */
export interface Options {
  /** How long the caller waits for that work to clean up, which then goes on in the background. Default: 1 s. */
  readonly abandonAfter?: Duration.Input | undefined
}

/**
 * Interrupts the effect when the time is up, and fails with a `Timeout` whose phase is `"deadline"`. With no
 * time left the effect is not started. The deadline binds only until it expires or the effect ends, so
 * finalizers and fibers that outlive it are free of it.
 *
 * Breakers do not hold it against a dependency: it says how long the caller will wait, not how well the dependency is.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Deadline } from "effect-resilience"
 *
 * const slow = Effect.sleep("1 minute").pipe(Deadline.within("100 millis"))
 * const error = await Effect.runPromise(Effect.flip(slow))
 * console.log(error.phase)
 * ```
 */
export const within: {
  (
    duration: Duration.Input,
    options?: Options
  ): <A, E, R>(self: Effect.Effect<A, E, R>) => Effect.Effect<A, E | Timeout, R>
  <A, E, R>(self: Effect.Effect<A, E, R>, duration: Duration.Input, options?: Options): Effect.Effect<A, E | Timeout, R>
} = dual(
  (args) => Effect.isEffect(args[0]),
  <A, E, R>(self: Effect.Effect<A, E, R>, limit: Duration.Input, options?: Options) =>
    Effect.withFiber<A, E | Timeout, R>((fiber) => {
      const duration = millisOrThrow(limit, "Deadline.within")
      const abandonAfter = millisOrThrow(options?.abandonAfter ?? DEFAULT_ABANDON_AFTER, "abandonAfter")
      const onExpiry = (): Timeout => timeout("deadline", "deadline", duration)
      if (duration <= 0) return Effect.fail(onExpiry())
      if (duration === Infinity) return self
      const timer = Timer.of(fiber.context)
      return limited(self, fiber, {
        timer,
        enclosing: enclosingOf(fiber),
        duration,
        abandonAfter,
        kind: "deadline",
        onExpiry
      })
    })
)

/**
 * `within` for a stream. The time runs from its start to its end, the consumer's pauses included. When it is up, the
 * source is interrupted and closed, and the consumer's next pull fails with a `Timeout`.
 *
 * @example
 * ```ts
 * import { Effect, Stream } from "effect"
 * import { Deadline } from "effect-resilience"
 *
 * const ticks = Stream.tick("30 millis").pipe(Deadline.withinStream("100 millis"))
 * await Effect.runPromiseExit(Stream.runDrain(ticks))
 * ```
 */
export const withinStream: {
  (
    duration: Duration.Input,
    options?: Options
  ): <A, E, R>(self: Stream.Stream<A, E, R>) => Stream.Stream<A, E | Timeout, R>
  <A, E, R>(self: Stream.Stream<A, E, R>, duration: Duration.Input, options?: Options): Stream.Stream<A, E | Timeout, R>
} = dual(
  (args) => Stream.isStream(args[0]),
  <A, E, R>(self: Stream.Stream<A, E, R>, limit: Duration.Input, options?: Options) =>
    aroundWholeStream(self, (run) => within(run, limit, options))
)

/** The time until the earliest enclosing deadline, a policy's included. `Duration.infinity` if there is none. */
export const remaining: Effect.Effect<Duration.Duration> = Effect.withFiber((fiber) =>
  Effect.succeed(Duration.millis(timeLeft(enclosingOf(fiber))))
)

/** Hides enclosing deadlines from background or shared work. It is still interrupted with its fiber. */
export const detach = <A, E, R>(self: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  updating(self, CurrentEnclosing, withoutDeadline)

/** `detach` for a stream. */
export const detachStream = <A, E, R>(self: Stream.Stream<A, E, R>): Stream.Stream<A, E, R> =>
  Stream.fromChannel(
    Channel.fromTransform((upstream, scope) =>
      Effect.map(detach(Channel.toTransform(Stream.toChannel(self))(upstream, scope)), detach)
    )
  )

const withoutDeadline = (enclosing: Enclosing): Enclosing => changed(enclosing, { hidesDeadlines: true })
