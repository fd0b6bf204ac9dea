import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Predicate from "effect/Predicate"
import { show } from "../../../internal/kit.ts"
import type { Fault } from "../../Chaos.ts"
import { seeded, type Uniform } from "../random.ts"

export const FaultTypeId = "~effect-resilience/Fault"

type Place = Fault["point"]

/** What a fault does when its turn comes. `switchedOff` ends when the fault is no longer set. */
export type Strike = (random: Uniform, switchedOff: Effect.Effect<void>) => Effect.Effect<unknown, unknown>

interface Armed {
  readonly random: Uniform
  readonly switchedOff: Latch.Latch
}

interface Counts {
  faults: number
  strikes: number
}

const areFaults = (input: unknown): boolean => Array.isArray(input) && input.every(Predicate.hasProperty(FaultTypeId))

/** The faults that are switched on. Each has its own random numbers, so nothing at another point moves its strikes. */
export class Injector {
  private armed = new Map<Fault, Armed>()
  private readonly seed: string | number
  private readonly counts = new WeakMap<Place, Counts>()

  constructor(seed: string | number) {
    this.seed = seed
  }

  /** A fault that stays on keeps its random numbers, and its hangs. */
  set(faults: ReadonlyArray<Fault>): Effect.Effect<void> {
    if (!areFaults(faults)) {
      return Effect.die(new TypeError(`Chaos: expected a list of faults made by a point, got ${show(faults)}`))
    }
    const arm = ({ point }: Fault): Armed => ({
      random: seeded(this.seed, `${point.name}:${this.countsAt(point).faults++}`),
      switchedOff: Latch.makeUnsafe()
    })
    return Effect.sync(() => {
      const previous = this.armed
      this.armed = new Map(faults.map((fault) => [fault, previous.get(fault) ?? arm(fault)]))
      for (const [fault, { switchedOff }] of previous) if (!this.armed.has(fault)) switchedOff.openUnsafe()
    })
  }

  /** Of the faults that were ever switched on at a point, and of their strikes. */
  countsAt(point: Place): Counts {
    if (!this.counts.has(point)) this.counts.set(point, { faults: 0, strikes: 0 })
    return this.counts.get(point)!
  }

  /** The point's type vouches for what its faults put in place of the effect's own result. */
  inject<A, E, R>(point: Place, effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    const due = [...this.armed].filter(([fault, { random }]) => fault.point === point && random() * 100 < fault.percent)
    const chain = (after: boolean, last: Effect.Effect<unknown, unknown, R>): Effect.Effect<unknown, unknown, R> =>
      due.reduceRight((next, [fault, armed]) => (fault.after === after ? this.strike(fault, armed, next) : next), last)
    const work = Effect.flatMap(effect, (value) => chain(true, Effect.succeed(value)))
    return chain(false, work) as Effect.Effect<A, E, R>
  }

  private strike<R>(
    fault: Fault,
    { random, switchedOff }: Armed,
    next: Effect.Effect<unknown, unknown, R>
  ): Effect.Effect<unknown, unknown, R> {
    const { kind, point } = fault
    return Effect.flatMap(Effect.annotateCurrentSpan({ "chaos.point": point.name, "chaos.fault": kind }), () => {
      this.countsAt(point).strikes++
      const struck = fault.strike(random, switchedOff.await)
      return kind === "succeed" ? struck : Effect.andThen(struck, next)
    })
  }
}
