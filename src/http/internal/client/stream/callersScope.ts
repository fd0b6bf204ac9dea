/** A streamed response whose body lives as long as its caller's `Scope`. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { bodyError } from "../clientErrors.ts"
import { Streamed } from "../Reply.ts"
import type { Chunks, Incoming } from "./Incoming.ts"
import type { HandOver } from "./opening.ts"

/** Whoever asks for a stream and gives it a scope means it to last, so the policy's deadline ends with the head. */
export const inCallersScope: HandOver = Effect.fnUntraced(function* (body) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  yield* Scope.addFinalizerExit(scope, (exit) => body.close(exit) ?? Effect.void)
  const stream = yield* streamOf(body, scope)
  return new Streamed(body.head, { stream }, body.exchange.options.maxBodySize)
})

/** When its scope closes, a source looks finished or falls silent. A body cut short must not pass for a whole one. */
const streamOf = Effect.fnUntraced(function* ({ attempt, head, next: body }: Incoming, scope: Scope.Closeable) {
  const closed = Latch.makeUnsafe()
  yield* Scope.addFinalizer(scope, closed.open)
  const gone = Effect.flatMap(closed.await, () =>
    Effect.fail(bodyError(head, new Error("the body was already read, or its scope has closed")))
  )
  const next = Effect.catch(body, (end): Chunks => (closed.isOpen() ? gone : Effect.fail(end)))
  // Between its reads, the reader may make calls that wait for this body's slot.
  const read = Effect.withFiber((reader) => {
    attempt.setIdle(undefined)
    return Effect.tap(Effect.raceFirst(gone, next), () => Effect.sync(() => attempt.setIdle(reader)))
  })
  attempt.setIdle(yield* Effect.fiber)
  return Stream.onExit(Stream.fromPull(Effect.succeed(read)), (exit) => Scope.close(scope, exit))
})
