/** For a process that has more work than CPU: measures how far behind its event loop is, and lets `Ingress` shed. */
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import {
  CurrentDoor,
  decodeOrThrow,
  FinitePositiveDuration,
  Flag,
  Struct,
  watchingDoor,
  withDefault
} from "../internal/kit.ts"
import { nodeLoop } from "./internal/shedding/Loop.ts"
import { loopDoor } from "./internal/shedding/LoopDoor.ts"

/** What counts as falling behind. */
export interface Options {
  /** Default: 100 ms. */
  readonly maxDelay?: Duration.Input | undefined
  /** How far back the measure looks. Default: 5 s. */
  readonly window?: Duration.Input | undefined
  /** `false` only measures, and `Ingress` sheds nothing by CPU. The other options do not affect shedding. Default: true. */
  readonly shed?: boolean | undefined
}

/** The event loop has been slower than `maxDelay` for over half of the window. */
export class Delayed extends Schema.TaggedError<Delayed>("effect-resilience/EventLoop/Delayed")("Delayed", {
  delay: Schema.Duration,
  maxDelay: Schema.Duration
}) {
  override get message(): string {
    return `The event loop runs ${Duration.format(this.delay)} late; the limit is ${Duration.format(this.maxDelay)}`
  }
}

/** A running measure. */
export interface Signal {
  /** The median wait for the loop, over the window, of work that arrives at evenly spaced moments. */
  readonly delay: Effect.Effect<Duration.Duration>
  readonly check: Effect.Effect<void, Delayed>
}

/** The measure as a service. */
export class EventLoop extends Context.Service<EventLoop, Signal>()("effect-resilience/EventLoop") {}

const SAMPLES = 100
/** Fewer than half, so that no single pause decides the median. Once it is over, it says nothing about the load. */
const MOST_SAMPLES_OF_A_PAUSE = 40

const OptionsSchema = Struct({
  maxDelay: withDefault(FinitePositiveDuration, "100 millis"),
  window: withDefault(FinitePositiveDuration, "5 seconds"),
  shed: withDefault(Flag, true)
})

/**
 * Measures, in real time, for as long as the layer lives. It does not keep the process alive. An `Ingress` or an
 * RPC server that is given this layer queues requests by priority, and sheds those for which there is no CPU.
 *
 * @example
 * ```ts
 * import { Layer } from "effect"
 * import { Health } from "effect-resilience"
 * import { EventLoop } from "effect-resilience/node"
 *
 * const Monitor = Health.layer({ checks: { eventLoop: EventLoop.check } }).pipe(
 *   Layer.provide(EventLoop.layer({ maxDelay: "200 millis" }))
 * )
 * ```
 */
export const layer = (options: Options = {}): Layer.Layer<EventLoop> =>
  Layer.effectContext(
    Effect.gen(function* () {
      const { maxDelay, shed, window } = decodeOrThrow("EventLoop", OptionsSchema, options)
      const services = Context.make(EventLoop, yield* measure(window, Duration.millis(maxDelay)))
      return shed ? Context.add(services, CurrentDoor, yield* watchingDoor(loopDoor())) : services
    })
  )

const measure = Effect.fnUntraced(function* (
  window: number,
  maxDelay: Duration.Duration
): Effect.fn.Return<Signal, never, Scope.Scope> {
  const step = Math.ceil(window / SAMPLES)
  const waits = new Float64Array(SAMPLES)
  let taken = 0
  let sampledAt = nodeLoop.now()
  let idleBefore = nodeLoop.idleTime()

  // Each moment that a stall covered gets a sample. Node's `monitorEventLoopDelay` takes one for the whole stall,
  // so its percentiles look healthy while a few long blocks take most of the time.
  const sample = (): void => {
    const now = nodeLoop.now()
    const idle = nodeLoop.idleTime()
    // A host that freezes an idle process makes the timer late too, but no work was waiting.
    const late = Math.max(0, now - sampledAt - Math.max(step, idle - idleBefore))
    const longest = Math.min(late, step * (MOST_SAMPLES_OF_A_PAUSE - 1))
    for (let wait = longest; wait >= 0; wait -= step) waits[taken++ % SAMPLES] = wait + late - longest
    sampledAt = now
    idleBefore = idle
  }
  yield* Effect.acquireRelease(
    Effect.sync(() => setInterval(sample, step).unref()),
    (timer) => Effect.sync(() => clearInterval(timer))
  )

  const delay = Effect.sync(() => Duration.millis(Math.round(waits.toSorted()[SAMPLES / 2]!)))
  const check = Effect.flatMap(delay, (delay) =>
    Duration.isGreaterThan(delay, maxDelay) ? Effect.fail(new Delayed({ delay, maxDelay })) : Effect.void
  )
  return { delay, check }
})

/** For `Health`: `checks: { eventLoop: EventLoop.check }`. One pause, such as a garbage collection, does not fail it. */
export const check: Effect.Effect<void, Delayed, EventLoop> = EventLoop.use((signal) => signal.check)

/** The delay now, for a gauge or a decision of your own. */
export const delay: Effect.Effect<Duration.Duration, never, EventLoop> = EventLoop.use((signal) => signal.delay)
