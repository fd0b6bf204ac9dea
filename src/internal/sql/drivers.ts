/**
 * What healing a pool has to know of each driver. Effect has no way to close one connection, so `detach` reaches past
 * the driver's types, and tests on real servers hold it. A client of any other driver is left as it is.
 */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import { findCause } from "../model/findCause.ts"
import { valueAt } from "../model/verdict/factsOf.ts"

/**
 * What an error says is wrong with its connection, which a new one would not have.
 *
 * - `"readOnly"`: its server is no longer the primary.
 * - `"stalePlan"`: a statement that it prepared no longer fits the tables.
 * - `"perhapsStale"`: the same, or else the statement is simply wrong.
 */
export type Ailment = "readOnly" | "stalePlan" | "perhapsStale"

interface Socket {
  readonly closed: boolean
  once(event: "close", listener: () => void): unknown
  destroy(error: Error): unknown
}

export interface Driver {
  /** Gives the socket of a connection that is about to be closed. */
  readonly detach: (connection: Connection) => Socket | undefined
  /** Whether the client opens another connection when one closes. */
  readonly reconnects: (sql: SqlClient) => Effect.Effect<boolean>
  /** Gives a row if the connection cannot write. */
  readonly isReadOnly: string
  /** Whether the server has rolled the whole transaction back, and would commit each further statement by itself. */
  readonly endsTransaction?: (cause: unknown) => boolean
}

const AILMENTS: Readonly<Record<string, Ailment>> = {
  "25006": "readOnly",
  "26000": "stalePlan",
  // A prepared statement keeps the types of its parameters when their columns' change. Then no operator or cast fits.
  "42804": "perhapsStale",
  "42883": "perhapsStale",
  ER_OPTION_PREVENTS_STATEMENT: "readOnly",
  ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION: "readOnly",
  ER_READ_ONLY_MODE: "readOnly",
  ER_NEED_REPREPARE: "stalePlan",
  ER_UNKNOWN_STMT_HANDLER: "stalePlan"
}

const postgres: Driver = {
  detach: (connection) => valueAt(connection, "connection.base.session.socket") as Socket | undefined,
  // `PgClient.makeClient` has one connection for life, and reports it as a pool of one.
  reconnects: (sql) =>
    Effect.map(
      valueAt(sql, "poolStats") as Effect.Effect<{ readonly max: number }>,
      ({ max }) => max > 1 || valueAt(sql, "config.maxConnections") !== undefined
    ),
  isReadOnly: "SELECT 1 WHERE current_setting('transaction_read_only') = 'on'"
}

const mysql: Driver = {
  detach: (connection) => {
    const pooled = valueAt(connection, "conn") as { readonly stream: Socket; destroy(): void } | undefined
    // This only takes it out of the pool. A statement that is waiting for its answer would go on waiting.
    pooled?.destroy()
    return pooled?.stream
  },
  reconnects: () => Effect.succeed(true),
  // Which of these a server has depends on its make and version.
  isReadOnly: `SHOW VARIABLES WHERE Value <> 'OFF'
    AND Variable_name IN ('read_only', 'innodb_read_only', 'tx_read_only', 'transaction_read_only')`,
  endsTransaction: (cause) => ["ER_LOCK_DEADLOCK", "ER_CHECKREAD"].includes(String(valueAt(cause, "code")))
}

const DRIVERS: Readonly<Record<string, Driver>> = { pg: postgres, mysql2: mysql }

export const driverOf = (sql: SqlClient): Driver | undefined => DRIVERS[sql.driver]

const isSqlError = (error: unknown): error is SqlError => valueAt(error, "_tag") === "SqlError"

/** The drivers' codes do not overlap, so it need not be known whose error it is. */
export const ailmentOf = (error: unknown): Ailment | undefined => {
  const cause = valueAt(findCause(error, isSqlError), "reason.cause")
  if (cause === undefined) return undefined
  // "Cached plan must not change result type" shares its code with every unsupported feature, and is translated.
  return valueAt(cause, "routine") === "RevalidateCachedQuery" ? "stalePlan" : AILMENTS[String(valueAt(cause, "code"))]
}
