import type { Classify, Options } from "../../Options.ts"

/** The settings that a call keeps from its start to its end. Times are in milliseconds, and `Infinity` is no limit. */
export interface CallConfig {
  /** What the config was made from. */
  readonly options: Options
  readonly deadline: number
  readonly timeout: TimeoutConfig
  readonly rateLimit?: { readonly maxCost?: number | undefined } | undefined
  readonly classify: Classify | undefined
  readonly expected?: ReadonlyArray<string> | undefined
  readonly observeOnly: boolean
  /** Set while the policy only observes. It takes a call's own limits off. */
  readonly optionsFor?: (<Said>(said: Said) => Said) | undefined
}

export interface TimeoutConfig {
  readonly duration: number
  readonly abandonAfter: number
  readonly abandonPromiseAfter: number
}
