import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"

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
  let isAbandoned = false
  const started = Effect.suspend(() => {
    isIdle.closeUnsafe()
    return handler
  })
  const watched = Effect.onExitPrimitive(started, (exit) =>
    isAbandoned ? Effect.ensuring(release(exit), isIdle.open) : void isIdle.openUnsafe()
  )
  return Effect.onExitPrimitive(limit(isUninterruptible ? Effect.uninterruptible(watched) : watched), () => {
    if (isIdle.isOpen()) return undefined
    isAbandoned = true
    // Both servers give each request a scope, and the finalizer that is added last runs first.
    return isUninterruptible ? isIdle.await : (Effect.addFinalizer(() => isIdle.await) as Effect.Effect<void>)
  })
}

/** An abandoned handler has a scope of its own. The request's would not wait for that, and holds what its finalizers may need. */
const release = (exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> =>
  Effect.flatMap(Effect.scope, (scope) => Scope.close(scope as Scope.Closeable, exit)) as Effect.Effect<void>
