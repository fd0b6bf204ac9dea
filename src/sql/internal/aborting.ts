import * as Effect from "effect/Effect"
import type { Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import * as Stream from "effect/Stream"

const STATEMENTS = ["execute", "executeRaw", "executeValues", "executeValuesUnprepared", "executeUnprepared"] as const

const CLEAN_UP = /^(ROLLBACK|RELEASE)\b/

type Execute = (text: string, ...rest: Array<never>) => Effect.Effect<unknown, SqlError>

const guarded = new WeakSet<Connection>()

/**
 * At a deadlock MySQL rolls back the whole transaction, savepoints included, and carries on outside it. Effect's rollback
 * to a savepoint then fails, with a defect that hides the deadlock, and a body that recovers commits half of its writes.
 * This makes the transaction stay aborted instead: every later statement, and the COMMIT, fails with the deadlock.
 *
 * The driver makes a `Connection` for each transaction, so the change ends with it.
 */
export const stayAborted = (connection: Connection, endsTransaction: (cause: unknown) => boolean): void => {
  if (guarded.has(connection)) return
  guarded.add(connection)
  let abortedBy: SqlError | undefined
  const note = (error: SqlError): Effect.Effect<void> =>
    Effect.sync(() => {
      if (endsTransaction(error.reason.cause)) abortedBy = error
    })

  for (const method of STATEMENTS) {
    const execute: Execute = connection[method].bind(connection)
    const unlessAborted: Execute = (text, ...rest) =>
      Effect.suspend(() => {
        if (abortedBy === undefined) return Effect.tapError(execute(text, ...rest), note)
        return CLEAN_UP.test(text) ? Effect.succeed([]) : Effect.fail(abortedBy)
      })
    Object.assign(connection, { [method]: unlessAborted })
  }
  const stream = connection.executeStream.bind(connection)
  const executeStream: typeof stream = (...statement) =>
    Stream.suspend(() => (abortedBy ? Stream.fail(abortedBy) : Stream.tapError(stream(...statement), note)))
  Object.assign(connection, { executeStream })
}
