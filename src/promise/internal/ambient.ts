/** How a call finds the request that it is part of, and runs as a promise. */
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { RequestScope } from "./RequestScope.ts"

/** What is needed of an `AsyncLocalStorage`, which not every platform has. */
interface Storage {
  getStore(): RequestScope | undefined
  run<A>(store: RequestScope, work: () => A): A
}

let storage: Storage | undefined

export const findRequestsIn = (given: Storage): void => void (storage = given)

export const noteWrite = (): void => storage?.getStore()?.noteWrite()

export const outsideRequest = <A>(work: () => A): A => {
  const request = storage?.getStore()
  return request === undefined ? work() : storage!.run(request.detached(), work)
}

/** Runs an effect as part of the current request, if there is one. If that is stopped, or by the signal, it fails with the reason. */
export const start = <A>(
  effect: Effect.Effect<A, unknown>,
  context: Context.Context<never>,
  signal: AbortSignal | undefined,
  onExit: (exit: Exit.Exit<A, unknown>) => void
): void => {
  const request = storage?.getStore()
  const whyStopped = (): unknown => (signal?.aborted ? signal.reason : request?.stopped)
  if (signal?.aborted || request?.stopped !== undefined) return onExit(Exit.fail(whyStopped()))
  const fiber = Effect.runForkWith(request?.context ?? context)(effect)
  if (signal === undefined && request === undefined) return void fiber.addObserver(onExit)

  let stopped: Exit.Exit<never, unknown> | undefined
  const stop = (reason: unknown): void => {
    stopped ??= Exit.fail(reason)
    fiber.interruptUnsafe()
  }
  const onAbort = (): void => stop(signal!.reason)
  const forget = request?.onStop(stop)
  signal?.addEventListener("abort", onAbort)
  fiber.addObserver((exit) => {
    forget?.()
    signal?.removeEventListener("abort", onAbort)
    onExit(stopped !== undefined && Exit.hasInterrupts(exit) ? stopped : exit)
  })
  // Its first steps can be what stops it.
  if (signal?.aborted || request?.stopped !== undefined) stop(whyStopped())
}

export const toPromise = <A>(
  effect: Effect.Effect<A, unknown>,
  context: Context.Context<never>,
  signal?: AbortSignal
): Promise<A> =>
  new Promise((resolve, reject) =>
    start(effect, context, signal, (exit) =>
      exit._tag === "Success" ? resolve(exit.value) : reject(Cause.squash(exit.cause))
    )
  )
