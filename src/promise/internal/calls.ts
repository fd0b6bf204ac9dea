/** A call's work and options, as a policy takes them. */
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Stream from "effect/Stream"
import type { Readable } from "node:stream"
import { failureOf, show } from "../../internal/kit.ts"
import type { Classify } from "../../Options.ts"
import type { CallOptions, ForPromises, RunOptions } from "../Runner.ts"
import { toPromise } from "./ambient.ts"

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

export type Start = (...given: Array<unknown>) => unknown

/**
 * For work that takes no signal. Once that has started, the end of its request could not stop it, and would only lose its
 * value, which may be a connection to give back. So the call goes on under its own limits, with no more retries.
 */
export const unstoppable = <Call extends object>(work: Start, call: Call): readonly [Start, Call] => {
  let hasStarted = false
  let isWanted = true
  const noted: Start = (...given) => {
    hasStarted = true
    return work(...given)
  }
  const outlastsRequest = (): boolean => {
    isWanted = false
    return hasStarted
  }
  return [noted, { ...call, canRepeat: () => isWanted, outlastsRequest }]
}

export type Open = (signal: AbortSignal) => AsyncIterable<unknown> | PromiseLike<AsyncIterable<unknown>>

const iteratorOf = (elements: AsyncIterable<unknown>): AsyncIterator<unknown> => {
  if (typeof elements?.[Symbol.asyncIterator] === "function") return elements[Symbol.asyncIterator]()
  throw expected("stream", "the work to give an async iterable", elements)
}

/** A Node stream can be stopped though it was given no signal. Its iterator would do the same, but only after a read. */
const stoppedBy = <A>(signal: AbortSignal, elements: A): A => {
  const stream = elements as Partial<Readable> | undefined
  if (stream?.pipe === undefined) return elements
  const destroy = (): unknown => stream.destroy?.()
  if (signal.aborted) destroy()
  else signal.addEventListener("abort", destroy)
  return elements
}

/** An iterator's `return` waits for a `next` that is under way, so the signal comes first. */
export const streamOf = (open: Open): Stream.Stream<unknown, unknown> =>
  Stream.unwrap(
    Effect.gen(function* () {
      const controller = new AbortController()
      const opened = (async () => iteratorOf(stoppedBy(controller.signal, await open(controller.signal))))()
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

type Elements = AsyncGenerator<unknown, void, undefined>

/** Where a stream waits for its consumer. It must not refer to the generator. */
interface Pause {
  goOn?: ((isWanted: Effect.Effect<boolean>) => void) | undefined
}

/** As with a stream of Effect's, a consumer who stops early has what it wanted. */
const stop = ({ goOn }: Pause): void => goOn?.(Effect.succeed(false))

/** A generator that is dropped half-read never runs its `finally`, and would keep its slot for ever. */
let dropped: FinalizationRegistry<Pause> | undefined

export const iterate = (
  stream: Stream.Stream<unknown, unknown>,
  context: Context.Context<never>,
  call: CallOptions
): Elements => {
  const pause: Pause = {}
  const elements = generate(stream, context, call, pause)
  if (typeof FinalizationRegistry !== "undefined")
    (dropped ??= new FinalizationRegistry(stop)).register(elements, pause)
  return elements
}

/** One fiber runs the whole stream and waits at each element, so a stop frees the slot even if the consumer is stuck. */
async function* generate(
  stream: Stream.Stream<unknown, unknown>,
  context: Context.Context<never>,
  call: CallOptions,
  pause: Pause
): Elements {
  let offer: (element: IteratorResult<unknown>) => void
  const nextOffer = (): Promise<IteratorResult<unknown>> => new Promise((resolve) => (offer = resolve))
  const offering = Stream.runForEachWhile(stream, (value) =>
    Effect.callback<boolean>((resume) => {
      pause.goOn = resume
      offer({ value })
    })
  )
  let offered = nextOffer()
  const ended = toPromise(offering, context, call)
  const over = ended.catch(constVoid).then(() => {
    pause.goOn = undefined
    offer({ done: true, value: undefined })
  })
  try {
    for (let next = await offered; !next.done; next = await offered) {
      offered = nextOffer()
      yield next.value
      pause.goOn?.(Effect.succeed(true))
    }
    await ended
  } finally {
    stop(pause)
    await over
  }
}
