/**
 * A streamed response for callers that have no `Scope`, and that often never read a body. A fiber of its own reads
 * ahead of them, so a short body ends, and gives back its slot and connection, whether or not anybody wants it.
 */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import type { HttpClientError } from "effect/http/HttpClientError"
import * as Latch from "effect/Latch"
import * as Pull from "effect/Pull"
import * as Stream from "effect/Stream"
import { bodyError } from "../clientErrors.ts"
import { Streamed } from "../Reply.ts"
import type { Incoming } from "./Incoming.ts"
import type { HandOver } from "./opening.ts"

const BYTES_AHEAD = 4 * 1024 * 1024

/** However small it is, a chunk takes memory. */
const sizeOf = (chunk: Uint8Array): number => Math.max(1024, chunk.length)

/**
 * A longer body gives back its slot once it has waited this long for its reader, in milliseconds. The reader may be
 * waiting for other responses first, and those for the slot.
 */
const WAIT_FOR_READER = 1000

/** Fills a buffer from a body. It must not refer to its `Reader`, or that could never be collected. */
class Filler {
  private readonly body: Incoming
  private readonly chunks: Array<Uint8Array> = []
  private size = 0
  private readonly hasNews = Latch.makeUnsafe(true)
  private readonly hasRoom = Latch.makeUnsafe(true)
  private readonly fiber: Fiber.Fiber<void, HttpClientError>
  private isStopped = false

  constructor(body: Incoming, caller: Fiber.Fiber<unknown, unknown>) {
    this.body = body
    const fill: Effect.Effect<void, HttpClientError> = Pull.matchEffect(body.next, {
      onSuccess: (chunks) => Effect.andThen(this.keep(chunks), fill),
      onDone: () => Effect.void,
      onFailure: Effect.failCause
    })
    const filling = Effect.onExitPrimitive(fill, (exit) => body.close(exit))
    this.fiber = Effect.runForkWith(caller.context)(filling)
    // The reader sees the end only once the slot is free.
    this.fiber.addObserver(() => {
      // Or the body would stay in memory until a full garbage collection.
      dropped?.unregister(this)
      this.hasNews.openUnsafe()
    })
  }

  get isOver(): boolean {
    return this.fiber.pollUnsafe() !== undefined
  }

  readonly take: Pull.Pull<Uint8Array, HttpClientError> = Effect.suspend(() => {
    const chunk = this.chunks.shift()
    if (chunk !== undefined) {
      if ((this.size -= sizeOf(chunk)) < BYTES_AHEAD) this.hasRoom.openUnsafe()
      return Effect.succeed(chunk)
    }
    if (this.isStopped) return this.fail("was cancelled")
    const exit = this.fiber.pollUnsafe()
    if (exit?._tag === "Success") return Cause.done()
    if (exit !== undefined) return Effect.failCause(exit.cause)
    this.hasNews.closeUnsafe()
    return Effect.andThen(this.hasNews.await, this.take)
  })

  stop(): void {
    if (this.isOver) return
    this.isStopped = true
    // A reader that has had all that it asked for and then leaves, as an SDK does at its last event, was served well.
    const closing = this.hasNews.isOpen() ? this.body.close(Exit.void) : undefined
    if (closing !== undefined) Effect.runForkWith(this.fiber.context)(closing)
    this.fiber.interruptUnsafe()
  }

  /** One signal may serve many requests, so it is let go as soon as the body has ended. */
  stopOn(signal: AbortSignal): void {
    const stop = (): void => this.stop()
    if (signal.aborted) return stop()
    signal.addEventListener("abort", stop)
    this.fiber.addObserver(() => signal.removeEventListener("abort", stop))
  }

  fail(why: string): Effect.Effect<never, HttpClientError> {
    return Effect.fail(bodyError(this.body.head, new Error(`the body ${why}`)))
  }

  /** Ends when there is room for more. */
  private keep(chunks: ReadonlyArray<Uint8Array>): Effect.Effect<void> {
    this.chunks.push(...chunks)
    for (const chunk of chunks) this.size += sizeOf(chunk)
    this.hasNews.openUnsafe()
    if (this.size < BYTES_AHEAD) return Effect.void
    this.hasRoom.closeUnsafe()
    const orElse = (): Effect.Effect<void> => Effect.andThen(this.body.release(), this.hasRoom.await)
    return Effect.timeoutOrElse(this.hasRoom.await, { duration: WAIT_FOR_READER, orElse })
  }
}

/** Stops a body whose reader was dropped, as the platform's own `fetch` does. */
let dropped: FinalizationRegistry<Filler> | undefined

const stopFiller = (filler: Filler): void => filler.stop()

/** The caller's end of a body. Whoever reads through `filler` must keep hold of this. */
export class Reader {
  readonly filler: Filler
  private isTaken = false

  constructor(filler: Filler) {
    this.filler = filler
    if (typeof FinalizationRegistry === "undefined" || filler.isOver) return
    dropped ??= new FinalizationRegistry(stopFiller)
    dropped.register(this, filler, filler)
  }

  /** It runs once, since a second run would pass the rest for the whole. */
  get stream(): Stream.Stream<Uint8Array, HttpClientError> {
    return Stream.suspend(() => {
      if (this.isTaken) return Stream.fromEffect(this.filler.fail("was already read"))
      this.isTaken = true
      return Stream.ensuring(
        Stream.fromPull(Effect.succeed(Effect.map(this.filler.take, (chunk) => [chunk] as const))),
        Effect.sync(() => this.filler.stop())
      )
    })
  }
}

export const readingAhead: HandOver = (body) =>
  Effect.withFiber((caller) => {
    body.keepDeadline()
    const reader = new Reader(new Filler(body, caller))
    return Effect.succeed(new Streamed(body.head, reader, body.exchange.options.maxBodySize))
  })
