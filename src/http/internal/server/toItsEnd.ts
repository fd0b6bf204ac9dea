import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"

export type Handler<A> = Effect.Effect<A, unknown>

/** Puts a handler under a server's time limits. */
export type Limit<A> = (handler: Handler<A>) => Handler<A>

/**
 * Makes a request last until its handler has ended. A time limit moves the handler to another fiber, and may abandon it
 * there. The server would then close the request's scope under it, and at a shutdown everything else that it uses.
 *
 * A server shields only the request's own fiber, so an uninterruptible handler is shielded again. Its answer waits too.
 */
export const toItsEnd = <A>(handler: Handler<A>, limit: Limit<A>, isUninterruptible: boolean): Handler<A> => {
  const isIdle = Latch.makeUnsafe(true)
  const started = Effect.suspend(() => {
    isIdle.closeUnsafe()
    return handler
  })
  const watched = Effect.onExitPrimitive(started, () => void isIdle.openUnsafe())
  if (isUninterruptible) return Effect.ensuring(limit(Effect.uninterruptible(watched)), isIdle.await)
  // Both servers give each request a scope, and the finalizer that is added last runs first.
  const holdScope = (): Effect.Effect<void> => Effect.addFinalizer(() => isIdle.await) as Effect.Effect<void>
  return Effect.onExitPrimitive(limit(watched), () => (isIdle.isOpen() ? undefined : holdScope()))
}
