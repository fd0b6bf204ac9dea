/** The core's view of the SQL statements that work runs. It loads none of Effect's SQL modules. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Transformer } from "effect/sql/Statement"
import { updating } from "../model/scopedContext.ts"
import type { Ailment } from "./drivers.ts"
import { Healer } from "./Healer.ts"

// Effect's own reference, by its key.
const StatementTransformer = Context.Reference<Transformer | undefined>("effect/sql/CurrentTransformer", {
  defaultValue: () => undefined
})

export const beforeEachStatement = <A, E>(
  work: Effect.Effect<A, E>,
  act: (sql: SqlClient) => Effect.Effect<void>
): Effect.Effect<A, E> =>
  updating(work, StatementTransformer, (usersOwn) => (statement, sql, ...rest) => {
    // A client is its own constructor of statements.
    const acted = act(sql as SqlClient)
    return Effect.flatMap(acted, () => usersOwn?.(statement, sql, ...rest) ?? Effect.succeed(statement))
  })

/** An error does not say which pool it came from, so a policy that has met a bad connection sweeps at its next statement. */
export const sweepingFirst = <A, E>(
  work: Effect.Effect<A, E>,
  policy: { sqlAilment: Ailment | undefined }
): Effect.Effect<A, E> =>
  beforeEachStatement(work, (sql) => {
    const { sqlAilment } = policy
    policy.sqlAilment = undefined
    return (sqlAilment && Healer.of(sql)?.replace(undefined, sqlAilment)) ?? Effect.void
  })
