/** SQL transactions under a policy. A single statement needs nothing but `policy.protect`. */
import type * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type * as Balancer from "../Balancer.ts"
import type * as KeyedPolicy from "../KeyedPolicy.ts"
import type { NamesIn, Section } from "../Options.ts"
import type { CallFor, CallOptions, Left, Policy, Waiting } from "../Policy.ts"
import { protectTransaction } from "./internal/protectTransaction.ts"

/** What one transaction can say about itself. Its `timeout` covers the wait for a connection, the body and the COMMIT. */
export interface Options extends Pick<CallOptions, "timeout" | "cost" | "wait"> {
  /**
   * `true` vouches that the body may run again once the database has rolled it back, as it does after a deadlock, a
   * serialization failure or a lost connection. Say `false` if the body does something that a rollback does not undo.
   */
  readonly retryConflicts?: boolean | undefined
}

/** The options that a policy with sections `S` accepts. One that retries must be told whether it may. */
export type OptionsFor<S extends Section> = Pick<
  Options,
  "retryConflicts" | Extract<keyof CallFor<S>, "timeout" | "cost">
> &
  ("retry" extends NamesIn<S> ? { readonly retryConflicts: boolean } : unknown)

/** The options may be left out unless the policy retries. `retryConflicts` is spelt out for the compiler's message. */
export type OptionsArgument<S extends Section, Wait> =
  "retry" extends NamesIn<S>
    ? [options: { readonly retryConflicts: boolean } & NoInfer<OptionsFor<S>> & Waiting<Wait>]
    : [options?: NoInfer<OptionsFor<S>> & Waiting<Wait>]

/**
 * Runs the body in a transaction of the `SqlClient`, as one call of the policy. The body is repeated only after a
 * certain rollback, and never after a COMMIT of unknown outcome. Calls of the same policy inside it take no second slot.
 * Under a balancer whose endpoints are `SqlClient`s, the body is a function of the client that was chosen.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { SqlClient } from "effect/sql"
 * import { Policy } from "effect-resilience"
 * import { ResilientSql } from "effect-resilience/sql"
 *
 * class Database extends Policy.Service<Database>()("database", { retry: {}, timeout: "2 seconds" }) {}
 *
 * const sell = Effect.gen(function* () {
 *   const sql = yield* SqlClient.SqlClient
 *   yield* sql`UPDATE stock SET count = count - 1 WHERE item = 7`
 *   yield* sql`INSERT INTO orders (item) VALUES (7)`
 * })
 * const order = ResilientSql.transaction(Database, sell, { retryConflicts: true })
 * ```
 */
export const transaction = protectTransaction as {
  // No call fits this. It makes the compiler print the sentence in place of a count of arguments.
  (
    this: "This policy retries, so pass { retryConflicts: true } or { retryConflicts: false }",
    policy: unknown,
    body: unknown
  ): never
  <S extends Section, Client extends SqlClient, A, E, R, Needs = never, Wait extends boolean | undefined = undefined>(
    balancer: Balancer.Balancer<S, Client> | Context.Key<Needs, Balancer.Balancer<S, Client>>,
    body: (sql: Client) => Effect.Effect<A, E, R>,
    ...options: OptionsArgument<S, Wait>
  ): Effect.Effect<A, E | SqlError | Balancer.Left<S, Wait>, Exclude<R, SqlClient> | Needs>
  <S extends Section, A, E, R, Needs = never, Wait extends boolean | undefined = undefined>(
    policy: KeyedPolicy.KeyedPolicy<S> | Context.Key<Needs, KeyedPolicy.KeyedPolicy<S>>,
    body: Effect.Effect<A, E, R>,
    options: NoInfer<OptionsFor<S>> & Waiting<Wait> & { readonly key: string }
  ): Effect.Effect<A, E | SqlError | KeyedPolicy.Left<S, Wait>, R | Needs | SqlClient>
  <S extends Section, A, E, R, Needs = never, Wait extends boolean | undefined = undefined>(
    policy: Policy<S> | Context.Key<Needs, Policy<S>>,
    body: Effect.Effect<A, E, R>,
    ...options: OptionsArgument<S, Wait>
  ): Effect.Effect<A, E | SqlError | Left<S, Wait>, R | Needs | SqlClient>
}
