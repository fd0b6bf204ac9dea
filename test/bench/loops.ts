import { Context, Effect, Scope } from "effect"
import type { Batch } from "./harness.ts"

export const resolved = (): Promise<number> => Promise.resolve(1)

export const work = Effect.promise(resolved)

/** Builds something scoped, to be kept until the process ends. */
export const keep = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>): Promise<A> =>
  Effect.runPromise(Scope.provide(effect, Scope.makeUnsafe()))

export const promiseLoop =
  (call: () => Promise<unknown>): Batch =>
  (callers, calls) =>
    Promise.all(
      Array.from({ length: callers }, async () => {
        for (let made = 0; made < calls; made++) await call()
      })
    )

/** What nearly every real caller has. */
const withScope = Context.make(Scope.Scope, Scope.makeUnsafe())

/** The effect is built anew for each call, as in a request handler. */
export const effectLoop =
  <R = never>(
    call: () => Effect.Effect<unknown, unknown, R>,
    services?: Context.Context<R>,
    base: Context.Context<never> = withScope
  ): Batch =>
  (callers, calls) => {
    const run = Effect.runPromiseWith(services === undefined ? base : Context.merge(base, services))
    const caller = Effect.gen(function* () {
      for (let made = 0; made < calls; made++) yield* call()
    }) as Effect.Effect<void, unknown>
    return Promise.all(Array.from({ length: callers }, () => run(caller)))
  }
