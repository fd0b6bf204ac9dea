/** A call's work and options, as a policy takes them. */
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Pull from "effect/Pull"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { withIdentity } from "../../http/internal/server/caller.ts"
import { countFallback, failureOf, isTroubleOrUnknown, listeningTo, show } from "../../internal/kit.ts"
import type { Classify } from "../../Options.ts"
import * as Priority from "../../Priority.ts"
import type { CallOptions, ForPromises, RunOptions } from "../Runner.ts"
import { start, toPromise } from "./ambient.ts"

type Work<A = unknown> = Effect.Effect<A, unknown>

/** Found before the work starts. A bad fallback would otherwise show only in an outage. */
export const mistakeIn = (method: string, work: unknown, call: RunOptions<unknown, unknown>): TypeError | undefined => {
  const { fallback, signal } = call
  if (typeof work !== "function") return expected(method, "a function that starts the work", work)
  if (fallback !== undefined && typeof fallback !== "function")
    return expected(method, "a function as the fallback", fallback)
  if (signal && typeof signal.addEventListener !== "function")
    return expected(method, "an AbortSignal as the signal", signal)
  return undefined
}

const expected = (method: string, what: string, got: unknown): TypeError =>
  new TypeError(`${method}: expected ${what}, got ${show(got)}`)

export const forEffects = <O extends ForPromises<object> | undefined>(options: O): O & { classify?: Classify } => {
  const classify = options?.classify
  if (typeof classify !== "function") return options as never
  const onExit: Classify = (exit) =>
    classify(
      exit._tag === "Success"
        ? { status: "fulfilled", value: exit.value }
        : { status: "rejected", reason: failureOf(exit) }
    )
  return { ...options, classify: onExit }
}

export const asCaller = <A>(work: Work<A>, { priority, tenant }: CallOptions): Work<A> => {
  const ranked = priority === undefined ? work : Priority.with(work, priority)
  return tenant === undefined ? ranked : withIdentity(ranked, tenant)
}

/** Most errors of promise code are plain ones, so unlike `Fallback.whenDown` it takes one that says nothing for a failure. */
export const withFallback = (work: Work, name: string, { fallback }: RunOptions<unknown, unknown>): Work =>
  fallback === undefined
    ? work
    : listeningTo(work, (listened, told) => {
        const answer = (error: unknown): Work =>
          Effect.andThen(
            countFallback(name, 1),
            Effect.promise(async () => fallback(error))
          )
        return Effect.andThen(
          countFallback(name, 0),
          Effect.catchIf(listened, (error) => isTroubleOrUnknown(error, told), answer)
        )
      })

export type Open = (signal: AbortSignal) => AsyncIterable<unknown> | PromiseLike<AsyncIterable<unknown>>

const iteratorOf = (elements: AsyncIterable<unknown>): AsyncIterator<unknown> => {
  if (typeof elements?.[Symbol.asyncIterator] === "function") return elements[Symbol.asyncIterator]()
  throw expected("stream", "the work to give an async iterable", elements)
}

/** An iterator's `return` waits for a `next` that is under way, so the signal comes first. */
export const streamOf = (open: Open): Stream.Stream<unknown, unknown> =>
  Stream.unwrap(
    Effect.gen(function* () {
      const controller = new AbortController()
      const opened = (async () => iteratorOf(await open(controller.signal)))()
      let isDone = false
      const close = async (): Promise<void> => {
        if (isDone) return
        controller.abort()
        await (await opened).return?.()
      }
      opened.catch(() => (isDone = true))
      yield* Effect.addFinalizer(() => Effect.ignore(Effect.tryPromise(close)))
      const next = Effect.tryPromise({ try: async () => (await opened).next(), catch: (error) => error })
      const pull = Effect.flatMap(next, ({ done, value }) => {
        isDone = done === true
        return isDone ? Cause.done() : Effect.succeed([value] as const)
      })
      return Stream.fromPull(Effect.succeed(pull))
    })
  )

export async function* iterate(
  stream: Stream.Stream<unknown, unknown>,
  context: Context.Context<never>,
  call: CallOptions
): AsyncGenerator<unknown, void, undefined> {
  const scope = Scope.makeUnsafe()
  const step = <A>(work: Work<A>): Promise<A> => toPromise(asCaller(work, call), context, call.signal)
  let closing: Promise<void> | undefined
  const close = (exit: Exit.Exit<void>): Promise<void> =>
    (closing ??= Effect.runPromiseWith(context)(Scope.close(scope, exit)))

  // Between steps nothing else listens for a stop, and a consumer who is stuck would keep the slot for good.
  const isOver = Latch.makeUnsafe()
  let isBetweenSteps = false
  let stopped: Cause.Cause<unknown> | undefined
  start(isOver.await, context, call.signal, (exit) => {
    if (exit._tag === "Success") return
    stopped = exit.cause
    // If this fails, the consumer learns of it below.
    if (isBetweenSteps) close(Exit.interrupt()).catch(() => {})
  })
  try {
    const pull = await step(Scope.provide(Stream.toPull(stream), scope))
    const next = Pull.catchDone(pull, () => Effect.undefined)
    for (let elements = await step(next); elements !== undefined; elements = await step(next)) {
      isBetweenSteps = true
      if (stopped === undefined) yield* elements
      isBetweenSteps = false
      if (stopped !== undefined) throw Cause.squash(stopped)
    }
  } catch (error) {
    await close(Exit.interrupt())
    throw error
  } finally {
    isOver.openUnsafe()
    // As with a stream of Effect's, a consumer who stops early has what it wanted.
    await close(Exit.void)
  }
}
