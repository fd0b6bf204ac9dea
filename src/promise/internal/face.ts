/** Puts a policy's methods into promises. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Record from "effect/Record"
import * as Stream from "effect/Stream"
import { protectFetch } from "../../http/internal/client/fetch/fetch.ts"
import type { AdapterOptions } from "../../http/ResilientClient.ts"
import { type FullBalancedRunner, runnerFor, stateOf, untyped, untypedBalancer } from "../../internal/kit.ts"
import type { Any } from "../../Policy.ts"
import type { CallOptions, RunOptions } from "../Runner.ts"
import { start, toPromise } from "./ambient.ts"
import { asCaller, forEffects, iterate, type Open, streamOf, withFallback } from "./calls.ts"

type Services = Context.Context<never>
type Work = (...given: Array<never>) => never
type Call = RunOptions<unknown, unknown>
type Control = Effect.Effect<unknown> | ((...args: Array<unknown>) => Effect.Effect<unknown>)
type Controlled = Any & {
  readonly reconfigure: Control
  readonly setEndpoints?: Control
  readonly circuit?: Record<string, Control>
}

const NO_OPTIONS: Call = {}

export const faceOf = (policy: Any, context: Services): object => {
  const { circuit, name, reconfigure, setEndpoints } = policy as Controlled
  // An operator's order is no part of the request that brought it.
  const promised =
    (control: Control) =>
    (...args: Array<unknown>): Promise<unknown> =>
      Effect.runPromiseWith(context)(Effect.isEffect(control) ? control : Effect.suspend(() => control(...args)))
  const fetchWith = (options?: AdapterOptions): typeof globalThis.fetch =>
    protectFetch(
      policy,
      context,
      options,
      (effect, { signal }) => new Promise((end) => start(effect, context, signal, end))
    )
  let fetch: typeof globalThis.fetch | undefined

  return {
    name,
    policy,
    ...methodsOf(policy, context),
    fetchWith,
    get fetch() {
      return (fetch ??= fetchWith())
    },
    snapshot: () => Effect.runSyncWith(context)(policy.snapshot),
    subscribe: (listener: (event: unknown) => unknown) => {
      const tell = (event: unknown): Effect.Effect<unknown> =>
        Effect.catch(Effect.try({ try: () => listener(event), catch: identity }), (error) =>
          Effect.logError(`A listener to ${JSON.stringify(name)} threw`, error)
        )
      const fiber = Effect.runForkWith(context)(Stream.runForEach(policy.events, tell))
      return () => fiber.interruptUnsafe()
    },
    reconfigure: (overrides: object) => promised(reconfigure)(forEffects(overrides)),
    circuit: circuit && Record.map(circuit, promised),
    ...(setEndpoints && { setEndpoints: promised(setEndpoints) })
  }
}

const methodsOf = (policy: Any, context: Services): object => {
  const run = (runner: Pick<FullBalancedRunner, "tryPromise">, work: Work, call = NO_OPTIONS): Promise<unknown> => {
    if (typeof work !== "function")
      return Promise.reject(new TypeError("run: expected a function that starts the work"))
    const attempts = runner.tryPromise({ try: work as never, catch: identity }, forEffects(call))
    return toPromise(withFallback(asCaller(attempts, call), policy.name, call), context, call.signal)
  }
  const { kind } = stateOf(policy)
  if (kind === "keyed") {
    return {
      run: (key: string, work: Work, call?: Call) => run(runnerFor(policy, key) as never, work, call),
      stream: (key: string, open: Open, call: CallOptions = NO_OPTIONS) =>
        iterate(runnerFor(policy, key).protectStream(streamOf(open), forEffects(call)), context, call)
    }
  }
  const protectStream = (open: Open, call: CallOptions): Stream.Stream<unknown, unknown> =>
    kind === "single"
      ? untyped(policy).protectStream(streamOf(open), forEffects(call))
      : untypedBalancer(policy).protectStream(
          (at) => streamOf((open as Function).bind(undefined, at)),
          forEffects(call)
        )
  return {
    run: (work: Work, call?: Call) => run(policy as never, work, call),
    stream: (open: Open, call: CallOptions = NO_OPTIONS) => iterate(protectStream(open, call), context, call)
  }
}
