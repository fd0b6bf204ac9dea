/** Injects faults at points that you mark. A point does nothing unless `Chaos.layer` is provided. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { decodeOrThrow, Flag, Percent, Struct, withDefault } from "../internal/kit.ts"
import { FaultTypeId, Injector, type Strike } from "./internal/chaos/Injector.ts"
import { LatencySchema } from "./internal/latency.ts"
import { Name, Seed } from "./internal/schema.ts"
import type { Latency } from "./Scenario.ts"

/** Something that can go wrong at one point. It has no effect until it is given to `layer` or `set`. */
export interface Fault {
  readonly [FaultTypeId]: typeof FaultTypeId
  readonly point: { readonly name: string }
  readonly kind: "delay" | "hang" | "fail" | "die" | "succeed"
  readonly percent: number
  readonly after: boolean
  /** @internal */
  readonly strike: Strike
}

/** How often a fault strikes, and when. */
export interface FaultOptions {
  /** 1 to 100. Default: 100. */
  readonly percent?: number | undefined
  /** Strike once the effect has succeeded, like a reply that is lost on its way back. Default: false. */
  readonly after?: boolean | undefined
}

/** A place where faults can strike. `A` and `E` are what they may put in place of a result. */
export interface Point<A, E> {
  readonly name: string
  /** Marks an effect. Put this inside the policy that is to cope with the faults. */
  readonly inject: <B, E2, R>(effect: Effect.Effect<B, E2, R>) => Effect.Effect<A | B, E | E2, R>
  /** Adds latency, and then goes on. */
  readonly delay: (latency: Latency, options?: FaultOptions) => Fault
  /** Waits until this fault is switched off, and then goes on. */
  readonly hang: (options?: FaultOptions) => Fault
  readonly fail: (error: E, options?: FaultOptions) => Fault
  readonly die: (defect: unknown, options?: FaultOptions) => Fault
  readonly succeed: (value: A, options?: FaultOptions) => Fault
  /** How many faults have struck here since the layer was built. Each sets `chaos.point` and `chaos.fault` on its span. */
  readonly strikes: Effect.Effect<number, never, Chaos>
}

/** What `layer` provides. `set` and `strikes` need it, and `inject` does not. */
export interface Chaos {
  readonly _: unique symbol
}

const Current = Context.Service<Chaos, Injector>("effect-resilience/Chaos")

const FaultSchema = Struct({ percent: withDefault(Percent, 100), after: withDefault(Flag, false) })
const LayerSchema = Struct({ seed: withDefault(Seed, 1) })

/**
 * Declares a point. Its faults reach only effects marked with this very value, which keeps their types true.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Chaos } from "effect-resilience/testing"
 *
 * const Stock = Chaos.point<number, "down">("stock")
 *
 * const stock = Stock.inject(Effect.succeed(3))
 * await Effect.runPromiseExit(Effect.provide(stock, Chaos.layer([Stock.fail("down", { percent: 10 })])))
 * ```
 */
export const point = <A = never, E = never>(name: string): Point<A, E> => {
  decodeOrThrow("Chaos.point", Struct({ name: Name }), { name })
  const fault = (kind: Fault["kind"], options: FaultOptions = {}, strike: Strike): Fault => {
    return { [FaultTypeId]: FaultTypeId, point: self, kind, strike, ...decodeOrThrow(name, FaultSchema, options) }
  }
  const self: Point<A, E> = {
    name,
    inject: (effect) =>
      Effect.withFiber((fiber) => Context.getOrUndefined(fiber.context, Current)?.inject(self, effect) ?? effect),
    delay: (latency, options) => {
      const { draw } = decodeOrThrow(name, Struct({ latency: LatencySchema }), { latency }).latency
      return fault("delay", options, (random) => Effect.sleep(draw(random)))
    },
    hang: (options) => fault("hang", options, (_, switchedOff) => switchedOff),
    fail: (error, options) => fault("fail", options, () => Effect.fail(error)),
    die: (defect, options) => fault("die", options, () => Effect.die(defect)),
    succeed: (value, options) => fault("succeed", options, () => Effect.succeed(value)),
    strikes: Current.useSync((injector) => injector.countsAt(self).strikes)
  }
  return self
}

/**
 * Switches faults on until the layer closes. Each strikes by its own chance, in the order given. The same
 * `seed` (default 1) strikes the same calls, counted as they reach each point. Delays add up, and the first failure,
 * defect or value ends the call.
 */
export const layer = (
  faults: ReadonlyArray<Fault> = [],
  options: { readonly seed?: string | number | undefined } = {}
): Layer.Layer<Chaos> =>
  Layer.effect(
    Current,
    Effect.gen(function* () {
      const { seed } = decodeOrThrow("Chaos.layer", LayerSchema, options)
      const injector = new Injector(seed)
      yield* Effect.acquireRelease(injector.set(faults), () => injector.set([]))
      return injector
    })
  )

/** Replaces the faults while the program runs. One that is in both lists stays on. `set([])` switches them all off. */
export const set = (faults: ReadonlyArray<Fault>): Effect.Effect<void, never, Chaos> =>
  Current.use((injector) => injector.set(faults))
