/** What a request is expected to cost, and what its response says that it did. */
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { HttpBody } from "effect/http/HttpBody"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Pull from "effect/Pull"
import type { RequestConfig } from "./clientOptions.ts"

export type ActualCost = NonNullable<RequestConfig["actualCost"]>
type Parts<A> = Pull.Pull<readonly [A, ...Array<A>], unknown>

/** An estimate, such as a quarter of the text's length, is seldom a whole number. */
export const costOf = (request: HttpClientRequest, { cost }: RequestConfig): number | undefined =>
  typeof cost === "function" ? Math.ceil(cost(request, requestText(request.body))) : cost

const requestText = (body: HttpBody): string => {
  const content = body._tag === "Uint8Array" || body._tag === "Raw" ? body.body : undefined
  if (typeof content === "string") return content
  return content instanceof Uint8Array ? textOf(content) : ""
}

export const textOf = (bytes: Uint8Array | ArrayBuffer): string => new TextDecoder().decode(bytes)

/** An SDK stops reading at this event, and may never see the body end. */
const LAST_EVENT = /data: ?\[DONE\]\s*$/

/**
 * The actual cost of a streamed body is known only at its end, and a policy reads costs from a stream's elements. So the
 * bill keeps the body's text, and goes through the policy as one more element.
 */
export class Bill {
  private readonly actualCost: ActualCost
  private readonly head: HttpClientResponse
  private readonly decoder = new TextDecoder()
  private text = ""
  /** The end of the text. Looking at all of it for each chunk would join its pieces each time. */
  private tail = ""
  /** In bytes. Below zero, the text has been dropped and the estimate stands. */
  private room: number
  private isPresented = false

  constructor(actualCost: ActualCost, head: HttpClientResponse, maxBodySize: number) {
    this.actualCost = actualCost
    this.head = head
    this.room = maxBodySize
  }

  /** The body's chunks, with the bill after the last. */
  after(body: Parts<Uint8Array>): Parts<unknown> {
    return Pull.matchEffect(body, {
      onSuccess: (chunks): Parts<unknown> => {
        this.keep(chunks)
        return Effect.succeed(LAST_EVENT.test(this.tail) && this.present() ? [...chunks, this] : chunks)
      },
      onDone: (): Parts<unknown> => (this.present() ? Effect.succeed([this]) : Cause.done()),
      onFailure: Effect.failCause
    })
  }

  /** The same parts for the caller. */
  hidden(parts: Parts<unknown>): Parts<unknown> {
    return Effect.flatMap(parts, (some) => {
      const chunks = some.filter((part) => part !== this)
      return Arr.isArrayNonEmpty(chunks) ? Effect.succeed(chunks) : Cause.done()
    })
  }

  total(): number | undefined {
    return this.room < 0 ? undefined : this.actualCost(this.head, this.text + this.decoder.decode())
  }

  /** True only the first time. */
  private present(): boolean {
    return !this.isPresented && (this.isPresented = true)
  }

  private keep(chunks: ReadonlyArray<Uint8Array>): void {
    for (const chunk of chunks) {
      this.room -= chunk.length
      const more = this.room < 0 ? "" : this.decoder.decode(chunk, { stream: true })
      this.text = this.room < 0 ? "" : this.text + more
      this.tail = (this.tail + more).slice(-32)
    }
  }
}
