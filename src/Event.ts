/** What a policy decides, as its `events` stream tells it. */
import type * as Duration from "effect/Duration"
import type { Refusal, Timeout } from "./Errors.ts"
import type { Finding } from "./Health.ts"
import type { CircuitState, RecentCalls, Setting } from "./Snapshot.ts"

/**
 * Why a failed idempotent call was not tried again.
 *
 * - `attempts`: `maxAttempts` is reached, or the backoff schedule has ended.
 * - `budget`: the retry budget is spent.
 * - `deadline`: the wait does not fit in the time left.
 * - `circuitOpen`: the policy's circuit is open.
 * - `retryAfter`: the error asks for a longer wait than `maxRetryAfter`.
 * - `refused`: the retry was refused, by this policy or a nested one.
 * - `stillRunning`: an earlier attempt was abandoned and has not ended.
 */
export type SkipReason = "attempts" | "budget" | "deadline" | "circuitOpen" | "retryAfter" | "refused" | "stillRunning"

/** A change of a circuit's state. Unless it is `by` its results, the counts are zero. */
export interface Transition {
  readonly from: CircuitState
  readonly to: CircuitState
  readonly forced: boolean
  /** Set if the circuit refuses nothing in this state, since it or its policy only observes. */
  readonly observeOnly?: true
  /** What moved it: its own calls or trials, the end of an open period, an order or its end, or other instances. */
  readonly by: "results" | "time" | "order" | "fleet"
  /** The results in the window, or from half-open the trials. */
  readonly calls: number
  readonly failures: number
  readonly slowCalls: number
  readonly failurePercent: number
  readonly slowPercent: number
  /** For a closed breaker with no `window`: how many of the latest results in a row were failed or slow. */
  readonly badInARow: number
  /** If there were failures: the `_tag` or name of the latest error, with its HTTP status if any. */
  readonly lastError: string | undefined
}

/** An option, such as `"timeout.duration"`, whose value has changed. */
export interface SettingChange {
  readonly option: string
  readonly from: Setting["value"] | undefined
  readonly to: Setting["value"] | undefined
}

/** Something that a policy decided. A retry's `error` is the failure before it, or the value that was judged one. */
export type Decision =
  | ({ readonly _tag: "StateChanged" } & Transition)
  | ({ readonly _tag: "Failing" | "Recovered" } & RecentCalls)
  /** The beginning or the end of `askedToWait`, or of a finding that goes by a share of the calls, other than `callsFailing`. */
  | { readonly _tag: "Found" | "Cleared"; readonly reason: Finding["reason"]; readonly message: string }
  | {
      readonly _tag: "Forced"
      readonly state: "Open" | "Closed"
      /** Infinite for an order that lasts until `reset`. */
      readonly for: Duration.Duration
      readonly reason: string | undefined
      /** The order was given on another instance. */
      readonly byFleet: boolean
    }
  | { readonly _tag: "Reset"; readonly by: "hand" | "fleet" | "expiry" }
  | { readonly _tag: "Refused"; readonly error: Refusal }
  | { readonly _tag: "TimedOut"; readonly error: Timeout }
  | { readonly _tag: "Retried"; readonly attempt: number; readonly delay: Duration.Duration; readonly error: unknown }
  | { readonly _tag: "RetrySkipped"; readonly reason: SkipReason; readonly error: unknown }
  | { readonly _tag: "Hedged"; readonly attempt: number }
  | { readonly _tag: "HedgeWon"; readonly attempt: number }
  | { readonly _tag: "LimitChanged"; readonly from: number; readonly to: number }
  /** A balancer's endpoint, named by `key`, is clearly worse than its peers and now gets only probes. */
  | { readonly _tag: "Rested"; readonly key: string; readonly reason: "failures" | "slowness" }
  | { readonly _tag: "Returned"; readonly key: string }
  | { readonly _tag: "Reconfigured"; readonly changes: ReadonlyArray<SettingChange> }

/** A decision, the policy that made it, and when, in epoch milliseconds. */
export type Event = Decision & { readonly policy: string; readonly at: number }
