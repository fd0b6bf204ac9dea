import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { isTimeout } from "../../Errors.ts"
import {
  acting,
  ailmentOf,
  changed,
  configFor,
  CurrentEnclosing,
  failureOf,
  findCause,
  isAdmitted,
  isConflict,
  judged,
  type Judgement,
  judgeSqlError,
  millisOf,
  resolve,
  runnerFor,
  type RunOptions,
  show,
  stateOf,
  untyped,
  untypedBalancer,
  updating
} from "../../internal/kit.ts"
import type { Classify } from "../../Options.ts"
import type { Source } from "../../Policy.ts"
import type { Options } from "../ResilientSql.ts"
import { Transaction } from "./Transaction.ts"

type Body<A, E, R> = Effect.Effect<A, E, R>

export const protectTransaction = Effect.fnUntraced(function* <A, E, R>(
  source: Source<unknown>,
  body: Body<A, E, R> | ((sql: SqlClient) => Body<A, E, R>),
  { key, retryConflicts, ...own }: Options & { readonly key?: string } = {}
) {
  const policy = yield* resolve(source)
  const state = stateOf(policy)
  const config = configFor(policy, key)
  // A bad value is refused by the call, before any attempt.
  const ownTimeout = own.timeout === undefined ? undefined : millisOf(own.timeout)
  /** Attempts never overlap. */
  let latest: Transaction | undefined

  const attempt = (sql: SqlClient, by: object, work: Body<A, E, R>): Body<A, E | SqlError, R> =>
    Effect.suspend(() => {
      latest = new Transaction(sql)
      return admitting(by, sql, latest.run(work, acting(config, ownTimeout).timeout.duration))
    })
  const call = (isSavepoint: boolean): RunOptions => ({
    ...own,
    idempotent: false,
    // Only the outermost transaction can be repeated.
    runsOnce: isSavepoint,
    classify: config.classify && withoutNotApplied(config.classify),
    usual: (exit) => latest && judgeTransaction(exit, latest, retryConflicts === true),
    excuses: (result) => latest !== undefined && latest.stage !== "opening" && !isOutage(latest.errorIn(result))
  })

  if (Effect.isEffect(body) === (state.kind === "balanced")) {
    const expected = state.kind === "balanced" ? "a function of the endpoint's SqlClient" : "an Effect"
    return yield* Effect.die(new TypeError(`ResilientSql.transaction: expected the body to be ${expected}`))
  }
  if (state.kind === "balanced") {
    const onReplica = (sql: SqlClient): Body<A, E | SqlError, R> => {
      if (!Predicate.hasProperty(sql, "withTransaction")) {
        throw new TypeError(`ResilientSql.transaction: expected the endpoints of ${show(state.name)} to be SqlClients`)
      }
      const work = Effect.suspend(() => (body as (sql: SqlClient) => Body<A, E, R>)(sql))
      return attempt(sql, state.calls, Effect.provideService(work, SqlClient, sql))
    }
    const isSavepoint = isAdmitted(yield* CurrentEnclosing, state.calls)
    return yield* untypedBalancer<SqlClient>(policy).protect(onReplica, call(isSavepoint))
  }
  const sql = yield* SqlClient
  const isSavepoint = Option.isSome(yield* Effect.serviceOption(sql.transactionService))
  const work = Effect.suspend(() =>
    attempt(sql, state.kind === "keyed" ? state.find(key!)! : state, body as Body<A, E, R>)
  )
  return yield* (state.kind === "keyed" ? runnerFor(policy, key!) : untyped(policy)).protect(work, call(isSavepoint))
})

/** Until the work ends, calls inside it skip the gates of the policy that let it in. They would wait for its own slot. */
const admitting = <A, E, R>(by: object, endpoint: SqlClient, work: Body<A, E, R>): Body<A, E, R> =>
  Effect.withFiber((fiber) => {
    const admitted = { by, endpoint, outer: fiber.getRef(CurrentEnclosing).admitted, hasEnded: false }
    const inside = updating(work, CurrentEnclosing, (enclosing) => changed(enclosing, { admitted }))
    return Effect.onExitPrimitive(inside, (): undefined => {
      admitted.hasEnded = true
    })
  })

const judgeTransaction = (
  exit: Exit.Exit<unknown, unknown>,
  transaction: Transaction,
  mayRepeatBody: boolean
): Judgement | undefined => {
  if (exit._tag === "Success") return undefined
  const { stage } = transaction
  const error = transaction.errorIn(failureOf(exit))
  // A timeout is judged as a bare one is, by whose it is.
  if (error === undefined && findCause(failureOf(exit), isTimeout)) return undefined
  // The database is well, and the next attempt will have a connection that prepares its statements afresh.
  const isStale = ailmentOf(error) === "stalePlan"
  // The body's other errors, such as "out of stock", say nothing about the database.
  const judgement = error === undefined || isStale ? judged("ignored", { retry: isStale }) : judgeSqlError(error)
  // A conflict is the server's own word that it refused the COMMIT. After any other trouble, it may have gone through.
  const isRolledBack = stage === "body" || (error !== undefined && isConflict(error))
  if (stage !== "opening" && !(mayRepeatBody && isRolledBack)) return judgement
  // A lock timeout is a conflict too, but each one has already been a long wait.
  const lostRace = error?.reason._tag === "SerializationError" || error?.reason._tag === "DeadlockError"
  return { ...judgement, applied: "none", lostRace: lostRace || isStale }
}

const isOutage = (error: SqlError | undefined): boolean =>
  error !== undefined && judgeSqlError(error).ending !== "ignored"

/** A rule that was written for statements cannot know how far a transaction got. */
const withoutNotApplied =
  (classify: Classify): Classify =>
  (exit) => {
    const verdict = classify(exit)
    return Predicate.isObject(verdict) && verdict.notApplied ? { ...verdict, notApplied: undefined } : verdict
  }
