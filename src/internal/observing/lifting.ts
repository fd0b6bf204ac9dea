/** Takes a policy's limits off the real call, while the policy only observes. */
import { constTrue, constVoid } from "effect/Function"
import type { Classify } from "../../Options.ts"
import type { CallConfig } from "../model/CallConfig.ts"
import { type Body, effectBody } from "../runner/bodies.ts"
import type { Plan } from "../runner/Plan.ts"
import { promiseBody } from "../runner/promiseBody.ts"
import type { AnyOptions } from "../runner/RunOptions.ts"
import type { StreamRunOptions } from "../stream/stream.ts"
import { RealCall, realCallOf } from "./RealCall.ts"

/** As with `Effect.tryPromise`, an interrupted caller does not wait for a promise. */
const NO_TIMEOUT = { duration: Infinity, abandonAfter: Infinity, abandonPromiseAfter: 0 }

const LIFTED = { deadline: Infinity, timeout: NO_TIMEOUT, rateLimit: undefined, retry: undefined }

/** The settings that a call really meets, given its own timeout. Adapters that read a policy's settings go by these. */
export const acting = <Config extends CallConfig>(config: Config, duration?: number): Config => {
  if (config.observeOnly) return { ...config, ...LIFTED }
  return duration === undefined ? config : { ...config, timeout: { ...config.timeout, duration } }
}

/** Runs each call once and to its end. `warn` hears of a bug that would have failed a call. */
export const liftedPlan = (config: CallConfig, warn: (defect: unknown) => void): Plan => {
  const optionsFor = (said: StreamRunOptions = {}): StreamRunOptions => {
    const classify = said.classify ?? config.classify
    const real = new RealCall(said)
    const lifted = { cost: undefined, timeout: undefined, idleTimeout: undefined, totalTimeout: undefined, real }
    return { ...said, ...lifted, classify: classify && harmless(classify, warn) }
  }
  return {
    config: { ...acting(config), optionsFor: optionsFor as CallConfig["optionsFor"] },
    gate: undefined,
    waitingGate: { admit: constTrue, setIdle: constVoid },
    series: undefined,
    parallel: undefined,
    budget: undefined
  }
}

const harmless =
  (classify: Classify, warn: (defect: unknown) => void): Classify =>
  (exit) => {
    try {
      return classify(exit)
    } catch (defect) {
      warn(defect)
      return "ignore"
    }
  }

const optionsFor: Body["optionsFor"] = ({ plan }, options) => plan.config.optionsFor?.(options) as AnyOptions

/** The runner's bodies, but with the options that the call's plan leaves it. */
export const observableEffect: Body = { ...effectBody, optionsFor }

export const observablePromise: Body = {
  ...promiseBody,
  optionsFor,
  start(attempt, work, prelude) {
    if (attempt.call.plan.config.observeOnly) realCallOf(attempt).notePromise(work)
    promiseBody.start(attempt, work, prelude)
  }
}
