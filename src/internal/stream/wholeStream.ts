import * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Pull from "effect/Pull"
import * as Queue from "effect/Queue"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"

/**
 * Runs a whole stream, from its opening to the end of its clean-up, as one effect inside `limit`. A limit on each pull
 * would miss the fibers that the source forks, and a source that sits open while its consumer is busy.
 * The source is still pulled only when the consumer asks.
 */
export const aroundWholeStream = <A, E, R, E2>(
  stream: Stream.Stream<A, E, R>,
  limit: (run: Effect.Effect<void, E, R>) => Effect.Effect<void, E2, R>
): Stream.Stream<A, E2, R> =>
  Stream.fromChannel(
    Channel.fromTransformBracket(
      Effect.fnUntraced(function* (_upstream, _outerScope, scope) {
        const chunks = yield* Queue.unbounded<readonly [A, ...Array<A>], E2 | Cause.Done>()
        const wanted = Latch.makeUnsafe()
        // Stays true when a pull is interrupted, so that the next one takes its chunk and asks for no other.
        let hasAsked = false
        let consumersExit: Exit.Exit<unknown, unknown> | undefined

        const serve = (sourceScope: Scope.Scope): Effect.Effect<void, E, R> =>
          Effect.flatMap(Channel.toPullScoped(Stream.toChannel(stream), sourceScope), (pull) =>
            wanted.await.pipe(
              Effect.andThen(wanted.close),
              Effect.andThen(pull),
              Effect.flatMap((chunk) => Queue.offer(chunks, chunk)),
              Effect.forever({ disableYield: true }),
              Pull.catchDone(() => Effect.void)
            )
          ) as Effect.Effect<void, E, R>
        // A consumer that has had enough interrupts the run, but the source's finalizers must see how it really ended.
        const run = Effect.acquireUseRelease(Scope.make(), serve, (sourceScope, exit) =>
          Scope.close(sourceScope, consumersExit ?? exit)
        )

        const fiber = yield* Effect.forkDetach(limit(run))
        fiber.addObserver((exit) =>
          Exit.isSuccess(exit) ? Queue.endUnsafe(chunks) : Queue.failCauseUnsafe(chunks, exit.cause)
        )
        yield* Scope.addFinalizerExit(scope, (exit) => {
          consumersExit = exit
          return fiber.pollUnsafe() === undefined ? stop(fiber) : Effect.void
        })

        return Effect.suspend(() => {
          if (!hasAsked) wanted.openUnsafe()
          hasAsked = true
          return Effect.tap(Queue.take(chunks), () => Effect.sync(() => (hasAsked = false)))
        })
      }, Effect.uninterruptible)
    )
  ) as Stream.Stream<A, E2, R>

/** Interrupts the fiber, and passes on the defects of its finalizers. */
const stop = (fiber: Fiber.Fiber<unknown, unknown>): Effect.Effect<void> =>
  Effect.flatMap(Effect.andThen(Fiber.interrupt(fiber), Fiber.await(fiber)), (exit) => {
    const defects = Exit.isFailure(exit) ? exit.cause.reasons.filter(Cause.isDieReason) : []
    return defects.length === 0 ? Effect.void : Effect.failCause(Cause.fromReasons<never>(defects))
  })
