/** A policy's state and totals, as its `snapshot` gives them. */
import type { Refusal, Timeout } from "./Errors.ts"
import type { SkipReason } from "./Event.ts"
import type { NamesIn, Section } from "./Options.ts"

/** `"HalfOpen"` lets a few trial calls through. */
export type CircuitState = "Closed" | "Open" | "HalfOpen"

/** How a call ended. A refused call has no outcome: it is counted under `refusals`. */
export type Outcome = "success" | "failure" | "ignored" | "cancelled"

/** Totals since the policy was built. */
export interface Totals {
  readonly calls: Readonly<Record<Outcome, number>>
  readonly refusals: Readonly<Record<Refusal["_tag"], number>>
  readonly timeouts: Readonly<Record<Timeout["phase"], number>>
  /** What `refusals` and `timeouts` would have gained, over the time in which the policy only observed. */
  readonly wouldRefuse: Totals["refusals"]
  readonly wouldTimeOut: Totals["timeouts"]
  /** Transitions into each state. */
  readonly transitions: Readonly<Record<CircuitState, number>>
  /** Attempts that started, retries and hedges included. */
  readonly attempts: number
  readonly retries: number
  readonly retriesSkipped: Readonly<Record<SkipReason, number>>
  readonly hedges: number
  readonly hedgesWon: number
}

/** The state of each section that has any. */
export interface SectionStates {
  readonly circuitBreaker: {
    readonly state: CircuitState
    /** Held by `force`, `forceOpen` or `forceClosed`. */
    readonly forced: boolean
    /** There while it is forced. With no `endsInMillis`, the order lasts until `reset`. */
    readonly order?: { readonly reason?: string; readonly endsInMillis?: number }
    /** The state was taken from other instances, not from this one's own results. */
    readonly byFleet: boolean
    readonly observeOnly: boolean
    /** Results in the window, or with none the last 50. While the circuit is open, these are the ones that led to it. */
    readonly calls: number
    readonly failurePercent: number
    readonly slowPercent: number
    /** What is left of the open period, or 0. */
    readonly retryAfterMillis: number
    /** The last error before this instance's results opened the circuit. There until it closes or is forced. */
    readonly lastError?: string
  }
  readonly bulkhead: {
    /** The limit in force, which is at most `maxConcurrent`. In a fleet it is this instance's share. */
    readonly limit: number
    readonly maxConcurrent: number
    readonly running: number
    readonly queued: number
    readonly maxQueue: number
  }
  readonly rateLimit: {
    readonly available: number
    readonly queued: number
    /** What is left of `maxCost`, if that is set. */
    readonly availableCost?: number
  }
  /** `budget` is how many retries and hedges could be made now. */
  readonly retry: { readonly budget: number }
}

/** How a shared policy stands with the rest of its fleet. */
export interface FleetState {
  /** False while this instance is going by its own breaker and its last known share. */
  readonly connected: boolean
  /** As last seen, this one included. */
  readonly instances: number
  /** There while the fleet's bulkhead has no more slots for this instance. */
  readonly outOfSlots?: true
  /** There while an order that was given on this instance has not reached Redis. */
  readonly hasUnsentOrder?: true
}

/** One option's value, and where it came from. */
export interface Setting {
  /** A duration is text, such as `"1m 30s"`. */
  readonly value: string | number | boolean
  readonly source: "default" | "code" | "file" | "environment" | "reconfigure"
  /** Which file, if the source is one. */
  readonly file?: string
}

/** The options of a policy's sections, by paths such as `"timeout.duration"`. One that has no value is left out. */
export type SettingsInForce = Readonly<Record<string, Setting>>

/** How the calls went in the latest period, which is 10 s or as long as it takes to gather enough of them. */
export interface RecentCalls {
  /** Refused and cancelled calls are left out. */
  readonly calls: number
  readonly failures: number
  readonly failurePercent: number
  readonly periodMillis: number
  /** The `_tag` or name of the latest error, with its HTTP status if any. */
  readonly lastError: string | undefined
}

/** Up to five tenants in each list, the highest first. The counts halve every 10 s, and on a busy policy are estimates. */
export interface TenantsState {
  /** By the calls that they made, refused ones included. */
  readonly busiest: ReadonlyArray<{ readonly id: string; readonly calls: number }>
  readonly refused: ReadonlyArray<{ readonly id: string; readonly refusals: number }>
}

/** A policy's state at one moment, as plain data. */
export type Snapshot<S extends Section = Exclude<Section, keyof SectionStates>> = {
  readonly name: string
  /** Calls that have begun and not yet returned, waiting ones included. */
  readonly inFlight: number
  /** Attempts that were interrupted, by a timeout or otherwise, and whose work has not ended yet. */
  readonly lingering: number
  readonly totals: Totals
  readonly settings: SettingsInForce
  /** There while the policy only observes. Its sections then show the state that they would have had. */
  readonly observeOnly?: true
  /** There from when 10% of calls fail until under 5% do. */
  readonly failing?: RecentCalls
  readonly fleet?: FleetState
  /** There once a call has had a tenant. */
  readonly tenants?: TenantsState
} & Pick<SectionStates, S & keyof SectionStates> &
  Partial<Pick<SectionStates, NamesIn<S> & keyof SectionStates>>
