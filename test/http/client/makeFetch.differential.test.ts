// The same generated requests through `fetch` and through `makeFetch`. Neither the server nor the caller may see a difference.
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { FetchHttpClient } from "effect/http"
import { Readable } from "node:stream"
import { ResilientClient } from "../../../src/http/index.ts"
import { Policy } from "../../../src/index.ts"
import { chooser, digest, generatingServer, responseFor, withoutBoundary } from "../generated.ts"
import { PATIENCE } from "../upstream.ts"

const CASES = Number(process.env.CASES ?? 150)

const bytes = (text: string) => new TextEncoder().encode(text)

/** Each gives a body, and a way to change it once `fetch` has been called. */
const BODIES: Record<string, () => [unknown, (() => unknown)?]> = {
  empty: () => [""],
  text: () => ["é☃\ud800"],
  number: () => [42],
  object: () => [{ toString: () => "as text" }],
  blob: () => [new Blob(["blob"], { type: "image/png" })],
  large: () => ["x".repeat(200_000)],
  stream: () => [new Blob(["stream"]).stream()],
  nodeStream: () => [Readable.from([Buffer.from("no"), Buffer.from("de")])],
  iterable: () => [
    (async function* () {
      yield bytes("iterable")
    })()
  ],
  locked: () => {
    const stream = new Blob(["locked"]).stream()
    stream.getReader()
    return [stream]
  },
  buffer: () => {
    const buffer = Buffer.from("buffer")
    return [buffer, () => buffer.fill(0)]
  },
  arrayBuffer: () => {
    const all = bytes("array buffer")
    return [all.buffer, () => all.fill(0)]
  },
  view: () => {
    const all = bytes("a view of some")
    return [new DataView(all.buffer, 2, 4), () => all.fill(0)]
  },
  params: () => {
    const params = new URLSearchParams({ a: "é &" })
    return [params, () => params.set("a", "changed")]
  },
  form: () => {
    const form = new FormData()
    form.append("a", "1\n2")
    form.append("a", new File(["file"], 'na"me.txt', { type: "text/csv" }))
    return [form, () => form.set("a", "changed")]
  }
}

const argumentsFor = (seed: number, base: string) => {
  const { pick, seldom } = chooser(-seed)
  const method = seldom(
    pick([undefined, "GET", "POST", "PUT", "DELETE", "PATCH"]),
    ["post", "HEAD", "OPTIONS", "PROPFIND", "TRACE", "a b"],
    0.15
  )
  const kind = seldom(undefined, Object.keys(BODIES), /^(GET|HEAD|undefined)$/.test(String(method)) ? 0.05 : 0.85)
  // Node reads a form again when it follows a redirect, and Node 20 loses bytes there.
  const isRedirected = responseFor(seed).redirects.length > 0
  const [body, changeBody] =
    kind === undefined ? [] : BODIES[isRedirected && /buffer|view/i.test(kind) ? "blob" : kind]!()
  const pairs = seldom(
    [],
    [
      [
        ["X-Tenant", "acme"],
        ["Accept", "text/*"]
      ],
      [
        ["Z-Last", " padded "],
        ["a-first", "1"],
        ["A-First", "2"]
      ],
      [["Content-Type", "text/csv"]],
      [
        ["Cookie", "a=1"],
        ["Authorization", "Bearer x"],
        ["Host", "elsewhere.test"]
      ],
      [["Range", "bytes=0-3"]],
      [
        ["Accept-Encoding", "identity"],
        ["X-Name", "Zoë"]
      ],
      [["Connection", "close"]],
      [
        pick([
          ["X-Bad", "a\nb"],
          ["X-Bad", "☃"],
          ["a b", "c"],
          ["Expect", "100-continue"],
          ["Keep-Alive", "timeout=5"],
          ["Transfer-Encoding", "chunked"]
        ])
      ]
    ],
    0.6
  ) as Array<[string, string]>
  const headers = pick([() => pairs, () => Object.fromEntries(pairs), () => new Headers(pairs)])()
  const settings = seldom({}, [
    { redirect: "manual" },
    { redirect: "error" },
    { redirect: "sometimes" },
    { cache: "no-store" },
    { cache: "reload" },
    { credentials: "omit" },
    { keepalive: true },
    { mode: "no-cors" },
    { referrer: "http://a.test/page", referrerPolicy: "unsafe-url" },
    { integrity: "sha256-AAAA" },
    // Node has an unhandled rejection of its own for a form that is aborted.
    { signal: kind === "form" ? null : AbortSignal.abort("early") },
    { signal: new AbortController().signal },
    { signal: null },
    { signal: "no" }
  ])
  const good = `${base}/${seed}${seldom("", ["/é ?q=a b&r=%2F", "/a/../b#part", "?", "/%zz"])}`
  const url = seldom(
    good,
    ["/relative", "http://", good.replace("//", "//me:secret@"), "data:text/plain,hello", "nothing:here"],
    0.05
  )
  const init = { method, body, headers, duplex: "half", ...settings } as RequestInit
  const shape = pick<() => Parameters<typeof fetch>>([
    () => [url, init],
    () => [url, init],
    () => [new URL(url), init],
    () => [url, Object.create(init)],
    () => [new Request(url, init)],
    () => [new Request(url, init), { headers: { "X-Instead": "1" } }],
    () => [new Request(url, { method: "POST", body: "replaced" }), init],
    () => [url, new Request(`${base}/0`, init)]
  ])
  const change = () => {
    if (kind !== "form" || !isRedirected) changeBody?.()
    if (headers instanceof Headers) headers.set("x-late", "1")
    else if (Array.isArray(headers)) headers.push(["x-late", "1"])
    else headers["x-late"] = "1"
    init.method = "OPTIONS"
  }
  return { given: shape(), change, about: { method, kind, pairs, settings, url, shape: String(shape) } }
}

const READS: Record<string, (response: Response) => Promise<unknown>> = {
  text: async (response) => digest(bytes(await response.text())),
  json: (response) => response.json(),
  arrayBuffer: async (response) => digest(await response.arrayBuffer()),
  blob: async (response) => response.blob().then(({ size, type }) => [size, type]),
  formData: async (response) => [...(await response.formData())],
  twice: async (response) => [(await response.text()).length, await response.text()],
  cancel: async (response) => response.body?.cancel(),
  clone: async (response) => {
    const copy = response.clone()
    return [headOf(copy), ...(await Promise.all([copy.arrayBuffer(), response.arrayBuffer()])).map(digest)]
  },
  ownBuffer: async (response) => {
    const reader = response.body?.getReader({ mode: "byob" })
    const chunks: Array<Uint8Array> = []
    for (let read; (read = await reader?.read(new Uint8Array(50_000)))?.done === false;) chunks.push(read.value)
    return digest(Buffer.concat(chunks))
  }
}

const errorOf = (error: unknown): unknown =>
  error instanceof Error ? { name: error.name, message: error.message, code: Object(error.cause).code } : error

const attempt = (run: () => unknown) => (async () => run())().catch(errorOf)

const headOf = (response: Response) => {
  const { body, bodyUsed, headers, ok, redirected, status, statusText, type, url } = response
  return [
    response instanceof Response,
    body === null,
    bodyUsed,
    [...headers],
    headers.getSetCookie(),
    ok,
    redirected,
    status,
    statusText,
    type,
    url
  ]
}

const observe = async (
  send: typeof fetch,
  seed: number,
  { received, url }: Effect.Success<typeof generatingServer>
) => {
  const read = chooser(seed + 0.5e6).pick(Object.keys(READS))
  let about: unknown
  const seen = await attempt(async () => {
    const generated = argumentsFor(seed, url)
    about = generated.about
    const sending = send(...generated.given)
    generated.change()
    const response = await sending
    const frozen = await attempt(() => response.headers.set("a", "b"))
    return [headOf(response), frozen, await attempt(() => READS[read]!(response)), response.bodyUsed]
  })
  const requests = received.splice(0).map(({ body, ...head }) => ({
    ...head,
    rawHeaders: head.rawHeaders.map(withoutBoundary),
    body: digest(bytes(withoutBoundary(body.toString("latin1"))))
  }))
  return {
    result: { seen, requests },
    about: JSON.stringify({ seed, read, about, ...responseFor(seed), text: undefined })
  }
}

/** Anything around the platform's `fetch` makes `makeFetch` read every body itself. This one sends late, as a retry does. */
const wrapped: typeof fetch = (...given) => Promise.resolve().then(() => fetch(...given))

it.live.each([
  { from: 1000, streaming: true, platform: fetch, timeout: PATIENCE },
  { from: 11_000, streaming: true, platform: fetch, timeout: undefined },
  { from: 21_000, streaming: true, platform: wrapped, timeout: PATIENCE },
  { from: 31_000, streaming: false, platform: fetch, timeout: PATIENCE }
])(
  "is `fetch` (seeds from $from, streaming: $streaming, timeout: $timeout)",
  ({ from, platform, streaming, timeout }) =>
    Effect.gen(function* () {
      const server = yield* generatingServer
      // The rate limit never runs out, but makes the policy read each response's headers.
      const policy = yield* Policy.make("api", { timeout, rateLimit: { limit: 1e6 }, bulkhead: { maxConcurrent: 50 } })
      const ours = yield* Effect.provideService(
        ResilientClient.makeFetch(policy, { streaming }),
        FetchHttpClient.Fetch,
        platform
      )
      let answered = 0
      for (let seed = from; seed < from + CASES; seed++) {
        const expected = yield* Effect.promise(() => observe(fetch, seed, server))
        const got = yield* Effect.promise(() => observe(ours, seed, server))
        expect.soft(got.result, got.about).toEqual(expected.result)
        if (Array.isArray(got.result.seen)) answered++
      }
      expect(answered).toBeGreaterThan(CASES / 2)
    })
)
