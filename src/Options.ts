/** The sections of a policy, and the options of each. */
import type * as Duration from "effect/Duration"
import type * as Exit from "effect/Exit"
import type * as Schedule from "effect/Schedule"

/**
 * What an attempt says about the dependency. `"overload"` is a failure in which it said "too much", such as a 429, and
 * also makes the adaptive limit ease off. `"ignore"` counts neither for it nor against it.
 */
export type Health = "success" | "failure" | "overload" | "ignore"

/** Whether the dependency is well, whether to try again, and whether the attempt took effect are three questions. */
export type Verdict =
  | Health
  | {
      readonly health: Health
      /** Default: true after `"failure"` and `"overload"`. */
      readonly retry?: boolean | undefined
      /** The attempt provably had no effect, so it may be repeated even if the call is not idempotent. */
      readonly notApplied?: boolean | undefined
      /** The least wait before any other attempt of this call. */
      readonly retryAfter?: Duration.Input | undefined
    }

/**
 * Judges an attempt that ended in a value or in one of your own errors. `undefined` keeps the default.
 * It never sees defects, interruptions, timeouts or refusals. If it throws, the call is a defect.
 */
export type Classify<A = unknown, E = unknown> = (exit: Exit.Exit<A, E>) => Verdict | undefined

/** Bounds one attempt. */
export type TimeoutOptions =
  | Duration.Input
  | {
      readonly duration: Duration.Input
      /** How long the caller waits for interrupted work to clean up. Default: 1 s, and at most 100 ms past the deadline. With `"Infinity"` it always waits. */
      readonly abandonAfter?: Duration.Input | undefined
      /** The same for a promise whose signal was aborted. Default: 25 ms, or `abandonAfter` if that is less. */
      readonly abandonPromiseAfter?: Duration.Input | undefined
    }

/** Waits that grow by `factor` from `base` up to `max`. */
export interface GrowthOptions {
  /** Default: 100 ms, or `max` if that is shorter. */
  readonly base?: Duration.Input | undefined
  /** At least 1. Default: 2. */
  readonly factor?: number | undefined
  /** Default: 10 s, or `base` if that is longer. */
  readonly max?: Duration.Input | undefined
}

/** The waits between attempts. */
export interface BackoffOptions extends GrowthOptions {
  /**
   * How a wait is drawn. `"full"` is from 0 to the ceiling, `"equal"` from half of it, `{ percent }` around it, and
   * `"none"` is the ceiling. `"decorrelated"` is from `base` to `factor + 1` times the previous wait. Default: `"full"`.
   */
  readonly jitter?: "full" | "equal" | "decorrelated" | "none" | { readonly percent: number } | undefined
}

/** The retries and hedges allowed in any 10 seconds: `percent` of the calls, plus the reserve. */
export interface BudgetOptions {
  /** 1 to 100. Default: 20. */
  readonly percent?: number | undefined
  /** The reserve, which lets a policy with little traffic retry. Default: 10. */
  readonly minPerSecond?: number | undefined
  /** Counts every retry. Default: false, which pays back those that get an answer, and shrinks while most are shed. */
  readonly hardCap?: boolean | undefined
}

/** Repeats idempotent calls that fail. */
export interface RetryOptions {
  /** The first attempt included. Default: 3. */
  readonly maxAttempts?: number | undefined
  /** For an SQL transaction that lost a race with another. Default: twice `maxAttempts`, unless that is 1. */
  readonly maxAttemptsAtConflict?: number | undefined
  /** Default: full jitter, doubling from 100 ms up to 10 s. */
  readonly backoff?: BackoffOptions | Schedule.Schedule<unknown> | undefined
  /** Narrows what is retried. It gets the error, or the value that `classify` called a failure. */
  readonly when?: ((failure: unknown) => boolean) | undefined
  /** An error whose `retryAfter` is longer than this is not retried. Default: 30 s. */
  readonly maxRetryAfter?: Duration.Input | undefined
  /** The same for a call with `wait: true`. Default: an hour, or `maxRetryAfter` if that is more. */
  readonly maxRetryAfterIfWaiting?: Duration.Input | undefined
  /** Shared by every call, and by hedges. `false` lifts it. Default: 20% of calls plus 10 a second. */
  readonly budget?: BudgetOptions | false | undefined
}

/** Starts a second copy of a slow idempotent call, and takes the first answer. */
export interface HedgeOptions {
  /** A fixed delay, or a percentile (1 to 100) of recent attempts' latency. */
  readonly after: Duration.Input | { readonly percentile: number }
  /** For each call, 1 to 10. Default: 1. */
  readonly maxHedges?: number | undefined
}

/**
 * Stops calling a dependency that is failing. `{}` opens only when calls have all but stopped succeeding.
 * `failurePercent` and `slowCall` add a threshold, which takes enough evidence. `window` gives the classic rule.
 */
export interface CircuitBreakerOptions {
  /** Judge by the share of bad results among exactly these, as Resilience4j does. Default: none. */
  readonly window?: { readonly calls: number } | { readonly time: Duration.Input } | undefined
  /** Results needed before the circuit can open. Without a `window`, also the shortest run of failed calls that opens it. Default: 20, cut to a count window's size. */
  readonly minimumCalls?: number | undefined
  /** Opens at this share of failures, 1 to 100. Default: none, or 50 with a `window`. */
  readonly failurePercent?: number | undefined
  /** A call that runs longer than this is slow. Default: none is. */
  readonly slowCall?: Duration.Input | undefined
  /** Opens at this share of slow calls, 1 to 100. Default: 50. */
  readonly slowPercent?: number | undefined
  /** Fixed, or doubling after each failed round of trials. Default: from 1 s up to 2 s, or up to 15 s with a `window`. */
  readonly openFor?:
    | Duration.Input
    | { readonly base?: Duration.Input | undefined; readonly max?: Duration.Input | undefined }
    | undefined
  /** Calls let through while half-open. Default: one for every 50 refused, and more at first with a threshold; 5 with a `window` or in a fleet. */
  readonly trialCalls?: number | undefined
  /** A trial that runs this long lets another in. Default: 750 ms, or 10 s with a `window`. */
  readonly trialTimeout?: Duration.Input | undefined
  /** Track and report the state, but refuse nothing. Default: false. */
  readonly observeOnly?: boolean | undefined
}

/**
 * Bounds how often attempts start. Less important calls leave half of it to more important ones that were seen in the
 * last second, or in the time that it takes to refill. A waiting call whose priority has had no turn for that long may
 * use that half. A call in a bulkhead's queue keeps its turn, so no more can queue there than may start at once.
 */
export interface RateLimitOptions {
  /** Attempts in each `per`. */
  readonly limit: number
  /** Default: 1 s. */
  readonly per?: Duration.Input | undefined
  /** Spreads starts evenly, and lets this many go at once after a quiet time. Default: none, so `limit` is strict. */
  readonly burst?: number | undefined
  /** The total `cost` of the attempts in each `per`, such as a model's tokens. Default: no limit. */
  readonly maxCost?: number | undefined
  /** How long a call may wait for its turn. Default: not at all. */
  readonly maxWait?: Duration.Input | undefined
}

/** Bounds how many attempts run at once. */
export interface BulkheadOptions {
  /** Attempts that may run at once. */
  readonly maxConcurrent: number
  /** Calls that may wait for a slot. Default: 0. */
  readonly maxQueue?: number | undefined
  /** How long a call may stay in the queue. Default: 1 s. */
  readonly maxWait?: Duration.Input | undefined
  /** Let the limit move by itself below `maxConcurrent`. Default: false. */
  readonly adaptive?: boolean | undefined
}

/** A policy's sections, outermost first. */
export interface Options {
  /** Bounds the whole call, queueing and retries included. */
  readonly deadline?: Duration.Input | undefined
  /** Repeats idempotent calls that fail. Each call must then say whether it is `idempotent`. */
  readonly retry?: RetryOptions | undefined
  /** Starts a second copy of a slow idempotent call. Each call must then say whether it is `idempotent`. */
  readonly hedge?: HedgeOptions | undefined
  /** Refuses calls with `CircuitOpen` while the dependency is failing. `{}` takes the defaults. */
  readonly circuitBreaker?: CircuitBreakerOptions | undefined
  /** Refuses attempts that start too often, with `RateLimited`. */
  readonly rateLimit?: RateLimitOptions | undefined
  /** Refuses attempts when too many are running, with `BulkheadFull`. */
  readonly bulkhead?: BulkheadOptions | undefined
  /** Interrupts an attempt that runs too long, with `Timeout`. Queueing does not count. */
  readonly timeout?: TimeoutOptions | undefined
  /** Says how a value or an error counts, for the breaker and for retries. By default Effect's own errors are understood, and others are failures. */
  readonly classify?: Classify | undefined
  /** The tags of errors that are answers and not trouble, such as `"NotFound"`. They count as successes. */
  readonly expected?: ReadonlyArray<string> | undefined
  /**
   * Runs each call once, at once and to its end, and only counts what the policy would have refused or timed out. An
   * order to force the circuit open still holds. A reload can change it, so the error type stays. Default: false.
   */
  readonly observeOnly?: boolean | undefined
}

/** The name of a part of a policy. */
export type SectionName = Exclude<keyof Options, "classify" | "expected" | "observeOnly">

/** A section that a policy has, or with `?` one that its options' type leaves optional. */
export type Section = SectionName | `${SectionName}?`

/** The sections of an options type. */
export type SectionsOf<O> = {
  [K in keyof O & SectionName]-?: [O[K]] extends [undefined] ? never : undefined extends O[K] ? `${K}?` : K
}[keyof O & SectionName]

/** The names in `S`, whether optional or not. */
export type NamesIn<S extends Section> = S extends `${infer Name extends SectionName}?` ? Name : S & SectionName

/** New values for some options of the sections that a policy has. */
export type Overrides<S extends Section = SectionName> = {
  readonly [K in NamesIn<S> | "classify" | "expected" | "observeOnly"]?: K extends "timeout"
    ? Duration.Input | Partial<Extract<TimeoutOptions, { duration: unknown }>>
    : K extends "deadline" | "classify" | "expected" | "observeOnly"
      ? Options[K]
      : Partial<Options[K]>
}

type Opaque = string | number | bigint | boolean | undefined | Function | ReadonlyArray<unknown> | { pipe: unknown }
type KeysOfAny<T> = T extends Opaque ? never : keyof T
type ValuesAt<T, K> = T extends unknown ? T[K & keyof T] : never
type KnownKeys<O, Shape> = O extends Opaque
  ? unknown
  : { [K in keyof O]: K extends KeysOfAny<Shape> ? KnownKeys<O[K], ValuesAt<Shape, K>> : { "no such option": K } }

/** `O`, unless it has a key at any depth that `Shape` lacks: that key then cannot be given. */
export type Exactly<O, Shape> = O & NoInfer<KnownKeys<O, Shape>>
