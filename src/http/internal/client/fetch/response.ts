/** A `Response` like the platform's, for when the policy has had to read the body of the platform's own. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { isHttpClientError } from "effect/http/HttpClientError"
import * as Pull from "effect/Pull"

/** Where a body's chunks come from. */
export interface Source {
  readonly take: Pull.Pull<Uint8Array, unknown>
  stop?(): void
}

/** Any of them stops the body. */
export type Signals = ReadonlyArray<AbortSignal>

export const withBody = (original: Response, body: ReadableStream | null, headers = original.headers): Response => {
  // The constructor refuses a status above 599, which `fetch` passes on.
  const response = new Response(body, { headers, status: Math.min(original.status, 599) })
  return passingFor(response, original, headers)
}

const passingFor = (response: Response, original: Response, headers: Headers): Response =>
  Object.defineProperties(response, {
    clone: { value: () => passingFor(Response.prototype.clone.call(response), original, headers) },
    headers: { value: headers },
    redirected: { value: original.redirected },
    status: { value: original.status },
    statusText: { value: original.statusText },
    type: { value: original.type },
    url: { value: original.url }
  })

/**
 * A byte stream, as the platform's is. It asks `source` for a chunk only when somebody reads. It takes the buffers of
 * chunks away, so it is given copies unless it `ownsChunks`.
 */
export const readableOf = (source: Source, ownsChunks: boolean, signals: Signals): ReadableStream => {
  let isCancelled = false
  const pull = async (controller: ReadableByteStreamController): Promise<void> => {
    const exit = await Effect.runPromiseExit(source.take)
    if (isCancelled) return
    const stopped = signals.find(({ aborted }) => aborted)
    if (stopped !== undefined) controller.error(stopped.reason)
    else if (Exit.isSuccess(exit)) {
      // A byte stream refuses an empty chunk.
      if (exit.value.length === 0) return pull(controller)
      const isWholeBuffer = exit.value.length === exit.value.buffer.byteLength
      controller.enqueue(
        ownsChunks && isWholeBuffer ? (exit.value as Uint8Array<ArrayBuffer>) : new Uint8Array(exit.value)
      )
    } else if (!Pull.isDoneCause(exit.cause)) controller.error(reasonOf(exit.cause))
    else {
      controller.close()
      controller.byobRequest?.respond(0)
    }
  }
  const cancel = (): void => {
    isCancelled = true
    source.stop?.()
  }
  return new ReadableStream({ type: "bytes", pull, cancel })
}

/** What the platform's `fetch` threw, or the policy's error. */
export const reasonOf = (cause: Cause.Cause<unknown>): unknown => {
  const error = Cause.squash(cause)
  if (!isHttpClientError(error)) return error
  const { message, reason } = error
  return reason._tag === "InvalidUrlError" ? new TypeError(message) : (reason.cause ?? error)
}
