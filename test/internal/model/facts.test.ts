// How facts are read and judged. test/clients holds the rows against the real clients.
import { expect, it } from "@effect/vitest"
import { Effect, Exit } from "effect"
import { SqlError, UnknownError } from "effect/sql/SqlError"
import { Fallback, LastKnownGood, Policy } from "../../../src/index.ts"
import { judgeResponse, NO_CLOCK, recognize } from "../../../src/internal/model/verdict/recognize.ts"

const error = (message: string, fields = {}) => Object.assign(new Error(message), fields)
const sql = (cause: unknown) => new SqlError({ reason: new UnknownError({ cause }) })
const OVERFLOW = "Maximum call stack size exceeded"
const abort = new DOMException("This operation was aborted", "AbortError")

it.each([
  [
    "libSQL's 503",
    sql(error("", { name: "LibsqlError", code: "SERVER_ERROR", cause: error("", { status: 503 }) })),
    "overload"
  ],
  ["libSQL's bad statement", sql(error("", { name: "LibsqlError", code: "SQLITE_ERROR" })), "ignored"],
  ["D1's lost connection", sql(error("D1_ERROR: Network connection lost.")), "failure"],
  ["D1's bad statement", sql(error("D1_ERROR: no such table: Network connection lost")), "ignored"],
  ["PostgreSQL's XX000 for a bad value", sql(error("", { severity: "ERROR", code: "XX000" })), "ignored"],
  ["a pooler's XX000 that ends the session", sql(error("", { severity: "FATAL", code: "XX000" })), "failure"],
  ["PostgreSQL's transaction timeout", sql(error("", { severity: "FATAL", code: "25P04" })), "timeout"],
  ["MySQL's packet that is too large", error("", { errno: 1153, sqlState: "08S01", fatal: true }), "ignored"],
  ["a value that contains itself", error("", { cause: new RangeError(OVERFLOW) }), "ignored"],
  ["a server's own overflow, with a status", error(OVERFLOW, { statusCode: 500 }), undefined],
  ["a server's own overflow, with its name", error(OVERFLOW, { name: "RangeError" }), undefined],
  ["a GraphQL server's own overflow", error(`${OVERFLOW}: {}`, { response: { status: 200, headers: {} } }), undefined],
  ["input that got will not send", error("Option 'url': Expected a string"), "ignored"],
  [
    "a 500 that quotes the server's own client",
    error("Option 'url': Expected a string", { response: { status: 500, headers: {} } }),
    "failure"
  ],
  ["an abort", abort, "cancelled"],
  ["a timeout that ended in an abort", error("Request timed out.", { cause: abort }), "timeout"],
  ["a code of the user's own", error("", { code: 14 }), undefined],
  ["a detail of the user's own", error("", { detail: error("", { code: "ECONNRESET" }) }), undefined]
])("%s", (_, failure, ending) => expect(recognize(failure, NO_CLOCK)?.ending).toBe(ending))

it.each([
  [
    429,
    { error: { details: [{ "@type": "QuotaFailure" }, { retryDelay: "1.5s" }] } },
    { ending: "overload", retryAfter: 1500 }
  ],
  [429, [{ error: { details: [{ retryDelay: "7s" }] } }], { retryAfter: 7000 }],
  [429, { error: { code: "insufficient_quota" } }, { ending: "failure", retry: false, status: 402 }],
  [403, { message: "You have exceeded a secondary rate limit." }, { ending: "overload", retryAfter: 60_000 }],
  [400, { __type: "com.amazonaws.dynamodb#ThrottlingException" }, { ending: "overload", status: 429 }],
  [400, { error: { type: "api_error", message: "insufficient_quota" } }, { ending: "ignored", status: 400 }],
  [200, { type: "error", error: { type: "overloaded_error" } }, { ending: "overload", isDependencysFault: true }],
  [200, { type: "error", code: "server_error" }, { ending: "failure", isDependencysFault: false }],
  [200, { type: "response.failed", response: { error: { code: "server_error" } } }, { ending: "failure" }],
  [200, { error: { code: 503 } }, { ending: "overload" }],
  [200, { type: "order", code: 503 }, { ending: "success" }],
  [200, { error: null, code: 503 }, { ending: "success" }],
  [200, null, { ending: "success" }]
])("a %d with the body %j", (status, json, judgement) => {
  expect(judgeResponse({ status, headers: {}, body: JSON.stringify(json) }, NO_CLOCK)).toMatchObject(judgement)
})

it("goes by the status if the body is cut off", () => {
  const body = '{"error":{"code":"insufficient_quota","mess'
  expect(judgeResponse({ status: 429, headers: {}, body }, NO_CLOCK)).toMatchObject({ ending: "overload", retry: true })
})

it.effect("reading an error never throws, whatever any one of its fields does", () =>
  Effect.gen(function* () {
    const revoked = Proxy.revocable({}, {})
    revoked.revoke()
    const response = { status: 503, headers: { "retry-after": "1" }, data: { error: {} } }
    const samples: ReadonlyArray<object> = [
      { response },
      {
        _tag: "HttpClientError",
        reason: { _tag: "StatusCodeError", response, request: { method: "PUT", headers: {} } }
      },
      { code: 14, details: "", metadata: { getMap: () => ({}) } },
      { name: "MongoServerError", code: 91, errorResponse: { baseBackoffMS: 1 } },
      { cause: { errors: [{ syscall: "connect" }] }, retryAfter: 1, isRetryable: true }
    ]
    const odd = [
      () => JSON.parse(""),
      () => revoked.proxy,
      () => Symbol(),
      () => null,
      () => 1n,
      () => Object.create(null)
    ]
    /** Every copy of the value in which one field, at any depth, is odd. */
    const spoilt = (value: unknown): Array<object> =>
      Object.entries(typeof value === "object" ? value! : {}).flatMap(([name, field]) => [
        ...odd.map((get) => Object.defineProperty({ ...value! }, name, { get })),
        ...spoilt(field).map((inner) => ({ ...value!, [name]: inner }))
      ])
    const endless = (): object => new Proxy({}, { get: (_, name) => (name === "cause" ? endless() : undefined) })
    const policy = yield* Policy.make("p", { rateLimit: { limit: 1_000_000 }, timeout: 100 })
    for (const failure of [revoked.proxy, endless(), ...samples.flatMap(spoilt)]) {
      const exit = yield* Effect.exit(Fallback.whenDown(policy.protect(Effect.fail(failure)), "f", () => Effect.void))
      expect(Exit.hasDies(exit)).toBe(false)
    }
  })
)

it.effect("the caller's abort gets no stale value, and does not make LastKnownGood forget it", () =>
  Effect.gen(function* () {
    const memory = yield* LastKnownGood.make<string>("memory")
    yield* memory.protect(Effect.succeed("good"), "key")
    expect(yield* Effect.flip(memory.protect(Effect.fail(abort), "key"))).toBe(abort)
    expect(yield* memory.size).toBe(1)
  })
)
