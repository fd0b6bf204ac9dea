/** Tells a body's content from the padding that a server sends to keep a connection open while it has nothing to say. */
import type { ServerSentEvent } from "./ErrorEvent.ts"

const SERVER_SENT_EVENTS = /^text\/event-stream/i

/** Types whose bodies are a series of messages with no set end. */
const SERIES = /event-?stream|ndjson|jsonl|json-seq|stream\+json|grpc|connect\+|x-mixed-replace|stream=watch/i

export const isServerSentEvents = (contentType: string | null | undefined): boolean =>
  SERVER_SENT_EVENTS.test(contentType ?? "")

export const isSeries = (contentType: string | undefined): boolean => SERIES.test(contentType ?? "")

export const progressOf = (contentType: string | undefined): Progress =>
  isServerSentEvents(contentType) ? new EventProgress() : new Progress()

const WHITE_SPACE: ReadonlySet<number> = new Set([0x09, 0x0a, 0x0d, 0x20])

/** Is shown each chunk of one body, in order. White space is padding. */
export class Progress {
  hasStarted = false
  /** The data of a stream's first event, once all of it has come. */
  firstEvent: string | undefined = undefined
  /** The latest event that has come, apart from the `[DONE]` that may follow even an error. */
  lastEvent: ServerSentEvent | undefined = undefined

  /** Whether the chunk has any content. */
  advancesWith(chunk: Uint8Array): boolean {
    const advances = chunk.some((byte) => !WHITE_SPACE.has(byte))
    this.hasStarted ||= advances
    return advances
  }

  /** The body has all come. */
  end(): void {}
}

/** No more than this of a line or an event is kept. */
const LONGEST_TEXT = 16 * 1024
/** A CR at the end of a chunk may be half of a CRLF. */
const LINE_END = /\r\n|\n|\r(?!$)/
const FIELDS = [":", "data:", "event:", "id:", "retry:"]
const PING = /^(ping|keep-?alive|heartbeat)$/i
const BLANK_LINE = new Uint8Array([0x0a, 0x0a])

/** Comments, pings and events with no data are padding. */
class EventProgress extends Progress {
  private readonly decoder = new TextDecoder()
  private unfinished = ""
  private name = ""
  private data = ""
  private isPing = false

  override advancesWith(chunk: Uint8Array): boolean {
    const lines = (this.unfinished + this.decoder.decode(chunk, { stream: true })).split(LINE_END)
    this.unfinished = lines.pop()!.slice(0, LONGEST_TEXT)
    let advances = false
    for (const line of lines) {
      advances = this.isContent(line) || advances
      this.read(line)
    }
    return this.isContent(this.unfinished) || advances
  }

  /** OpenAI's SDK takes a last event that lacks its blank line. */
  override end(): void {
    this.advancesWith(BLANK_LINE)
  }

  private isContent(line: string): boolean {
    if (line.startsWith("data:")) return !this.isPing && line.slice("data:".length).trim() !== ""
    // Some servers send plain text under this type.
    const isText = line.trim() !== "" && !FIELDS.some((field) => line.startsWith(field) || field.startsWith(line))
    this.hasStarted ||= isText
    return isText
  }

  private read(line: string): void {
    if (line === "") this.endEvent()
    else if (line.startsWith("data:")) {
      if (this.data.length < LONGEST_TEXT) this.data += (this.data && "\n") + line.slice("data:".length)
    } else if (line.startsWith("event:")) {
      this.name = line.slice("event:".length).trim()
      this.isPing = PING.test(this.name)
    }
  }

  private endEvent(): void {
    const data = this.data.trim()
    if (!this.isPing && data !== "") {
      if (!this.hasStarted) this.firstEvent = data
      this.hasStarted = true
      // A line that was cut short counts its field's name towards the limit.
      const isWhole = this.data.length < LONGEST_TEXT - "data:".length
      if (data !== "[DONE]") this.lastEvent = { name: this.name, data, isWhole }
    }
    this.name = this.data = ""
    this.isPing = false
  }
}
