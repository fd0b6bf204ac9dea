/** How each kind of body that `fetch` takes is kept until it is sent, perhaps more than once. */

type Body = NonNullable<RequestInit["body"]>

/** A stand-in, for a `Request` that is never sent. */
export const ANY_URL = "http://localhost/"

export const isStream = (body: Body): boolean =>
  typeof body === "object" && (body instanceof ReadableStream || Symbol.asyncIterator in body)

/** What the body holds now, since its owner is free to change it as soon as `fetch` has been called. */
export const copyOf = (body: Body): unknown => {
  if (typeof body === "string") return body
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice()
  // Not `instanceof`, which would miss those of another realm or another copy of undici.
  switch (Reflect.get(Object(body), Symbol.toStringTag)) {
    case "ArrayBuffer":
      return new Uint8Array(body as ArrayBuffer).slice()
    case "URLSearchParams":
      return new URLSearchParams(body as URLSearchParams)
    case "FormData": {
      const form = new FormData()
      for (const [name, value] of body as FormData) form.append(name, value)
      return form
    }
    case "Blob":
    case "File":
      return body
    default:
      // oxlint-disable-next-line typescript/no-base-to-string -- this is what `fetch` sends
      return String(body)
  }
}

/** The same stream, with word of its failure. It is not locked until it is read. */
export const watched = (stream: ReadableStream<Uint8Array>, onFailure: () => void): ReadableStream<Uint8Array> => {
  let reader: ReadableStreamDefaultReader<Uint8Array> | undefined
  return new ReadableStream<Uint8Array>(
    {
      pull: async (controller) => {
        const { done, value } = await (reader ??= stream.getReader()).read().catch((error: unknown) => {
          onFailure()
          throw error
        })
        if (done) controller.close()
        else controller.enqueue(value)
      },
      cancel: (reason) => (reader ?? stream).cancel(reason)
    },
    { highWaterMark: 0 }
  )
}

let canTellStreams: boolean | undefined

/**
 * A `Request` shows every body as a stream. Sent as one, it could not be repeated or redirected, and would lose its
 * `Content-Length`. So it is read first, unless it was made from a stream, which may never end.
 */
export const bytesOf = (request: Request): Promise<ArrayBuffer> | undefined => {
  // Some platforms have no `body`, and no streamed requests either.
  if (request.body === undefined) return request.arrayBuffer()
  canTellStreams ??= refusesStreams()
  return canTellStreams ? copyUnlessStream(request)?.arrayBuffer() : undefined
}

/** The Fetch standard refuses `no-cors` to a body that was made from a stream, and leaves that body unread. */
const copyUnlessStream = (request: Request): Request | undefined => {
  try {
    return new Request(request, { method: "POST", mode: "no-cors", cache: "no-store" } as RequestInit)
  } catch {
    return undefined
  }
}

/** Not every platform keeps that rule. */
const refusesStreams = (): boolean =>
  copyUnlessStream(
    new Request(ANY_URL, { method: "POST", body: new ReadableStream(), duplex: "half" } as RequestInit)
  ) === undefined
