import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { isUnavailable } from "../../../Errors.ts"
import {
  coreOf,
  CurrentDoor,
  CurrentGivingUpListener,
  CurrentRank,
  type Deadline,
  DEFAULT_ABANDON_AFTER,
  type Door,
  enclosingOf,
  limited,
  resolve,
  tenantIn,
  timeout,
  Timer
} from "../../../internal/kit.ts"
import type { Any, Source } from "../../../Policy.ts"
import { adoptTenant, provide, rankOf } from "./caller.ts"
import { Front } from "./Front.ts"
import { type EntranceConfig, invalid } from "./options.ts"
import { describeError, type Origin, overloaded, reasonOf } from "./problem.ts"
import { keyOf, type Quota, quotaOf } from "./quota.ts"
import { requestedTime, timeAfterUpload } from "./requestDeadline.ts"
import type { Visit } from "./Visit.ts"

type RequestFiber = Fiber.Fiber<unknown, unknown>
type Answer<A> = Effect.Effect<A, unknown>

/**
 * What a request passes on its way to the handler, on Effect's server or on Node's. Outermost first: its priority, its
 * tenant, the tenant's quota, the wait for CPU, the caller's deadline, the server's own policy.
 */
export class Entrance {
  private readonly config: EntranceConfig
  private readonly quota: Quota | undefined
  private readonly door: Door | undefined
  private readonly front: Front | undefined
  /** The answers to errors of the handlers' own calls. */
  private readonly fromDependency = new WeakSet<object>()

  /** The requirements of the services among the options are stated by whoever calls this. */
  static readonly make = Effect.fnUntraced(function* (config: EntranceConfig): Effect.fn.Return<Entrance> {
    const policy = config.policy && (yield* resolve(config.policy as Source))
    if (policy && !coreOf(policy)) yield* invalid("policy", "expected a policy, got a keyed policy or a balancer")
    if (config.quota && !config.tenant) yield* invalid("tenant", "missing; a quota needs to know whose request it is")
    const quota = config.quota && (yield* quotaOf(config.quota))
    return new Entrance(config, quota, yield* CurrentDoor, policy)
  })

  private constructor(config: EntranceConfig, quota?: Quota, door?: Door, policy?: Any) {
    this.config = config
    this.quota = quota
    this.door = door
    this.front = policy && new Front(policy, (result) => this.fromDependency.has(result as object))
  }

  /** `fiber` is the request's own, which must run the result. That fails only with what is not the toolkit's. */
  admit<A extends object>(visit: Visit<unknown, A>, fiber: RequestFiber): Answer<A> {
    const { maxDeadline, priority, readDeadline, readPriority, tenant } = this.config
    const { headers, request } = visit
    const rank = rankOf(priority?.(request), readPriority ? headers["x-request-priority"] : undefined)
    provide(fiber, CurrentGivingUpListener, visit)
    if (rank !== undefined) provide(fiber, CurrentRank, rank)
    const asked = readDeadline ? requestedTime(headers, fiber) : Infinity
    const granted = asked === Infinity ? asked : Math.min(asked, maxDeadline)
    if (tenant === undefined) return this.waitForCpu(visit, fiber, granted)

    const timeLeft = countingDown(fiber, granted)
    const rest = Effect.withFiber((fiber) => this.waitForCpu(visit, fiber, timeLeft()))
    return Effect.flatMap(adoptTenant(tenant, request, Math.min(granted, this.front?.deadline ?? Infinity)), () => {
      if (this.quota === undefined) return rest
      const withinQuota = this.quota(keyOf(tenantIn(fiber.context).id), rest, (headers) => visit.addHeaders(headers))
      return Effect.catchCause(withinQuota, (cause) => this.answer(visit, cause, "quota"))
    })
  }

  /** `granted` is how long the caller will still wait, in milliseconds. */
  private waitForCpu<A extends object>(visit: Visit<unknown, A>, fiber: RequestFiber, granted: number): Answer<A> {
    const { door } = this
    if (door === undefined || granted <= 0 || door.tryEnter()) return this.start(visit, fiber, granted)
    const timeLeft = countingDown(fiber, granted)
    return Effect.flatMap(door.wait(fiber.getRef(CurrentRank), tenantIn(fiber.context)), (isAdmitted) =>
      isAdmitted
        ? this.start(visit, fiber, timeLeft())
        : Effect.succeed(visit.answer(overloaded, "EventLoop", "Overloaded"))
    )
  }

  private start<A extends object>(visit: Visit<unknown, A>, fiber: RequestFiber, timeLeft: number): Answer<A> {
    return visit.handleUnder((handler) => this.limit(handler, visit, fiber, timeLeft))
  }

  private limit<A extends object>(
    handler: Answer<A>,
    visit: Visit<unknown, A>,
    fiber: RequestFiber,
    timeLeft: number
  ): Answer<A> {
    const { config, front } = this
    const afterUpload = config.readDeadline ? timeAfterUpload(visit.headers) : Infinity
    const isLate = afterUpload !== Infinity
    let deadline: Deadline | undefined
    let granted = timeLeft
    // A limit that starts at the end of the upload takes effect by bringing the request's deadline forward.
    const onUploaded = (): void => {
      const late = Math.min(afterUpload, config.maxDeadline)
      if (isLate && deadline?.endWithin(late)) granted = late
    }
    const upload = front?.judgesTime || isLate ? visit.timeUpload(fiber, onUploaded) : undefined
    let work = front?.admit(this.answeringInside(visit, handler), upload, timeLeft) ?? handler

    // A caller who would wait for longer than the policy's own deadline needs no time limit of its own.
    if (isLate || (timeLeft !== Infinity && timeLeft <= (front?.deadline ?? Infinity))) {
      const onExpiry = () => timeout("deadline", "deadline", granted)
      if (timeLeft <= 0) return this.answer(visit, Cause.fail(onExpiry()), "own")
      work = limited(work, fiber, {
        kind: "deadline",
        duration: timeLeft,
        timer: Timer.of(fiber.context),
        enclosing: enclosingOf(fiber),
        abandonAfter: DEFAULT_ABANDON_AFTER,
        // A header may not change what a handler does while there is time left.
        keepsChildren: !front?.hasTimeLimit,
        onStart: (started) => (deadline = started),
        onExpiry
      })
    }
    return Effect.catchCause(work, (cause) => this.answer(visit, cause, front === undefined ? "dependency" : "own"))
  }

  /** Errors are told apart by where they are caught, not by name, which a dependency's policy may share. */
  private answeringInside<A extends object>(visit: Visit<unknown, A>, handler: Answer<A>): Answer<A> {
    return Effect.catchCause(handler, (cause) =>
      Effect.map(this.answer(visit, cause, "dependency"), (response) => {
        this.fromDependency.add(response)
        return response
      })
    )
  }

  /** Turns the toolkit's errors into responses. A defect beside the error is left for the server to report. */
  answer<A>(visit: Visit<unknown, A>, cause: Cause.Cause<unknown>, origin: Origin): Answer<A> {
    const error = cause.reasons.find(Cause.isFailReason)?.error
    if (!isUnavailable(error) || Cause.hasDies(cause)) return Effect.failCause(cause)
    const response = describeError(error, origin, this.config.revealDetails)
    return Effect.succeed(visit.answer(response, error.policy, reasonOf(error)))
  }
}

/** Gives a way to read how many of these milliseconds are left. */
const countingDown = (fiber: RequestFiber, millis: number): (() => number) => {
  if (millis === Infinity) return () => millis
  const timer = Timer.of(fiber.context)
  const from = timer.now()
  return () => millis - (timer.now() - from)
}
