// The drivers for PostgreSQL and the wrappers around them, against a real server.
import assert from "node:assert/strict"
import { after, before, describe, it } from "node:test"
import { PrismaPg } from "@prisma/adapter-pg"
import { sql as drizzleSql } from "drizzle-orm"
import { drizzle } from "drizzle-orm/node-postgres"
import { integer, pgTable, timestamp } from "drizzle-orm/pg-core"
import { Kysely, sql as kyselySql, PostgresDialect } from "kysely"
import pg from "pg"
import postgres from "postgres"
import { PostgresServer } from "../../examples/database/PostgresServer.ts"
import { PrismaClient } from "./dist/prisma/client.ts"
import { abortAfter, check, checkFlood, type Expected, refusal } from "../clientChecks.ts"
import { breakAt, closedPort } from "./servers.ts"

interface Setup {
  readonly port: number
  readonly user?: string
  readonly timeout?: number
  readonly signal?: AbortSignal
  /** To be thrown by the pool, as a protected one would. */
  readonly refusal?: Error
}

const withPool = async (setup: Setup, use: (pool: pg.Pool) => PromiseLike<unknown>) => {
  const { port, refusal, timeout, user = "postgres" } = setup
  const pool = new pg.Pool({
    host: "127.0.0.1",
    port,
    user,
    password: "dummy",
    database: "postgres",
    query_timeout: timeout
  })
  pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}))
  if (refusal) Object.assign(pool, { query: () => Promise.reject(refusal), connect: () => Promise.reject(refusal) })
  try {
    return await use(pool)
  } finally {
    void pool.end()
  }
}

const withPrisma = (setup: Setup, use: (prisma: PrismaClient) => PromiseLike<unknown>) =>
  withPool(setup, (pool) => use(new PrismaClient({ adapter: new PrismaPg(pool) })))

const CLIENTS: Readonly<Record<string, (setup: Setup, query: string) => Promise<unknown>>> = {
  "node-postgres": (setup, query) => withPool(setup, (pool) => pool.query(query)),
  "postgres.js": async ({ port, signal, user = "postgres" }, query) => {
    const sql = postgres({
      host: "127.0.0.1",
      port,
      user,
      password: "dummy",
      database: "postgres",
      max: 1,
      connect_timeout: 1,
      fetch_types: false
    })
    try {
      return await (signal ? sql.unsafe(query).signal(signal) : sql.unsafe(query))
    } finally {
      void sql.end({ timeout: 0 })
    }
  },
  Drizzle: (setup, query) => withPool(setup, (pool) => drizzle(pool).execute(drizzleSql.raw(query))),
  Kysely: (setup, query) =>
    withPool(setup, (pool) =>
      kyselySql.raw(query).execute(new Kysely({ dialect: new PostgresDialect({ pool }) }), { signal: setup.signal })
    ),
  Prisma: (setup, query) => withPrisma(setup, (prisma) => prisma.$executeRawUnsafe(query))
}

const QUERIES: ReadonlyArray<readonly [string, string, Expected]> = [
  ["not found", "select * from missing", "answer"],
  ["bad input", "select 'x'::int", "answer"],
  ["bad input that is called an internal error", `select to_tsquery('simple', '${"!".repeat(40)}a')`, "answer"],
  ["bad input that reads like an outage", "select 'wrong version number ECONNRESET'::int", "answer"],
  ["a conflict", "insert into item values (1)", "answer"],
  ["a locked row", "select * from item where id = 2 for update nowait", "contention"],
  ["corrupt data", "do $$ begin raise sqlstate 'XX001'; end $$", "failure"],
  ["a statement timeout", "set statement_timeout = 20; select pg_sleep(5)", "failure"],
  ["a shutdown", "select pg_terminate_backend(pg_backend_pid())", "outage"],
  ["a primary that has become read-only", "set transaction read only; insert into item values (3)", "outage"]
]

describe("PostgreSQL", () => {
  let server: PostgresServer
  let holder: pg.Client
  let port = 0
  before(async () => {
    server = await PostgresServer.create()
    port = server.config.port
    holder = new pg.Client({ host: "127.0.0.1", port, user: "postgres" })
    await holder.connect()
    await holder.query(
      "create table item (id int primary key); insert into item values (1), (2); create role crowd login connection limit 0"
    )
    await holder.query("begin; select * from item where id = 2 for update")
  })
  after(async () => {
    await holder.end()
    await server.destroy()
  })

  for (const [name, call] of Object.entries(CLIENTS)) {
    describe(name, () => {
      for (const [title, query, expected] of QUERIES) it(title, () => check(() => call({ port }, query), expected))
      it("a flood of duplicates", () => checkFlood(() => call({ port }, "insert into item values (1)")))
      it("too many connections", () => check(() => call({ port, user: "crowd" }, "select 1"), "outage"))
      it("a refused connection", async () => {
        const closed = await closedPort()
        await check(() => call({ port: closed }, "select 1"), "outage")
      })
      it("a reset", async (t) => {
        const proxy = await breakAt(t, port, "BREAK", "reset")
        await check(() => call(proxy, "select 'BREAK'"), "failure")
      })
      it("its own timeout", { skip: name === "postgres.js" && "it has none for a query" }, async (t) => {
        const proxy = await breakAt(t, port, "BREAK", "silence")
        await check(() => call({ ...proxy, timeout: 100 }, "select 'BREAK'"), "failure")
      })
      it("the caller's abort", { skip: !/Kysely|postgres\.js/.test(name) && "it takes no signal" }, async () => {
        const query = `select pg_sleep(1), '${name}'`
        await check(() => call({ port, signal: abortAfter(isRunning(query)) }, query), "aborted")
      })
      it("our refusal", { skip: name.includes("postgres") && "it runs none of our code" }, () =>
        check(() => call({ port, refusal: refusal() }, "select 1"), "refused")
      )
    })
  }

  /** Whether the server shows the query as running, or as not running, within so many polls. */
  const isSeen = (query: string, isActive: boolean, polls: number) =>
    withPool({ port }, async (pool) => {
      for (let poll = 0; poll < polls; poll++) {
        const { rowCount } = await pool.query(
          "select from pg_stat_activity, pg_sleep(0.01) where state = 'active' and query = $1",
          [query]
        )
        if (rowCount === Number(isActive)) return true
      }
      return false
    })
  const isRunning = (query: string) => isSeen(query, true, 1000)

  it("Kysely stops an aborted query only if it is told to", async () => {
    for (const [inflightQueryAbortStrategy, runsOn] of [
      ["ignore query", true],
      ["cancel query", false]
    ] as const) {
      const query = `select pg_sleep(30), '${inflightQueryAbortStrategy}'`
      await withPool({ port }, async (pool) => {
        const options = { signal: abortAfter(isRunning(query)), inflightQueryAbortStrategy }
        await assert.rejects(
          kyselySql.raw(query).execute(new Kysely({ dialect: new PostgresDialect({ pool }) }), options)
        )
        assert.equal(await isSeen(query, false, runsOn ? 20 : 1000), !runsOn)
      })
    }
  })

  describe("Prisma's models", () => {
    const cases: Readonly<Record<string, (prisma: PrismaClient) => PromiseLike<unknown>>> = {
      "not found": ({ item }) => item.findUniqueOrThrow({ where: { id: 9 } }),
      "a value of the wrong type": ({ item }) => item.create({ data: { id: "x" as never } }),
      "a value out of range": ({ item }) => item.create({ data: { id: 2 ** 40 } }),
      "a conflict": ({ item }) => item.create({ data: { id: 1 } })
    }
    for (const [title, use] of Object.entries(cases)) it(title, () => check(() => withPrisma({ port }, use), "answer"))
    it("a refused connection", async () => {
      const closed = await closedPort()
      await check(() => withPrisma({ port: closed }, ({ item }) => item.findMany()), "outage")
    })
    it("a reset", async (t) => {
      const proxy = await breakAt(t, port, "item", "reset")
      await check(() => withPrisma(proxy, ({ item }) => item.findMany()), "failure")
    })
    it("too many connections", () =>
      check(() => withPrisma({ port, user: "crowd" }, ({ item }) => item.findMany()), "outage"))
  })

  describe("the query builders' own errors", () => {
    const item = pgTable("item", { id: integer(), at: timestamp() })
    const kysely = (pool: pg.Pool) => new Kysely<{ item: { id: number } }>({ dialect: new PostgresDialect({ pool }) })
    const cases: Readonly<Record<string, (pool: pg.Pool) => PromiseLike<unknown>>> = {
      "Kysely: not found": (pool) =>
        kysely(pool).selectFrom("item").selectAll().where("id", "=", 9).executeTakeFirstOrThrow(),
      "Drizzle: no rows to insert": (pool) => drizzle(pool).insert(item).values([]),
      "Drizzle: nothing to update": (pool) => drizzle(pool).update(item).set({}),
      "Drizzle: a bad date": (pool) =>
        drizzle(pool)
          .insert(item)
          .values({ at: new Date(NaN) }),
      "Drizzle: a rollback": (pool) => drizzle(pool).transaction(async (transaction) => transaction.rollback())
    }
    for (const [title, use] of Object.entries(cases)) it(title, () => check(() => withPool({ port }, use), "answer"))
  })

  describe("node-postgres: input that cannot be sent", () => {
    it("too few values", () =>
      checkFlood(() => withPool({ port }, (pool) => pool.query("select $1::int, $2::int", [1]))))
    it("a value that is not JSON", () =>
      checkFlood(() => withPool({ port }, (pool) => pool.query("select $1", [{ id: 1n }]))))
    it("a zero byte", () => checkFlood(() => withPool({ port }, (pool) => pool.query("select '\0'"))))
  })
})
