import * as Cause from "effect/Cause"
import { isDuration } from "effect/Duration"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import type { Headers } from "effect/http/Headers"
import type { RpcMiddleware } from "effect/rpc/RpcMiddleware"
import { isStreamSchema } from "effect/rpc/RpcSchema"
import { isObject } from "effect/Predicate"
import * as Deadline from "../../Deadline.ts"
import { isRefusal, isUnavailable, type Unavailable } from "../../Errors.ts"
import { adoptTenant, rankOf } from "../../http/internal/server/caller.ts"
import { Front } from "../../http/internal/server/Front.ts"
import { SERVER_OPTIONS } from "../../http/internal/server/options.ts"
import { keyOf } from "../../http/internal/server/quota.ts"
import { toItsEnd } from "../../http/internal/server/toItsEnd.ts"
import {
  callback,
  CurrentDoor,
  CurrentGivingUpListener,
  CurrentRank,
  decodeOrThrow,
  type Door,
  isServerRefusal,
  isServerUnavailable,
  optional,
  resolve,
  stateOf,
  Struct,
  tenantIn
} from "../../internal/kit.ts"
import type { Section } from "../../Options.ts"
import type { Source } from "../../Policy.ts"
import type { Request, ServerOptions } from "../ResilientRpc.ts"
import { ServerRefused, ServerUnavailable } from "../RpcErrors.ts"
import { PRIORITY, timeLeftIn } from "./headers.ts"
import { invalid } from "./options.ts"

type Seen = Request & { readonly headers: Headers }
type Handler<A> = Effect.Effect<A, unknown>
type Guard = RpcMiddleware<never, ServerRefused | ServerUnavailable | Unavailable, never>

const OptionsSchema = Struct({ ...SERVER_OPTIONS, key: optional(callback<(request: Seen) => string>()) })

/** Outermost first: the caller's priority, its deadline, its tenant, the wait for CPU, the policy, the handler. */
export const makeGuard = <S extends Section, R>(options: ServerOptions<S, R>): Effect.Effect<Guard, never, R> =>
  Effect.gen(function* () {
    const { key, maxDeadline, policy, readDeadline, readPriority, tenant } = decodeOrThrow(
      "ResilientRpc",
      OptionsSchema,
      options
    )
    const built = policy && (yield* resolve(policy as Source<R>))
    const kind = built && stateOf(built).kind
    if (kind === "balanced") return yield* invalid(["policy"], "expected a policy or a keyed policy, got a balancer")
    if (key !== undefined && kind !== "keyed") {
      return yield* invalid(["key"], built ? "only a keyed policy has keys" : "there is no keyed policy")
    }
    const door = yield* CurrentDoor

    return (handler, { headers, payload, rpc }) => {
      const seen = { tag: rpc._tag, payload, headers }
      const givenUp = new GivenUp()
      const limit = <A>(handler: Handler<A>): Handler<A> => {
        // A key often comes from the request, so one that is empty or very long must not be the server's error.
        const front = built && new Front(built, isServerUnavailable, key ? keyOf(key(seen) ?? "") : seen.tag)
        let work = mapErrors(handler, (error) => fromHandler(error, givenUp))
        if (front !== undefined) work = isStreamSchema(rpc.successSchema) ? front.admitStream(work) : front.admit(work)
        if (door !== undefined) work = afterWaitingForCpu(door, work)
        if (tenant !== undefined) work = Effect.andThen(adoptTenant(tenant, seen, front?.deadline), work)
        const asked = readDeadline ? timeLeftIn(headers) : undefined
        if (asked !== undefined) work = Deadline.within(work, Math.min(asked, maxDeadline))
        const rank = readPriority ? rankOf(undefined, headers[PRIORITY]) : undefined
        if (rank !== undefined) work = Effect.provideService(work, CurrentRank, rank)
        work = Effect.provideService(work, CurrentGivingUpListener, givenUp)
        return mapErrors(work, (error) => fromGuard(error, givenUp))
      }
      // Middleware is not told that a handler is uninterruptible. Its fiber then is too, and there is nothing to restore.
      return Effect.uninterruptibleMask((restore) =>
        restore(toItsEnd(handler, limit, restore === identity))
      ) as ReturnType<Guard>
    }
  })

/** To a client, a server with no CPU to spare is one that is full. */
const afterWaitingForCpu = <A>(door: Door, work: Handler<A>): Handler<A> =>
  Effect.withFiber((fiber) => {
    if (door.tryEnter()) return work
    return Effect.flatMap(door.wait(fiber.getRef(CurrentRank), tenantIn(fiber.context)), (isAdmitted) =>
      isAdmitted ? work : Effect.fail(OVERLOADED)
    )
  })

const OVERLOADED = /* @__PURE__ */ new ServerRefused({ reason: "BulkheadFull" })

/** The errors of the calls that one request has stopped trying. */
class GivenUp extends WeakSet<object> {
  gaveUp(failure: unknown): void {
    if (isObject(failure)) this.add(failure)
  }
}

/** Once the handler has started, no refusal is true of the request, not even one that another server sent to it. */
const fromHandler = (error: unknown, givenUp: GivenUp): unknown => {
  const unavailable = (reason: Unavailable["_tag"], from: object): ServerUnavailable =>
    new ServerUnavailable({ reason, retried: givenUp.has(from), ...waitOf(from) })
  if (isUnavailable(error)) return unavailable(error._tag, error)
  if (isServerRefusal(error)) return unavailable(error.reason, error)
  const hasSinceBeenRetried = isServerUnavailable(error) && givenUp.has(error)
  return hasSinceBeenRetried ? unavailable((error as ServerUnavailable).reason, error) : error
}

const fromGuard = (error: unknown, givenUp: GivenUp): unknown => {
  if (isRefusal(error)) return new ServerRefused({ reason: error._tag, ...waitOf(error) })
  return isUnavailable(error) ? fromHandler(error, givenUp) : error
}

const waitOf = (error: object): Pick<ServerRefused, "retryAfter"> =>
  "retryAfter" in error && isDuration(error.retryAfter) ? { retryAfter: error.retryAfter } : {}

/** `Effect.mapError` would keep only the first error of a cause, and drop a defect beside it. */
const mapErrors = <A>(effect: Handler<A>, map: (error: unknown) => unknown): Handler<A> =>
  Effect.catchCause(effect, (cause) => Effect.failCause(Cause.map(cause, map)))
