import type { Duplex } from "node:stream"
import * as zlib from "node:zlib"
import * as NodeStream from "@effect/platform-node/NodeStream"
import * as Effect from "effect/Effect"
import * as Headers from "effect/http/Headers"
import type { HttpClientError } from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Predicate from "effect/Predicate"
import * as Pull from "effect/Pull"
import * as Stream from "effect/Stream"
import { bodyError } from "../../../http/internal/client/clientErrors.ts"

/** `deflate` would add nothing to gzip. */
export const ACCEPTED_ENCODINGS = "gzip, br"

/** Each piece costs a trip to Node's thread pool, so they are as large as a socket's. */
const OPTIONS = { chunkSize: 64 * 1024 }

/** Is given the body's first byte. */
type Decoder = (first: number) => Duplex

/** The low bits of the first byte, where a `deflate` body has the zlib frame that it should have. */
const ZLIB_METHOD = 0x08

/** Servers also send encodings that nobody asked for. Node 20 has no Zstandard. */
const DECODERS: ReadonlyMap<string, Decoder | undefined> = new Map<string, Decoder | undefined>([
  ["gzip", () => zlib.createGunzip(OPTIONS)],
  ["x-gzip", () => zlib.createGunzip(OPTIONS)],
  ["br", () => zlib.createBrotliDecompress(OPTIONS)],
  ["deflate", (first) => ((first & 0x0f) === ZLIB_METHOD ? zlib.createInflate : zlib.createInflateRaw)(OPTIONS)],
  ["zstd", "createZstdDecompress" in zlib ? () => zlib.createZstdDecompress(OPTIONS) : undefined]
])

/** Each decoder takes memory, and a header could name thousands. */
const MOST_ENCODINGS = 5

/** A caller who names encodings gets the bytes as they come. A range of compressed bytes cannot be undone. */
export const mayAskForCompression = ({ headers, method }: HttpClientRequest): boolean =>
  method !== "HEAD" && !("accept-encoding" in headers || "range" in headers || "upgrade" in headers)

/** In the order in which to run them. If any encoding is unknown, the body is left as it came, with its header. */
export const decodersFor = ({ headers }: HttpClientResponse): ReadonlyArray<Decoder> | undefined => {
  const names = headers["content-encoding"]?.toLowerCase().split(",")
  if (names === undefined || names.length > MOST_ENCODINGS) return undefined
  const decoders = names.map((name) => DECODERS.get(name.trim())).reverse()
  return decoders.every(Predicate.isNotUndefined) ? decoders : undefined
}

/** Without the two that describe the compressed bytes, so that a proxy can pass the response on. */
export const decodedHeaders = ({ headers }: HttpClientResponse): Headers.Headers =>
  Headers.removeMany(headers, ["content-encoding", "content-length"])

/** Expands only as fast as it is read, so a small body that would expand to gigabytes never does. */
export const decompress = (
  response: HttpClientResponse,
  body: HttpClientResponse["stream"],
  decoder: Decoder
): HttpClientResponse["stream"] =>
  Stream.unwrap(
    Effect.flatMap(Stream.toPull(body), (pull) =>
      Pull.matchEffect(pull, {
        onSuccess: (first) => {
          const all = Stream.concat(Stream.fromArray(first), Stream.fromPull(Effect.succeed(pull)))
          const onError = (cause: unknown): HttpClientError => bodyError(response, cause)
          const evaluate = (): Duplex => decoder(first[0][0]!)
          return Effect.succeed(NodeStream.pipeThroughDuplex<Uint8Array, HttpClientError>({ evaluate, onError })(all))
        },
        // A 204 or a 304 can name an encoding and have no body, which zlib would call cut short.
        onDone: () => Effect.succeed(Stream.empty),
        onFailure: Effect.failCause
      })
    )
  )
