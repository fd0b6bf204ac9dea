import { MysqlClient } from "@effect/sql-mysql2"
import { PgClient } from "@effect/sql-pg"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Latch, Layer } from "effect"
import { SqlClient } from "effect/sql"
import { hasPostgres, PostgresServer } from "../../examples/database/PostgresServer.ts"
import { Policy } from "../../src/index.ts"
import { ResilientSql } from "../../src/sql/index.ts"
import { logsOf, outcome, start } from "../support.ts"
import { hasMariaDb, MariaDbServer } from "./MariaDbServer.ts"
import { proxyTo, range, told, until } from "./support.ts"

if (!(hasPostgres && hasMariaDb) && process.env.CI) throw new Error("CI may not skip the tests of real databases")

const POOL = 4
let postgres: PostgresServer
let mariaDb: MariaDbServer
let tables = 0

beforeAll(async () => {
  await Promise.all([
    hasPostgres && PostgresServer.create().then((server) => (postgres = server)),
    hasMariaDb && MariaDbServer.create().then((server) => (mariaDb = server))
  ])
}, 120_000)
afterAll(() => Promise.all([postgres?.destroy(), mariaDb?.destroy()]))

const clientOf = <E>(layer: Layer.Layer<SqlClient.SqlClient, E>) =>
  Effect.map(Layer.build(layer), Context.get(SqlClient.SqlClient))

const POSTGRES = {
  name: "PostgreSQL",
  isInstalled: hasPostgres,
  port: () => postgres.config.port,
  // Unprepared, a statement's text passes the proxy every time.
  connect: (port: number, prepare: boolean) =>
    clientOf(PgClient.layer({ ...postgres.config, port, prepare, maxConnections: POOL })),
  demote: "SET default_transaction_read_only = on"
}
const MARIADB = {
  name: "MariaDB",
  isInstalled: hasMariaDb,
  port: () => mariaDb.config.port,
  connect: (port: number, prepare: boolean) =>
    clientOf(MysqlClient.layer({ ...mariaDb.config, port, disablePreparedStatements: !prepare, maxConnections: POOL })),
  demote: "SET SESSION TRANSACTION READ ONLY"
}

/** A full pool behind a proxy, a table of its own, and a direct client to look on with. */
const setUp = Effect.fnUntraced(function* (
  database: typeof POSTGRES,
  { abandonAfter = 1000, prepare = true, timeout = 30_000 } = {}
) {
  const admin = yield* database.connect(database.port(), false)
  const proxy = yield* proxyTo(database.port())
  const sql = yield* database.connect(proxy.port, prepare)
  // mysql2 waits for every connection's answer as it closes.
  yield* Effect.addFinalizer(() => proxy.cut)
  const table = sql(`orders${++tables}`)
  yield* admin`CREATE TABLE ${table} (id int PRIMARY KEY, code varchar(36))`
  const policy = yield* Policy.make("db", {
    retry: { backoff: { base: 5 } },
    circuitBreaker: {},
    bulkhead: { maxConcurrent: POOL },
    timeout: { duration: timeout, abandonAfter }
  })
  const transaction = <A, E>(body: Effect.Effect<A, E, SqlClient.SqlClient>, retryConflicts = true) =>
    Effect.provideService(ResilientSql.transaction(policy, body, { retryConflicts }), SqlClient.SqlClient, sql)
  const onEveryConnection = (...statements: Array<string | readonly [string, ...Array<unknown>]>) =>
    Effect.scoped(
      Effect.gen(function* () {
        for (const connection of yield* Effect.replicateEffect(sql.reserve, POOL)) {
          for (const [text, ...values] of statements.map((each) => (typeof each === "string" ? [each] : each))) {
            yield* connection.execute(text as string, values, undefined)
          }
        }
      })
    )
  yield* onEveryConnection()
  const insert = (id: number) => Effect.as(sql`INSERT INTO ${table} (id) VALUES (${id})`, "done")
  const ids = Effect.map(admin`SELECT id FROM ${table} ORDER BY id`, (rows) => rows.map(({ id }) => id))
  const name = `orders${tables}`
  return { admin, ids, insert, name, onEveryConnection, policy, proxy, sql, table, transaction }
})

for (const database of [POSTGRES, MARIADB]) {
  describe.skipIf(!database.isInstalled)(`on ${database.name}`, () => {
    describe.concurrent("after a fail-over that leaves every socket silent", () => {
      const steps = ["BEGIN", "INSERT", "SAVEPOINT", "RELEASE", "ROLLBACK TO", "ROLLBACK", "COMMIT"]
      // The caller has left by the time that the connection is closed, or is still waiting.
      it.live.each(steps.flatMap((step) => [0, 30_000].map((abandonAfter) => [step, abandonAfter] as const)))(
        "at %s, one call is lost and the whole pool works again (abandonAfter: %d)",
        ([step, abandonAfter]) =>
          Effect.gen(function* () {
            const world = yield* setUp(database, { abandonAfter, prepare: false, timeout: 1000 })
            const { ids, insert, policy, proxy, sql, transaction } = world
            const failing = Effect.fail("out of stock")
            const nested = Effect.ignore(sql.withTransaction(step === "ROLLBACK TO" ? failing : Effect.void))
            const body = Effect.all([insert(0), nested, step === "ROLLBACK" ? failing : Effect.void])
            yield* proxy.at(step, "silence")
            const logs = yield* logsOf(
              Effect.gen(function* () {
                expect(yield* told(transaction(body))).toBe("Timeout")
                yield* until(Effect.map(policy.snapshot, ({ bulkhead }) => bulkhead.running === 0))
              })
            )
            yield* until(Effect.map(proxy.hasSilent, (has) => !has))
            yield* world.onEveryConnection("SELECT 1")
            expect(yield* ids).toEqual([])
            expect(logs).toContainEqual(expect.stringContaining("has stopped answering"))
          })
      )

      it.live("under single statements, each connection that is tried is replaced", () =>
        Effect.gen(function* () {
          const { insert, policy, proxy, ...world } = yield* setUp(database, { prepare: false, timeout: 1000 })
          yield* proxy.at("INSERT", "silence")
          yield* Effect.forEach(range(POOL), (id) => told(policy.protect(insert(id))), { concurrency: POOL })
          yield* until(Effect.map(proxy.hasSilent, (has) => !has))
          yield* until(Effect.map(policy.snapshot, ({ bulkhead }) => bulkhead.running === 0))
          yield* world.onEveryConnection("SELECT 1")
        })
      )
    })

    it.live.each(
      ["SAVEPOINT", "RELEASE", "ROLLBACK TO"].flatMap((step) => [
        [step, "ours"],
        [step, "Effect's"]
      ])
    )("a connection that is lost at %s, in a nested transaction of %s, repeats the whole", ([step, whose]) =>
      Effect.gen(function* () {
        const { ids, insert, policy, proxy, sql, transaction } = yield* setUp(database, { prepare: false })
        const nest = whose === "ours" ? transaction : sql.withTransaction
        const inner = step === "ROLLBACK TO" ? Effect.andThen(insert(2), Effect.fail("skip" as const)) : insert(2)
        const nested = Effect.catchIf(
          nest(inner as Effect.Effect<string, unknown>),
          (error) => error === "skip",
          () => Effect.void
        )
        yield* proxy.at(step!, "cut")
        expect(yield* outcome(transaction(Effect.andThen(Effect.all([insert(1), nested]), insert(3))))).toBe("done")
        expect(yield* ids).toEqual(step === "ROLLBACK TO" ? [1, 3] : [1, 2, 3])
        expect((yield* policy.snapshot).totals.calls.success).toBeGreaterThan(0)
      })
    )

    it.live("a COMMIT that loses its connection is not sent again", () =>
      Effect.gen(function* () {
        const { insert, policy, proxy, transaction } = yield* setUp(database, { prepare: false })
        yield* proxy.at("COMMIT", "cut")
        expect(yield* outcome(transaction(insert(1)))).toBe("SqlError")
        expect((yield* policy.snapshot).totals.attempts).toBe(1)
      })
    )

    it.live.each([true, false])("a demoted primary costs one attempt, with retryConflicts: %s", (retryConflicts) =>
      Effect.gen(function* () {
        const { ids, insert, onEveryConnection, transaction } = yield* setUp(database)
        yield* onEveryConnection(database.demote)
        expect(yield* told(transaction(insert(0), retryConflicts))).toBe(retryConflicts ? "done" : "UnknownError")
        yield* Effect.forEach([1, 2, 3, 4], (id) => transaction(insert(id), false), { concurrency: POOL })
        expect(yield* ids).toEqual(retryConflicts ? [0, 1, 2, 3, 4] : [1, 2, 3, 4])
      })
    )

    it.live("a demoted primary costs single statements one call", () =>
      Effect.gen(function* () {
        const { insert, onEveryConnection, policy } = yield* setUp(database)
        yield* onEveryConnection(database.demote)
        const results = yield* Effect.forEach(range(3), (id) => told(policy.protect(insert(id))))
        expect(results).toEqual(["UnknownError", "done", "done"])
        yield* Effect.forEach([4, 5, 6, 7], (id) => policy.protect(insert(id)), { concurrency: POOL })
      })
    )

    it.live("a write in a read-only transaction costs the pool only its own connection", () =>
      Effect.gen(function* () {
        const { insert, onEveryConnection, sql, transaction } = yield* setUp(database)
        yield* onEveryConnection("CREATE TEMPORARY TABLE marked (id int)")
        const readOnly = Effect.provideService(SqlClient.BeginTransaction, "START TRANSACTION READ ONLY")
        expect(yield* told(readOnly(transaction(insert(0), false)))).toBe("UnknownError")
        const connections = yield* Effect.replicateEffect(sql.reserve, POOL)
        const marks = connections.map((each) => Effect.isSuccess(each.execute("SELECT * FROM marked", [], undefined)))
        expect((yield* Effect.all(marks)).filter(Boolean)).toHaveLength(POOL - 1)
      })
    )

    it.live("no caller sees a migration under prepared statements", () =>
      Effect.gen(function* () {
        const { admin, insert, name, onEveryConnection, policy, sql, table, transaction } = yield* setUp(database)
        yield* insert(1)
        const texts = range(8).map((index) => `SELECT * FROM ${name} WHERE id > -${index}`)
        yield* onEveryConnection(...texts)
        yield* admin`ALTER TABLE ${table} ADD COLUMN note int`
        const body = Effect.forEach(texts, (text) => sql.unsafe(text))
        const rows = yield* Effect.replicateEffect(transaction(body), POOL, { concurrency: POOL })
        expect(rows.flat(2)).toEqual(range(8 * POOL).map(() => ({ id: 1, code: null, note: null })))
        expect((yield* policy.snapshot).totals.calls.failure).toBe(0)
      })
    )

    it.live("a transaction with a long timeout of its own has longer to stop than its policy's would give", () =>
      Effect.gen(function* () {
        const { policy, sql } = yield* setUp(database, { timeout: 1000 })
        const began = Latch.makeUnsafe()
        const ended = Latch.makeUnsafe()
        const body = Effect.uninterruptible(Effect.all([began.open, Effect.sleep(1500), ended.open]))
        const transaction = ResilientSql.transaction(policy, body, { timeout: "30 seconds" })
        const logs = yield* logsOf(
          Effect.gen(function* () {
            const fiber = yield* start(Effect.provideService(transaction, SqlClient.SqlClient, sql))
            yield* Effect.all([began.await, Fiber.interrupt(fiber), ended.await])
          })
        )
        expect(logs.filter((line) => line.includes("replaced"))).toEqual([])
      })
    )

    it.live("a slow callback after the COMMIT does not cost the pool a connection", () =>
      Effect.gen(function* () {
        const { sql, transaction } = yield* setUp(database, { timeout: 1000 })
        const called = Latch.makeUnsafe()
        const ended = Latch.makeUnsafe()
        const callback = Effect.asVoid(Effect.all([called.open, Effect.sleep(1200), ended.open]))
        const logs = yield* logsOf(
          Effect.gen(function* () {
            const fiber = yield* start(Effect.eventually(transaction(sql.afterCommit(callback))))
            yield* Effect.all([called.await, Fiber.interrupt(fiber), ended.await])
          })
        )
        expect(logs.filter((line) => line.includes("replaced"))).toEqual([])
      })
    )

    it.live.each([
      ["ours", false],
      ["Effect's", false],
      ["ours", true],
      ["Effect's", true]
    ] as const)("a deadlock in a nested transaction of %s is a conflict (caught: %s)", ([whose, isCaught]) =>
      Effect.gen(function* () {
        const { ids, insert, sql, table, transaction } = yield* setUp(database)
        yield* Effect.all([insert(1), insert(2)])
        const nest = whose === "ours" ? transaction : sql.withTransaction
        const locked = [Latch.makeUnsafe(), Latch.makeUnsafe()]
        const lock = (id: number) => sql`UPDATE ${table} SET code = 'locked' WHERE id = ${id}`
        const move = (from: number, to: number) => {
          const nested = nest(Effect.all([lock(from), locked[from - 1]!.open, locked[to - 1]!.await, lock(to)]))
          return transaction(
            Effect.all([insert(10 + from), isCaught ? Effect.ignore(nested) : nested, insert(20 + from)])
          )
        }
        yield* Effect.all([move(1, 2), move(2, 1)], { concurrency: 2 })
        expect(yield* ids).toEqual([1, 2, 11, 12, 21, 22])
      })
    )
  })
}

describe.skipIf(!hasPostgres)("on PostgreSQL alone", () => {
  it.live("a column whose type has changed under a prepared parameter costs one call", () =>
    Effect.gen(function* () {
      const { admin, name, onEveryConnection, sql, table, transaction } = yield* setUp(POSTGRES)
      const find = [`SELECT id FROM ${name} WHERE code = $1`, crypto.randomUUID()] as const
      yield* onEveryConnection(find)
      yield* admin`ALTER TABLE ${table} ALTER code TYPE uuid USING code::uuid`
      expect(yield* told(transaction(sql.unsafe(find[0], [find[1]])))).toBe("SqlSyntaxError")
      yield* onEveryConnection(find)
    })
  )

  it.live("a client that has one connection for life keeps it", () =>
    Effect.gen(function* () {
      const sql = yield* clientOf(PgClient.layerFrom(PgClient.makeClient(postgres.config)))
      const policy = yield* Policy.make("db", {})
      const wrong = ResilientSql.transaction(policy, sql`SELECT no_such_function()`)
      expect(yield* told(Effect.provideService(wrong, SqlClient.SqlClient, sql))).toBe("SqlSyntaxError")
      expect(yield* sql`SELECT 1 AS one`).toEqual([{ one: 1 }])
    })
  )
})
