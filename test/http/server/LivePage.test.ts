import { expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Layer, Redacted } from "effect"
import { HttpRouter } from "effect/http"
import { request } from "node:http"
import { text } from "node:stream/consumers"
import { Ingress, LivePage } from "../../../src/http/index.ts"
import { Balancer, KeyedPolicy, Policy } from "../../../src/index.ts"
import { advance, start } from "../../support.ts"
import { get, ok, serve } from "../serving.ts"

const token = "a-token-of-some-length"
const bearer = { authorization: `Bearer ${token}` }
const breaker = { circuitBreaker: { window: { calls: 2 }, openFor: "1 hour" } } as const
const order = { policy: "db", state: "Open", for: "1 minute", reason: "migration" }

const post = (url: string, body: unknown, more: Record<string, string> = {}) =>
  Effect.promise(
    () =>
      new Promise<string>((resolve, reject) => {
        const headers = { "content-type": "application/json", ...bearer, ...more }
        request(url, { method: "POST", headers, agent: false }, (response) =>
          resolve(text(response).then((body) => `${response.statusCode} ${body && JSON.parse(body).message}`.trim()))
        )
          .on("error", reject)
          .end(typeof body === "string" ? body : JSON.stringify(body))
      })
  )

const open = Effect.fnUntraced(function* (...policies: Array<Policy.Any>) {
  const url = `${yield* serve(LivePage.layer({ policies, token }))}/resilience`
  return { url, row: Effect.map(get(`${url}/state`, bearer), ({ body }) => (body as LivePage.State).policies[0]!) }
})

const fail = Effect.fail({ _tag: "Down" })

it.effect("cannot be added without one good guard, and never shows the token", () =>
  Effect.gen(function* () {
    const db = yield* Policy.make("db", {})
    const error = (options: object) =>
      serve(LivePage.layer({ policies: [db], ...options } as never)).pipe(
        Effect.catchDefect((defect) => Effect.succeed((defect as Error).message))
      )
    expect(yield* error({})).toContain("either a token or an authorize function, got neither")
    expect(yield* error({ token: undefined })).toContain("got neither")
    expect(yield* error({ token, authorize: () => true })).toContain("got both")
    expect(yield* error({ token: " ".repeat(20) })).toContain("16 to 1,024")
    expect(yield* error({ token: "hunter2" })).toMatch(/^(?!.*hunter2).*16 to 1,024/s)
    expect(yield* error({ token, policies: [db, yield* Policy.make("db", {})] })).toContain("two policies are named")
  })
)

it.effect("tells nothing and changes nothing without the token", () =>
  Effect.gen(function* () {
    const db = yield* Policy.make("secret-db", breaker)
    const url = `${yield* serve(LivePage.layer({ policies: [db], token: Redacted.make(`${token}\n`), path: "/ops" }))}/ops`
    for (const authorization of ["", "Bearer", `Bearer ${token}x`, `Bearer ${token.slice(0, -1)}`, token]) {
      expect((yield* get(`${url}/state`, { authorization })).status).toBe(401)
      expect(yield* post(`${url}/force`, { ...order, policy: "secret-db" }, { authorization })).toMatch(/^401/)
    }
    expect((yield* db.snapshot).circuitBreaker.forced).toBe(false)
    expect((yield* get(`${url}/state`, bearer)).status).toBe(200)
    const { body, headers } = yield* get(url)
    expect(body).not.toMatch(/secret-db|a-token-of/)
    expect(headers["content-security-policy"]).toMatch(/default-src 'none'.*frame-ancestors 'none'/)
  })
)

it.effect("asks authorize, with its services, and takes only true for an answer", () =>
  Effect.gen(function* () {
    class Answers extends Context.Service<Answers, Record<string, unknown>>()("Answers") {}
    const db = yield* Policy.make("db", breaker)
    const authorize: LivePage.Authorize<Answers> = ({ headers }, access) =>
      Answers.use((answers) => (headers.user ? Effect.succeed(answers[`${headers.user} ${access}`] as boolean) : fail))
    const answers = { "ann read": true, "bob order": true, "eve read": Promise.resolve(false) }
    const page = Layer.provide(LivePage.layer({ policies: [db], authorize }), Layer.succeed(Answers, answers))
    const url = `${yield* serve(page)}/resilience`
    const reads = yield* Effect.forEach(["ann", "eve", ""], (user) => get(`${url}/state`, { user }))
    expect(reads.map(({ status }) => status)).toEqual([200, 403, 403])
    expect(yield* post(`${url}/force`, order, { user: "ann" })).toMatch(/^403/)
    expect(yield* post(`${url}/force`, order, { user: "bob" })).toBe("204")
  })
)

it.effect("takes no order from another origin, even with the token", () =>
  Effect.gen(function* () {
    const db = yield* Policy.make("db", breaker)
    const { url } = yield* open(db)
    for (const headers of [
      { origin: "http://127.0.0.1:1" },
      { origin: "null" },
      { "sec-fetch-site": "same-site" },
      { "sec-fetch-site": "cross-site" },
      { "content-type": "text/plain; application/json" }
    ]) {
      expect(yield* post(`${url}/force`, order, headers)).toMatch(/^(403|415)/)
    }
    expect((yield* db.snapshot).circuitBreaker.forced).toBe(false)
    expect(yield* post(`${url}/force`, order, { origin: new URL(url).origin })).toBe("204")
  })
)

it.effect("forces and resets a circuit, and says what is wrong with a bad order", () =>
  Effect.gen(function* () {
    const policies = [
      yield* Policy.make("db", breaker),
      yield* Policy.make("plain", {}),
      yield* KeyedPolicy.make("hosts", breaker)
    ]
    const { row, url } = yield* open(...policies)
    const force = (changes: object) => post(`${url}/force`, { ...order, ...changes })
    expect(yield* force({ policy: "dbs" })).toBe('400 policy: the page has no policy named "dbs"')
    expect(yield* force({ policy: "plain" })).toBe('400 policy: "plain" has no circuit breaker')
    expect(yield* force({ policy: "hosts" })).toMatch(/^400 key: missing/)
    expect(yield* force({ policy: "hosts", key: "" })).toMatch(/^400 key: expected 1 to 512/)
    expect(yield* force({ key: "a" })).toMatch(/^400 key: .* has no keys/)
    expect(yield* force({ for: undefined })).toMatch(/^400 for: missing/)
    expect(yield* force({ reason: "x".repeat(20_000) })).toMatch(/^413/)
    for (const body of ["{", "null", "[]", ""]) expect(yield* post(`${url}/force`, body)).toMatch(/^400/)
    expect((yield* row).events).toEqual([])

    expect(yield* force({})).toBe("204")
    expect((yield* row).trouble).toEqual(['the circuit is open (forced for another 1m: "migration")'])
    expect(yield* post(`${url}/reset`, { policy: "db" })).toBe("204")
    const { events, trouble } = yield* row
    expect(trouble).toEqual([])
    expect(events.map(({ message }) => message)).toEqual(["Forced open for 1m: migration", "Reset"])
  })
)

it.effect("trims a key unless it is there as it was typed, and warns of one that is not there", () =>
  Effect.gen(function* () {
    const hosts = yield* KeyedPolicy.make("db", breaker)
    const { url } = yield* open(hosts)
    for (const key of ["acme", "padded "]) yield* hosts.protect(key, Effect.void)
    const force = (key: string) => post(`${url}/force`, { ...order, key })
    expect([yield* force(" acme\n"), yield* force("padded ")]).toEqual(["204", "204"])
    expect(yield* force("acne ")).toMatch(/^202 "db" had no key "acne", so check its spelling/)
    expect(yield* force(" ")).toMatch(/^400 key: missing/)
    expect((yield* hosts.snapshot).keys.forced).toEqual(["acme", "padded ", "acne"])
    expect(yield* post(`${url}/reset`, { policy: "db", key: "Acme" })).toMatch(/^202 .* nothing was reset/)
  })
)

it.effect("has each step's own counts, latency and slots, from before anybody looked", () =>
  Effect.gen(function* () {
    const db = yield* Policy.make("db", { bulkhead: { maxConcurrent: 1 } })
    yield* db.protect(Effect.void)
    const { row } = yield* open(db)
    yield* Effect.ignore(db.protect(fail))
    yield* start(db.protect(Effect.sleep(200)))
    yield* Effect.ignore(db.protect(Effect.void))
    yield* advance(5000)
    yield* start(db.protect(Effect.never))
    yield* advance(5000)
    const { history, settings } = yield* row
    expect(history).toEqual([
      { at: 5000, millis: 5000, calls: 3, failed: 1, refused: 1, latencyMillis: 200, running: 0, limit: 1 },
      { at: 10_000, millis: 5000, calls: 0, failed: 0, refused: 0, running: 1, limit: 1 }
    ])
    expect(settings["bulkhead.maxConcurrent"]).toEqual({ value: 1, source: "code" })
  })
)

it.effect("lists a key while it is in trouble, and until that has left its chart", () =>
  Effect.gen(function* () {
    const hosts = yield* KeyedPolicy.make("hosts", breaker)
    const { row, url } = yield* open(hosts)
    yield* start(hosts.protect("good", Effect.sleep(400)))
    yield* Effect.replicateEffect(Effect.ignore(hosts.protect("bad", fail)), 3)
    yield* advance(5000)
    const { events, history, parts, size } = yield* row
    expect([size, history[0]!.calls, history[0]!.latencyMillis]).toEqual([2, 4, 400])
    expect(parts).toMatchObject([{ name: "bad", circuit: { state: "Open" }, history: [{ failed: 2, refused: 1 }] }])
    expect(events).toMatchObject([{ key: "bad", message: expect.stringMatching(/opened: 2 of 2 .*"Down"/) }])
    yield* post(`${url}/reset`, { policy: "hosts", key: "bad" })
    yield* advance(60_000)
    expect((yield* row).parts).toMatchObject([{ name: "bad", trouble: [] }])
    yield* advance(245_000)
    expect((yield* row).parts).toEqual([])
  })
)

it.effect("keeps the event that opened a circuit, however many trials fail after it", () =>
  Effect.gen(function* () {
    const db = yield* Policy.make("db", { circuitBreaker: { window: { calls: 1 }, openFor: { base: 100, max: 100 } } })
    const { row } = yield* open(db)
    yield* Effect.replicateEffect(Effect.andThen(Effect.ignore(db.protect(fail)), advance(200)), 300)
    const changes = (yield* row).events.filter(({ tag }) => tag === "StateChanged")
    expect(changes.map(({ message }) => message.split(":")[0])).toEqual(["Circuit opened", "Circuit still open"])
  })
)

it.effect("stays bounded, however many keys fail and for however long", () =>
  Effect.gen(function* () {
    const hosts = yield* KeyedPolicy.make("hosts", breaker)
    const { row } = yield* open(hosts)
    for (let call = 0; call < 400; call++) yield* Effect.ignore(hosts.protect(`host ${call % 200}`, fail))
    yield* advance(400_000)
    const { events, history, parts } = yield* row
    expect([events.length, history.length, parts.length, parts[0]!.history.length]).toEqual([50, 60, 50, 60])
  })
)

it.effect("finds any of 100,000 keys, and lists one that is forced however many others fail", () =>
  Effect.gen(function* () {
    const hosts = yield* KeyedPolicy.make("db", breaker)
    const { row, url } = yield* open(hosts)
    for (let key = 99_999; key >= 0; key--) yield* hosts.protect(`C${key}`, Effect.void)
    for (let call = 0; call < 400; call++) yield* Effect.ignore(hosts.protect(`C${500 + (call % 200)}`, fail))
    yield* advance(5000)
    expect(yield* post(`${url}/force`, { ...order, key: "C99999" })).toBe("204")
    expect(yield* row).toMatchObject({ size: 100_000, parts: { length: 50, 0: { name: "C99999" } } })
    const { matches, parts } = ((yield* get(`${url}/state?find=c7`, bearer)).body as LivePage.State).policies[0]!
    expect([matches, parts.length, parts[50]!.name]).toEqual([11_111, 100, "C7"])
  })
)

it.effect("lists replicas, those in trouble before the rest, and drains one", () =>
  Effect.gen(function* () {
    const endpoints = Array.from({ length: 60 }, (_, index) => `r${index}`)
    const search = yield* Balancer.make("db", breaker, { endpoints })
    const { row, url } = yield* open(search)
    expect(yield* post(`${url}/force`, { ...order, key: "r59" })).toBe("204")
    expect(yield* post(`${url}/force`, { ...order, key: "r60" })).toMatch(/^400 .*no endpoint named/)
    const { parts, size } = yield* row
    expect([size, parts.length, parts[0]!.name, parts[0]!.circuit!.forced]).toEqual([60, 50, "r59", true])
    yield* search.setEndpoints(["r0"])
    yield* start(search.protect(() => Effect.sleep(30)))
    yield* advance(5000)
    expect((yield* row).parts).toMatchObject([{ name: "r0", history: [{ calls: 1, latencyMillis: 32 }] }])
  })
)

it.effect("stays critical while replicas that are all down take turns to try again", () =>
  Effect.gen(function* () {
    const options = { circuitBreaker: { window: { calls: 1 }, openFor: 1000 } }
    const search = yield* Balancer.make("db", options, { endpoints: ["a", "b"] })
    const { row } = yield* open(search)
    yield* Effect.replicateEffect(Effect.andThen(Effect.ignore(search.protect(() => fail)), advance(600)), 2)
    const { parts, severity } = yield* row
    expect([severity, ...parts.map(({ circuit }) => circuit!.state).sort()]).toEqual(["critical", "HalfOpen", "Open"])
  })
)

it.effect("gives each replica its own p99, and counts a waiting attempt's refusal once", () =>
  Effect.gen(function* () {
    const search = yield* Balancer.make("db", { bulkhead: { maxConcurrent: 1, maxQueue: 1 } }, { endpoints: ["a"] })
    const { row } = yield* open(search)
    yield* Effect.replicateEffect(
      search.protect(() => Effect.void),
      47
    )
    for (const work of [Effect.sleep(800), Effect.void, Effect.void]) yield* start(search.protect(() => work))
    yield* advance(5000)
    const { history, parts } = yield* row
    expect(history).toMatchObject([{ calls: 50, refused: 1, latencyMillis: 800 }])
    // The second call was turned away, waited and then ran. The third found the queue full.
    expect(parts).toMatchObject([{ history: [{ calls: 51, refused: 2, failed: 0, latencyMillis: 800, limit: 1 }] }])
  })
)

it.effect("answers while the server's own policy is full", () =>
  Effect.gen(function* () {
    const policy = yield* Policy.make("front", { bulkhead: { maxConcurrent: 1 } })
    const routes = Layer.merge(HttpRouter.add("GET", "/", ok), LivePage.layer({ policies: [policy], token }))
    const url = yield* serve(Layer.provide(routes, Ingress.layer({ policy })))
    const holder = yield* start(policy.protect(Effect.never))
    expect([(yield* get(url)).status, (yield* get(`${url}/resilience/state`, bearer)).status]).toEqual([503, 200])
    yield* Fiber.interrupt(holder)
  })
)
