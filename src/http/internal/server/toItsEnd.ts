import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"

type Handler<A> = Effect.Effect<A, unknown>

/**
 * Runs an uninterruptible handler inside `limit`. A server shields only the request's own fiber, and a time limit moves the
 * handler to another, and may abandon it there. Answering then would close the request's scope under it.
 */
export const toItsEnd = <A>(handler: Handler<A>, limit: (handler: Handler<A>) => Handler<A>): Handler<A> => {
  const isIdle = Latch.makeUnsafe(true)
  const shielded = Effect.uninterruptible(Effect.andThen(isIdle.close, Effect.ensuring(handler, isIdle.open)))
  return Effect.ensuring(limit(shielded), isIdle.await)
}
