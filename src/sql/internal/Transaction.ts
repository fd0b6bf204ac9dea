import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import { ailmentOf, findCause, Healer, judgeSqlError } from "../../internal/kit.ts"
import { stayAborted } from "./aborting.ts"
import { Origins } from "./Origins.ts"

/**
 * Milliseconds. An interrupted transaction has as long again as its timeout to end, within these bounds. The upper one
 * is well short of the 5 s after which the drivers close a connection themselves, with no sweep and no warning.
 */
const LEAST_PATIENCE = 1000
const MOST_PATIENCE = 4000

/** One attempt at a transaction or a savepoint. It notes how far it got, and does not give a bad connection back. */
export class Transaction {
  stage: "opening" | "body" | "committing" | "committed" = "opening"
  private readonly sql: SqlClient
  private readonly healer: Healer | undefined
  /** Known from the start of the body. */
  private connection: Connection | undefined = undefined
  /** Only for a driver that is known. Under any other, every error is taken for the transaction's own. */
  private origins: Origins | undefined = undefined
  private bodysCause: Cause.Cause<unknown> | undefined = undefined

  constructor(sql: SqlClient) {
    this.sql = sql
    this.healer = Healer.of(sql)
  }

  run<A, E, R>(body: Effect.Effect<A, E, R>, timeout: number): Effect.Effect<A, E | SqlError, R> {
    const { healer, sql } = this
    return Effect.flatMap(Effect.serviceOption(sql.transactionService), (outer) => {
      // A savepoint's connection is the outermost transaction's to look after.
      const heals = healer !== undefined && Option.isNone(outer)
      const watched = Effect.flatMap(this.begin(heals), () => this.origins?.watch(body, sql) ?? body)
      const tracked = Effect.onExitPrimitive(watched, (exit) => this.end(exit, heals))
      const whole = Effect.catchCause(sql.withTransaction(tracked), (cause) => Effect.failCause(this.explain(cause)))
      if (!heals) return whole
      // By "committed" the connection is back in the pool, and only `afterCommit` callbacks are left.
      const giveUp = Effect.suspend(() =>
        this.stage === "committed" ? Effect.void : healer.replace(this.connection, "silent")
      )
      return ifSlowToStop(whole, Math.min(Math.max(timeout, LEAST_PATIENCE), MOST_PATIENCE), giveUp)
    })
  }

  /** The error of this transaction's database that a result is, or wraps. */
  errorIn(result: unknown): SqlError | undefined {
    const error = findCause(result, isSqlError)
    return error && this.stage === "body" && this.origins?.isAnothers(error) ? undefined : error
  }

  private begin(heals: boolean): Effect.Effect<void> {
    return Effect.flatMap(Effect.serviceOption(this.sql.transactionService), (transaction) => {
      this.stage = "body"
      this.connection = Option.getOrUndefined(transaction)?.[0]
      this.origins = this.healer && this.connection && Origins.of(this.connection)
      const endsTransaction = this.healer?.driver.endsTransaction
      if (endsTransaction) stayAborted(this.connection!, endsTransaction)
      return heals ? this.sql.afterCommit(Effect.sync(() => void (this.stage = "committed"))) : Effect.void
    })
  }

  private end(exit: Exit.Exit<unknown, unknown>, heals: boolean): Effect.Effect<void> | undefined {
    if (exit._tag === "Success") return void (this.stage = "committing")
    this.bodysCause = exit.cause
    const ailment = heals ? ailmentOf(this.errorIn(Cause.squash(exit.cause))) : undefined
    return ailment && this.healer!.replace(this.connection, ailment)
  }

  /**
   * Effect makes a defect of a rollback or a savepoint that loses its connection, and drops the body's own error. The
   * server rolls back for a closed connection, so that error is the whole story. Without one, the loss is a failure.
   */
  private explain<E>(cause: Cause.Cause<E | SqlError>): Cause.Cause<E | SqlError> {
    const loss = lossIn(cause)
    if (this.errorIn(loss) === undefined) return cause
    const { bodysCause } = this
    return bodysCause === undefined || lossIn(bodysCause) ? Cause.fail(loss!) : (bodysCause as Cause.Cause<E>)
  }
}

const lossIn = ({ reasons }: Cause.Cause<unknown>): SqlError | undefined => {
  const defect = reasons.findLast(Cause.isDieReason)?.defect
  if (!isSqlError(defect)) return undefined
  return judgeSqlError(defect).ending === "failure" ? defect : undefined
}

/**
 * Runs `giveUp` if the work has not ended `patience` after an interruption. Effect waits for a COMMIT, a ROLLBACK or a
 * savepoint for ever, and a fiber that is waiting so cannot hear of its interruption. Hence the second fiber.
 */
const ifSlowToStop = <A, E, R>(
  work: Effect.Effect<A, E, R>,
  patience: number,
  giveUp: Effect.Effect<void>
): Effect.Effect<A, E, R> =>
  Effect.uninterruptibleMask((restore) =>
    Effect.flatMap(Effect.forkChild(restore(work), { startImmediately: true }), (fiber) =>
      Effect.onError(restore(Fiber.join(fiber)), ({ reasons }) => {
        if (fiber.pollUnsafe() !== undefined) return Effect.void
        for (const reason of reasons.filter(Cause.isInterruptReason)) {
          fiber.interruptUnsafe(reason.fiberId, Cause.reasonAnnotations(reason))
        }
        // A test's clock cannot hurry a database.
        const wait = Effect.provideService(Effect.sleep(patience), Clock.Clock, Clock.Clock.defaultValue())
        const stopped = Effect.raceFirst(Fiber.join(fiber), Effect.andThen(Effect.all([wait, giveUp]), Effect.never))
        // The caller hears of a finalizer's defect, but the loss of the connection is no news.
        return Effect.catchCause(stopped, (cause) =>
          Cause.hasDies(cause) && !lossIn(cause) ? Effect.failCause(cause as Cause.Cause<never>) : Effect.void
        )
      })
    )
  )
