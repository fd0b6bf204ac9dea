/** A streamed response whose body lives as long as its caller's `Scope`. */
import * as Effect from "effect/Effect"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { bodyError } from "../clientErrors.ts"
import { Streamed } from "../Reply.ts"
import type { Chunks } from "./Incoming.ts"
import type { HandOver } from "./opening.ts"

/** Whoever asks for a stream and gives it a scope means it to last, so the policy's deadline ends with the head. */
export const inCallersScope: HandOver = Effect.fnUntraced(function* (body) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  yield* Scope.addFinalizerExit(scope, (exit) => body.close(exit) ?? Effect.void)
  const stream = yield* streamOf(body.head, body.next, scope)
  return new Streamed(body.head, { stream }, body.exchange.options.maxBodySize)
})

/** When its scope closes, a source looks finished or falls silent. A body cut short must not pass for a whole one. */
const streamOf = Effect.fnUntraced(function* (head: HttpClientResponse, body: Chunks, scope: Scope.Closeable) {
  const closed = Latch.makeUnsafe()
  yield* Scope.addFinalizer(scope, closed.open)
  const gone = Effect.flatMap(closed.await, () =>
    Effect.fail(bodyError(head, new Error("the body was already read, or its scope has closed")))
  )
  const next = Effect.catch(body, (end): Chunks => (closed.isOpen() ? gone : Effect.fail(end)))
  return Stream.onExit(Stream.fromPull(Effect.succeed(Effect.raceFirst(gone, next))), (exit) =>
    Scope.close(scope, exit)
  )
})
