/** How a body that is still coming reaches its caller, and how long it lives. */
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import { HttpClientError, isHttpClientError, StatusCodeError } from "effect/http/HttpClientError"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { Streamed } from "../Reply.ts"
import type { Backlog } from "./Backlog.ts"
import type { Incoming } from "./Incoming.ts"

/** The caller's end of a body. Whoever takes from the backlog of one that is read ahead must keep hold of this. */
export class Reader {
  readonly body: Incoming
  private readonly take: Backlog["take"]
  private readonly leave: (exit: Exit.Exit<unknown, unknown>) => Effect.Effect<void>
  private isTaken = false

  constructor(body: Incoming, take: Backlog["take"], leave: Reader["leave"]) {
    this.body = body
    this.take = take
    this.leave = leave
  }

  /** It runs once, since a second run would pass the rest for the whole. */
  get stream(): Stream.Stream<Uint8Array, HttpClientError> {
    return Stream.suspend(() => {
      if (this.isTaken) return Stream.fromEffect(this.body.fail("was already read"))
      this.isTaken = true
      const chunks = Stream.fromPull(Effect.succeed(Effect.map(this.take, (chunk) => [chunk] as const)))
      return Stream.onExit(chunks, (exit) => this.leave(exit))
    })
  }
}

/** Stops a body whose reader was dropped, as the platform's own `fetch` does. The body must not refer to its reader. */
let dropped: FinalizationRegistry<Incoming> | undefined

const cancel = (body: Incoming): void => body.cancel()

/**
 * The response of a body that is read ahead, which takes the place of any earlier one. An attempt keeps its result, and
 * the body keeps its attempt, so a response that has been the result of one would never be seen to be dropped.
 */
export const responseFor = (body: Incoming): Streamed<Reader> => {
  const reader = new Reader(body, body.backlog.take, () => Effect.sync(() => cancel(body)))
  if (typeof FinalizationRegistry !== "undefined") {
    dropped ??= new FinalizationRegistry(cancel)
    dropped.unregister(body)
    dropped.register(reader, body, body)
    // Or the body would stay in memory until a full garbage collection.
    body.filling.addObserver(() => dropped!.unregister(body))
  }
  return new Streamed(body.head, reader, body.exchange.options.maxBodySize)
}

/** The attempt keeps its error too, so one whose response is still coming is made afresh for the same reason. */
export const errorForCaller = (error: unknown): unknown => {
  if (!isHttpClientError(error) || error.reason._tag !== "StatusCodeError") return error
  const { cause, description, request, response } = error.reason
  if (!(response instanceof Streamed)) return error
  const { body } = response.source as Reader
  // Effect knows what to redact from the URL only by the response that its own client made.
  const reason = new StatusCodeError({
    request,
    response: body.head,
    description,
    ...(cause !== undefined && { cause })
  })
  return new HttpClientError({ reason: Object.assign(reason, { response: responseFor(body) }) })
}

/**
 * For callers that have no `Scope`, and that often never read a body. It is read ahead of them, so a short one ends, and
 * gives back its slot and connection, whether or not anybody wants it.
 */
export const readingAhead = (body: Incoming): Streamed<Reader> => {
  body.handOver(true)
  return responseFor(body)
}

/** Whoever asks for a stream and gives it a scope means it to last, so the policy's deadline ends with the head. */
export const inCallersScope = Effect.fnUntraced(function* (body: Incoming) {
  const { attempt, backlog, exchange, head } = body
  const scope = yield* Scope.fork(yield* Effect.scope)
  yield* Scope.addFinalizerExit(scope, (exit) => body.close(exit, "was cut off, since its scope has closed"))
  // Between its reads, the reader may make calls that wait for this body's slot.
  const take = Effect.withFiber((reader) => {
    attempt.setIdle(undefined)
    return Effect.tap(backlog.take, () => Effect.sync(() => attempt.setIdle(reader)))
  })
  attempt.setIdle(yield* Effect.fiber)
  body.handOver(false)
  return new Streamed(head, new Reader(body, take, (exit) => Scope.close(scope, exit)), exchange.options.maxBodySize)
})
