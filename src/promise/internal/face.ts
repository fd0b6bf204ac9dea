/** Puts a policy's methods into promises. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Exit } from "effect/Exit"
import { identity } from "effect/Function"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import * as Option from "effect/Option"
import * as Record from "effect/Record"
import * as Stream from "effect/Stream"
import { protectFetch } from "../../http/internal/client/fetch/fetch.ts"
import { type FullRunner, isRead, runnerFor, stateOf, untyped } from "../../internal/kit.ts"
import type { Any } from "../../Policy.ts"
import type { FetchOptions, RunOptions } from "../Runner.ts"
import { start, surroundings, toPromise } from "./ambient.ts"
import { forEffects, iterate, mistakeIn, type Open, type Start, streamOf, unstoppable } from "./calls.ts"
import { withFallback } from "./fallback.ts"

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
    protectFetch(policy, context, options, {
      run: <A>(effect: Effect.Effect<A, unknown>, { signal }: Pick<Call, "signal">, sent: HttpClientRequest) => {
        const { request } = surroundings()
        if (!isRead(sent)) request?.noteWrite()
        const exit = new Promise<Exit<A, unknown>>((end) => start(effect, context, { priority, signal, tenant }, end))
        return request?.finishing(exit) ?? exit
      },
      signal: () => surroundings().request?.signal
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
  const attempt = (runner: FullRunner, work: Start, call: Call): Promise<unknown> => {
    const attempts = runner.tryPromise({ try: work as never, catch: identity }, forEffects(call))
    return call.fallback ? withFallback(attempts, policy.name, context, call) : toPromise(attempts, context, call)
  }
  const run = (runner: FullRunner, work: Start, given?: Call): Promise<unknown> => {
    const call = given ?? NO_OPTIONS
    const mistake = mistakeIn("run", work, call)
    if (mistake !== undefined) return Promise.reject(mistake)
    const { request } = surroundings()
    if (request === undefined) return attempt(runner, work, call)
    if (call.idempotent === false) request.noteWrite()
    const takesSignal = work.length > (kind === "balanced" ? 1 : 0)
    return request.finishing(takesSignal ? attempt(runner, work, call) : attempt(runner, ...unstoppable(work, call)))
  }
  const stream = (runner: FullRunner, open: Open, given?: Call) => {
    const call = given ?? NO_OPTIONS
    const mistake = mistakeIn("stream", open, call)
    if (mistake !== undefined) throw mistake
    if (call.idempotent === false) surroundings().request?.noteWrite()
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
