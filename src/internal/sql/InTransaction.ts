import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { beforeEachStatement } from "./statements.ts"

// Effect's own reference, by its key.
const TransactionKey = Context.Reference<Context.Key<unknown, unknown> | undefined>(
  "effect/sql/CurrentTransactionService",
  { defaultValue: () => undefined }
)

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
    return beforeEachStatement(work, () => Effect.sync(() => void (this.hasRunStatement = true)))
  }
}
