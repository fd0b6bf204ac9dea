/** Serves the last good answer for a key, marked as stale, while its dependency is unavailable. */
import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { dual } from "effect/Function"
import { RecentValues } from "./internal/collections/RecentValues.ts"
import { countFallback } from "./internal/telemetry/metrics/fallbacks.ts"
import { callback, integer, FinitePositiveDuration } from "./internal/options/schema.ts"
import { decodeOrThrow } from "./internal/options/problems.ts"
import { Timer } from "./internal/time/Timer.ts"
import { isTrouble } from "./internal/model/verdict/Judgement.ts"
import { endingOfValue, listeningTo, meaningOfError } from "./internal/model/verdict/outage.ts"
import { drop } from "./internal/model/verdict/returned.ts"
import type { Told } from "./internal/model/verdict/Told.ts"
import { optional, Struct, withDefault } from "./internal/options/Option.ts"

/** How much is kept, and for how long. */
export interface Options {
  /** Keys kept. The least recently used goes first. Default: 1,000, and at most 10,000,000. */
  readonly capacity?: number | undefined
  /** An older value is never served. Default: 5 minutes. */
  readonly maxAge?: Duration.Input | undefined
  /** Names more errors that mean "unavailable". */
  readonly when?: ((error: unknown) => boolean) | undefined
}

/** An answer, and whether it came from memory. */
export interface Served<A> {
  readonly value: A
  readonly stale: boolean
  /** Zero for a fresh answer. */
  readonly age: Duration.Duration
}

/** A key must name everything that the answer depends on, including who is asking. */
export type Key = string | number

/** The last good answers of one kind. It holds state, so build it once and share it. */
export interface LastKnownGood<A> {
  /**
   * Runs the effect, and remembers its success. If the dependency is unavailable it serves what it remembers,
   * or fails as the effect did. Any other failure evicts the key, so a stale answer never hides a "forbidden".
   */
  readonly protect: {
    (key: Key): <E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<Served<A>, E, R>
    <E, R>(effect: Effect.Effect<A, E, R>, key: Key): Effect.Effect<Served<A>, E, R>
  }
  /** Forgets a key, for instance after a write. Calls already running do not bring it back. */
  readonly invalidate: (key: Key) => Effect.Effect<void>
  readonly size: Effect.Effect<number>
}

const OptionsSchema = Struct({
  capacity: withDefault(integer(1, 10_000_000), 1000),
  maxAge: withDefault(FinitePositiveDuration, "5 minutes"),
  when: optional(callback<(error: unknown) => boolean>())
})

const LONGEST_KEY = 4096

/**
 * Stale answers are counted as a fallback under `name`. Bad options are a defect.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { LastKnownGood } from "effect-resilience"
 *
 * const main = Effect.gen(function* () {
 *   const prices = yield* LastKnownGood.make<number>("prices", { maxAge: "1 minute" })
 *   const { stale, value } = yield* prices.protect(Effect.succeed(42), "item 7")
 *   return stale ? `about ${value}` : `${value}`
 * })
 * await Effect.runPromise(main)
 * ```
 */
export const make = <A>(name: string, options: Options = {}): Effect.Effect<LastKnownGood<A>> =>
  Effect.gen(function* () {
    const { capacity, maxAge, when } = decodeOrThrow(name, OptionsSchema, options)
    const timer = Timer.of(yield* Effect.context<never>())
    const values = new RecentValues<Key, A>(capacity, maxAge)
    yield* countFallback(name, 0)

    const serve = <E>(key: Key, call: number, exit: Exit.Exit<A, E>, told: Told): Effect.Effect<Served<A>, E> => {
      const now = timer.now()
      const asItIs = Exit.map(exit, (value) => ({ value, stale: false, age: Duration.zero }))
      const meaning = meaningOf(exit, told, when)
      if (meaning === "answer" && Exit.isSuccess(exit)) values.store(key, call, exit.value, now)
      if (meaning === "denial") values.evict(key)
      const found = meaning === "outage" ? values.get(key, now) : undefined
      if (found === undefined) return asItIs
      if (Exit.isSuccess(exit)) drop(exit.value)
      return Effect.as(countFallback(name, 1), {
        value: found.value,
        stale: true,
        age: Duration.millis(now - found.at)
      })
    }

    const protect = <E, R>(effect: Effect.Effect<A, E, R>, key: Key): Effect.Effect<Served<A>, E, R> =>
      Effect.uninterruptibleMask((restore) => {
        const call = values.begin(checkedKey(name, key))
        const served = listeningTo(restore(effect), (work, told) =>
          Effect.flatMap(Effect.exit(work), (exit) => serve(key, call, exit, told))
        )
        return Effect.ensuring(
          served,
          Effect.sync(() => values.end(key))
        )
      })

    return {
      protect: dual(2, protect),
      invalidate: (key) => Effect.sync(() => values.evict(key)),
      size: Effect.sync(() => values.size)
    }
  })

const checkedKey = (name: string, key: Key): Key => {
  if (typeof key === "string" ? key.length <= LONGEST_KEY : Number.isFinite(key)) return key
  throw new TypeError(`LastKnownGood ${JSON.stringify(name)}: a key is a number or up to ${LONGEST_KEY} characters`)
}

const meaningOf = (
  exit: Exit.Exit<unknown, unknown>,
  told: Told,
  when: Options["when"]
): "answer" | "outage" | "denial" | "none" => {
  if (Exit.isSuccess(exit)) {
    const ending = endingOfValue(exit.value, told)
    return ending === "success" ? "answer" : isTrouble(ending) ? "outage" : "denial"
  }
  const errors = exit.cause.reasons.filter(Cause.isFailReason)
  const defects = exit.cause.reasons.filter(Cause.isDieReason)
  const isDown =
    errors.every(({ error }) => meaningOfError(error, told) === "outage" || when?.(error)) &&
    defects.every(({ defect }) => meaningOfError(defect, told) === "outage")
  if (!isDown)
    return errors.length > 0 && errors.every(({ error }) => meaningOfError(error, told) === "abort") ? "none" : "denial"
  // An outage that `Effect.orDie` made a defect is not hidden, but is no reason to forget the value.
  return errors.length > 0 && defects.length === 0 ? "outage" : "none"
}
