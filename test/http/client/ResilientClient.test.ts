import { describe, expect, it } from "@effect/vitest"
import { Clock, Duration, Effect, Fiber, Schedule, Stream } from "effect"
import { Cookies, HttpBody, HttpClient, HttpClientRequest, HttpClientResponse } from "effect/http"
import { gzipSync } from "node:zlib"
import { ResilientClient } from "../../../src/http/index.ts"
import { Deadline, Policy, Timeout } from "../../../src/index.ts"
import { outcome, start } from "../../support.ts"
import { type Answer, chunked, closedPort, drip, eventually, hang, reply, reset, routes, stall } from "../upstream.ts"

const retry = { backoff: Schedule.spaced(0), budget: false } as const
const key = { headers: { "Idempotency-Key": "k1" } }
const MiB = 1024 * 1024

/** Time passes for the policy only when a server calls `pass`, so a loaded machine causes no timeout. */
const handClock = Effect.map(Clock.Clock, (live) => {
  let now = 0
  const sleeps: Array<number> = []
  const clock: Clock.Clock = Object.create(live, {
    monotonicTimeNanosUnsafe: { value: () => BigInt(now) * 1_000_000n },
    currentTimeMillisUnsafe: { value: () => Date.UTC(2030, 0, 1) + now },
    sleep: {
      value: (duration: Duration.Duration) =>
        Effect.suspend(() => live.sleep(Duration.millis(Math.min(3, sleeps.push(Duration.toMillis(duration))))))
    }
  })
  return { clock, sleeps, pass: (millis: number) => void (now += millis) }
})

describe.each(routes)("$name", ({ connect, isFetch, serve }) => {
  /** `late(answer)` is an answer that is not complete when the policy's timeout is up. */
  const setUp = (
    script: (late: (answer?: Answer) => Answer) => ReadonlyArray<Answer>,
    options: ResilientClient.SharedOptions = {},
    sections: Policy.Options = { retry, circuitBreaker: {}, timeout: 1000 }
  ) =>
    Effect.gen(function* () {
      const { clock, pass, sleeps } = yield* handClock
      const late =
        (answer = hang): Answer =>
        (response, request) => {
          answer(response, request)
          setTimeout(pass, answer === hang ? 0 : 30, 1000)
        }
      const server = yield* serve(...script(late))
      const policy = yield* Effect.provideService(Policy.make("api", sections), Clock.Clock, clock)
      const plain = yield* connect(2)
      const wrap = <E, R>(inner: HttpClient.HttpClient.With<E, R>) =>
        HttpClient.transformResponse(
          ResilientClient.make(policy, inner, { baseUrl: server.url, ...options }),
          Effect.provideService(Clock.Clock, clock)
        )
      return { ...server, client: wrap(plain), plain, wrap, policy, clock, pass, sleeps }
    })

  const ending = <E, R>(request: Effect.Effect<{ status: number }, E, R>) =>
    outcome(Effect.map(request, ({ status }) => status))

  const troubles = (late: () => Answer) => [reply(503), late(), reset]
  const endings = [503, "Timeout", "HttpClientError"]

  describe("what is repeated", () => {
    it.live("sends a POST or PATCH once, and three times with the same key if it has one", () =>
      Effect.gen(function* () {
        for (const method of ["post", "patch"] as const) {
          for (const [index, expected] of endings.entries()) {
            for (const options of [undefined, key]) {
              const { client, requests } = yield* setUp((late) => [troubles(late)[index]!])
              expect(yield* ending(client[method]("/", options))).toBe(expected)
              const keys = requests.map(({ headers }) => headers["idempotency-key"])
              expect(keys).toEqual(options ? ["k1", "k1", "k1"] : [undefined])
            }
          }
        }
      })
    )

    it.live("sends a GET three times for transient statuses, and once for the others, which do not count", () =>
      Effect.gen(function* () {
        const byPath: Answer = (response, request) => reply(Number(request.url!.slice(1)))(response, request)
        const { client, policy, requests } = yield* setUp(() => [byPath], {}, { retry, timeout: 1000 })
        const transient = [408, 429, 500, 502, 503, 504, 522]
        for (const status of [...transient, 400, 401, 404, 409, 501, 505]) {
          expect(yield* (yield* client.get(`/${status}`)).text).toBe(String(status))
          expect(requests.splice(0), String(status)).toHaveLength(transient.includes(status) ? 3 : 1)
        }
        expect((yield* policy.snapshot).totals.calls).toMatchObject({ failure: 7, ignored: 6, success: 0 })
      })
    )

    it.live("neither retries nor counts a request with a header that cannot be sent", () =>
      Effect.gen(function* () {
        const { client, policy } = yield* setUp(() => [reply(200)])
        for (const headers of [{ name: "a\r\nb" }, { name: "☃" }, { "a b": "c" }]) {
          expect(yield* ending(client.get("/", { headers }))).toBe("HttpClientError")
        }
        expect((yield* policy.snapshot).totals).toMatchObject({ attempts: 3, calls: { ignored: 3 } })
      })
    )

    it.live(
      "sends a GET again after a timeout, a reset or a 504, and a PUT or DELETE only if a late copy would do no harm",
      () =>
        Effect.gen(function* () {
          const cases = [
            ["get", {}, 3],
            ["put", {}, 1],
            ["del", {}, 1],
            ["put", { "if-match": "*" }, 1],
            ["put", { "if-match": '"v1"' }, 3],
            ["put", { "if-none-match": "*" }, 3],
            ["del", { "if-unmodified-since": "Tue, 01 Jan 2030 00:00:00 GMT" }, 3],
            ["del", key.headers, 3]
          ] as const
          for (const [method, headers, sent] of cases) {
            for (const [index, expected] of [504, "Timeout", "HttpClientError"].entries()) {
              const { client, requests } = yield* setUp((late) => [[reply(504), late(), reset][index]!])
              expect([yield* ending(client[method]("/", { headers })), requests.length]).toEqual([expected, sent])
            }
          }
        })
    )

    it.live("sends a PUT again after an answer, if it never left, or if told that it may", () =>
      Effect.gen(function* () {
        const { client, plain, policy, requests, wrap } = yield* setUp(() => [
          reply(503),
          reset,
          reply(503),
          reply(200),
          reset,
          reply(200)
        ])
        expect([yield* ending(client.put("/")), requests.length]).toEqual(["HttpClientError", 2])
        expect(yield* ending(wrap(HttpClient.filterStatusOk(plain)).put("/"))).toBe(200)
        expect(yield* ending(ResilientClient.withRequestOptions(client.put("/"), { idempotent: true }))).toBe(200)
        yield* Effect.flip(ResilientClient.make(policy, plain).put(yield* closedPort))
        expect((yield* policy.snapshot).totals.attempts).toBe(9)
      })
    )

    it.live("never replays a one-shot body, even when told that the request is idempotent", () =>
      Effect.gen(function* () {
        const { client, requests } = yield* setUp(() => [reply(503)])
        const source = new Blob(["once"]).stream()
        const body = HttpBody.stream(Stream.fromReadableStream({ evaluate: () => source, onError: String }))
        const put = ResilientClient.withRequestOptions(client.put("/", { body }), { idempotent: true })
        expect(yield* ending(put)).toBe(503)
        yield* client.put("/", { body: HttpBody.text("again") })
        expect(requests.map(({ body }) => String(body))).toEqual(["once", "again", "again", "again"])
      })
    )

    it.live("lets one request override its method, and takes a blank key for none", () =>
      Effect.gen(function* () {
        const { client, requests } = yield* setUp(() => [reply(503)])
        yield* client.post("/search").pipe(ResilientClient.withRequestOptions({ idempotent: true }))
        yield* client.get("/next").pipe(ResilientClient.withRequestOptions({ idempotent: false }))
        yield* client.post("/blank", { headers: { "idempotency-key": " " } })
        expect(requests.map(({ url }) => url)).toEqual(["/search", "/search", "/search", "/next", "/blank"])
      })
    )

    it.live("gives the last real response, not a refusal, when the circuit opens between attempts", () =>
      Effect.gen(function* () {
        const sections = { retry, circuitBreaker: { window: { calls: 2 } }, timeout: 1000 }
        const { client, requests } = yield* setUp(() => [reply(503)], {}, sections)
        expect(yield* ending(client.get("/"))).toBe(503)
        expect(yield* ending(client.get("/"))).toBe("CircuitOpen")
        expect(requests).toHaveLength(2)
      })
    )

    it.live("honours Retry-After as seconds or a date, and ignores a malformed one", () =>
      Effect.gen(function* () {
        const waitFor = (header: string, filters = false) =>
          Effect.gen(function* () {
            const script = [reply(503, "", { "retry-after": header }), reply(200)]
            const { plain, sleeps, wrap } = yield* setUp(() => script, {}, { retry: { backoff: Schedule.spaced(7) } })
            const { status } = yield* wrap(filters ? HttpClient.filterStatusOk(plain) : plain).get("/")
            return status === 200 ? sleeps[0] : "gave up"
          })
        const between = (least: number, most: number) => (wait: number) => wait >= least && wait <= most
        expect(yield* waitFor("2")).toSatisfy(between(2000, 2400))
        expect(yield* waitFor("1.5")).toSatisfy(between(1500, 1800))
        expect(yield* waitFor("2", true)).toSatisfy(between(2000, 2400))
        expect(yield* waitFor("Tue, 01 Jan 2030 00:00:05 GMT")).toSatisfy(between(5000, 6000))
        expect(yield* waitFor("86400")).toBe("gave up")
        for (const header of ["0", "soon", "-5", "1.5.1", "Mon, 01 Jan 2001 00:00:00 GMT"]) {
          expect(yield* waitFor(header)).toBe(7)
        }
      })
    )
  })

  describe("a payments server that loses its first response", () => {
    const payments = (lose: Answer) => {
      const charges: Array<unknown> = []
      const charge: Answer = (response, request) => {
        const key = request.headers["idempotency-key"]
        if (key === undefined || !charges.includes(key)) charges.push(key)
        return reply(201, `charge ${charges.lastIndexOf(key)}`)(response, request)
      }
      const first: Answer = (response, request) => {
        charges.push(request.headers["idempotency-key"])
        lose(response, request)
      }
      return { charges, script: [first, charge] }
    }

    for (const how of ["a reset", "silence"]) {
      const setUpPayments = (serverDeduplicates: boolean) =>
        Effect.gen(function* () {
          let server!: ReturnType<typeof payments>
          const script = (late: () => Answer) => (server = payments(how === "a reset" ? reset : late())).script
          return { ...(yield* setUp(script, { serverDeduplicates })), charges: server.charges }
        })

      it.live(`charges once for each call with keys (${how})`, () =>
        Effect.gen(function* () {
          const { charges, client, requests } = yield* setUpPayments(true)
          const pay = Effect.flatMap(client.post("/charges"), ({ text }) => text)
          expect(yield* pay).toBe("charge 0")
          expect([requests.length, charges.length]).toEqual([2, 1])
          expect(yield* pay).toBe("charge 1")
        })
      )

      it.live(`gets one request without keys (${how})`, () =>
        Effect.gen(function* () {
          const { charges, client, requests } = yield* setUpPayments(false)
          expect(yield* ending(client.post("/charges"))).toBe(how === "a reset" ? "HttpClientError" : "Timeout")
          expect([requests.length, charges.length]).toEqual([1, 1])
        })
      )
    }

    it.live("reports the attempt in doubt, not the 409 that its repeat gets", () =>
      Effect.gen(function* () {
        const timedOut = yield* setUp((late) => [late(), reply(409)])
        const error = yield* Effect.flip(timedOut.client.post("/", key))
        expect(error).toBeInstanceOf(Timeout)
        expect(error).toMatchObject({ policy: "api", phase: "attempt", limit: Duration.millis(1000) })
        const filtered = yield* setUp((late) => [late(), reply(409)])
        expect(yield* ending(filtered.wrap(HttpClient.filterStatusOk(filtered.plain)).post("/", key))).toBe("Timeout")

        const after = (...script: ReadonlyArray<Answer>) =>
          Effect.flatMap(
            setUp(() => script),
            ({ client }) => ending(client.post("/", key))
          )
        expect(yield* after(reset, reply(409))).toBe("HttpClientError")
        expect(yield* after(reply(504), reply(409))).toBe(504)
        expect(yield* after(reset, reply(409), reply(201))).toBe(201)
        expect(yield* after(reply(503), reply(409))).toBe(503)
        expect(yield* after(reply(409))).toBe(409)
      })
    )
  })

  describe("bodies", () => {
    it.live("frees a pool of two from five large 503s, however the wrapped client treats them", () =>
      Effect.gen(function* () {
        const large = Buffer.alloc(MiB)
        const wrappings = [
          (client: HttpClient.HttpClient) => client,
          HttpClient.filterStatusOk,
          HttpClient.filterOrFail(
            ({ status }) => status === 200,
            () => "dropped"
          )
        ] as Array<(client: HttpClient.HttpClient) => HttpClient.HttpClient.With<unknown>>
        for (const wrapping of wrappings) {
          const script = [reply(503, large), chunked(503, large), ...Array(3).fill(reply(503, large)), reply(200)]
          const { plain, requests, wrap } = yield* setUp(() => script, {}, { retry: { ...retry, maxAttempts: 6 } })
          expect(yield* ending(wrap(wrapping(plain)).get("/"))).toBe(200)
          expect(requests).toHaveLength(6)
        }
      })
    )

    it.live("releases a response that the wrapped client replaced or repeated, and what that client acquired", () =>
      Effect.gen(function* () {
        const { plain, requests, wrap } = yield* setUp(() => [stall, stall, reply(200)])
        const madeUp = Effect.map(({ request }: HttpClientResponse.HttpClientResponse) =>
          HttpClientResponse.fromWeb(request, new Response("cached"))
        )
        expect(yield* (yield* wrap(HttpClient.transformResponse(plain, madeUp)).get("/")).text).toBe("cached")
        yield* wrap(HttpClient.transformResponse(plain, (send) => Effect.andThen(send, send))).get("/")
        yield* eventually(() => requests[0]!.socket.destroyed && requests[1]!.socket.destroyed)
        let released = 0
        yield* wrap(HttpClient.tap(plain, () => Effect.addFinalizer(() => Effect.sync(() => released++)))).get("/")
        expect(released).toBe(1)
      })
    )

    it.live("leaves the last 503 readable in the error of a client that filters statuses", () =>
      Effect.gen(function* () {
        const { plain, requests, wrap } = yield* setUp(() => [reply(404), reply(503), reply(503), chunked(503, "last")])
        const get = Effect.flip(wrap(HttpClient.filterStatusOk(plain)).get("/"))
        const bodyOf = Effect.flatMap(get, (error) =>
          error._tag === "HttpClientError" ? error.response!.text : Effect.die(error)
        )
        expect([yield* bodyOf, requests.length]).toEqual(["404", 1])
        expect([yield* bodyOf, requests.length]).toEqual(["last", 4])
      })
    )

    it.live("times out a body that stalls or drips, counts it, and closes the socket", () =>
      Effect.gen(function* () {
        for (const answer of [stall, drip]) {
          const { client, policy, requests } = yield* setUp((late) => [late(answer)])
          expect(yield* ending(client.post("/"))).toBe("Timeout")
          expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ calls: 1, failurePercent: 100 })
          yield* eventually(() => requests[0]!.socket.destroyed)
        }
      })
    )

    it.live("retries a body that breaks off", () =>
      Effect.gen(function* () {
        const broken =
          (headers = {}): Answer =>
          (response, request) =>
            response.writeHead(200, headers).write("part", () => request.socket.end())
        const { client } = yield* setUp(() => [broken(), broken({ "content-length": 100 }), reply(200, "whole")])
        expect(yield* (yield* client.get("/")).text).toBe("whole")
      })
    )

    it.live("refuses a body above the limit without waiting for its end, and does not hold it against the server", () =>
      Effect.gen(function* () {
        const announced: Answer = (response) => response.writeHead(200, { "content-length": 1001 }).write("x")
        const endless: Answer = (response) => response.write(Buffer.alloc(1001))
        const bomb = reply(200, gzipSync(Buffer.alloc(100_000)), { "content-encoding": "gzip" })
        for (const answer of [announced, endless, bomb]) {
          const { client, policy, requests } = yield* setUp(() => [answer], { maxBodySize: 1000 })
          const error = yield* Effect.flip(client.get("/"))
          expect(error.cause).toEqual(new ResilientClient.BodyTooLarge({ limit: 1000 }))
          expect(error.message).toContain("above the limit of 1000 bytes")
          expect([requests.length, (yield* policy.snapshot).circuitBreaker!.calls]).toEqual([1, 0])
          if (answer !== bomb) yield* eventually(() => requests[0]!.socket.destroyed)
        }
      })
    )

    it.live("takes a body of exactly the limit, retries a 503 above it, and has 32 MiB by default", () =>
      Effect.gen(function* () {
        const script = [reply(503, "eleven long"), reply(200, "ten  bytes"), chunked(200, "ten  bytes")]
        const { client } = yield* setUp(() => script, { maxBodySize: "10 B" })
        for (const _ of [1, 2]) expect(yield* (yield* client.get("/")).text).toBe("ten  bytes")
        const usual = yield* setUp(() => [reply(200, "x", { "content-length": 32 * MiB + 1 })])
        expect((yield* Effect.flip(usual.client.get("/"))).cause).toMatchObject({ limit: 32 * MiB })
      })
    )

    it.live("reuses the connection, whether a response has a body, an empty one or none", () =>
      Effect.gen(function* () {
        const huge = reply(200, "", { "content-length": 100 * MiB })
        const script = [huge, chunked(204, ""), chunked(304, ""), chunked(200, ""), reply(200, ""), chunked(200, "x")]
        const { plain, sockets, wrap } = yield* setUp(() => [...script, reply(200)])
        const client = wrap(plain)
        expect(yield* (yield* client.head("/")).text).toBe("")
        // Node's fetch never reuses a connection after a HEAD.
        const before = isFetch ? 1 : 0
        for (const text of ["", "", "", "", "x", "200"]) {
          yield* Effect.sleep(2)
          expect(yield* (yield* client.get("/")).text).toBe(text)
        }
        expect(sockets.length - before).toBe(1)
      })
    )

    it.live("gives the body in every form, any number of times", () =>
      Effect.gen(function* () {
        const form = { "content-type": "application/x-www-form-urlencoded", "set-cookie": "a=b" }
        const { client, url } = yield* setUp(() => [chunked(200, '{"é":1}'), reply(200, "a=1&b=2", form)])
        const json = yield* client.get("/x?y=1")
        expect([json.url, yield* json.json, yield* json.text]).toEqual([`${url}/x?y=1`, { é: 1 }, '{"é":1}'])
        expect(yield* Stream.mkString(Stream.decodeText(json.stream))).toBe('{"é":1}')
        const fields = yield* client.get("/")
        expect([...(yield* fields.urlParamsBody)].flat()).toEqual(["a", "1", "b", "2"])
        expect((yield* fields.formData).get("b")).toBe("2")
        expect(Cookies.toRecord(fields.cookies)).toEqual({ a: "b" })
        expect((yield* Effect.flip(fields.json)).reason._tag).toBe("DecodeError")
      })
    )

    it.live("keeps a body that the wrapped client has already read", () =>
      Effect.gen(function* () {
        const { plain, wrap } = yield* setUp(() => [chunked(200, "logged"), reply(200, "logged")])
        const client = wrap(HttpClient.tap(plain, ({ text }) => text))
        for (const _ of [1, 2]) expect(yield* (yield* client.get("/")).text).toBe("logged")
      })
    )
  })

  describe("deadlines and cancellation", () => {
    it.live("sends the time that each attempt really has, and only under a deadline", () =>
      Effect.gen(function* () {
        const slow503: Answer = (response, request) => {
          pass(200)
          reply(503)(response, request)
        }
        const { client, clock, pass, requests } = yield* setUp(() => [slow503, reply(200)])
        const within = <A, E>(millis: number, effect: Effect.Effect<A, E>) =>
          Effect.provideService(Deadline.within(effect, millis), Clock.Clock, clock)
        yield* within(
          1000,
          Effect.andThen(
            Effect.sync(() => pass(300)),
            client.get("/")
          )
        )
        yield* client.get("/")
        yield* within(1000, ResilientClient.withRequestOptions(client.get("/"), { sendDeadline: false }))
        yield* within(5000, client.get("/"))
        yield* within(200_000_500, ResilientClient.withRequestOptions(client.get("/"), { timeout: "Infinity" }))
        const at = (millis: number) => String(Date.UTC(2030, 0, 1) + millis)
        expect(requests.map(({ headers }) => [headers["grpc-timeout"], headers["x-request-deadline"]])).toEqual([
          ["700m", at(1000)],
          ["500m", at(1000)],
          [undefined, undefined],
          [undefined, undefined],
          ["1000m", at(1500)],
          ["200000S", at(200_001_000)]
        ])
      })
    )

    it.live("closes the socket and counts nothing when the caller is interrupted", () =>
      Effect.gen(function* () {
        for (const answer of [hang, stall]) {
          const { client, policy, requests } = yield* setUp(() => [answer])
          const fiber = yield* start(client.get("/"))
          yield* eventually(() => requests.length === 1)
          yield* Effect.sleep(5)
          yield* Fiber.interrupt(fiber)
          yield* eventually(() => requests[0]!.socket.destroyed)
          expect(yield* policy.snapshot).toMatchObject({ inFlight: 0, circuitBreaker: { calls: 0 } })
        }
      })
    )

    it.live("hedges a GET, and closes the loser's socket", () =>
      Effect.gen(function* () {
        const { client, requests } = yield* setUp((late) => [late(), reply(200)], {}, { hedge: { after: 500 } })
        expect(yield* ending(client.get("/"))).toBe(200)
        yield* eventually(() => requests[0]!.socket.destroyed)
      })
    )
  })

  describe("with other wrappers", () => {
    it.live("sees requests as mapped before and after it", () =>
      Effect.gen(function* () {
        const { plain, requests, wrap } = yield* setUp(() => [reply(503), reply(200)])
        const client = wrap(HttpClient.mapRequest(plain, HttpClientRequest.setHeader("x-before", "1"))).pipe(
          HttpClient.mapRequest(HttpClientRequest.setHeaders(key.headers))
        )
        expect(yield* ending(client.post("/"))).toBe(200)
        const both = { "x-before": "1", "idempotency-key": "k1" }
        expect(requests.map(({ headers }) => headers)).toMatchObject([both, both])
      })
    )

    it.live("can be wrapped twice, with one key for all attempts", () =>
      Effect.gen(function* () {
        const script = [...Array(4).fill(reply(503)), chunked(200, "at last")]
        const { client, requests } = yield* setUp(() => script, { serverDeduplicates: true })
        const outer = ResilientClient.make(yield* Policy.make("outer", { retry }), client, { serverDeduplicates: true })
        expect(yield* (yield* outer.post("/")).text).toBe("at last")
        expect([requests.length, new Set(requests.map(({ headers }) => headers["idempotency-key"])).size]).toEqual([
          5, 1
        ])
      })
    )

    it.live("treats a chain of redirects as one attempt, and repeats it only if its first request may be", () =>
      Effect.gen(function* () {
        const moving: Answer = (response, request) =>
          (request.url === "/" ? reply(303, "moved", { location: "/next" }) : reply(503))(response, request)
        const { plain, policy, requests, url, wrap } = yield* setUp(() => [moving])
        const client = wrap(HttpClient.followRedirects(plain))
        expect(yield* client.post("/")).toMatchObject({ status: 503, url: `${url}/next` })
        expect(requests.map(({ method }) => method)).toEqual(["POST", "GET"])
        yield* client.get("/")
        expect([requests.length, (yield* policy.snapshot).totals.attempts]).toEqual([8, 4])
      })
    )
  })
})
