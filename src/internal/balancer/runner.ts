/** The ways to run work under a balancer. Each is an ordinary call, with a trail that tells an attempt its endpoint. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import type { PromiseOptions } from "../../Balancer.ts"
import type { Unavailable } from "../../Errors.ts"
import type * as Policy from "../../Policy.ts"
import { Call } from "../runner/Call.ts"
import { protectStream, type StreamRunOptions } from "../stream/stream.ts"
import type { RunOptions } from "../runner/Terms.ts"
import { enclosingOf } from "../time/Enclosing.ts"
import { Promised } from "../time/Promised.ts"
import type { Runner } from "../policy/handle.ts"
import type { Pool } from "./Pool.ts"
import { Trail } from "./Trail.ts"

/** How a balancer runs work, without the types that depend on its sections. */
export interface BalancedRunner<Value = unknown> {
  readonly protect: <A, E, R>(
    work: (endpoint: Value) => Effect.Effect<A, E, R>,
    call?: RunOptions<A, E>
  ) => Effect.Effect<A, E | Unavailable, R>
  readonly protectStream: <A, E, R>(
    work: (endpoint: Value) => Stream.Stream<A, E, R>,
    call?: StreamRunOptions<A, E>
  ) => Stream.Stream<A, E | Unavailable, R>
}

/** A runner that also takes promises. */
export interface FullBalancedRunner extends BalancedRunner {
  readonly tryPromise: <A, E>(
    options: PromiseOptions<unknown, A, E>,
    call?: RunOptions<A, E>
  ) => Effect.Effect<A, E | Unavailable>
}

/** For code that serves every balancer, and states the exact error type itself. */
export const untypedBalancer = <Value>(policy: Policy.Any): BalancedRunner<Value> =>
  policy as Policy.Any & BalancedRunner<Value>

/** A plain policy in a balancer's shape, for adapters that serve both. */
export const withOneEndpoint = <Value>(runner: Runner, endpoint: Value): BalancedRunner<Value> => ({
  protect: (work, call) => runner.protect(work(endpoint), call),
  protectStream: (work, call) => runner.protectStream(work(endpoint), call)
})

const trailOf = ({ config, rotation }: Pool, call: { readonly idempotent?: boolean | undefined } | undefined): Trail =>
  new Trail(rotation, call?.idempotent === true && config.retry !== undefined)

/** A call inside one of the balancer's transactions passes no gate, and goes where the transaction is. */
const endpointOf = ({ latest }: Trail, { calls }: Pool, caller: Fiber.Fiber<unknown, unknown>): unknown => {
  if (latest !== undefined) return latest.value
  let { admitted } = enclosingOf(caller)
  while (admitted!.by !== calls) admitted = admitted!.outer
  return admitted!.endpoint
}

export const runnerOf = (pool: Pool, { calls } = pool): FullBalancedRunner => ({
  tryPromise: (work, options) =>
    Effect.callback((resume) => {
      const route = trailOf(pool, options)
      const fiber = Fiber.getCurrent()!
      const promised = new Promised(withEndpoint(work, () => endpointOf(route, pool, fiber)))
      return new Call(calls, fiber, promised, options, { route }).runInOneStep(resume)
    }),
  protect: <A, E, R>(work: (endpoint: unknown) => Effect.Effect<A, E, R>, options?: RunOptions<A, E>) => {
    const callOn = (fiber: Fiber.Fiber<unknown, unknown>): Call<A, E> => {
      const route = trailOf(pool, options)
      const forAttempt = (): Effect.Effect<A, E, R> => {
        const value = endpointOf(route, pool, fiber)
        // The user's function runs inside the attempt, where a throw is that attempt's defect.
        return Effect.suspend(() => work(value))
      }
      return new Call(calls, fiber, forAttempt, options, { route })
    }
    return calls.config.timeout.duration === Infinity
      ? Effect.withFiber((fiber) => callOn(fiber).run())
      : Effect.callback<A, E | Unavailable, R>((resume) => callOn(Fiber.getCurrent()!).runInOneStep(resume))
  },
  protectStream: (work, options) =>
    Stream.suspend(() => {
      const route = trailOf(pool, options)
      // Streams are not hedged, so the latest attempt is the one that is opening.
      const stream = Stream.suspend(() => work(endpointOf(route, pool, Fiber.getCurrent()!)))
      return protectStream(Effect.succeed({ host: calls, route }), stream, options)
    })
})

/** Makes a plain policy's promise of a balancer's. Only a function with a parameter for a signal gets one. */
export const withEndpoint = <A, E>(
  work: PromiseOptions<unknown, A, E>,
  endpoint: () => unknown
): Policy.PromiseOptions<A, E> => {
  const start = typeof work === "function" ? work : work.try
  const bound =
    start.length > 1 ? (signal: AbortSignal) => start(endpoint(), signal) : () => start(endpoint(), undefined as never)
  return typeof work === "function" ? bound : { try: bound, catch: work.catch }
}
