import { PgClient } from "@effect/sql-pg"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Context, Duration, Effect, Fiber, Latch, Layer, Schema, type Scope, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { TestClock } from "effect/testing"
import { hasPostgres, PostgresServer } from "../../examples/database/PostgresServer.ts"
import { freePort } from "../../examples/fleet/RedisServer.ts"
import { Balancer, Policy, Timeout } from "../../src/index.ts"
import { ResilientSql } from "../../src/sql/index.ts"
import { advance, idempotent, outcome, start, status } from "../support.ts"
import { proxyTo, range, told, until } from "./support.ts"

if (!hasPostgres && process.env.CI) throw new Error("PostgreSQL is not installed, and CI may not skip its tests")

let server: PostgresServer
let schemas = 0

const again = { retryConflicts: true }
const serializable = Effect.provideService(SqlClient.BeginTransaction, "BEGIN ISOLATION LEVEL SERIALIZABLE")
const quickRetry = { backoff: { base: 1 } }

/** A pool, and a way to run transactions on it. */
const connect = Effect.fnUntraced(function* (config: PgClient.PgPoolConfig = {}) {
  const startupParameters = { search_path: `test${schemas}` }
  const layer = PgClient.layer({ ...server.config, maxConnections: 5, startupParameters, ...config })
  const sql = Context.get(yield* Layer.build(layer), SqlClient.SqlClient)
  return { sql, on: Effect.provideService(SqlClient.SqlClient, sql) }
})

/** `connect`, to tables of this test's own. */
const setUp = Effect.gen(function* () {
  schemas++
  const { on, sql } = yield* connect()
  yield* sql.unsafe(`CREATE SCHEMA test${schemas}`)
  yield* sql`CREATE TABLE orders (id int)`
  yield* sql`CREATE TABLE stock (id int PRIMARY KEY, sold int)`
  yield* sql`INSERT INTO stock VALUES (1, 0), (2, 0)`
  const orders = Effect.map(sql`SELECT * FROM orders`, (rows) => rows.length)
  const sold = Effect.map(sql<{ sold: number }>`SELECT sold FROM stock ORDER BY id`, (rows) => rows.map((r) => r.sold))
  return { sql, on, orders, sold }
})

/** Makes each COMMIT of an order wait on the server, until `release`. */
const holdCommits = Effect.fnUntraced(function* (sql: SqlClient.SqlClient) {
  yield* sql`CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END'`
  yield* sql`CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold()`
  const { sql: holder } = yield* connect({ maxConnections: 1 })
  yield* holder`SELECT pg_advisory_lock(1)`
  const waiting = sql`SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted`
  return {
    reached: until(Effect.map(waiting, (rows) => rows.length > 0)),
    // The second statement waits behind any COMMIT that was held.
    release: Effect.andThen(holder`SELECT pg_advisory_unlock(1)`, holder`SELECT pg_advisory_xact_lock(1)::text`)
  }
})

/** The database runs in real time, and the policy on a clock that the test moves. */
const virtualTime = Effect.map(Layer.build(TestClock.layer()), (context) => Effect.provideContext(context))

describe.skipIf(!hasPostgres)("on PostgreSQL", () => {
  beforeAll(async () => {
    server = await PostgresServer.create()
  }, 60_000)
  afterAll(() => server.destroy())

  it.live("a COMMIT that times out leaves one row, however eager the policy is", () =>
    Effect.gen(function* () {
      const { on, orders, sql } = yield* setUp
      const commits = yield* holdCommits(sql)
      const virtually = yield* virtualTime
      const policy = yield* virtually(Policy.make("db", { retry: {}, hedge: { after: 10 }, timeout: 100 }))
      const order = yield* start(on(ResilientSql.transaction(policy, sql`INSERT INTO orders VALUES (1)`, again)))
      yield* commits.reached
      yield* virtually(advance(100))
      yield* commits.release
      yield* virtually(advance(60_000))
      expect(yield* told(Fiber.join(order))).toBe("Timeout")
      expect([yield* orders, (yield* policy.snapshot).totals.attempts]).toEqual([1, 1])
    })
  )

  it.live("a COMMIT that loses its connection is not repeated, even if `classify` says that it may be", () =>
    Effect.gen(function* () {
      const { orders, sql: direct } = yield* setUp
      const commits = yield* holdCommits(direct)
      const proxy = yield* proxyTo(server.config.port)
      const { on, sql } = yield* connect({ port: proxy.port })
      const policy = yield* Policy.make("db", {
        retry: quickRetry,
        classify: () => ({ health: "failure", notApplied: true })
      })
      const order = yield* start(on(ResilientSql.transaction(policy, sql`INSERT INTO orders VALUES (1)`, again)))
      yield* commits.reached
      yield* proxy.cut
      yield* commits.release
      expect(yield* told(Fiber.join(order))).toBe("ConnectionError")
      expect([yield* orders, (yield* policy.snapshot).totals.attempts]).toEqual([1, 1])
    })
  )

  it.live.each([true, false])("a connection lost before COMMIT, with retryConflicts: %s", (retryConflicts) =>
    Effect.gen(function* () {
      const { on, orders, sql } = yield* setUp
      const policy = yield* Policy.make("db", { retry: quickRetry })
      let runs = 0
      const body = Effect.gen(function* () {
        yield* sql`INSERT INTO orders VALUES (1)`
        if (++runs === 1) yield* sql`SELECT pg_terminate_backend(pg_backend_pid())`
      })
      yield* told(on(ResilientSql.transaction(policy, body, { retryConflicts })))
      expect([runs, yield* orders]).toEqual(retryConflicts ? [2, 1] : [1, 0])
    })
  )

  it.live("at least 97 of 100 serializable transactions on one row succeed, and the circuit stays closed", () =>
    Effect.gen(function* () {
      const { on, sold, sql } = yield* setUp
      const policy = yield* Policy.make("db", { retry: {}, circuitBreaker: {} })
      const sell = Effect.gen(function* () {
        const [row] = yield* sql<{ sold: number }>`SELECT sold FROM stock WHERE id = 1`
        yield* sql`UPDATE stock SET sold = ${row!.sold + 1} WHERE id = 1`
        return "sold"
      })
      const order = told(on(serializable(ResilientSql.transaction(policy, sell, again))))
      const results = yield* Effect.forEach(range(100), () => order, { concurrency: 5 })
      const succeeded = results.filter((result) => result === "sold").length
      const { circuitBreaker, totals } = yield* policy.snapshot
      expect(succeeded).toBeGreaterThanOrEqual(97)
      expect(totals.attempts).toBeGreaterThan(100)
      expect(yield* sold).toEqual([succeeded, 0])
      expect(circuitBreaker).toMatchObject({ state: "Closed", failurePercent: 0 })
    })
  )

  it.live.each([
    [{}, true, 6],
    [{ maxAttemptsAtConflict: 3 }, true, 3],
    [{}, false, 1]
  ] as const)(
    "under %o, with retryConflicts: %s, a body that always conflicts runs %d times",
    ([own, retryConflicts, times]) =>
      Effect.gen(function* () {
        const { on, sql } = yield* setUp
        const policy = yield* Policy.make("db", { retry: { ...quickRetry, ...own } })
        const conflict = sql`DO 'BEGIN RAISE serialization_failure; END'`
        expect(yield* told(on(ResilientSql.transaction(policy, conflict, { retryConflicts })))).toBe(
          "SerializationError"
        )
        expect((yield* policy.snapshot).totals.attempts).toBe(times)
      })
  )

  it.live("a conflict that is found at COMMIT is repeated", () =>
    Effect.gen(function* () {
      const { on, orders, sql } = yield* setUp
      const { sql: other } = yield* connect()
      const policy = yield* Policy.make("db", { retry: quickRetry })
      const readThenWrite = (sql: SqlClient.SqlClient) =>
        Effect.andThen(sql`SELECT * FROM orders`, sql`INSERT INTO orders VALUES (1)`)
      let finished = 0
      const body = Effect.gen(function* () {
        yield* readThenWrite(sql)
        if (finished === 0) yield* other.withTransaction(readThenWrite(other))
        finished++
      })
      yield* on(serializable(ResilientSql.transaction(policy, body, again)))
      expect([finished, yield* orders]).toEqual([2, 2])
    })
  )

  it.live("a deadlock repeats the transaction and not its statement, in one slot each", () =>
    Effect.gen(function* () {
      const { on, sold, sql } = yield* setUp
      const policy = yield* Policy.make("db", { retry: {}, bulkhead: { maxConcurrent: 2, maxQueue: 0 } })
      const locked = [Latch.makeUnsafe(), Latch.makeUnsafe()]
      const update = (id: number) => policy.protect(sql`UPDATE stock SET sold = sold + 1 WHERE id = ${id}`, idempotent)
      const move = (from: number, to: number) =>
        Effect.all([update(from), locked[from - 1]!.open, locked[to - 1]!.await, update(to)])
      yield* Effect.forEach([move(1, 2), move(2, 1)], (body) => on(ResilientSql.transaction(policy, body, again)), {
        concurrency: 2
      })
      expect(yield* sold).toEqual([2, 2])
    })
  )

  it.live("in a plain transaction, a statement is neither retried nor hedged", () =>
    Effect.gen(function* () {
      const { sql } = yield* setUp
      const policy = yield* Policy.make("db", { retry: quickRetry, hedge: { after: 1 } })
      const slow = policy.protect(sql`SELECT pg_sleep(0.1)::text`, idempotent)
      expect(yield* told(Effect.as(sql.withTransaction(slow), "committed"))).toBe("committed")
      const cancelled = sql.withTransaction(Effect.andThen(sql`SET LOCAL statement_timeout = 50`, slow))
      expect(yield* told(cancelled)).toBe("StatementTimeoutError")
      expect((yield* policy.snapshot).totals.attempts).toBe(2)
    })
  )

  it.live("a savepoint on a lost connection is not tried again", () =>
    Effect.gen(function* () {
      const { on, sql } = yield* setUp
      const policy = yield* Policy.make("db", { retry: quickRetry })
      const lose = Effect.ignore(sql`SELECT pg_terminate_backend(pg_backend_pid())`)
      yield* told(on(sql.withTransaction(Effect.andThen(lose, ResilientSql.transaction(policy, Effect.void, again)))))
      expect((yield* policy.snapshot).totals).toMatchObject({ attempts: 1, calls: { failure: 1 } })
    })
  )

  it.live("with `wait`, transactions and their statements take turns at one slot", () =>
    Effect.gen(function* () {
      const { on, orders, sql } = yield* setUp
      const policy = yield* Policy.make("db", { bulkhead: { maxConcurrent: 1, maxQueue: 0 } })
      const insert = policy.protect(sql`INSERT INTO orders VALUES (1)`, { wait: true })
      const order = on(ResilientSql.transaction(policy, insert, { wait: true }))
      yield* Effect.forEach(range(20), () => order, { concurrency: "unbounded" })
      expect(yield* orders).toBe(20)
    })
  )

  it.live("under a balancer, a transaction that cannot begin moves to another server, and runs once", () =>
    Effect.gen(function* () {
      const { orders } = yield* setUp
      const gone = yield* Effect.promise(freePort)
      const endpoints = Effect.forEach([gone, server.config.port], (port, index) =>
        Effect.map(connect({ port }), ({ sql }) => ({ name: `db${index}`, endpoint: sql, tier: index + 1 }))
      )
      class Servers extends Balancer.Service<Servers>()(
        "servers",
        { retry: {} },
        { endpoints: Stream.fromEffect(endpoints) }
      ) {}
      const order = ResilientSql.transaction(Servers, (sql) => sql`INSERT INTO orders VALUES (1)`, {
        retryConflicts: false
      })
      const snapshot = Effect.andThen(
        Effect.replicateEffect(order, 10),
        Servers.use(({ snapshot }) => snapshot)
      )
      expect((yield* Effect.provide(snapshot, Servers.layer)).endpoints).toMatchObject([
        { state: "resting" },
        { attempts: 10 }
      ])
      expect(yield* orders).toBe(10)
    })
  )

  it.live("unique violations and bad statements are not repeated, and do not count", () =>
    Effect.gen(function* () {
      const { on, sql } = yield* setUp
      const policy = yield* Policy.make("db", { retry: {}, circuitBreaker: { window: { calls: 5 } } })
      const statements = [sql`INSERT INTO stock VALUES (1, 0)`, sql`SELECT 1 / 0`, sql`SELEC`]
      for (const _ of range(10)) {
        const results = yield* Effect.forEach(statements, (each) =>
          told(on(ResilientSql.transaction(policy, each, again)))
        )
        expect(results).toEqual(["UniqueViolation", "UnknownError", "SqlSyntaxError"])
      }
      const { circuitBreaker, totals } = yield* policy.snapshot
      expect([totals.attempts, circuitBreaker.state, circuitBreaker.calls]).toEqual([30, "Closed", 0])
    })
  )

  describe("trouble in the body", () => {
    const sections = {
      retry: quickRetry,
      circuitBreaker: { window: { calls: 100 } },
      rateLimit: { limit: 1000, per: "1 second" },
      timeout: "1 minute"
    } as const
    const tooMany = new Response(null, { status: 429, headers: { "retry-after": "60" } })
    Object.defineProperty(tooMany, "url", { value: "http://tax.test" })
    const theirTimeout = Schema.decodeSync(Timeout)({
      _tag: "Timeout",
      policy: "db",
      phase: "attempt",
      limit: Duration.seconds(1)
    })
    const late = Effect.flatMap(Policy.make("tax", { timeout: 1 }), (tax) => tax.protect(Effect.never))
    const refused = Effect.flatMap(Policy.make("tax", { circuitBreaker: {} }), (tax) =>
      Effect.andThen(tax.circuit.forceOpen, tax.protect(Effect.void))
    )
    const gone = Effect.flatMap(Effect.promise(freePort), (port) => connect({ port }))
    const replica = Effect.tap(
      Effect.suspend(() => connect({ maxConnections: 1 })),
      ({ sql }) => sql`SET default_transaction_read_only = on`
    )

    it.live.each<[string, Effect.Effect<unknown, unknown, Scope.Scope | SqlClient.SqlClient>]>([
      ["another policy's timeout", late],
      ["the same as a defect", Effect.orDie(late)],
      ["a timeout that another service's policy of the same name sent", Effect.fail(theirTimeout)],
      ["a defect", Effect.die(new Error("a bug"))],
      ["a bad statement as a defect", SqlClient.SqlClient.use((sql) => Effect.orDie(sql`SELEC`))],
      ["a refusal", refused],
      ["a 503 that is returned", Effect.succeed(new Response(null, { status: 503 }))],
      ["a 429 that is returned", Effect.succeed(tooMany)],
      ["a 429 in an error", Effect.fail(Object.assign(new Error(), { response: tooMany }))],
      ["another database that is down", Effect.flatMap(gone, ({ sql }) => sql`SELECT 1`)],
      ["the same, as a transaction begins", Effect.flatMap(gone, ({ sql }) => sql.withTransaction(Effect.void))],
      ["another database that is read-only", Effect.flatMap(replica, ({ sql }) => sql`DELETE FROM orders`)]
    ])("%s costs the database nothing", ([, trouble]) =>
      Effect.gen(function* () {
        yield* setUp
        const { on, sql } = yield* connect({ maxConnections: 1 })
        const policy = yield* Policy.make("db", sections)
        const session = on(ResilientSql.transaction(policy, sql`SELECT pg_backend_pid()`, again))
        const before = yield* session
        const body = Effect.andThen(sql`SELECT 1`, trouble)
        const [alone, inside] = [
          yield* outcome(on(body)),
          yield* outcome(on(ResilientSql.transaction(policy, body, again)))
        ]
        expect(inside).toEqual(alone)
        expect(yield* policy.snapshot).toMatchObject({
          circuitBreaker: { failurePercent: 0 },
          totals: { attempts: 2, calls: { failure: 0 } }
        })
        expect(yield* session).toEqual(before)
      })
    )

    it.live.each<[string, <A, E>(statement: Effect.Effect<A, E>) => Effect.Effect<A, unknown>]>([
      ["bare", (statement) => statement],
      ["wrapped", Effect.mapError((cause) => new Error("no order", { cause }))],
      ["as a defect", Effect.orDie]
    ])("a statement's timeout, by the same policy or by the server, counts: %s", ([, dress]) =>
      Effect.gen(function* () {
        const { on, sql } = yield* setUp
        const policy = yield* Policy.make("db", sections)
        const sleep = sql`SELECT pg_sleep(50)`
        for (const body of [
          dress(policy.protect(sleep, { idempotent: true, timeout: 20 })),
          dress(Effect.andThen(sql`SET LOCAL statement_timeout = 20`, sleep))
        ]) {
          yield* outcome(on(ResilientSql.transaction(policy, body, { retryConflicts: false })))
        }
        expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ calls: 2, failurePercent: 100 })
      })
    )

    it.live("the transaction's own limit counts, whatever the body was waiting for", () =>
      Effect.gen(function* () {
        const { on } = yield* setUp
        const virtually = yield* virtualTime
        const policy = yield* virtually(Policy.make("db", sections))
        const waiting = Latch.makeUnsafe()
        const body = Effect.andThen(waiting.open, Effect.never)
        const order = yield* start(told(on(ResilientSql.transaction(policy, body, again))))
        yield* Effect.andThen(waiting.await, virtually(advance(120_000)))
        expect(yield* Fiber.join(order)).toBe("Timeout")
        expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ calls: 1, failurePercent: 100 })
      })
    )

    it.live("its own connection's error counts and is repeated, though the body uses another database too", () =>
      Effect.gen(function* () {
        const { on, sql } = yield* setUp
        const { sql: audit } = yield* connect()
        const policy = yield* Policy.make("db", sections)
        const body = Effect.tapError(sql`SELECT pg_terminate_backend(pg_backend_pid())`, () => audit`SELECT 1`)
        yield* told(on(ResilientSql.transaction(policy, body, again)))
        expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ calls: 3, failurePercent: 100 })
      })
    )
  })

  it.live.each(["too many connections", "a shutdown"])("%s opens the circuit, and it recovers", (outage) =>
    Effect.gen(function* () {
      const { orders, sql: admin } = yield* setUp
      const username = `user${schemas}`
      yield* admin.unsafe(`CREATE ROLE ${username} LOGIN IN ROLE pg_write_all_data`)
      const { on, sql } = yield* connect({ username, database: "postgres" })
      const allow = (count: number) => admin.unsafe(`ALTER ROLE ${username} CONNECTION LIMIT ${count}`)
      const policy = yield* Policy.make("db", { retry: quickRetry, circuitBreaker: {} })
      const insert = Effect.as(sql`INSERT INTO orders VALUES (1)`, "done")
      const order = told(on(ResilientSql.transaction(policy, insert, { retryConflicts: false })))

      yield* outage === "a shutdown" ? Effect.promise(() => server.stop()) : allow(0)
      const results = yield* Effect.forEach(range(30), () => order)
      const { totals } = yield* policy.snapshot
      yield* outage === "a shutdown" ? Effect.promise(() => server.start()) : allow(-1)

      expect(results[0]).toBe(outage === "a shutdown" ? "ConnectionError" : "UnknownError")
      expect(results).toContain("CircuitOpen")
      // The body never began, so these were retried without leave to repeat it.
      expect(totals.attempts).toBeGreaterThan(results.filter((result) => result !== "CircuitOpen").length)
      yield* until(Effect.map(order, (result) => result === "done"))
      expect(yield* Effect.forEach(range(20), () => order)).toEqual(range(20).map(() => "done"))
      expect([(yield* policy.snapshot).circuitBreaker.state, yield* orders]).toEqual(["Closed", 21])
    })
  )

  it.live("a restart counts against the statement that it ends, and the next one works", () =>
    Effect.gen(function* () {
      const { sql } = yield* setUp
      const policy = yield* Policy.make("db", { circuitBreaker: { window: { calls: 10 } } })
      const running = yield* start(Effect.flip(policy.protect(sql`SELECT pg_sleep(50)`)))
      const sleepers = sql`SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'`
      yield* until(Effect.map(sleepers, (rows) => rows.length > 0))
      yield* Effect.promise(() => server.stop().then(() => server.start()))
      yield* Fiber.join(running)
      expect(yield* policy.protect(sql`SELECT 1 AS one`)).toEqual([{ one: 1 }])
      expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ calls: 2, failurePercent: 50 })
    })
  )

  it.live.each(["BEGIN", "a statement", "COMMIT"])(
    "frozen at %s, the caller is back within 100 ms of its deadline, and the pool recovers",
    (step) =>
      Effect.gen(function* () {
        const { orders } = yield* setUp
        const proxy = yield* proxyTo(server.config.port)
        const { on, sql } = yield* connect({ port: proxy.port, maxConnections: 1 })
        yield* sql`SELECT 1`
        const virtually = yield* virtualTime
        const policy = yield* virtually(
          Policy.make("db", { deadline: 1000, retry: {}, bulkhead: { maxConcurrent: 1 } })
        )
        const frozen = Latch.makeUnsafe()
        const freezeAt = (here: string) => (here === step ? Effect.andThen(proxy.freeze, frozen.open) : Effect.void)
        const insert = sql`INSERT INTO orders VALUES (1)`

        yield* freezeAt("BEGIN")
        const body = Effect.all([freezeAt("a statement"), insert, freezeAt("COMMIT")])
        const order = yield* start(on(ResilientSql.transaction(policy, body, again)))
        yield* Effect.andThen(frozen.await, Effect.sleep(50))
        yield* virtually(advance(1100))
        expect(status(order)).toBe("Timeout")

        yield* proxy.thaw
        yield* until(Effect.map(policy.snapshot, ({ bulkhead }) => bulkhead.running === 0))
        yield* on(ResilientSql.transaction(policy, insert, again))
        expect(yield* orders).toBe(step === "COMMIT" ? 2 : 1)
      })
  )
})
