// The same generated requests through Effect's client on `fetch` and through `NodeTransport`.
import { expect, it } from "@effect/vitest"
import { Cookies, FetchHttpClient, HttpBody, HttpClient, HttpClientRequest, type HttpClientResponse } from "effect/http"
import { Effect, Exit, Stream } from "effect"
import { chooser, digest, generatingServer, responseFor, withoutBoundary } from "../../http/generated.ts"
import { transport } from "../../http/upstream.ts"

const CASES = Number(process.env.CASES ?? 300)

const bytes = (text: string) => new TextEncoder().encode(text)

const form = () => {
  const form = new FormData()
  form.append("a", "1")
  form.append("b", new File(["file"], "b.txt", { type: "text/csv" }))
  return form
}

const BODIES: Record<string, () => HttpBody.HttpBody> = {
  emptyText: () => HttpBody.text(""),
  json: () => HttpBody.jsonUnsafe({ a: "é☃" }),
  large: () => HttpBody.uint8Array(new Uint8Array(300_000)),
  form: () => HttpBody.formData(form()),
  stream: () => HttpBody.stream(Stream.make(bytes("one"), bytes("two"))),
  sizedStream: () => HttpBody.stream(Stream.make(bytes("one"), bytes("two")), "text/plain", 6),
  rawText: () => HttpBody.raw("é"),
  rawBytes: () => HttpBody.raw(bytes("bytes")),
  rawArrayBuffer: () => HttpBody.raw(bytes("buffer").buffer),
  rawBlob: () => HttpBody.raw(new Blob(["blob"], { type: "image/png" })),
  rawParams: () => HttpBody.raw(new URLSearchParams({ a: "é" })),
  rawForm: () => HttpBody.raw(form()),
  rawStream: () => HttpBody.raw(new Blob(["stream"]).stream())
}

const requestFor = (seed: number, base: string) => {
  const { pick, seldom } = chooser(-seed)
  const method = pick(["GET", "GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"] as const)
  const kind = method === "GET" || method === "HEAD" ? undefined : seldom(undefined, Object.keys(BODIES), 0.85)
  const headers = seldom(
    {},
    [{ "X-Tenant": "acme", "x-empty": "" }, { "x-name": "Zoë", cookie: "a=1" }, { "x-bad": "a\nb" }],
    0.4
  )
  const url = `${base}/${seed}${seldom("", ["/é ?q=a b&r=%2F", "/a/../b#part", "/%zz"])}`
  const request = HttpClientRequest.make(method)(url, { headers, urlParams: seldom({}, [{ more: "a&b" }]) })
  return {
    about: { method, kind, headers, url },
    request: kind ? HttpClientRequest.setBody(request, BODIES[kind]!()) : request
  }
}

type Response = HttpClientResponse.HttpClientResponse

const READS: Record<string, (response: Response) => Effect.Effect<unknown, unknown>> = {
  text: ({ text }) => Effect.map(text, (all) => digest(bytes(all))),
  json: ({ json }) => json,
  arrayBuffer: ({ arrayBuffer }) => Effect.map(arrayBuffer, digest),
  twice: ({ text }) => Effect.map(Effect.all([text, text]), (both) => both.map(({ length }) => length)),
  stream: ({ stream }) =>
    Stream.mkArrayBuffer(stream).pipe(
      // Only the client on `fetch` calls it an error to stream a response that has no body.
      Effect.catchReason("HttpClientError", "EmptyBodyError", () => Effect.succeed(new ArrayBuffer(0))),
      Effect.map(digest)
    )
}

/** What each client says of itself, and how it frames a body. */
const OWN_HEADERS =
  /^(accept|accept-encoding|accept-language|connection|sec-fetch-mode|user-agent|content-length|transfer-encoding|traceparent|b3)$/i

const observe = (client: HttpClient.HttpClient, seed: number, server: Effect.Success<typeof generatingServer>) =>
  Effect.gen(function* () {
    const { about, request } = requestFor(seed, server.url)
    const read = chooser(seed + 0.5e6).pick(Object.keys(READS))
    const failed = (exit: Exit.Exit<unknown, unknown>) =>
      Exit.isSuccess(exit) ? exit.value : Exit.hasDies(exit) ? "defect" : "error"
    const seen = yield* Effect.flatMap(client.execute(request), (response) => {
      const { cookies, status, url } = response
      // The transport drops the two that describe bytes which it has decoded. Cookies are compared apart.
      const headers = Object.entries(response.headers).filter(
        ([name]) => !/^(content-(encoding|length)|set-cookie|connection|keep-alive)$/.test(name)
      )
      const head = [status, url, Object.fromEntries(headers), Cookies.toRecord(cookies)]
      return Effect.map(Effect.exit(READS[read]!(response)), (body) => [...head, failed(body)])
    }).pipe(Effect.exit, Effect.map(failed))
    const requests = server.received.splice(0).map(({ body, method, rawHeaders, url }) => ({
      method,
      url,
      headers: rawHeaders
        .flatMap((name, index) =>
          index % 2 || OWN_HEADERS.test(name)
            ? []
            : [withoutBoundary(`${name.toLowerCase()}: ${rawHeaders[index + 1]}`)]
        )
        .sort(),
      body: digest(bytes(withoutBoundary(body.toString("latin1"))))
    }))
    return {
      result: { seen, requests },
      about: JSON.stringify({ seed, read, about, ...responseFor(seed), text: undefined })
    }
  })

it.live("sends and receives what `fetch` does", () =>
  Effect.gen(function* () {
    const server = yield* generatingServer
    const [theirs, ours] = [yield* HttpClient.HttpClient, yield* transport()]
    let answered = 0
    for (let seed = 1; seed <= CASES; seed++) {
      const expected = yield* observe(theirs, seed, server)
      const got = yield* observe(ours, seed, server)
      expect.soft(got.result, got.about).toEqual(expected.result)
      if (Array.isArray(got.result.seen)) answered++
    }
    expect(answered).toBeGreaterThan(CASES / 2)
  }).pipe(
    Effect.provide(FetchHttpClient.layer),
    Effect.provideService(FetchHttpClient.RequestInit, { redirect: "manual" })
  )
)
