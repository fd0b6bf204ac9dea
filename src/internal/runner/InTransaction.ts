import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { Transformer } from "effect/sql/Statement"
import { updating } from "../model/scopedContext.ts"

// Effect's own references, by their keys, so that the core loads none of its SQL modules.
const TransactionKey = Context.Reference<Context.Key<unknown, unknown> | undefined>(
  "effect/sql/CurrentTransactionService",
  { defaultValue: () => undefined }
)
const StatementTransformer = Context.Reference<Transformer | undefined>("effect/sql/CurrentTransformer", {
  defaultValue: () => undefined
})

/**
 * A call that is made inside an SQL transaction. A statement that fails or is cancelled aborts the transaction, so a
 * repeat could only hide the real error. A call that runs no statement, such as an HTTP request, may still be retried.
 */
export class InTransaction {
  hasRunStatement = false

  static of(caller: Fiber.Fiber<unknown, unknown>): InTransaction | undefined {
    const key = caller.getRef(TransactionKey)
    // `afterCommit`, and a fiber that is forked out of the transaction, keep the key and drop what it names.
    return key && Context.getOrUndefined(caller.context, key) ? new InTransaction() : undefined
  }

  watch<A, E>(work: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return updating(work, StatementTransformer, (usersOwn) => (statement, ...rest) => {
      this.hasRunStatement = true
      return usersOwn?.(statement, ...rest) ?? Effect.succeed(statement)
    })
  }
}
