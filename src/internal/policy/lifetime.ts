/** The beginning and the end of a policy of any kind. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { InvalidOptions } from "../../Errors.ts"
import type { Options } from "../../Options.ts"
import type { Config } from "../config/Config.ts"
import { configure } from "../config/configure.ts"
import { sectionsOf } from "../config/sections.ts"
import { PolicyMetrics } from "../telemetry/metrics/PolicyMetrics.ts"
import { keyGaugesOf } from "../telemetry/metrics/series.ts"
import { Closing } from "../waiting/Closing.ts"
import type { Surroundings } from "./Core.ts"
import type { PolicyState } from "./handle.ts"

const LONGEST_WAIT = "10 seconds"

/**
 * A policy's state with its metrics, for as long as the scope lasts. Calls that outlast it are still protected, but none
 * goes on standing in line.
 */
export const openPolicy = Effect.fnUntraced(function* <State extends PolicyState>(
  name: string,
  options: Options,
  serviceKey: string | undefined,
  make: (config: Config, surroundings: Surroundings, metrics: PolicyMetrics) => State
): Effect.fn.Return<State, InvalidOptions, Scope.Scope> {
  const config = yield* configure(name, options)
  const context = yield* Effect.context<never>()
  const metrics = new PolicyMetrics(name, sectionsOf(options), context)
  const state = make(config, { context, identity: { serviceKey } }, metrics)
  const register = Effect.sync(() => {
    metrics.addWhole(state)
    // Which gauges a keyed policy has depends on its keys.
    if (state.kind !== "keyed") metrics.add("", keyGaugesOf(state.gateKinds), () => state.readings())
  })
  yield* Effect.acquireRelease(register, () =>
    Effect.map(awaitLingering(state), () => {
      metrics.close()
      state.reporter.close()
      state.reporter.timer.stopIfIdle()
    })
  )
  yield* Effect.addFinalizer(() => Effect.sync(() => Closing.of(state.identity).close()))
  return state
})

/**
 * Gives interrupted work that is still running some time to end, so that the pools and connections which close next
 * are not taken from under it.
 */
const awaitLingering = ({ name, reporter }: PolicyState): Effect.Effect<void> =>
  Effect.suspend(() => {
    const left = (): number => reporter.withParts().lingering
    if (left() === 0) return Effect.void
    // Real time counts too, or a test that has stopped moving its clock could never close its layers.
    const realClock = Context.get(Context.empty(), Clock.Clock)
    const tooLong = [
      Effect.sleep(LONGEST_WAIT),
      Effect.provideService(Effect.sleep(LONGEST_WAIT), Clock.Clock, realClock)
    ]
    return Effect.flatMap(Effect.raceAll([reporter.untilNoneLingers(), ...tooLong]), () =>
      left() === 0
        ? Effect.void
        : Effect.logWarning(
            `Policy ${JSON.stringify(name)} closed after waiting ${LONGEST_WAIT}; abandoned attempts still running: ${left()}`
          )
    )
  })
