import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as HttpMethod from "effect/http/HttpMethod"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import { optional, Struct } from "effect/Schema"
import { InvalidOptions, type Unavailable } from "../../../Errors.ts"
import {
  callback,
  coreOf,
  CurrentDoor,
  CurrentGivingUpListener,
  CurrentRank,
  decodeOrThrow,
  DEFAULT_ABANDON_AFTER,
  enclosingOf,
  Flag,
  limited,
  PositiveDuration,
  resolve,
  SourceSchema,
  timeout,
  Timer,
  withDefault
} from "../../../internal/kit.ts"
import type { Section } from "../../../Options.ts"
import type { Source } from "../../../Policy.ts"
import type { Options } from "../../Ingress.ts"
import { answer, Front, type Handler } from "./Front.ts"
import { LateDeadline } from "./LateDeadline.ts"
import { Notes } from "./Notes.ts"
import { rankOf } from "./priority.ts"
import { requestedTime, timeAfterUpload } from "./requestDeadline.ts"
import { makeShed } from "./shed.ts"
import { Upload } from "./Upload.ts"

type Guard = <E>(handler: Handler<E>) => Handler<Exclude<E, Unavailable>>
type RequestFiber = Fiber.Fiber<unknown, unknown>

const OptionsSchema = Struct({
  policy: optional(SourceSchema),
  priority: optional(callback<NonNullable<Options["priority"]>>()),
  readPriority: withDefault(Flag, false),
  maxDeadline: withDefault(PositiveDuration, "5 minutes"),
  readDeadline: withDefault(Flag, true),
  revealDetails: withDefault(Flag, false)
})

/**
 * What both kinds of middleware do to a handler. Outermost first: its priority, the wait for CPU, the caller's
 * deadline, the policy, the handler.
 */
export const makeGuard = <S extends Section, R>(options: Options<S, R>): Effect.Effect<Guard, never, R> =>
  Effect.gen(function* () {
    const config = decodeOrThrow("Ingress", OptionsSchema, options)
    const { maxDeadline, readDeadline, revealDetails } = config
    const front = yield* frontOf(options.policy as Source<R> | undefined, revealDetails)
    const door = yield* CurrentDoor
    const shed = door && makeShed(yield* Effect.context<never>())
    const origin = front === undefined ? "dependency" : "own"

    /** `timeLeft` is how long the caller will still wait, in milliseconds. */
    const start = <E>(handler: Handler<E>, fiber: RequestFiber, notes: Notes, timeLeft: number): Handler<unknown> => {
      const { uninterruptible } = Context.getUnsafe(fiber.context, HttpRouter.RouteContext).route
      // The router shields only the request's own fiber, and a time limit moves the handler to another.
      const shielded = uninterruptible ? Effect.uninterruptible(handler) : handler
      const late = readDeadline ? lateDeadlineOf(fiber, maxDeadline) : undefined
      const upload = front?.judgesTime || late ? timeUpload(fiber, late) : undefined
      const work = front?.admit(shielded, notes, upload) ?? shielded
      // A caller who would wait for longer than the policy's own deadline needs no time limit of its own.
      const bounded =
        late === undefined && timeLeft > (front?.deadline ?? Infinity)
          ? work
          : withinCallersTime(work, fiber, { timeLeft, late, uninterruptible, keepsChildren: !front?.hasTimeLimit })
      return Effect.catchCause(bounded, (cause) => answer(cause, origin, revealDetails, notes))
    }

    return <E>(handler: Handler<E>) =>
      Effect.withFiber<HttpServerResponse, unknown>((fiber) => {
        const request = Context.getUnsafe(fiber.context, HttpServerRequest)
        const notes = new Notes(fiber.context)
        const rank = rankOf(request, config)
        provide(fiber, CurrentGivingUpListener, notes)
        if (rank !== undefined) provide(fiber, CurrentRank, rank)
        const asked = readDeadline ? requestedTime(request.headers, fiber) : Infinity
        const granted = asked === Infinity ? asked : Math.min(asked, maxDeadline)
        if (door === undefined || granted <= 0 || door.tryEnter()) return start(handler, fiber, notes, granted)

        const timer = Timer.of(fiber.context)
        const arrivedAt = timer.now()
        const waitingRank = fiber.getRef(CurrentRank)
        return Effect.flatMap(door.wait(waitingRank), (isAdmitted) =>
          isAdmitted
            ? start(handler, fiber, notes, granted - (timer.now() - arrivedAt))
            : Effect.succeed(shed!(waitingRank, notes))
        )
      }) as Handler<Exclude<E, Unavailable>>
  })

const frontOf = Effect.fnUntraced(function* <R>(source: Source<R> | undefined, revealDetails: boolean) {
  if (source === undefined) return undefined
  const policy = yield* resolve(source)
  if (coreOf(policy) !== undefined) return new Front(policy, revealDetails)
  const problems = [{ path: ["policy"], message: "expected a policy, got a keyed policy or a balancer" }]
  return yield* Effect.die(new InvalidOptions({ policy: "Ingress", problems }))
})

/** For the rest of the request, as the router provides its route. Undoing it would cost every request a step. */
const provide = <I, S>(fiber: RequestFiber, key: Context.Key<I, S>, service: S): void =>
  fiber.setContext(Context.addUnsafe(fiber.context, key.key, service))

const lateDeadlineOf = (fiber: RequestFiber, longest: number): LateDeadline | undefined => {
  const duration = timeAfterUpload(Context.getUnsafe(fiber.context, HttpServerRequest).headers)
  return duration === Infinity ? undefined : new LateDeadline(Math.min(duration, longest))
}

const timeUpload = (fiber: RequestFiber, late: LateDeadline | undefined): Upload | undefined => {
  const request = Context.getUnsafe(fiber.context, HttpServerRequest)
  if (!HttpMethod.hasBody(request.method)) return undefined
  const upload = new Upload(Timer.of(fiber.context), late?.start.bind(late))
  provide(fiber, HttpServerRequest, upload.timing(request))
  return upload
}

interface CallersLimit {
  readonly timeLeft: number
  readonly late: LateDeadline | undefined
  readonly uninterruptible: boolean
  readonly keepsChildren: boolean
}

/** Like `Deadline.within`, except that a header may not change what a handler does while there is time left. */
const withinCallersTime = <E>(
  work: Handler<E>,
  fiber: RequestFiber,
  { keepsChildren, late, timeLeft, uninterruptible }: CallersLimit
): Handler<E | Unavailable> => {
  if (timeLeft === Infinity && late === undefined) return work
  const onExpiry = () => timeout("deadline", "deadline", late?.binds ? late.duration : timeLeft)
  if (timeLeft <= 0) return Effect.fail(onExpiry())
  return limited(work, fiber, {
    kind: "deadline",
    duration: timeLeft,
    timer: Timer.of(fiber.context),
    enclosing: enclosingOf(fiber),
    // Answering sooner would close the request's scope under a handler that is still running.
    abandonAfter: uninterruptible ? Infinity : DEFAULT_ABANDON_AFTER,
    keepsChildren,
    onStart: late && ((deadline) => (late.deadline = deadline)),
    onExpiry
  })
}
