/** The ways to run work under a balancer. Each is an ordinary call, with a trail that tells an attempt its endpoint. */
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import type { PromiseOptions } from "../../Balancer.ts"
import type { Unavailable } from "../../Errors.ts"
import type * as Policy from "../../Policy.ts"
import type { Runner } from "../policy/handle.ts"
import { observableEffect, observablePromise } from "../observing/lifting.ts"
import { run } from "../runner/Call.ts"
import { checkedPromise } from "../runner/promiseBody.ts"
import type { RunOptions } from "../runner/RunOptions.ts"
import type { Host, Place, Target } from "../runner/Target.ts"
import { protectStream, type StreamRunOptions } from "../stream/stream.ts"
import { enclosingOf } from "../time/Enclosing.ts"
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

/** Makes an attempt's work of the user's function and the endpoint that was chosen. */
type Bind = (work: never, endpoint: unknown) => unknown

/** One call's place in a balancer. */
class Visit implements Place {
  readonly host: Host
  readonly route: Trail
  private readonly bind: Bind

  constructor({ calls, rotation }: Pool, bind: Bind) {
    this.host = calls
    this.route = new Trail(rotation)
    this.bind = bind
  }

  workFor(work: never, caller: Fiber.Fiber<unknown, unknown>): unknown {
    const { latest } = this.route
    if (latest !== undefined) return this.bind(work, latest.value)
    // A call inside one of the balancer's transactions passes no gate, and goes where the transaction is.
    let { admitted } = enclosingOf(caller)
    while (admitted!.by !== this.host) admitted = admitted!.outer
    return this.bind(work, admitted!.endpoint)
  }
}

export const runnerOf = (pool: Pool): FullBalancedRunner => {
  const targetOf = (bind: Bind): Target => ({
    enter: (caller) => {
      pool.reporter.countTenant("calls", caller)
      return new Visit(pool, bind)
    }
  })
  // The user's function runs inside the attempt, where a throw is that attempt's defect.
  const effects = targetOf((work: (at: unknown) => Effect.Effect<unknown>, at) => Effect.suspend(() => work(at)))
  const streams = targetOf((work: (at: unknown) => Stream.Stream<unknown>, at) => Stream.suspend(() => work(at)))
  const promises = targetOf((work: PromiseOptions<unknown, unknown, unknown>, at) => withEndpoint(work, () => at))
  return {
    tryPromise: (work, call) => run(promises, observablePromise, checkedPromise(work), call),
    protect: (work, call) => run(effects, observableEffect, work, call),
    protectStream: (work, call) => protectStream(streams, work, call)
  }
}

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
