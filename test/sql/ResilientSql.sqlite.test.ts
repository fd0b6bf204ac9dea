import { describe, expect, it } from "@effect/vitest"
import { Context, Data, Effect, Fiber, Latch, Layer, Stream } from "effect"
import { SqlClient, SqlError, Statement } from "effect/sql"
import { mkdtempSync, rmSync } from "node:fs"
import { isBuiltin } from "node:module"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Balancer, KeyedPolicy, Policy } from "../../src/index.ts"
import { ResilientSql } from "../../src/sql/index.ts"
import { TestPolicy } from "../../src/testing/index.ts"
import { idempotent, outcome, scripted, timed } from "../support.ts"
import { told } from "./support.ts"

class SoldOut extends Data.TaggedError("SoldOut") {}
class Wrapped extends Data.TaggedError("Wrapped")<{ cause: unknown }> {}

const again = { retryConflicts: true }
const oneSlot = { bulkhead: { maxConcurrent: 1, maxQueue: 0 } }
const retry = { backoff: { base: 0 } }

const setUp = Effect.gen(function* () {
  const { SqliteClient } = yield* Effect.promise(() => import("@effect/sql-sqlite-node"))
  const folder = mkdtempSync(join(tmpdir(), "sqlite-"))
  yield* Effect.addFinalizer(() => Effect.sync(() => rmSync(folder, { recursive: true })))
  const connect = Effect.map(
    Effect.suspend(() => Layer.build(SqliteClient.layer({ filename: join(folder, "db"), busyTimeout: 0 }))),
    Context.get(SqlClient.SqlClient)
  )
  const sql = yield* connect
  yield* sql`CREATE TABLE orders (id INTEGER PRIMARY KEY, note TEXT)`
  return {
    sql,
    connect,
    on: Effect.provideService(SqlClient.SqlClient, sql),
    insert: Effect.as(sql`INSERT INTO orders (note) VALUES ('')`, "done"),
    orders: Effect.map(sql`SELECT * FROM orders`, (rows) => rows.length)
  }
})

// The driver is built on node:sqlite, which Node 20 lacks.
describe.skipIf(!isBuiltin("node:sqlite"))("on SQLite", () => {
  it.live("a locked database is tried again, and does not count", () =>
    Effect.gen(function* () {
      const { connect, insert, on, orders } = yield* setUp
      const other = yield* connect
      const policy = yield* Policy.make("db", { retry, circuitBreaker: { window: { calls: 5 } } })
      yield* other`BEGIN IMMEDIATE`
      expect(yield* told(on(ResilientSql.transaction(policy, insert, again)))).toBe("LockTimeoutError")
      const { circuitBreaker, totals } = yield* policy.snapshot
      expect([totals.attempts, circuitBreaker.calls, yield* orders]).toEqual([3, 0, 0])
    })
  )

  it.live("a full disk counts, even inside the body's own error, and `SoldOut` does not", () =>
    Effect.gen(function* () {
      const { insert, on, orders, sql } = yield* setUp
      const policy = yield* Policy.make("db", { retry, circuitBreaker: { window: { calls: 9 } } })
      const soldOut = Effect.andThen(insert, Effect.fail(new SoldOut()))
      expect(yield* told(on(ResilientSql.transaction(policy, soldOut, again)))).toBe("SoldOut")
      expect(yield* policy.snapshot).toMatchObject({ totals: { attempts: 1 }, circuitBreaker: { calls: 0 } })
      yield* sql`PRAGMA max_page_count = 2`
      const large = Effect.mapError(
        sql`INSERT INTO orders (note) VALUES (zeroblob(100000))`,
        (cause) => new Wrapped({ cause })
      )
      expect(yield* told(on(ResilientSql.transaction(policy, large, again)))).toBe("Wrapped")
      expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ calls: 3, failurePercent: 100 })
      expect(yield* orders).toBe(0)
    })
  )

  it.effect("a duplicate primary key does not hide the timeout of the attempt that wrote it", () =>
    Effect.gen(function* () {
      const { sql } = yield* setUp
      const policy = yield* Policy.make("db", { retry: {}, timeout: 100 })
      const answerIsLost = Effect.andThen(sql`INSERT INTO orders (id) VALUES (1)`, Effect.never)
      expect((yield* timed(policy.protect(answerIsLost, idempotent))).result).toBe("Timeout")
      expect((yield* policy.snapshot).totals.attempts).toBe(2)
    })
  )

  it.live("statements, streams, savepoints and `afterCommit` pass the gates with their transaction", () =>
    Effect.gen(function* () {
      const { insert, on, orders, sql } = yield* setUp
      const policy = yield* Policy.make("db", {
        ...oneSlot,
        rateLimit: { limit: 1, per: "1 hour" },
        timeout: "1 minute"
      })
      const between = yield* Policy.make("between", { timeout: "1 minute" })
      const body = Effect.all([
        between.protect(policy.protect(insert)),
        Stream.runDrain(policy.protectStream(Stream.fromEffect(insert))),
        ResilientSql.transaction(policy, policy.protect(insert)),
        sql.afterCommit(Effect.asVoid(Effect.orDie(policy.protect(insert))))
      ])
      yield* on(ResilientSql.transaction(policy, body))
      expect([yield* orders, (yield* policy.snapshot).bulkhead.running]).toEqual([4, 0])
    })
  )

  it.live("a fiber that outlives the transaction passes the gates for itself", () =>
    Effect.gen(function* () {
      const { on } = yield* setUp
      const policy = yield* Policy.make("db", { circuitBreaker: {} })
      const later = Latch.makeUnsafe()
      const fork = Effect.forkScoped(Effect.andThen(later.await, told(policy.protect(Effect.void))))
      const fiber = yield* on(ResilientSql.transaction(policy, fork))
      yield* Effect.andThen(policy.circuit.forceOpen, later.open)
      expect(yield* Fiber.join(fiber)).toBe("CircuitOpen")
    })
  )

  it.live("under a keyed policy, only the same key shares the slot", () =>
    Effect.gen(function* () {
      const { insert, on } = yield* setUp
      class Tenants extends KeyedPolicy.Service<Tenants>()("tenants", oneSlot) {}
      const body = Effect.all([Tenants.protect("a", insert), told(Tenants.protect("b", Tenants.protect("b", insert)))])
      const results = yield* on(ResilientSql.transaction(Tenants, body, { key: "a" })).pipe(
        Effect.provide(Tenants.layer)
      )
      expect(results).toEqual(["done", "BulkheadFull"])
    })
  )

  it.live("a timeout in the body counts only if it is of the same key, or of the same balancer", () =>
    Effect.gen(function* () {
      const { on, sql } = yield* setUp
      const sections = { timeout: "1 minute" } as const
      const tenants = yield* KeyedPolicy.make("tenants", sections)
      for (const key of ["a", "b"]) {
        const late = tenants.protect(key, Effect.never, { timeout: 1 })
        expect(yield* told(on(ResilientSql.transaction(tenants, late, { key: "a" })))).toBe("Timeout")
      }
      // Both of the calls inside, and the first transaction.
      expect((yield* tenants.snapshot).totals.calls).toMatchObject({ failure: 3, ignored: 1 })
      const replicas = yield* Balancer.make("replicas", sections, { endpoints: [{ name: "db", endpoint: sql }] })
      yield* told(ResilientSql.transaction(replicas, () => replicas.protect(() => Effect.never, { timeout: 1 })))
      expect((yield* replicas.snapshot).totals.calls).toMatchObject({ failure: 2, ignored: 0 })
    })
  )

  it.live("under a balancer, what runs inside goes to the transaction's endpoint, in its slot", () =>
    Effect.gen(function* () {
      const databases = yield* Effect.replicateEffect(setUp, 2)
      const endpoints = databases.map(({ sql }, index) => ({ name: `db${index}`, endpoint: sql }))
      const replicas = yield* Balancer.make("replicas", { ...oneSlot, retry }, { endpoints })
      const inside = Effect.all([
        SqlClient.SqlClient,
        replicas.protect(Effect.succeed, idempotent),
        replicas.tryPromise(async (sql) => [sql], idempotent).pipe(Effect.map(([sql]) => sql)),
        Stream.runCollect(replicas.protectStream(Stream.succeed, idempotent)).pipe(Effect.map(([sql]) => sql)),
        ResilientSql.transaction(replicas, Effect.succeed, again)
      ])
      const clients = yield* ResilientSql.transaction(
        replicas,
        (sql) => Effect.map(inside, (all) => [sql, ...all]),
        again
      )
      expect(new Set(clients).size).toBe(1)
      const snapshot = yield* replicas.snapshot
      expect(snapshot.endpoints.reduce((sum, { attempts }) => sum + attempts, 0)).toBe(1)
    })
  )

  it.live.each([true, false])("a ROLLBACK that fails repeats the body only if the connection is closed: %s", (fatal) =>
    Effect.gen(function* () {
      const { sql } = yield* setUp
      const cause = Object.assign(new Error(), fatal ? { fatal, code: "PROTOCOL_CONNECTION_LOST" } : {})
      const lost = new SqlError.SqlError({ reason: new SqlError.UnknownError({ cause }) })
      // As with MySQL's driver, where the failed ROLLBACK makes defects of both errors.
      const withTransaction = (work) =>
        Effect.catch(work, (error) => Effect.ensuring(Effect.die(error), Effect.die(lost)))
      const policy = yield* Policy.make("db", { retry })
      const body = scripted(Effect.fail(lost), Effect.succeed("done"))
      const result = yield* outcome(ResilientSql.transaction(policy, body.call, again)).pipe(
        Effect.provideService(SqlClient.SqlClient, { ...sql, withTransaction } as never)
      )
      expect([result, body.starts.length]).toEqual(fatal ? ["done", 2] : ["defect", 1])
    })
  )

  it.live("test layers apply, and leave it a transaction", () =>
    Effect.gen(function* () {
      const { insert, on, orders } = yield* setUp
      class Database extends Policy.Service<Database>()("db", { retry: {}, circuitBreaker: {} }) {}
      const order = told(on(ResilientSql.transaction(Database, Effect.andThen(insert, new SoldOut()), again)))
      expect(yield* Effect.provide(order, TestPolicy.open(Database))).toBe("CircuitOpen")
      expect(yield* Effect.provide(order, TestPolicy.passthrough(Database))).toBe("SoldOut")
      expect(yield* orders).toBe(0)
    })
  )

  it.live("inside a transaction, only a call that ran no statement is retried", () =>
    Effect.gen(function* () {
      const { insert, sql } = yield* setUp
      const policy = yield* Policy.make("any", { retry })
      const runsOf = Effect.fnUntraced(function* (work: Effect.Effect<unknown, unknown>) {
        const { call, starts } = scripted(Effect.andThen(work, new SoldOut()))
        yield* Effect.ignore(policy.protect(call, idempotent))
        return starts.length
      })
      let afterCommit = 0
      const runs = yield* sql.withTransaction(
        Effect.all([
          runsOf(insert),
          runsOf(Effect.void),
          sql.afterCommit(Effect.map(runsOf(insert), (runs) => void (afterCommit = runs)))
        ])
      )
      expect([runs[0], runs[1], afterCommit, yield* runsOf(insert)]).toEqual([1, 3, 3, 3])
    })
  )

  it.live("the user's statement transformer still applies", () =>
    Effect.gen(function* () {
      const { sql } = yield* setUp
      const policy = yield* Policy.make("db", { retry })
      const rows = yield* sql
        .withTransaction(policy.protect(sql`SELECT 1 AS n`, idempotent))
        .pipe(Effect.provideService(Statement.CurrentTransformer, (_, sql) => Effect.succeed(sql`SELECT 2 AS n`)))
      expect(rows).toEqual([{ n: 2 }])
    })
  )
})
