import * as HttpBody from "effect/http/HttpBody"
import * as Headers from "effect/http/Headers"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as Stream from "effect/Stream"

type Request = HttpClientRequest.HttpClientRequest
type Content = HttpBody.Uint8Array | HttpBody.Stream | HttpBody.FormData

/** Node reports a write only when all of it has gone, so a large one would look stalled while it was moving. */
const LARGEST_WRITE = 128 * 1024

/** The request with its body in a form that Node sends as `fetch` would. */
export const sendable = (request: Request): Request => {
  const { hash, method, url, urlParams } = request
  const isPlain = request.body._tag === "Uint8Array" && request.body.contentLength <= LARGEST_WRITE
  if (request.body._tag === "Empty" || isPlain) return request
  const body = inSlices(request.body._tag === "Raw" ? fromRaw(request.body) : request.body)
  const given = request.headers
  const length = "transfer-encoding" in given ? undefined : (given["content-length"] ?? body.contentLength)
  const added = {
    // Node frames the body of a DELETE or an OPTIONS only if it is told how, and would send it as the next request.
    ...(length === undefined ? { "transfer-encoding": "chunked" } : { "content-length": String(length) }),
    ...(request.body._tag === "Raw" && body.contentType ? { "content-type": body.contentType } : {})
  }
  return HttpClientRequest.makeWith(method, url, urlParams, hash, Headers.merge(Headers.fromInput(added), given), body)
}

/** Node takes only text and bytes, of all that `fetch` does. */
const fromRaw = ({ body }: HttpBody.Raw): Content => {
  if (body instanceof FormData) return HttpBody.formData(body)
  const web = new Response(body as BodyInit)
  if (web.body === null) return HttpBody.uint8Array(new Uint8Array(0), "")
  const stream = Stream.fromReadableStream({ evaluate: () => web.body!, onError: (error) => error })
  return HttpBody.stream(stream, web.headers.get("content-type") ?? "", lengthOf(body))
}

const lengthOf = (body: unknown): number | undefined => {
  if (body instanceof Blob) return body.size
  if (typeof body === "string" || body instanceof URLSearchParams) return Buffer.byteLength(String(body))
  return ArrayBuffer.isView(body) || body instanceof ArrayBuffer ? body.byteLength : undefined
}

const inSlices = (body: Content): Content => {
  if (body._tag === "FormData") return body
  const stream = Stream.flatMap(body._tag === "Stream" ? body.stream : Stream.succeed(body.body), slicesOf)
  return HttpBody.stream(stream, body.contentType, body.contentLength)
}

const slicesOf = (bytes: Uint8Array): Stream.Stream<Uint8Array> =>
  Stream.fromArray(
    Array.from({ length: Math.ceil(bytes.length / LARGEST_WRITE) }, (_, index) =>
      bytes.subarray(index * LARGEST_WRITE, (index + 1) * LARGEST_WRITE)
    )
  )
