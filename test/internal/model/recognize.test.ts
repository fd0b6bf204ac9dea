// Effect's own errors, under a policy with no `classify`.
import { describe, expect, it } from "@effect/vitest"
import { Cause, Data, Duration, Effect, Schema } from "effect"
import { AiError } from "effect/ai"
import { HttpClientError, HttpClientRequest, HttpClientResponse } from "effect/http"
import { HttpApiError } from "effect/http-api"
import { RateLimiterError, RateLimitExceeded } from "effect/persistence/RateLimiter"
import { RpcClientDefect, RpcClientError } from "effect/rpc/RpcClientError"
import { SocketCloseError, SocketError } from "effect/socket/Socket"
import * as Sql from "effect/sql/SqlError"
import {
  BulkheadFull,
  CircuitOpen,
  Fallback,
  isRefusal,
  isUnavailable,
  LastKnownGood,
  Policy
} from "../../../src/index.ts"
import { recognize } from "../../../src/internal/model/verdict/recognize.ts"
import { idempotent, outcome, scripted, timed } from "../../support.ts"

const request = HttpClientRequest.post("http://api.test/")
const response = (status: number, headers = {}) =>
  HttpClientResponse.fromWeb(request, new Response(null, { status, headers }))
const http = (reason: HttpClientError.HttpClientErrorReason) => new HttpClientError.HttpClientError({ reason })
const status = (code: number, headers = {}) =>
  http(new HttpClientError.StatusCodeError({ request, response: response(code, headers) }))
const body = (cause: unknown) => http(new HttpClientError.DecodeError({ request, response: response(200), cause }))
const coded = (fields: object) => Object.assign(new Error("from the driver"), fields)
const sql = (reason: Sql.SqlErrorReason) => new Sql.SqlError({ reason })
const unknownSql = (fields: object) => sql(new Sql.UnknownError({ cause: coded(fields) }))
const ai = (reason: AiError.AiErrorReason) => AiError.make({ module: "model", method: "generate", reason })
const overTheWire = <S extends Schema.Codec<unknown, unknown>>(schema: S, error: S["Type"]) => {
  const json = Schema.toCodecJson(schema)
  return Schema.decodeUnknownSync(json)(Schema.encodeSync(json)(error))
}
const open = new CircuitOpen({ policy: "far", retryAfter: Duration.millis(1) })
const full = new BulkheadFull({ policy: "far", limit: 1, reason: "queueFull" })
const limited = new RateLimiterError({
  reason: new RateLimitExceeded({ retryAfter: Duration.seconds(2), key: "k", limit: 1, remaining: 0 })
})
/** As `HttpApiClient` reports a status that the endpoint does not declare. */
const undeclared = (code: number) => http(new HttpClientError.DecodeError({ request, response: response(code) }))

class Mine extends Data.TaggedError("Mine")<{ cause: unknown; isRetryable?: boolean }> {}
class Declined extends Schema.TaggedError<Declined>()("Declined", {}, { httpApiStatus: 402 }) {}

type Case = readonly [name: string, error: unknown, ending: string, retried: boolean]

const BARE: ReadonlyArray<Case> = [
  ["HTTP 404", status(404), "ignored", false],
  ["HTTP 501", status(501), "ignored", false],
  ["HTTP 500", status(500), "failure", true],
  ["HTTP 522", status(522), "failure", true],
  ["HTTP 429", status(429), "overload", true],
  ["HTTP 503", status(503), "overload", true],
  ["HTTP 529", status(529), "overload", true],
  ["a lost connection", http(new HttpClientError.TransportError({ request })), "failure", true],
  ["a bad URL", http(new HttpClientError.InvalidUrlError({ request })), "ignored", false],
  ["a body that breaks off", body(coded({ code: "ECONNRESET" })), "failure", true],
  ["a body that is not JSON", body(new SyntaxError("Unexpected token")), "ignored", false],
  ["a promise's refused connection", new Cause.UnknownError(coded({ code: "ECONNREFUSED" })), "failure", true],
  ["SQL: no connection", sql(new Sql.ConnectionError({ cause: null })), "failure", true],
  ["SQL: a MySQL connection that ends with no code", unknownSql({ fatal: true }), "failure", true],
  ["SQL: a deadlock", sql(new Sql.DeadlockError({ cause: null })), "ignored", true],
  ["SQL: a serialization failure", sql(new Sql.SerializationError({ cause: null })), "ignored", true],
  ["SQL: a duplicate", sql(new Sql.UniqueViolation({ cause: null, constraint: "id" })), "ignored", false],
  ["SQL: a statement timeout", sql(new Sql.StatementTimeoutError({ cause: null })), "timeout", true],
  ["PostgreSQL: too many connections", unknownSql({ code: "53300" }), "overload", true],
  ["PostgreSQL: shutting down", unknownSql({ code: "57P01" }), "failure", true],
  ["PostgreSQL: division by zero", unknownSql({ code: "22012" }), "ignored", false],
  ["MySQL: a refused connection", unknownSql({ code: "ECONNREFUSED", errno: -111 }), "failure", true],
  ["MySQL: shutting down", unknownSql({ code: "ER_SERVER_SHUTDOWN", sqlState: "08S01" }), "failure", true],
  [
    "MySQL: an account's connections are used up",
    unknownSql({ code: "ER_USER_LIMIT_REACHED", errno: 1226, sqlState: "42000" }),
    "overload",
    true
  ],
  ["MySQL: offline", unknownSql({ code: "ER_SERVER_OFFLINE_MODE", errno: 3032, sqlState: "HY000" }), "failure", true],
  ["MySQL: read-only", unknownSql({ code: "ER_OPTION_PREVENTS_STATEMENT", errno: 1290 }), "failure", true],
  ["MySQL: a killed statement", unknownSql({ code: "ER_QUERY_INTERRUPTED", errno: 1317 }), "failure", true],
  ["MySQL: a lost connection", unknownSql({ code: "PROTOCOL_CONNECTION_LOST", fatal: true }), "failure", true],
  ["MySQL: a locked row under NOWAIT", unknownSql({ code: "ER_LOCK_NOWAIT", errno: 3572 }), "ignored", true],
  ["MySQL: a value too long", unknownSql({ code: "ER_DATA_TOO_LONG", sqlState: "22001" }), "ignored", false],
  ["SQLite: disk full", unknownSql({ code: "ERR_SQLITE_ERROR", errcode: 13 }), "failure", true],
  ["SQLite: no such table", unknownSql({ code: "ERR_SQLITE_ERROR", errcode: 1 }), "ignored", false],
  ["AI: rate limited", ai(AiError.reasonFromHttpStatus({ status: 429 })), "overload", true],
  ["AI: the provider failed", ai(AiError.reasonFromHttpStatus({ status: 500 })), "failure", true],
  ["AI: a bad request", ai(AiError.reasonFromHttpStatus({ status: 400 })), "ignored", false],
  ["AI: out of credit", ai(new AiError.QuotaExhaustedError({})), "failure", false],
  ["AI: bad output", ai(new AiError.InvalidOutputError({ description: "not JSON" })), "ignored", true],
  ["RPC", new RpcClientError({ reason: new RpcClientDefect({ message: "503", cause: null }) }), "failure", true],
  ["no such element", new Cause.NoSuchElementError(), "ignored", false],
  ["a schema error", Effect.runSync(Effect.flip(Schema.decodeUnknownEffect(Schema.String)(1))), "ignored", false],
  ["Effect's timeout", new Cause.TimeoutError(), "timeout", true],
  ["another service's open circuit", overTheWire(CircuitOpen, open), "failure", true],
  ["another service's full bulkhead", overTheWire(BulkheadFull, full), "overload", true],
  ["a wrapped refusal", http(new HttpClientError.TransportError({ request, cause: full })), "refused", false],
  ["Effect's rate limiter", limited, "refused", true],
  ["a socket that closed", new SocketError({ reason: new SocketCloseError({ code: 1006 }) }), "failure", true],
  ["an API's NotFound", new HttpApiError.NotFound(), "ignored", false],
  ["an API's own 402", new Declined(), "ignored", false],
  ["an API's ServiceUnavailable", new HttpApiError.ServiceUnavailable(), "overload", true],
  ["an API's undeclared 404", undeclared(404), "ignored", false],
  ["an API's undeclared 502", undeclared(502), "failure", true],
  ["an SDK's 400", coded({ status: 400, headers: new Headers() }), "ignored", false],
  ["an SDK's 529", coded({ status: 529, headers: new Headers() }), "overload", true],
  ["a web framework's 404", coded({ statusCode: 404 }), "ignored", false],
  ["a web framework's 422", coded({ status: 422 }), "ignored", false],
  [
    "a web framework's 400 for an outage",
    coded({ statusCode: 400, cause: coded({ code: "ECONNRESET" }) }),
    "failure",
    true
  ],
  ["ky's 404", coded({ response: new Response(null, { status: 404 }) }), "ignored", false],
  [
    "a response with odd headers",
    coded({ response: { status: 503, headers: { "retry-after": 1 } } }),
    "overload",
    true
  ],
  ["a signal's timeout", new DOMException("too slow", "TimeoutError"), "timeout", true],
  ["an outage that is not to be retried", new Mine({ cause: status(500), isRetryable: false }), "failure", false],
  ["an answer that is to be retried", new Mine({ cause: status(404), isRetryable: true }), "ignored", true]
]

const CASES = BARE.flatMap(([name, cause, ...verdict]): Array<Case> => [
  [name, cause, ...verdict],
  [`${name}, as a cause`, new Mine({ cause }), ...verdict]
])

describe.each(CASES)("%s", (_, error, ending, retried) => {
  const counts = ending !== "ignored" && ending !== "refused"

  it.effect(`is ${ending}, and is ${retried ? "" : "not "}retried`, () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { retry: {}, circuitBreaker: { window: { calls: 9 } }, timeout: 100 })
      const { call, starts } = scripted(Effect.fail(error))
      yield* timed(policy.protect(call, idempotent))
      expect(recognize(error, { currentTimeMillisUnsafe: () => 0 })?.ending).toBe(ending)
      expect(starts).toHaveLength(retried ? 3 : 1)
      expect((yield* policy.snapshot).circuitBreaker.calls).toBe(counts ? starts.length : 0)
    })
  )

  it.effect("never lets a call that is not idempotent run twice", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make("p", { retry: {}, classify: () => undefined })
      const { call, starts } = scripted(Effect.fail(error))
      yield* timed(policy.protect(call, { idempotent: false }))
      expect(starts).toHaveLength(1)
    })
  )

  it.effect("means the same to the fallbacks", () =>
    Effect.gen(function* () {
      const isDown = ending !== "ignored" || retried
      const memory = yield* LastKnownGood.make<string>("memory")
      yield* memory.protect(Effect.succeed("good"), "key")
      const served = yield* Effect.isSuccess(memory.protect(Effect.fail(error), "key"))
      const handled = yield* Effect.isSuccess(Fallback.whenDown(Effect.fail(error), "f", () => Effect.void))
      expect([served, yield* memory.size, handled]).toEqual([isDown, isDown ? 1 : 0, isDown])
    })
  )
})

it.each([200, 408, 429, 501, 503])(
  "reads nothing into a web framework's %d, which no dependency sent",
  (statusCode) => {
    expect(recognize(coded({ statusCode }), { currentTimeMillisUnsafe: () => 0 })).toBe(undefined)
  }
)

it.effect.each([
  ["seconds", status(429, { "retry-after": "2" })],
  ["a date", status(503, { "retry-after": "Thu, 01 Jan 1970 00:00:02 GMT" })],
  ["an obsolete date", status(503, { "retry-after": "Thu Jan  1 00:00:02 1970" })],
  ["an AI error", ai(new AiError.RateLimitError({ retryAfter: Duration.seconds(2) }))],
  ["Effect's rate limiter", limited],
  ["a promise's error", new Cause.UnknownError(coded({ status: 429, headers: new Headers({ "retry-after": "2" }) }))]
] as const)("waits as long as %s asks", ([, error]) =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { retry: {} })
    const { call, starts } = scripted<string, unknown, never>(Effect.fail(error), Effect.succeed("ok"))
    yield* timed(policy.protect(call, idempotent))
    expect(starts[1]).toBeGreaterThanOrEqual(2000)
    expect(starts[1]).toBeLessThanOrEqual(2400)
  })
)

it("a refusal that was decoded is unavailability, but no refusal", () => {
  const decoded = overTheWire(CircuitOpen, open)
  expect([isRefusal(open), isRefusal(decoded), isUnavailable(decoded)]).toEqual([true, false, true])
})

it.effect("an error whose causes loop, or that only borrows a tag, is an ordinary failure", () =>
  Effect.gen(function* () {
    const loop: { cause?: unknown } = {}
    loop.cause = loop
    const policy = yield* Policy.make("p", { circuitBreaker: { window: { calls: 9 } } })
    for (const error of [loop, { _tag: "SqlError" }, { _tag: "HttpClientError", reason: "mine" }]) {
      expect(yield* Effect.flip(policy.protect(Effect.fail(error)))).toBe(error)
    }
    expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ calls: 3, failurePercent: 100 })
  })
)

it.effect("a fallback finds the toolkit's error inside another", () =>
  Effect.gen(function* () {
    const wrapped = Effect.fail(http(new HttpClientError.TransportError({ request, cause: full })))
    expect(yield* outcome(Fallback.whenUnavailable(wrapped, "f", ({ _tag }) => Effect.succeed(_tag)))).toBe(
      "BulkheadFull"
    )
  })
)

it.effect.each([
  ["a wrapped 409", new Mine({ cause: status(409) })],
  ["a wrapped 409 that is not retryable", new Mine({ cause: status(409), isRetryable: false })],
  ["an API's Conflict", new HttpApiError.Conflict()],
  ["an API's undeclared 409", undeclared(409)],
  ["an error with only a statusCode of 409", coded({ statusCode: 409 })],
  ["an expired token", status(401)],
  ["a locked resource", status(423)],
  ["a 403 that stands for a quota", status(403, { "retry-after": "1" })]
] as const)("%s does not replace the timeout of a write before it", ([, error]) =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { retry: { maxAttempts: 2 }, timeout: 100 })
    const { call, starts } = scripted<never, unknown, never>(Effect.never, Effect.fail(error))
    expect((yield* timed(policy.protect(call, idempotent))).result).toBe("Timeout")
    expect(starts).toHaveLength(2)
  })
)

it.effect("Effect's rate limiter is no sign that the dependency is alive", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { circuitBreaker: {} })
    for (let call = 0; call < 40; call++) yield* outcome(policy.protect(Effect.fail(call % 2 ? limited : "down")))
    expect((yield* policy.snapshot).circuitBreaker.state).toBe("Open")
  })
)

it.effect("a fallback goes by what classify said of an error that was wrapped afterwards", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("p", { timeout: 100, classify: () => "failure" })
    const call = Effect.mapError(policy.protect(Effect.fail({ mine: "down" })), (cause) => new Mine({ cause }))
    expect(yield* Fallback.whenDown(call, "f", () => Effect.succeed("fallback"))).toBe("fallback")
  })
)

it.effect.each([
  [503, 1],
  [403, 0]
] as const)("LastKnownGood passes a defect on, and evicts unless it is an outage (%#)", ([code, kept]) =>
  Effect.gen(function* () {
    const memory = yield* LastKnownGood.make<string>("memory")
    yield* memory.protect(Effect.succeed("good"), "key")
    expect(yield* outcome(memory.protect(Effect.die(status(code)), "key"))).toBe("defect")
    expect(yield* memory.size).toBe(kept)
  })
)
