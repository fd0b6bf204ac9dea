// mysql2, against a real MariaDB.
import { after, before, describe, it } from "node:test"
import mysql from "mysql2/promise"
import { MariaDbServer } from "../sql/MariaDbServer.ts"
import { check, checkFlood, type Expected } from "../clientChecks.ts"
import { breakAt, closedPort } from "./servers.ts"

const connect = (port: number, user = "root") =>
  mysql.createConnection({ host: "127.0.0.1", port, user, database: "test", multipleStatements: true })

const call = async (
  { port, timeout, user }: { port: number; user?: string; timeout?: number },
  sql: string,
  values?: Array<unknown>
) => {
  const connection = await connect(port, user)
  connection.on("error", () => {})
  try {
    return await (values ? connection.execute(sql, values as never) : connection.query({ sql, timeout }))
  } finally {
    connection.destroy()
  }
}

const QUERIES: ReadonlyArray<readonly [string, string, Expected]> = [
  ["not found", "select * from missing", "answer"],
  ["bad input", "insert into item values ('x')", "answer"],
  ["a conflict", "insert into item values (1)", "answer"],
  ["a locked row", "select * from item where id = 2 for update nowait", "contention"],
  ["a killed statement", "kill query connection_id()", "failure"],
  ["a statement timeout", "set statement max_statement_time = 0.02 for select sleep(5) from item", "failure"],
  ["a shutdown", "signal sqlstate '08S01' set mysql_errno = 1053", "outage"]
]

describe("mysql2", () => {
  let server: MariaDbServer
  let holder: mysql.Connection
  let port = 0
  before(async () => {
    server = await MariaDbServer.create()
    port = server.config.port
    holder = await connect(port)
    await holder.query(`
      create table item (id int primary key); insert into item values (1), (2);
      create user crowd with max_user_connections -1; create user app; grant select, insert on test.* to crowd, app;
      begin; select * from item where id = 2 lock in share mode`)
  })
  after(async () => {
    holder.destroy()
    await server.destroy()
  })

  for (const [title, query, expected] of QUERIES) it(title, () => check(() => call({ port }, query), expected))
  it("a flood of duplicates", () => checkFlood(() => call({ port }, "insert into item values (1)")))
  it("a flood of missing values", () => checkFlood(() => call({ port }, "select ?", [undefined])))
  it("an unknown user", () => check(() => call({ port, user: "nobody" }, "select 1"), "answer"))
  it("too many connections", () => check(() => call({ port, user: "crowd" }, "select 1"), "outage"))
  it("a primary that has become read-only", async (t) => {
    await call({ port }, "set global read_only = 1")
    t.after(() => call({ port }, "set global read_only = 0"))
    await check(() => call({ port, user: "app" }, "insert into item values (3)"), "outage")
  })
  it("a refused connection", async () => {
    const closed = await closedPort()
    await check(() => call({ port: closed }, "select 1"), "outage")
  })
  it("a reset", async (t) => {
    const proxy = await breakAt(t, port, "BREAK", "reset")
    await check(() => call(proxy, "select 'BREAK'"), "failure")
  })
  it("its own timeout", async (t) => {
    const proxy = await breakAt(t, port, "BREAK", "silence")
    await check(() => call({ ...proxy, timeout: 100 }, "select 'BREAK'"), "failure")
  })
})
