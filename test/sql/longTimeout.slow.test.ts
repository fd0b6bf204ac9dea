import { PgClient } from "@effect/sql-pg"
import { expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { SqlClient } from "effect/sql"
import { hasPostgres, PostgresServer } from "../../examples/database/PostgresServer.ts"
import { Policy } from "../../src/index.ts"
import { ResilientSql } from "../../src/sql/index.ts"
import { logsOf, start } from "../support.ts"
import { proxyTo, until } from "./support.ts"

it.live.skipIf(!hasPostgres)(
  "a transaction with a long timeout heals a silent pool before the driver gives up",
  () =>
    Effect.gen(function* () {
      const { config } = yield* Effect.acquireRelease(
        Effect.promise(() => PostgresServer.create()),
        (server) => Effect.promise(() => server.destroy())
      )
      const proxy = yield* proxyTo(config.port)
      const policy = yield* Policy.make("db", { bulkhead: { maxConcurrent: 3 }, timeout: "1 minute" })
      const failOver = Effect.gen(function* () {
        const sql = yield* SqlClient.SqlClient
        yield* Effect.addFinalizer(() => proxy.cut)
        yield* Effect.scoped(Effect.replicateEffect(sql.reserve, 3))
        yield* proxy.at("SELECT 42", "silence")
        const fiber = yield* start(ResilientSql.transaction(policy, sql`SELECT 42`))
        yield* until(proxy.hasSilent)
        yield* Fiber.interrupt(fiber)
        yield* until(Effect.map(policy.snapshot, ({ bulkhead }) => bulkhead.running === 0))
      })
      const client = PgClient.layer({ ...config, port: proxy.port, prepare: false, maxConnections: 3 })
      const logs = yield* logsOf(Effect.provide(Effect.scoped(failOver), client))
      expect(logs).toContainEqual(expect.stringContaining("has stopped answering"))
    }),
  120_000
)
