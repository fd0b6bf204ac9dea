/** Databases. What a server says is its answer, unless a code says otherwise. Drizzle and Kysely pass the driver's error on. */
import type { Codes, Meaning, Shape } from "../Facts.ts"

/**
 * Bad input can give 08P01, 58P01 and XX000 too, so they are not here. When they do mean trouble they end the session,
 * which the severity tells.
 */
export const SQLSTATE: Codes = {
  duplicate: /^23...$/,
  contention: /^(40001|40P01|55P03)$/,
  unauthorized: /^28...$/,
  forbidden: /^42501$/,
  full: /^53300$/,
  timeout: /^(57014|25P0[34])$/,
  // No connection, a full disk, a shutdown, and a primary that has become read-only
  down: /^(0800[014]|53100|57P0[123]|25006)$/,
  failed: /^(08(?!P01)...|5[37]...|580.0|XX00[12]|F0...|40003)$/
}

const SEVERITY: Codes = { failed: /^(FATAL|PANIC)$/ }

/** By `errno`, since mysql2 has no name for some of MariaDB's. */
const MYSQL: Codes = {
  // A packet that is too large also closes the connection.
  answer: /^1153$/,
  contention: /^(1020|1205|1213|3572)$/,
  unauthorized: /^1045$/,
  forbidden: /^(1044|1142|1143)$/,
  full: /^(1040|1203|1226)$/,
  timeout: /^(1969|3024)$/,
  // A full disk, a shutdown, a blocked host, read-only, offline
  down: /^(1021|1053|1129|1290|1836|3032)$/,
  // Out of memory, room or threads, and a statement or connection that was killed
  failed: /^(1037|1041|1114|1135|1317|1927)$/
}

const isMysqlReply = ({ code, sqlState }: { code?: string; sqlState?: string }): boolean =>
  typeof sqlState === "string" || (typeof code === "string" && code.startsWith("ER_"))

/** Out of memory, an I/O error, corrupt, a full disk, not a database. The low byte is SQLite's primary code. */
const isSickSqlite = ({ code, errcode, errno }: { code?: string; errcode?: number; errno?: number }): boolean =>
  typeof code === "string" &&
  code.includes("SQLITE") &&
  (/^SQLITE_(NOMEM|IOERR|CORRUPT|FULL|NOTADB)/.test(code) ||
    [7, 10, 11, 13, 26].includes((errcode ?? errno ?? 0) & 0xff))

const MONGO: Codes = {
  duplicate: /^11000$/,
  contention: /^(24|112|251)$/,
  unauthorized: /^18$/,
  forbidden: /^13$/,
  throttled: /^(462|16500)$/,
  timeout: /^(50|89|262)$/,
  // Out of reach, shutting down, no longer the primary, a full disk
  down: /^(6|7|91|133|189|10107|11600|11602|13435|13436|14031)$/,
  failed: /^(1|64|146|9001|11601)$/
}

/** The first word of an error reply. */
const REDIS: Codes = {
  full: /^ERR max number of clients/,
  unauthorized: /^(NOAUTH|WRONGPASS) /,
  forbidden: /^NOPERM /,
  unavailable: /^(LOADING|BUSY|TRYAGAIN|OOM) /,
  down: /^(MASTERDOWN|CLUSTERDOWN|READONLY|MISCONF|NOREPLICAS) /,
  answer: /^(ERR|WRONGTYPE|NOSCRIPT|EXECABORT|CROSSSLOT|BUSYKEY|BUSYGROUP|NOGROUP) |^\d+ commands failed, see/
}

/** node-postgres, mysql2, ioredis and node-redis give these no code, and no name that outlasts a bundler. */
const MESSAGES: Codes = {
  timeout: /^(Query read timeout$|Command timed out|Socket timeout)/,
  full: /^(timeout exceeded when trying to connect|Queue limit reached\.)$/,
  down: /^(timeout expired$|Connection (terminated due to connection )?timeout$|Reached the max retries per request|Stream isn't writeable|The client is (offline|closed)$|All the root nodes)/,
  failed:
    /^(Connection terminated unexpectedly|Client has encountered a connection error|Connection is closed\.|Socket closed unexpectedly|Can't add new command when connection is in closed)/,
  aborted: /^(The command was aborted$|Command aborted while waiting)/,
  contention: /^One \(or more\) of the watched keys/,
  answer: /^(Bind parameters must |"arguments\[\d+\]" must be of type)/
}

const PRISMA: Codes = {
  duplicate: /^P200[23]$/,
  contention: /^P2034$/,
  unauthorized: /^P1000$/,
  full: /^P20(24|37)$/,
  timeout: /^P(1002|1008|2028)$/,
  down: /^P10(01|11)$/,
  failed: /^P1017$/
}

const PRISMA_ADAPTER: Codes = {
  duplicate: /^UniqueConstraintViolation$/,
  contention: /^TransactionWriteConflict$/,
  unauthorized: /^AuthenticationFailed$/,
  full: /^TooManyConnections$/,
  timeout: /^SocketTimeout$/,
  down: /^(DatabaseNotReachable|TlsConnectionError)$/,
  failed: /^ConnectionClosed$/
}

/** One row for each pattern, for errors that have nothing but their message. */
const byMessage = (codes: Codes): ReadonlyArray<Shape> =>
  Object.entries(codes).map(([means, message]) => ({ has: { message }, means: means as Meaning }))

export const DATA: ReadonlyArray<Shape> = [
  // node-postgres, postgres.js and Effect's own driver
  {
    has: { severity: true, code: /^\w{5}$/ },
    codes: {
      message: { aborted: /^canceling statement due to user request$/ },
      code: SQLSTATE,
      severity: SEVERITY
    },
    means: "answer"
  },
  { has: { code: /^CONNECTION_(CLOSED|ENDED|DESTROYED)$/ }, means: "failed" },
  { has: { code: "CONNECT_TIMEOUT" }, means: "unreachable" },
  { has: { code: /^(UNDEFINED_VALUE|MAX_PARAMETERS_EXCEEDED)$/ }, means: "answer" },
  // mysql2
  { has: isMysqlReply, codes: { errno: MYSQL, sqlState: SQLSTATE }, means: "answer" },
  { has: { code: /^PROTOCOL_/ }, codes: { code: { timeout: /TIMEOUT$/ } }, means: "failed" },
  // SQLite, and libSQL and D1, which reach it over a network
  { has: isSickSqlite, means: "failed" },
  { has: { name: "LibsqlError", code: "SERVER_ERROR" }, at: { status: "cause.status" } },
  { has: { name: "LibsqlError", code: /^HRANA_(WEBSOCKET|CLOSED)_ERROR$/ }, means: "failed" },
  { has: { message: /^D1_ERROR: D1 DB is overloaded/ }, means: "unavailable" },
  {
    has: { message: /^D1_ERROR: (Network connection lost|Cannot resolve D1|(Internal error|D1 DB).* reset)/ },
    means: "failed"
  },
  // MongoDB
  {
    has: { name: /^Mongo(Server|BulkWrite|WriteConcern)Error$/ },
    codes: { code: MONGO, "errorLabels.0": { unavailable: /^SystemOverloadedError$/ } },
    at: { wait: "errorResponse.baseBackoffMS" },
    means: "answer"
  },
  { has: { name: /^Mongo(ServerSelection|PoolCleared)Error$/ }, means: "down" },
  { has: { name: /^Mongo\w+TimeoutError$/ }, means: "timeout" },
  { has: { name: /^(Mongo\w*Network|PoolClearedOnNetwork)Error$/ }, means: "failed" },
  { has: { name: /^(MongoInvalidArgument|BSON|PrismaClientValidation)Error$/ }, means: "answer" },
  // Prisma, and its adapter's copy of the driver's error
  {
    has: { name: /^PrismaClient(KnownRequest|Initialization)Error$/ },
    codes: { code: PRISMA, errorCode: PRISMA },
    means: "answer"
  },
  {
    has: { name: "DriverAdapterError" },
    codes: {
      "cause.kind": PRISMA_ADAPTER,
      "cause.originalCode": SQLSTATE,
      "cause.code": MYSQL,
      "cause.severity": SEVERITY
    },
    means: "answer"
  },
  // Kysely's "not found", and Drizzle's empty writes and `rollback()`
  { has: { message: "no result", node: true }, means: "answer" },
  { has: { message: /^(No values to set$|values\(\) must be called with)/ }, means: "answer" },
  { has: { name: "DrizzleError", message: "Rollback" }, means: "answer" },
  ...byMessage(REDIS),
  ...byMessage(MESSAGES),
  // Any other reply to ioredis, such as a script's own error
  { has: { command: { name: true, args: true } }, means: "answer" }
]
