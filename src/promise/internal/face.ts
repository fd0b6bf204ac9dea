/** Puts a policy's methods into promises. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Option from "effect/Option"
import * as Record from "effect/Record"
import * as Stream from "effect/Stream"
import { protectFetch } from "../../http/internal/client/fetch/fetch.ts"
import { type FullRunner, isRead, runnerFor, stateOf, untyped } from "../../internal/kit.ts"
import type { Any } from "../../Policy.ts"
import type { FetchOptions, RunOptions } from "../Runner.ts"
import { noteWrite, start, toPromise } from "./ambient.ts"
import { forEffects, iterate, mistakeIn, type Open, streamOf, withFallback } from "./calls.ts"

type Services = Context.Context<never>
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
  const fetchWith = ({ priority, tenant, ...options }: FetchOptions = {}): typeof globalThis.fetch =>
    protectFetch(policy, context, options, (effect, { signal }, request) => {
      if (!isRead(request)) noteWrite()
      return new Promise((end) => start(effect, context, { priority, signal, tenant }, end))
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
  const { kind } = stateOf(policy)
  const run = (runner: FullRunner, work: never, given?: Call): Promise<unknown> => {
    const call = given ?? NO_OPTIONS
    const mistake = mistakeIn("run", work, call)
    if (mistake !== undefined) return Promise.reject(mistake)
    if (call.idempotent === false) noteWrite()
    const attempts = runner.tryPromise({ try: work, catch: identity }, forEffects(call))
    return toPromise(withFallback(attempts, policy.name, call), context, call)
  }
  const stream = (runner: FullRunner, open: Open, given?: Call) => {
    const call = given ?? NO_OPTIONS
    const mistake = mistakeIn("stream", open, call)
    if (mistake !== undefined) throw mistake
    if (call.idempotent === false) noteWrite()
    const source =
      kind === "balanced" ? (at: unknown) => streamOf((open as Function).bind(undefined, at)) : streamOf(open)
    return iterate(runner.protectStream(source as Elements, forEffects(call)), context, call)
  }
  const on = <A>(method: (runner: FullRunner, work: never, call?: Call) => A) =>
    kind === "keyed"
      ? (key: string, work: never, call?: Call) => method(runnerFor(policy, key), work, call)
      : (work: never, call?: Call) => method(untyped(policy), work, call)
  return { run: on(run), stream: on(stream) }
}
