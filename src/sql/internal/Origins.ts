import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import { CurrentTransformer } from "effect/sql/Statement"
import { updating } from "../../internal/kit.ts"
import { intercept } from "./intercept.ts"

const CONNECTING: ReadonlySet<unknown> = new Set(["connect", "acquireConnection"])

/** A transaction's savepoints share its connection, which is intercepted only once. */
const origins = new WeakMap<Connection, Origins>()

/** Tells a transaction's own errors from those of another database that its body uses. An error does not say whose it is. */
export class Origins {
  private readonly raisedHere = new WeakSet<SqlError>()
  private usesOthers = false

  private constructor(connection: Connection) {
    intercept(connection, (error) => this.raisedHere.add(error))
  }

  static of(connection: Connection): Origins {
    if (!origins.has(connection)) origins.set(connection, new Origins(connection))
    return origins.get(connection)!
  }

  watch<A, E, R>(body: Effect.Effect<A, E, R>, own: SqlClient): Effect.Effect<A, E, R> {
    return updating(body, CurrentTransformer, (usersOwn) => (statement, sql, ...rest) => {
      // A client is its own constructor of statements, and its copies share its transactions.
      this.usesOthers ||= (sql as SqlClient).transactionService !== own.transactionService
      return usersOwn?.(statement, sql, ...rest) ?? Effect.succeed(statement)
    })
  }

  /**
   * A driver raises a few errors where they cannot be seen, so that alone proves nothing. The body must have run another
   * client's statement, or asked for a connection, which the transaction already has.
   */
  isAnothers(error: SqlError): boolean {
    return !this.raisedHere.has(error) && (this.usesOthers || CONNECTING.has(error.reason.operation))
  }
}
