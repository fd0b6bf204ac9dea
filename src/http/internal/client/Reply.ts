import * as Effect from "effect/Effect"
import type { HttpClientError } from "effect/http/HttpClientError"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as HttpIncomingMessage from "effect/http/HttpIncomingMessage"
import * as Inspectable from "effect/Inspectable"
import { pipeArguments } from "effect/Pipeable"
import * as Stream from "effect/Stream"
import { collect } from "./body.ts"
import { bodyError } from "./clientErrors.ts"

type Response = HttpClientResponse.HttpClientResponse

const decoder = new TextDecoder()

export const textOf = (bytes: Uint8Array | ArrayBuffer): string => decoder.decode(bytes)

/** A response's head with a body from elsewhere. `HttpClientResponse.fromWeb` would copy it and lose the URL. */
export abstract class Reply extends Inspectable.Class implements Response {
  readonly [HttpClientResponse.TypeId] = HttpClientResponse.TypeId
  readonly [HttpIncomingMessage.TypeId] = HttpIncomingMessage.TypeId
  readonly head: Response

  constructor(head: Response) {
    super()
    this.head = head
  }

  abstract get arrayBuffer(): Response["arrayBuffer"]
  abstract get stream(): Response["stream"]

  get request(): Response["request"] {
    return this.head.request
  }

  get url(): string {
    return this.head.url
  }

  get status(): number {
    return this.head.status
  }

  get headers(): Response["headers"] {
    return this.head.headers
  }

  get cookies(): Response["cookies"] {
    return this.head.cookies
  }

  get remoteAddress(): Response["remoteAddress"] {
    return this.head.remoteAddress
  }

  get upgrade(): Response["upgrade"] {
    return this.head.upgrade
  }

  get text(): Response["text"] {
    return Effect.map(this.arrayBuffer, textOf)
  }

  get json(): Response["json"] {
    return Effect.flatMap(this.text, (text) =>
      Effect.try({ try: () => (text === "" ? null : JSON.parse(text)), catch: (cause) => bodyError(this, cause) })
    )
  }

  get urlParamsBody(): Response["urlParamsBody"] {
    return this.decoded((web) => web.urlParamsBody)
  }

  get formData(): Response["formData"] {
    return this.decoded((web) => web.formData)
  }

  toJSON(): unknown {
    return this.head.toJSON()
  }

  pipe(): unknown {
    return pipeArguments(this, arguments)
  }

  private decoded<A>(read: (web: Response) => Effect.Effect<A, HttpClientError>): Effect.Effect<A, HttpClientError> {
    const headers = { "content-type": this.headers["content-type"] ?? "" }
    return Effect.flatMap(this.arrayBuffer, (bytes) =>
      Effect.mapError(
        read(HttpClientResponse.fromWeb(this.request, new globalThis.Response(bytes, { headers }))),
        ({ cause }) => bodyError(this, cause)
      )
    )
  }
}

/** A response that has been read to its end. */
export class Whole extends Reply {
  readonly bytes: ArrayBuffer

  constructor(head: Response, bytes: ArrayBuffer) {
    super(head)
    this.bytes = bytes
  }

  get arrayBuffer(): Response["arrayBuffer"] {
    return Effect.succeed(this.bytes)
  }

  get stream(): Response["stream"] {
    return this.bytes.byteLength > 0 ? Stream.succeed(new Uint8Array(this.bytes)) : Stream.empty
  }
}

/** A response whose body is still coming. At most `maxBodySize` of it is held in memory. */
export class Streamed<Source extends Pick<Response, "stream"> = Pick<Response, "stream">> extends Reply {
  readonly source: Source
  private readonly maxBodySize: number
  private whole: Response["arrayBuffer"] | undefined = undefined

  constructor(head: Response, source: Source, maxBodySize: number) {
    super(head)
    this.source = source
    this.maxBodySize = maxBodySize
  }

  get arrayBuffer(): Response["arrayBuffer"] {
    return (this.whole ??= Effect.runSync(Effect.cached(collect(this.head, this.stream, this.maxBodySize))))
  }

  get stream(): Response["stream"] {
    return this.source.stream
  }
}
