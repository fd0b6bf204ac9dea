import * as Effect from "effect/Effect"
import type { HttpClientError } from "effect/http/HttpClientError"
import * as Latch from "effect/Latch"
import type * as Pull from "effect/Pull"

/** What follows a body's last chunk. */
export type End = Pull.Pull<never, HttpClientError>

/** However small it is, a chunk takes memory. */
const sizeOf = (chunk: Uint8Array): number => Math.max(1024, chunk.length)

/** The chunks of a body that have come, and that nobody has taken yet. */
export class Backlog {
  /** How many bytes may be read that nobody has asked for. */
  ahead = 0
  private size = 0
  private readonly chunks: Array<Uint8Array> = []
  private readonly hasNews = Latch.makeUnsafe(true)
  private end: End | undefined = undefined
  private readonly onWanted: () => void

  constructor(onWanted: () => void) {
    this.onWanted = onWanted
  }

  get hasRoom(): boolean {
    return this.size < this.ahead
  }

  get isAwaited(): boolean {
    return !this.hasNews.isOpen()
  }

  readonly take: Pull.Pull<Uint8Array, HttpClientError> = Effect.suspend(() => {
    const chunk = this.chunks.shift()
    if (chunk !== undefined) {
      this.size -= sizeOf(chunk)
      if (this.hasRoom) this.onWanted()
      return Effect.succeed(chunk)
    }
    if (this.end !== undefined) return this.end
    this.hasNews.closeUnsafe()
    this.onWanted()
    return Effect.andThen(this.hasNews.await, this.take)
  })

  add(chunks: ReadonlyArray<Uint8Array>): void {
    this.chunks.push(...chunks)
    for (const chunk of chunks) this.size += sizeOf(chunk)
    this.hasNews.openUnsafe()
  }

  endWith(end: End): undefined {
    this.end = end
    this.hasNews.openUnsafe()
  }
}
