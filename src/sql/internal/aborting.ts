import * as Effect from "effect/Effect"
import type { Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import { intercept } from "./intercept.ts"

const CLEAN_UP = /^(ROLLBACK|RELEASE)\b/

const guarded = new WeakSet<Connection>()

/**
 * At a deadlock MySQL rolls back the whole transaction, savepoints included, and carries on outside it. Effect's rollback
 * to a savepoint then fails, with a defect that hides the deadlock, and a body that recovers commits half of its writes.
 * This makes the transaction stay aborted instead: every later statement, and the COMMIT, fails with the deadlock.
 */
export const stayAborted = (connection: Connection, endsTransaction: (cause: unknown) => boolean): void => {
  if (guarded.has(connection)) return
  guarded.add(connection)
  let abortedBy: SqlError | undefined
  intercept(
    connection,
    (error) => {
      if (endsTransaction(error.reason.cause)) abortedBy = error
    },
    (statement) => abortedBy && (CLEAN_UP.test(String(statement)) ? Effect.succeed([]) : Effect.fail(abortedBy))
  )
}
