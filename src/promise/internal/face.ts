/** Puts a policy's methods into promises. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Option from "effect/Option"
import * as Record from "effect/Record"
import * as Stream from "effect/Stream"
import { protectFetch } from "../../http/internal/client/fetch/fetch.ts"
import type { AdapterOptions } from "../../http/ResilientClient.ts"
import { type FullBalancedRunner, isRead, runnerFor, stateOf, untyped, untypedBalancer } from "../../internal/kit.ts"
import type { Any } from "../../Policy.ts"
import type { CallOptions, RunOptions } from "../Runner.ts"
import { noteWrite, start, toPromise } from "./ambient.ts"
import { asCaller, forEffects, iterate, mistakeIn, type Open, streamOf, withFallback } from "./calls.ts"

type Services = Context.Context<never>
type Work = (...given: Array<never>) => never
type Elements = Stream.Stream<unknown, unknown>
type Call = RunOptions<unknown, unknown> & { readonly idempotent?: boolean }
type Control = Effect.Effect<unknown> | ((...args: Array<unknown>) => Effect.Effect<unknown>)
type Controlled = Any & {
  readonly reconfigure: Control
  readonly setEndpoints?: Control
  readonly snapshotOf?: (key: string) => Effect.Effect<Option.Option<unknown>>
  readonly circuit?: Record<string, Control>
}

const NO_OPTIONS: Call = {}

export const faceOf = (policy: Any, context: Services): object => {
  const { circuit, name, reconfigure, setEndpoints, snapshotOf } = policy as Controlled
  // An operator's order is no part of the request that brought it.
  const promised =
    (control: Control) =>
    (...args: Array<unknown>): Promise<unknown> =>
      Effect.runPromiseWith(context)(Effect.isEffect(control) ? control : Effect.suspend(() => control(...args)))
  const fetchWith = (options?: AdapterOptions): typeof globalThis.fetch =>
    protectFetch(policy, context, options, (effect, { signal }, request) => {
      if (!isRead(request)) noteWrite()
      return new Promise((end) => start(effect, context, signal, end))
    })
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
      const report = (error: unknown): unknown =>
        Effect.runForkWith(context)(Effect.logError(`A listener to ${JSON.stringify(name)} threw`, error))
      const tell = (event: unknown): Effect.Effect<unknown> =>
        Effect.sync(() => (async () => listener(event))().catch(report))
      const fiber = Effect.runForkWith(context)(Stream.runForEach(policy.events, tell))
      return () => fiber.interruptUnsafe()
    },
    reconfigure: (overrides: object) => promised(reconfigure)(forEffects(overrides)),
    circuit: circuit && Record.map(circuit, promised),
    ...(snapshotOf && {
      snapshotOf: (key: string) => Option.getOrUndefined(Effect.runSyncWith(context)(snapshotOf(key)))
    }),
    ...(setEndpoints && { setEndpoints: promised(setEndpoints) })
  }
}

const methodsOf = (policy: Any, context: Services): object => {
  const run = (runner: Pick<FullBalancedRunner, "tryPromise">, work: Work, given?: Call): Promise<unknown> => {
    const call = given ?? NO_OPTIONS
    const mistake = mistakeIn("run", work, call)
    if (mistake !== undefined) return Promise.reject(mistake)
    if (call.idempotent === false) noteWrite()
    const attempts = runner.tryPromise({ try: work as never, catch: identity }, forEffects(call))
    return toPromise(withFallback(asCaller(attempts, call), policy.name, call), context, call.signal)
  }
  const stream = (protect: (open: Open, options: object) => Elements, open: Open, given?: Call) => {
    const call = given ?? NO_OPTIONS
    const mistake = mistakeIn("stream", open, call)
    if (mistake !== undefined) throw mistake
    if (call.idempotent === false) noteWrite()
    return iterate(protect(open, forEffects(call)), context, call)
  }
  const { kind } = stateOf(policy)
  if (kind === "keyed") {
    return {
      run: (key: string, work: Work, call?: Call) => run(runnerFor(policy, key) as never, work, call),
      stream: (key: string, open: Open, call?: CallOptions) =>
        stream((open, options) => runnerFor(policy, key).protectStream(streamOf(open), options), open, call)
    }
  }
  const protect = (open: Open, options: object): Elements =>
    kind === "single"
      ? untyped(policy).protectStream(streamOf(open), options)
      : untypedBalancer(policy).protectStream((at) => streamOf((open as Function).bind(undefined, at)), options)
  return {
    run: (work: Work, call?: Call) => run(policy as never, work, call),
    stream: (open: Open, call?: CallOptions) => stream(protect, open, call)
  }
}
