/** How a call finds the request or the call that it is part of, and runs as a promise. */
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as AsyncHooks from "node:async_hooks"
import { withIdentity } from "../../http/internal/server/caller.ts"
import * as Priority from "../../Priority.ts"
import type { Caller, CallOptions } from "../Runner.ts"
import type { RequestScope } from "./RequestScope.ts"

/** What a call inherits: the request, and over that whatever the calls around it said of their caller. */
interface Surroundings extends Caller {
  readonly request?: RequestScope | undefined
}

type Work<A> = Effect.Effect<A, unknown>

interface Call extends Caller, Pick<CallOptions, "signal"> {
  /** Told that the request has ended early. Returns whether the call goes on all the same. */
  readonly outlastsRequest?: () => boolean
}

const NOTHING: Surroundings = {}

/** An import would keep this entry point out of browsers and workerd. Where there is none, nothing is inherited. */
const hooks: typeof AsyncHooks | undefined = globalThis.process?.getBuiltinModule?.("node:async_hooks")
const storage = hooks && new hooks.AsyncLocalStorage<Surroundings>()

export const surroundings = (): Surroundings => storage?.getStore() ?? NOTHING

export const within = <A>(around: Surroundings, work: () => A): A => (storage ? storage.run(around, work) : work())

export const outsideRequest = (work: () => unknown): unknown => {
  const around = surroundings()
  const request = around.request?.detached()
  if (request === undefined) return work()
  const result = within({ ...around, request }, work)
  return result instanceof Promise ? request.finishing(result) : result
}

const asCaller = <A>(work: Work<A>, priority: Caller["priority"], tenant: Caller["tenant"]): Work<A> => {
  const ranked = priority === undefined ? work : Priority.with(work, priority)
  return tenant === undefined ? ranked : withIdentity(ranked, tenant)
}

/** Runs an effect as part of the current request, if there is one. If that or the signal stops it, it fails with the reason. */
export const start = <A>(
  effect: Work<A>,
  context: Context.Context<never>,
  call: Call,
  onExit: (exit: Exit.Exit<A, unknown>) => void
): void => {
  const around = surroundings()
  const { request } = around
  const { priority = around.priority, signal, tenant = around.tenant } = call
  if (signal?.aborted) return onExit(Exit.fail(signal.reason))
  const fork = Effect.runForkWith(request?.context ?? context)
  const work = asCaller(effect, priority, tenant)
  // A fiber keeps the storage that it began with. Entering one is costly, so a call with nothing new to say does not.
  const isNews = priority !== around.priority || tenant !== around.tenant
  const fiber = isNews ? within({ request, priority, tenant }, () => fork(work)) : fork(work)
  if (signal === undefined && request === undefined) return void fiber.addObserver(onExit)

  let stopped: Exit.Exit<never, unknown> | undefined
  const stop = (reason: unknown): void => {
    stopped ??= Exit.fail(reason)
    fiber.interruptUnsafe()
  }
  const onAbort = (): void => stop(signal!.reason)
  const forget = request?.onStop((reason) => call.outlastsRequest?.() || stop(reason))
  signal?.addEventListener("abort", onAbort)
  fiber.addObserver((exit) => {
    forget?.()
    signal?.removeEventListener("abort", onAbort)
    onExit(stopped !== undefined && Exit.hasInterrupts(exit) ? stopped : exit)
  })
  // Its first steps can be what stops it.
  if (signal?.aborted) onAbort()
}

export const toPromise = <A>(effect: Work<A>, context: Context.Context<never>, call: Call = {}): Promise<A> =>
  new Promise((resolve, reject) =>
    start(effect, context, call, (exit) =>
      exit._tag === "Success" ? resolve(exit.value) : reject(Cause.squash(exit.cause))
    )
  )
