import { converted, either, type Option, optional, Struct, withDefault } from "../../options/Option.ts"
import type { BreakerConfig } from "./machines/Breaker.ts"
import {
  baseWithinMax,
  FinitePositiveDuration,
  Flag,
  integer,
  Percent,
  PositiveDuration
} from "../../options/schema.ts"

const WITH_WINDOW = { failurePercent: 50, openMax: 15_000, trialCalls: 5, trialTimeout: 10_000 }

/** A hung trial and the longest open period add up to under 3 s, so traffic is back within that of the dependency. */
const WITHOUT_WINDOW = { failurePercent: 100, openMax: 2000, trialCalls: undefined, trialTimeout: 750 }

/** An operator's order outlasts a short open period, so callers are not told to come straight back. */
const FORCED_WAIT = 15_000

/** What snapshots and gauges show of a breaker that has no `window`. */
const SHOWN_CALLS = 50

const Window = Struct(
  { calls: optional(integer(1)), time: optional(FinitePositiveDuration) },
  ({ calls, time }) => (calls === undefined) !== (time === undefined) || "either calls or time"
)

const OpenFor = either(
  converted(FinitePositiveDuration, (fixed) => ({ base: fixed, max: fixed })),
  Struct({ base: optional(FinitePositiveDuration), max: optional(FinitePositiveDuration) }, baseWithinMax)
)

export const BreakerOptions: Option<BreakerConfig> = converted(
  Struct({
    window: optional(Window),
    minimumCalls: withDefault(integer(1), 20),
    failurePercent: optional(Percent),
    slowCall: withDefault(PositiveDuration, Infinity),
    slowPercent: withDefault(Percent, 50),
    openFor: withDefault(OpenFor, {}),
    trialCalls: optional(integer(1, 10_000)),
    trialTimeout: optional(FinitePositiveDuration),
    observeOnly: withDefault(Flag, false)
  }),
  ({ failurePercent, minimumCalls, openFor, trialCalls, trialTimeout, window, ...rest }): BreakerConfig => {
    const defaults = window === undefined ? WITHOUT_WINDOW : WITH_WINDOW
    const { base = 1000, max = Math.max(base, defaults.openMax) } = openFor
    return {
      ...rest,
      byEvidence: window === undefined,
      windowCalls: window === undefined ? SHOWN_CALLS : window.calls,
      windowTime: window?.time,
      minimumCalls: Math.min(minimumCalls, window?.calls ?? Infinity),
      failurePercent: failurePercent ?? defaults.failurePercent,
      openBase: Math.min(base, max),
      openMax: max,
      forcedWait: Math.max(max, FORCED_WAIT),
      trialCalls: trialCalls ?? defaults.trialCalls,
      trialTimeout: trialTimeout ?? defaults.trialTimeout
    }
  }
)
