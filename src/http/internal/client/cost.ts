/** What a request is expected to cost, and what its response says that it did. */
import type { HttpBody } from "effect/http/HttpBody"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { RequestConfig } from "./clientOptions.ts"
import { textOf } from "./Reply.ts"

/** An estimate, such as a quarter of the text's length, is seldom a whole number. */
export const costOf = (request: HttpClientRequest, { cost }: RequestConfig): number | undefined =>
  typeof cost === "function" ? Math.ceil(cost(request, requestText(request.body))) : cost

const requestText = (body: HttpBody): string => {
  const content = body._tag === "Uint8Array" || body._tag === "Raw" ? body.body : undefined
  if (typeof content === "string") return content
  return content instanceof Uint8Array ? textOf(content) : ""
}

/** An SDK stops reading at this event, and may never see the body end. */
const LAST_EVENT = /data: ?\[DONE\]\s*$/

/** The actual cost of a streamed body is known only at its end, so the bill keeps the body's text. */
export class Bill {
  hasLastEvent = false
  private readonly costOf: (text: string) => number | undefined
  private readonly decoder = new TextDecoder()
  private text = ""
  /** The end of the text. Looking at all of it for each chunk would join its pieces each time. */
  private tail = ""
  /** In bytes. Below zero, the text has been dropped and the estimate stands. */
  private room: number

  constructor(maxBodySize: number, costOf: Bill["costOf"]) {
    this.costOf = costOf
    this.room = maxBodySize
  }

  add(chunk: Uint8Array): void {
    this.room -= chunk.length
    const more = this.room < 0 ? "" : this.decoder.decode(chunk, { stream: true })
    this.text = this.room < 0 ? "" : this.text + more
    this.tail = (this.tail + more).slice(-32)
    this.hasLastEvent ||= LAST_EVENT.test(this.tail)
  }

  total(): number | undefined {
    return this.room < 0 ? undefined : this.costOf(this.text + this.decoder.decode())
  }
}
