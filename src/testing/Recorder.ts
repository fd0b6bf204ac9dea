/** Builds a simulation's report from a real run, so that the two can be compared and drawn alike. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { dual } from "effect/Function"
import type * as Scope from "effect/Scope"
import {
  type Core,
  decodeOrThrow,
  FinitePositiveDuration,
  optional,
  type Pool,
  resolve,
  stateOf,
  Struct,
  Timer
} from "../internal/kit.ts"
import type { Source } from "../Policy.ts"
import * as Priority from "../Priority.ts"
import { Journal } from "./internal/report/Journal.ts"
import { MOST_CALLS, MOST_PHASES, MOST_REPLICAS, MOST_REQUESTS, MOST_SERVICES } from "./internal/limits.ts"
import { Name } from "./internal/schema.ts"
import { Series } from "./internal/report/Series.ts"
import { describeOptions } from "./internal/report/setup.ts"
import { reportOf } from "./internal/report/summarize.ts"
import type { Report } from "./Report.ts"

/** How a recording is presented. */
export interface Options {
  /** The step of the time line. Default: a round one that gives at most 120 points. */
  readonly interval?: Duration.Input | undefined
  /** The dependency's name, where there are other services behind it. Default: "dependency". */
  readonly dependency?: string | undefined
}

/** Wrappers that take note of the calls to one service, and leave their results as they are. */
export interface ServiceRecorder {
  /** A call as its caller sees it: put this outside the policy. `isFallback` tells a stand-in from a real answer. */
  readonly call: <A, E, R>(
    effect: Effect.Effect<A, E, R>,
    options?: { readonly isFallback?: ((value: A) => boolean) | undefined }
  ) => Effect.Effect<A, E, R>
  /** One request to the dependency: put this inside the policy, or around the dependency's own handler. */
  readonly request: <A, E, R>(
    effect: Effect.Effect<A, E, R>,
    options?: { readonly replica?: string | undefined }
  ) => Effect.Effect<A, E, R>
  /**
   * Follows a policy's circuit, limit, retries and hedges until the scope closes. Of a balancer, it follows the
   * endpoints that it has now. Not for keyed policies.
   */
  readonly watch: <R = never>(policy: Source<R>) => Effect.Effect<void, never, R | Scope.Scope>
}

/** Records the calls to a dependency, and what happens around them. */
export interface Recorder extends ServiceRecorder {
  /** For the calls to a service behind the dependency, which the report then has in its `services`. */
  readonly service: (name: string) => ServiceRecorder
  /** Marks the time that the effect takes as an incident. The report has a phase of that name. */
  readonly incident: {
    (name: string): <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
    <A, E, R>(effect: Effect.Effect<A, E, R>, name: string): Effect.Effect<A, E, R>
  }
  /** The run so far. Calls that have not ended count under the error `Unfinished`. */
  readonly report: Effect.Effect<Report>
}

const RecorderSchema = Struct({
  name: Name,
  interval: optional(FinitePositiveDuration),
  dependency: optional(Name)
})

/**
 * Starts a recording: this moment is its time 0. It keeps every call, so it is for tests, not for production.
 * Past a simulation's limits, it dies with a `RangeError`.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Recorder, Report } from "effect-resilience/testing"
 *
 * const main = Effect.gen(function* () {
 *   const recorder = yield* Recorder.make("trial run")
 *   yield* recorder.call(Effect.sleep("10 millis"))
 *   return Report.toTable(yield* recorder.report)
 * })
 * console.log(await Effect.runPromise(main))
 * ```
 */
export const make = (name: string, options: Options = {}): Effect.Effect<Recorder> =>
  Effect.map(Effect.context<never>(), (context) => {
    const { dependency, interval } = decodeOrThrow("Recorder.make", RecorderSchema, { ...options, name })
    const timer = Timer.of(context)
    const origin = timer.now()
    const now = (): number => timer.now() - origin
    const journal = new Journal(now)
    const incidents: Array<{ name: string; from: number; until: number }> = []
    const watched = new Set<Core | Pool>()
    return {
      ...recorderOn(journal, watched),
      service: (name) =>
        recorderOn(
          entryOf(journal.services, name, MOST_SERVICES, "services", () => new Journal(now)),
          watched
        ),
      incident: dual(2, <A, E, R>(effect: Effect.Effect<A, E, R>, name: string) =>
        noting(effect, () => {
          checkRoom(incidents.length, MOST_PHASES, "incidents")
          const incident = { name, from: now(), until: Infinity }
          incidents.push(incident)
          return () => (incident.until = now())
        })
      ),
      report: Effect.sync(() => ({
        ...reportOf(journal, { name, duration: now(), interval, phases: incidents, incidents }),
        ...(dependency !== undefined && { dependency }),
        options: describeOptions(
          [...watched].map(({ config, name }) => ({ policyName: name, options: config.options }))
        )
      }))
    }
  })

const recorderOn = (journal: Journal, watched: Set<Core | Pool>): ServiceRecorder => ({
  call: (effect, { isFallback } = {}) =>
    Effect.flatMap(Priority.current, (level) =>
      noting(effect, () => {
        checkRoom(journal.starts.length, MOST_CALLS, "calls")
        const call = journal.begin(level)
        return (exit) => journal.end(call, exit, Exit.isSuccess(exit) && isFallback?.(exit.value))
      })
    ),
  request: (effect, { replica } = {}) =>
    noting(effect, () => {
      checkRoom(journal.sent.value, MOST_REQUESTS, "requests")
      // One reading of the clock, or the request could fall in two intervals.
      const now = journal.now()
      if (replica !== undefined)
        entryOf(journal.replicas, replica, MOST_REPLICAS, "replicas", () => new Series()).add(now, 1)
      journal.sent.add(now, 1)
      journal.atDependency.add(now, 1)
      return (exit) => {
        journal.atDependency.add(journal.now(), -1)
        if (Exit.isSuccess(exit)) journal.useful.add(journal.now(), 1)
      }
    }),
  watch: (source) =>
    Effect.flatMap(resolve(source), (policy) => {
      const state = stateOf(policy)
      if (state.kind === "keyed") {
        throw new TypeError(`A recorder watches policies and balancers, and ${JSON.stringify(policy.name)} is keyed`)
      }
      watched.add(state)
      return state.kind === "single" ? journal.watch(state) : journal.watchPool(state)
    })
})

/** `begin` returns what to do when the effect ends. */
const noting = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  begin: () => (exit: Exit.Exit<A, E>) => void
): Effect.Effect<A, E, R> =>
  Effect.acquireUseRelease(
    Effect.sync(begin),
    () => effect,
    (end, exit) => Effect.sync(() => end(exit))
  )

const checkRoom = (count: number, most: number, what: string): void => {
  if (count >= most) throw new RangeError(`A recorder holds at most ${most} ${what}`)
}

const entryOf = <T>(map: Map<string, T>, name: string, most: number, what: string, make: () => T): T => {
  if (!map.has(name)) {
    checkRoom(map.size, most, what)
    map.set(name, make())
  }
  return map.get(name)!
}
