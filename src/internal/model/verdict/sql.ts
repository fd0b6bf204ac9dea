/** What a `SqlError` says about the database. Its own `isRetryable` will not do: outages arrive as `UnknownError`. */
import type { SqlError } from "effect/sql/SqlError"
import { fieldOf } from "./causes.ts"
import { FAILURE, IGNORED, judged, type Judgement, TIMED_OUT } from "./Judgement.ts"
import { lostConnection, neverConnected } from "./network.ts"

/** Two transactions wanted the same rows. The database is well, and another try will probably get through. */
const CONFLICT = judged("ignored", { retry: true, applied: "seemsNone" })
/** A repeated insert meets the row that the first one wrote. SQLite reports that of a primary key as a `ConstraintError`. */
const DUPLICATE = judged("ignored", { applied: "seemsNone" })
const TOO_MANY_CONNECTIONS = judged("overload", { applied: "seemsNone" })
const UNREACHABLE = judged("failure", { applied: "seemsNone", isDependencysFault: true })

/** PostgreSQL's and MySQL's codes for having no connection to spare. */
const FULL: ReadonlySet<unknown> = new Set([
  "53300",
  "ER_CON_COUNT_ERROR",
  "ER_TOO_MANY_USER_CONNECTIONS",
  "ER_USER_LIMIT_REACHED"
])
/** SQLSTATEs: connection, resources, shutdown, system and internal errors, a read-only primary, an unknown outcome. */
const SICK_STATE = /^(08|53|57|58|XX|F0)...$|^(25006|40003)$/
/** MySQL: disk full, out of memory or threads, read-only, offline, and a statement or connection that was killed. */
const SICK_MYSQL: ReadonlySet<unknown> = new Set([1021, 1037, 1041, 1114, 1135, 1290, 1836, 3032, 1317, 1927])
/** SQLite's primary result codes: out of memory, I/O error, corrupt, disk full, not a database. */
const SICK_SQLITE: ReadonlySet<unknown> = new Set([7, 10, 11, 13, 26])

/** What the drivers call the steps that come before any statement is sent. */
const BEFORE_SENDING: ReadonlySet<unknown> = new Set(["connect", "acquireConnection"])

export const isConflict = ({ reason }: SqlError): boolean => judgeReason(reason) === CONFLICT

/** MySQL's driver marks an error after which the connection is closed. */
export const isConnectionClosed = ({ reason }: SqlError): boolean => fieldOf(reason.cause, "fatal") === true

export const judgeSqlError = ({ reason }: SqlError): Judgement => {
  const judgement = judgeReason(reason)
  return BEFORE_SENDING.has(reason.operation) ? { ...judgement, applied: "seemsNone" } : judgement
}

const judgeReason = (reason: SqlError["reason"]): Judgement => {
  const { cause } = reason
  if (FULL.has(fieldOf(cause, "code"))) return TOO_MANY_CONNECTIONS
  if (neverConnected(cause)) return UNREACHABLE
  switch (reason._tag) {
    case "ConnectionError":
      return FAILURE
    case "StatementTimeoutError":
      return TIMED_OUT
    case "DeadlockError":
    case "SerializationError":
    case "LockTimeoutError":
      return CONFLICT
    case "UniqueViolation":
    case "ConstraintError":
      return DUPLICATE
    case "UnknownError":
      // PostgreSQL's driver calls the same thing a lock timeout.
      if (fieldOf(cause, "code") === "ER_LOCK_NOWAIT") return CONFLICT
      return isSick(cause) ? FAILURE : IGNORED
    default:
      return IGNORED
  }
}

/** As opposed to a bad statement or value, such as a division by zero, which arrives as the same `UnknownError`. */
const isSick = (cause: unknown): boolean => {
  const code = String(fieldOf(cause, "code"))
  if (/SQLITE/.test(code)) {
    const number = Number(fieldOf(cause, "errcode") ?? fieldOf(cause, "errno"))
    return SICK_SQLITE.has(number & 0xff) || /^SQLITE_(NOMEM|IOERR|CORRUPT|FULL|NOTADB)/.test(code)
  }
  return (
    [code, String(fieldOf(cause, "sqlState"))].some((state) => SICK_STATE.test(state)) ||
    SICK_MYSQL.has(fieldOf(cause, "errno")) ||
    fieldOf(cause, "fatal") === true ||
    lostConnection(cause)
  )
}
