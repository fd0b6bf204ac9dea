import * as Cause from "effect/Cause"
import { isDuration } from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Headers } from "effect/http/Headers"
import type { RpcMiddleware } from "effect/rpc/RpcMiddleware"
import { isStreamSchema } from "effect/rpc/RpcSchema"
import { isObject } from "effect/Predicate"
import * as Stream from "effect/Stream"
import * as Deadline from "../../Deadline.ts"
import { isRefusal, isUnavailable, type Unavailable } from "../../Errors.ts"
import { adoptTenant } from "../../http/internal/server/caller.ts"
import { SERVER_OPTIONS } from "../../http/internal/server/options.ts"
import { keyOf } from "../../http/internal/server/quota.ts"
import {
  callback,
  CurrentDoor,
  CurrentGivingUpListener,
  CurrentRank,
  decodeOrThrow,
  type Door,
  isServerRefusal,
  isServerUnavailable,
  judged,
  optional,
  resolve,
  type Runner,
  type RunOptions,
  stateOf,
  Struct,
  tenantIn
} from "../../internal/kit.ts"
import type { Section } from "../../Options.ts"
import type { Source } from "../../Policy.ts"
import * as Priority from "../../Priority.ts"
import type { Request, ServerOptions } from "../ResilientRpc.ts"
import { ServerRefused, ServerUnavailable } from "../RpcErrors.ts"
import { priorityIn, timeLeftIn } from "./headers.ts"
import { invalid, runners } from "./options.ts"

type Seen = Request & { readonly headers: Headers }
type Handler<A> = Effect.Effect<A, unknown>
type Guard = RpcMiddleware<never, ServerRefused | ServerUnavailable | Unavailable, never>

const OptionsSchema = Struct({ ...SERVER_OPTIONS, key: optional(callback<(request: Seen) => string>()) })

/**
 * Neither a sick dependency nor a client's bad request counts against the server's own policy. If they did, either
 * could open its circuit and take every procedure down.
 */
const ONCE: RunOptions = {
  runsOnce: true,
  isLocal: true,
  usual: (exit) => (exit._tag === "Success" ? undefined : judged("ignored"))
}

/** Outermost first: the caller's priority, its deadline, its tenant, the wait for CPU, the policy, the handler. */
export const makeGuard = <S extends Section, R>(options: ServerOptions<S, R>): Effect.Effect<Guard, never, R> =>
  Effect.gen(function* () {
    const { key, maxDeadline, policy, readDeadline, readPriority, tenant } = decodeOrThrow(
      "ResilientRpc",
      OptionsSchema,
      options
    )
    if (key !== undefined && policy === undefined) return yield* invalid(["key"], "there is no keyed policy")
    const built = policy && (yield* resolve(policy as Source<R>))
    if (built !== undefined && stateOf(built).kind === "balanced") {
      return yield* invalid(["policy"], "expected a policy or a keyed policy, got a balancer")
    }
    // A key often comes from the request, so one that is empty or very long must not be the server's error.
    const runnerOf = built && (yield* runners(built, key && ((seen: Seen) => keyOf(key(seen) ?? ""))))
    const door = yield* CurrentDoor

    return (handler, { headers, payload, rpc }) =>
      Effect.uninterruptibleMask((restore) => {
        // A time limit moves the handler to another fiber, where it must stay as interruptible as it was on this one.
        let work: Handler<Effect.Success<typeof handler>> = Effect.uninterruptible(restore(handler))
        const seen = { tag: rpc._tag, payload, headers }
        const givenUp = new GivenUp()
        work = mapErrors(work, (error) => fromHandler(error, givenUp))
        if (runnerOf !== undefined) {
          const runner = runnerOf(seen)
          work = isStreamSchema(rpc.successSchema) ? holdingSlot(runner, work) : runner.protect(work, ONCE)
        }
        if (door !== undefined) work = afterWaitingForCpu(door, work)
        if (tenant !== undefined) work = Effect.andThen(adoptTenant(tenant, seen), work)
        const asked = readDeadline ? timeLeftIn(headers) : undefined
        if (asked !== undefined) work = Deadline.within(work, Math.min(asked, maxDeadline))
        const priority = readPriority ? priorityIn(headers) : undefined
        if (priority !== undefined) work = Priority.with(work, priority)
        work = Effect.provideService(work, CurrentGivingUpListener, givenUp)
        return restore(mapErrors(work, (error) => fromGuard(error, givenUp))) as ReturnType<Guard>
      })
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

/**
 * Middleware sees a stream as one long effect, which the policy's time limits would cut off. As the consumer of a
 * protected stream, it passes the gates and keeps its slot, and is not timed.
 */
const holdingSlot = <A>(runner: Runner, sending: Handler<A>): Handler<A> =>
  Stream.runForEach(runner.protectStream(Stream.succeed(undefined), ONCE), () => sending) as Handler<A>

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
