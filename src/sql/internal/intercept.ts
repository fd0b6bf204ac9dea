import * as Effect from "effect/Effect"
import type { Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import * as Stream from "effect/Stream"

const STATEMENTS = [
  "execute",
  "executeBatch",
  "executeRaw",
  "executeValues",
  "executeValuesUnprepared",
  "executeUnprepared"
] as const

type Execute = (statement: never, ...rest: Array<never>) => Effect.Effect<unknown, SqlError>

/**
 * Tells `onError` of each statement that fails on the connection. If `instead` has an answer for one, it is not sent.
 *
 * The drivers that are known make a `Connection` for each transaction, so the change ends with it.
 */
export const intercept = (
  connection: Connection,
  onError: (error: SqlError) => void,
  instead?: (statement: unknown) => Effect.Effect<ReadonlyArray<never>, SqlError> | undefined
): void => {
  const note = (error: SqlError): Effect.Effect<void> => Effect.sync(() => onError(error))
  for (const method of STATEMENTS) {
    const execute: Execute | undefined = connection[method]?.bind(connection)
    if (execute === undefined) continue
    const intercepted: Execute = (statement, ...rest) =>
      Effect.suspend(() => instead?.(statement) ?? Effect.tapError(execute(statement, ...rest), note))
    Object.assign(connection, { [method]: intercepted })
  }
  const stream = connection.executeStream.bind(connection)
  const executeStream: typeof stream = (statement, ...rest) =>
    Stream.suspend(() => {
      const answer = instead?.(statement)
      return answer ? Stream.fromIterableEffect(answer) : Stream.tapError(stream(statement, ...rest), note)
    })
  Object.assign(connection, { executeStream })
}
