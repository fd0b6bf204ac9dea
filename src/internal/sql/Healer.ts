import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import { type Ailment, type Driver, driverOf } from "./drivers.ts"

type Reason = Ailment | "silent"

interface Remedy {
  readonly says: string
  /** The question that a sound connection answers with no rows. Without a question, none can be told from the rest. */
  readonly test?: (driver: Driver) => string
  /** The least time between two sweeps. It bounds the reconnecting where new connections are no better. */
  readonly pause: number
}

const REMEDIES: Readonly<Record<Reason, Remedy>> = {
  silent: { says: "has stopped answering", test: () => "SELECT 1 LIMIT 0", pause: 1000 },
  readOnly: { says: "cannot write", test: ({ isReadOnly }) => isReadOnly, pause: 1000 },
  stalePlan: { says: "has a statement from before a migration", pause: 100 },
  perhapsStale: { says: "may have a statement from before a migration", pause: 10_000 }
}

/** Milliseconds. A pool hands over its idle connections at once. Any that take longer are in use, or new. */
const AT_ONCE = 1
const TEST_TIME = 1000

const healers = new WeakMap<SqlClient, Healer>()

/**
 * Closes a pool's bad connections, so that it opens new ones. What spoils one has usually spoilt them all, so the idle
 * ones are swept too. Otherwise each would cost a caller its call.
 */
export class Healer {
  readonly driver: Driver
  private readonly sql: SqlClient
  private readonly sweptAt = new Map<Reason, number>()

  private constructor(sql: SqlClient, driver: Driver) {
    this.sql = sql
    this.driver = driver
  }

  static of(sql: SqlClient): Healer | undefined {
    const driver = driverOf(sql)
    if (driver !== undefined && !healers.has(sql)) healers.set(sql, new Healer(sql, driver))
    return healers.get(sql)
  }

  /** Closes the connection, which the caller must still hold, and starts a sweep. */
  replace(connection: Connection | undefined, reason: Reason): Effect.Effect<void> {
    const closed = connection === undefined ? Effect.void : this.close(connection)
    return Effect.flatMap(this.driver.reconnects(this.sql), (reconnects) =>
      reconnects ? Effect.andThen(this.startSweep(reason), closed) : Effect.void
    )
  }

  /** Ends when the driver knows, so that its pool does not lend the connection again. */
  private close(connection: Connection): Effect.Effect<void> {
    return Effect.callback((resume) => {
      const socket = this.driver.detach(connection)
      if (socket === undefined || socket.closed) return resume(Effect.void)
      socket.once("close", () => resume(Effect.void))
      socket.destroy(new Error("The connection was closed, to be replaced"))
    })
  }

  private startSweep(reason: Reason): Effect.Effect<void> {
    const { pause, says, test } = REMEDIES[reason]
    const now = performance.now()
    if (now - (this.sweptAt.get(reason) ?? -Infinity) < pause) return Effect.void
    this.sweptAt.set(reason, now)
    // The sweep is no part of the call that found the trouble, and takes none of its context.
    const sweep = Effect.runFork(this.sweep(test?.(this.driver)))
    const message = `A database connection ${says}, so it is replaced, with any idle ones like it`
    return Effect.andThen(Effect.logWarning(message), Fiber.join(sweep))
  }

  /**
   * Takes every idle connection before it gives any back, or the pool would hand over the same one again. It ends once it
   * has them, so no later call can get one, and they are tested in the background.
   */
  private sweep(test: string | undefined): Effect.Effect<void> {
    const { reserve } = this.sql
    const check = (connection: Connection): Effect.Effect<void, unknown> => this.closeUnless(test, connection)
    return Effect.gen(function* () {
      const checks: Array<Effect.Effect<void>> = []
      for (;;) {
        const scope = Scope.makeUnsafe()
        const giveBack = Scope.close(scope, Exit.void)
        const taking = yield* Effect.forkChild(Scope.provide(reserve, scope), { startImmediately: true })
        yield* Effect.timeoutOption(Fiber.await(taking), AT_ONCE)
        yield* Fiber.interrupt(taking)
        const taken = yield* Fiber.await(taking)
        checks.push(Effect.ensuring(Effect.ignoreCause(Effect.flatMap(taken, check)), giveBack))
        if (taken._tag === "Failure") break
      }
      yield* Effect.forkDetach(Effect.all(checks, { concurrency: "unbounded" }))
    })
  }

  private closeUnless(test: string | undefined, connection: Connection): Effect.Effect<void, unknown> {
    if (test === undefined) return this.close(connection)
    // The question is not interrupted, because the driver would then wait for its cancellation.
    return Effect.forkChild(connection.executeUnprepared(test, [], undefined)).pipe(
      Effect.flatMap((asking) => Effect.timeoutOption(Fiber.join(asking), TEST_TIME)),
      Effect.flatMap((rows) => (rows._tag === "Some" && rows.value.length === 0 ? Effect.void : this.close(connection)))
    )
  }
}
