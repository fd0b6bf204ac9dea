/** What a call says about itself, and the checks on that. */
import type * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { format } from "effect/Formatter"
import type { CallOptions } from "../../Policy.ts"
import type { CallConfig } from "../model/CallConfig.ts"
import { millisOf, millisOrThrow } from "../model/duration.ts"
import type { Usual } from "../model/verdict/judge.ts"
import type { LostTime } from "../time/Stalls.ts"
import type { Body } from "./bodies.ts"

/** A call's options, and what the package's own adapters can add to them. */
export interface RunOptions<A = unknown, E = unknown> extends CallOptions<A, E> {
  readonly usual?: Usual | undefined
  /**
   * For work that calls others too, as a transaction's body does: whether a value, an error or a defect says nothing
   * against this policy's dependency. The policy's own timeouts are never excused.
   */
  readonly excuses?: ((result: unknown) => boolean) | undefined
  /** The work uses something up, such as a one-shot body, and cannot be repeated even if it had no effect. */
  readonly runsOnce?: boolean | undefined
  /** Asked after each failure of an idempotent call. If false, that attempt is treated as a call that is not would be. */
  readonly canRepeat?: (() => boolean) | undefined
  /** Replaces the usual way to start and stop this kind of work. */
  readonly body?: Body | undefined
  /** The work is this process's own, so the time for which the process is stalled does count, and no provider speaks for it. */
  readonly isLocal?: boolean | undefined
  /** For local work: the time that it spends waiting for its own caller, which does not count. */
  readonly lostTime?: LostTime | undefined
  /** Until when the work was kept from beginning, as by a worker that had to be replaced. `timeout` runs from then. */
  readonly delay?: { until(now: number): number } | undefined
  /** Replaces the policy's deadline, in milliseconds. */
  readonly ownDeadline?: number | undefined
}

export type AnyOptions = Omit<RunOptions, "classify" | "actualCost"> &
  Pick<RunOptions<never, never>, "classify" | "actualCost">

/** The most that `maxCost` can be. Sums of such costs stay exact. */
const HIGHEST_COST = 1e12

const of = (option: string, policy: string): string => `The ${option} of a call to ${JSON.stringify(policy)}`

export const checkedCost = (policy: string, config: CallConfig, cost: number): number => {
  const maxCost = config.rateLimit?.maxCost
  if (Number.isInteger(cost) && cost >= 0 && cost <= (maxCost ?? HIGHEST_COST)) return cost
  if (maxCost !== undefined && Number.isInteger(cost) && cost > 0) {
    throw new RangeError(`${of("cost", policy)} is ${cost}, which can never fit in its rateLimit.maxCost of ${maxCost}`)
  }
  throw new TypeError(`${of("cost", policy)}: expected a whole number from 0 to ${HIGHEST_COST}, got ${format(cost)}`)
}

/** The message is built only for a bad duration, since every call that has one comes through here. */
export const checkedMillis = (policy: string, option: string, input: Duration.Input): number => {
  const millis = millisOf(input)
  return Number.isNaN(millis) ? millisOrThrow(input, of(option, policy)) : millis
}

export const checkedTimeout = (
  policy: string,
  config: CallConfig,
  own: NonNullable<CallOptions["timeout"]>
): number => {
  if (config.options.timeout !== undefined) return checkedMillis(policy, "timeout", own)
  throw new TypeError(`${of("timeout", policy)}: the policy has no timeout to override`)
}

export const checkedTags = (policy: string, tags: ReadonlyArray<string>): ReadonlyArray<string> => {
  if (Array.isArray(tags)) return tags
  throw new TypeError(`${of("expected errors", policy)}: expected a list of tags, got ${format(tags)}`)
}

/** The work has been done and paid for, so a mistake in `actualCost` is logged, and the caller still gets the value. */
export const checkedActualCost = (
  policy: string,
  read: () => number | undefined,
  context: Context.Context<never>
): number | undefined => {
  let problem: unknown
  try {
    const cost = read()
    if (cost === undefined || (Number.isFinite(cost) && cost >= 0)) return cost && Math.ceil(cost)
    problem = `expected a number of 0 or more, got ${format(cost)}`
  } catch (thrown) {
    problem = thrown
  }
  Effect.runForkWith(context)(Effect.logWarning(`${of("actualCost", policy)} was ignored:`, problem))
  return undefined
}
