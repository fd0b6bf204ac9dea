/** What a protected stream's options say of its elements: which one starts it, and which are failures. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Pull from "effect/Pull"
import type { Classify, Verdict } from "../../Options.ts"
import type { Usual } from "../model/verdict/judge.ts"
import { FAILURE } from "../model/verdict/Judgement.ts"

export type Chunks<A, E> = Pull.Pull<readonly [A, ...Array<A>], E>

/** A stream that has held back this many elements counts as started, so that the buffer is bounded. */
const MOST_HELD = 1024

/** Stands for the first element of a stream that has none. */
const NO_ELEMENT = Symbol()

/** The same where `startedWhen` shows that one was expected. Other elements, such as a tool call, may be a good answer. */
class Unstarted extends Error {
  override readonly message = "the stream ended with no element"
}

/** Some SDKs report an outage only by ending their stream. */
export const failingIfUnstarted =
  (usual: Usual | undefined): Usual =>
  (exit, clock) =>
    exit._tag === "Success" && exit.value instanceof Unstarted ? FAILURE : usual?.(exit, clock)

/** A stream, read as far as its start. */
export interface Opened<A, E> {
  readonly held: ReadonlyArray<A>
  /** The element that the opening is judged by: the one that failed, or else the first. */
  readonly head: A | typeof NO_ELEMENT | Unstarted
  readonly rest: Chunks<A, E>
}

interface ElementRules<A> {
  readonly startedWhen: ((element: A) => boolean) | undefined
  readonly fails: ((element: A) => boolean) | undefined
}

/** Only a failure or a wish to retry means anything for one element. The rest is said by how the stream ends. */
export const verdictOn = <A>(element: A, classify: Classify<A, never>): Verdict | undefined => {
  const verdict = element === NO_ELEMENT || element instanceof Unstarted ? undefined : classify(Exit.succeed(element))
  const health = typeof verdict === "object" && !verdict.retry ? verdict.health : verdict
  return health === "success" || health === "ignore" ? undefined : verdict
}

export const failsUnder =
  <A>(classify: Classify<A, never>) =>
  (element: A): boolean => {
    try {
      return verdictOn(element, classify) !== undefined
    } catch {
      // It throws again when the attempt is judged by this element, where a bug is not held against the dependency.
      return true
    }
  }

/** Reads until the stream has started, an element has failed, or it is over. */
export const readToStart = <A, E>(rest: Chunks<A, E>, rules: ElementRules<A>): Effect.Effect<Opened<A, E>, E> => {
  const { fails, startedWhen } = rules
  const read = (earlier: ReadonlyArray<A>): Effect.Effect<Opened<A, E>, E> =>
    Pull.matchEffect(rest, {
      onSuccess: (chunk) => {
        const held = earlier.length === 0 ? chunk : earlier.concat(chunk)
        for (const element of chunk) {
          if (fails?.(element)) return Effect.succeed({ held, head: element, rest })
          if (startedWhen?.(element) ?? true) return Effect.succeed({ held, head: held[0]!, rest })
        }
        return held.length < MOST_HELD ? read(held) : Effect.succeed({ held, head: held[0]!, rest })
      },
      onDone: () =>
        Effect.succeed<Opened<A, E>>({
          held: earlier,
          head: earlier.length > 0 ? earlier[0]! : startedWhen === undefined ? NO_ELEMENT : new Unstarted(),
          rest: Cause.done()
        }),
      onFailure: (cause) => Effect.failCause(cause as Cause.Cause<E>)
    })
  return read([])
}
