/** Whose calls these are. When something is scarce, tenants share it fairly. When it is not, any of them may use it all. */
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import * as Stream from "effect/Stream"
import { CurrentTenant, makeTenant, NO_TENANT } from "./internal/model/tenant.ts"

/** A customer, an account, a job: whatever should not be able to crowd out the others. */
export interface Tenant {
  readonly id: string
  readonly weight: number
}

/** `undefined` and `""` stand for no tenant. Calls with no tenant count as one tenant. */
export type Id = string | number | undefined

/** What a tenant's calls say besides its id. */
export interface Options {
  /** A tenant with a weight of 3 gets three times the share of one with a weight of 1. From 0.001 to 1,000. Default: 1. */
  readonly weight?: number | undefined
}

type Work = Effect.Effect<unknown, unknown, unknown> | Stream.Stream<unknown, unknown, unknown>

/** An effect for an effect, and a stream for a stream. */
export type Same<Self> =
  Self extends Effect.Effect<infer A, infer E, infer R>
    ? Effect.Effect<A, E, R>
    : Self extends Stream.Stream<infer A, infer E, infer R>
      ? Stream.Stream<A, E, R>
      : never

const problemWith = (id: unknown, weight: unknown): TypeError | undefined => {
  if (id !== undefined && typeof id !== "string" && !Number.isFinite(id)) {
    const got = id === null || typeof id === "number" ? String(id) : `a value of type ${typeof id}`
    return new TypeError(`Tenant.with: expected the id to be a string, a number or undefined, got ${got}`)
  }
  if (typeof weight === "number" && weight >= 0.001 && weight <= 1000) return undefined
  const got = typeof weight === "string" ? JSON.stringify(weight) : String(weight)
  return new TypeError(`Tenant.with: expected a weight from 0.001 to 1000, got ${got}`)
}

const withTenant: {
  (id: Id, options?: Options): <Self extends Work>(self: Self) => Same<Self>
  <Self extends Work>(self: Self, id: Id, options?: Options): Same<Self>
} = dual(
  (args) => Effect.isEffect(args[0]) || Stream.isStream(args[0]),
  (self: Work, id: Id, options?: Options) => {
    const weight = options?.weight ?? 1
    const problem = problemWith(id, weight)
    if (problem !== undefined) return Effect.isEffect(self) ? Effect.die(problem) : Stream.die(problem)
    const tenant = makeTenant(id?.toString(), weight)
    return Effect.isEffect(self)
      ? Effect.provideService(self, CurrentTenant, tenant)
      : Stream.provideService(self, CurrentTenant, tenant)
  }
)

export {
  /**
   * Sets the tenant of every protected call inside an effect, forked fibers included, or inside a stream, but not its
   * consumer. The id is never a metric's label, and is never sent to a dependency. Snapshots and the live page show it.
   *
   * @example
   * ```ts
   * import { Effect } from "effect"
   * import { Bulkhead, Tenant } from "effect-resilience"
   *
   * class Database extends Bulkhead.Service<Database>()("database", { maxConcurrent: 10 }) {}
   *
   * const report = Effect.succeed("rows").pipe(Database.protect(), Tenant.with("acme", { weight: 3 }))
   * await Effect.runPromise(Effect.provide(report, Database.layer))
   * ```
   */
  withTenant as with
}

/** The tenant in force, if there is one. */
export const current: Effect.Effect<Tenant | undefined> = CurrentTenant.useSync((tenant) =>
  tenant === NO_TENANT ? undefined : tenant
)
