// Seeded requests and responses, after the Fetch standard and RFC 9110 and 9112, for tests that compare two clients.
import { Effect } from "effect"
import { createHash } from "node:crypto"
import * as http from "node:http"
import { buffer } from "node:stream/consumers"
import * as zlib from "node:zlib"
import { seeded } from "../support.ts"
import { listening, PATIENCE } from "./upstream.ts"

export const chooser = (seed: number) => {
  const random = seeded(seed)
  const pick = <A>(choices: ReadonlyArray<A>): A => choices[Math.floor(random() * choices.length)]!
  /** Usually `usual`. */
  const seldom = <A, B>(usual: A, choices: ReadonlyArray<B>, chance = 0.25): A | B =>
    random() < chance ? pick(choices) : usual
  return { pick, seldom }
}

export const digest = (bytes: Uint8Array | ArrayBuffer) =>
  `${bytes.byteLength}:${createHash("md5").update(new Uint8Array(bytes)).digest("hex")}`

const ENCODERS: Record<string, (bytes: Buffer) => Buffer> = {
  gzip: zlib.gzipSync,
  "x-gzip": zlib.gzipSync,
  deflate: zlib.deflateSync,
  "deflate ": zlib.deflateRawSync,
  br: (bytes) => zlib.brotliCompressSync(bytes, { params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 1 } })
}

const BODIES = [
  ["application/json", '{"a":"é☃"}'],
  ["application/json", '\n\n  {"padded":true}\n'],
  ["application/json", "{not json"],
  ["application/json", '\uFEFF{"bom":1}'],
  ["text/plain; charset=utf-8", ""],
  ["text/plain", " \n "],
  ["application/x-www-form-urlencoded", "a=1&b=%C3%A9"],
  ["text/event-stream", ': hello\r\n\r\nevent: ping\ndata: {}\n\ndata: {"n":1}\n\ndata: [DONE]\n\n'],
  ["text/event-stream", ": nothing\n\n"],
  ["text/event-stream", 'data: {"type":"error","error":{"type":"overloaded_error"}}\n\ndata: more\n\n'],
  ["application/x-ndjson", '{"n":1}\n{"n":2}\n'],
  ["application/octet-stream", "0123456789abcdef".repeat(6000)],
  [undefined, "0123456789abcdef".repeat(25_000)]
] as const

export const responseFor = (seed: number) => {
  const { pick, seldom } = chooser(seed)
  const [type, text] = pick(BODIES)
  return {
    redirects: seldom([], [[301], [302], [303], [307], [308], [307, 302]], 0.15),
    earlyHints: seldom(false, [true], 0.1),
    status: seldom(200, [201, 204, 205, 206, 299, 300, 304, 400, 404, 418, 429, 500, 503, 599, 799], 0.4),
    statusText: seldom(undefined, ["", "Fine thanks", "Très bien"]),
    headers: [
      ...(type === undefined ? [] : ["Content-Type", type]),
      ...seldom(
        [],
        [
          ["Set-Cookie", "a=1; Path=/", "Set-Cookie", "b=2"],
          ["X-Twice", "1", "x-twice", "2"],
          ["X-Empty", ""],
          ["X-Name", "Zoë"]
        ],
        0.5
      )
    ],
    text,
    encodings: seldom(
      [],
      [
        ["gzip"],
        ["x-gzip"],
        ["br"],
        ["deflate"],
        ["deflate "],
        ["gzip", "br"],
        ["br", "gzip", "gzip"],
        ["identity"],
        ["unknown"],
        ["unknown", "gzip"]
      ]
    ) as Array<string>,
    framing: pick(["length", "length", "chunked", "trailers", "close"]),
    delivery: seldom("at once", ["head first", "in two", "cut short"], 0.4)
  }
}

export interface Received {
  readonly method: string
  readonly url: string
  readonly rawHeaders: ReadonlyArray<string>
  readonly body: Buffer
}

const pause = () => new Promise((resolve) => setTimeout(resolve, 2))

/** Answers `/SEED` with `responseFor(SEED)`, and keeps the requests that have all arrived. */
export const generatingServer = Effect.gen(function* () {
  const received: Array<Received> = []
  const answer = async (request: http.IncomingMessage, response: http.ServerResponse) => {
    const { method, rawHeaders, url } = request
    received.push({ method: method!, url: url!, rawHeaders, body: await buffer(request) })
    const [, seed, hop = 0] = /^\/(\d+)(?:\/hop(\d))?/.exec(url!)!
    const script = responseFor(Number(seed))
    const redirect = script.redirects[Number(hop)]
    response.sendDate = false
    if (redirect) return void response.writeHead(redirect, { location: `/${seed}/hop${Number(hop) + 1}` }).end("moved")
    if (script.earlyHints) response.writeEarlyHints({ link: "</a.css>; rel=preload" })
    const hasBody = script.status !== 205
    const body = script.encodings.reduce(
      (bytes, name) => ENCODERS[name]?.(bytes) ?? bytes,
      Buffer.from(script.text) as Buffer
    )
    const headers = [...script.headers]
    if (script.encodings.length > 0) headers.push("Content-Encoding", script.encodings.join(", "))
    if (script.framing === "length" || !hasBody) headers.push("Content-Length", String(hasBody ? body.length : 0))
    else if (script.framing === "close") Object.assign(response, { useChunkedEncodingByDefault: false })
    if (script.statusText !== undefined) response.statusMessage = script.statusText
    response.writeHead(script.status, headers)
    if (script.framing === "trailers") response.addTrailers({ "x-sum": "1" })
    if (!hasBody) return void response.end()
    if (script.delivery === "at once") return void response.end(body)
    const half = script.delivery === "head first" ? 0 : body.length >> 1
    response.flushHeaders()
    response.write(body.subarray(0, half))
    await pause()
    // Where only the end of the connection ends the body, nobody can tell that it was cut short.
    const isBodiless = method === "HEAD" || script.status === 204 || script.status === 304 || body.length === 0
    if (script.delivery === "cut short" && script.framing !== "close" && !isBodiless) request.socket.end()
    else response.end(body.subarray(half))
  }
  const server = http.createServer((request, response) => void answer(request, response).catch(() => undefined))
  server.keepAliveTimeout = PATIENCE
  return { url: `http://${(yield* listening(server)).host}`, received }
})

/** A form's boundary is random. */
export const withoutBoundary = (text: string) => text.replace(/-+formdata-undici-\d+/g, "BOUNDARY")
