/** Who a request is from, and how much it matters. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { format } from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import { CurrentTenant, LEVELS } from "../../../internal/kit.ts"
import type { Level } from "../../../Priority.ts"
import * as Tenant from "../../../Tenant.ts"
import type { Identity } from "../../Ingress.ts"

/** For the rest of the request, as the router provides its route. Undoing it would cost every request a step. */
export const provide = <I, S>(fiber: Fiber.Fiber<unknown, unknown>, key: Context.Key<I, S>, service: S): void =>
  fiber.setContext(Context.addUnsafe(fiber.context, key.key, service))

/** The rank of the level that the server's own rule gave, or else of the one that was claimed. Throws if the rule gave no level. */
export const rankOf = (own: Level | undefined, claimed: unknown): number | undefined => {
  if (own !== undefined && !LEVELS.includes(own)) {
    throw new TypeError(`Ingress: priority: expected one of ${LEVELS.join(", ")} or undefined, got ${format(own)}`)
  }
  const level = own ?? (typeof claimed === "string" ? claimed.toLowerCase() : undefined)
  const rank = level === undefined ? -1 : LEVELS.indexOf(level as Level)
  return rank < 0 ? undefined : rank
}

export type Identify<Request> = (request: Request) => Identity | Effect.Effect<Identity, unknown>

/**
 * Makes the tenant that a user's function finds the request's own. If that fails or throws, as over a bad token, or takes
 * more than `timeLimit` milliseconds, it has none.
 */
export const adoptTenant = <Request>(
  identify: Identify<Request>,
  request: Request,
  timeLimit = Infinity
): Effect.Effect<void> => {
  const inTime = (found: ReturnType<Identify<Request>>): Effect.Effect<Identity, unknown> => {
    if (!Effect.isEffect(found)) return Effect.succeed(found)
    return timeLimit === Infinity ? found : Effect.timeout(found, timeLimit)
  }
  return Effect.matchEffect(
    Effect.flatMap(
      Effect.try(() => identify(request)),
      inTime
    ),
    {
      onSuccess: adopt,
      onFailure: (error) => Effect.logDebug("A request's tenant was not found", error)
    }
  )
}

/** What a caller sends, such as a header that is there twice or a number that is none, must not be the server's error. */
const adopt = (identity: Identity): Effect.Effect<void> => {
  const { id, weight } = partsOf(identity)
  if (typeof id !== "string" && !Number.isFinite(id)) return Effect.void
  return Effect.flatMap(Tenant.with(CurrentTenant, id as Tenant.Id, { weight }), (tenant) =>
    Effect.withFiber((fiber) => Effect.succeed(provide(fiber, CurrentTenant, tenant)))
  )
}

export const withIdentity = <A, E>(work: Effect.Effect<A, E>, identity: Identity): Effect.Effect<A, E> => {
  const { id, weight } = partsOf(identity)
  return Tenant.with(work, id === null || Array.isArray(id) ? undefined : (id as Tenant.Id), { weight })
}

const partsOf = (identity: Identity): { readonly id: unknown } & Tenant.Options =>
  Predicate.hasProperty(identity, "id") ? identity : { id: identity }
