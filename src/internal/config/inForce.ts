/** A config as an operator reads it: each option's value, defaults included, and where it came from. */
import { memoize } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Schedule from "effect/Schedule"
import type { SettingChange } from "../../Event.ts"
import type { Setting, SettingsInForce } from "../../Snapshot.ts"
import { millisOf, showMillis } from "../model/duration.ts"
import { GrowthSchema } from "../sections/retry/backoff.ts"
import { decodeOrThrow, isGroup } from "../options/problems.ts"
import { type Config, LEAVES } from "./Config.ts"
import { originsIn, valuesIn } from "./sources.ts"

/** Snapshots are read often, and a config never changes. */
export const settingsOf = memoize((config: Config): SettingsInForce => {
  const originOf = originsIn(config.options)
  const values = valuesIn(inUsersTerms(config))
  const settings = LEAVES.filter(([path]) => values.has(path)).map(([path, { leaf }]) => {
    const value = leaf!.kind === "duration" ? showMillis(millisOf(values.get(path))) : plain(values.get(path))
    return [path, Object.freeze({ value, ...originOf(path) })] as const
  })
  return Object.freeze(Object.fromEntries(settings))
})

/** The options whose values differ. */
export const changesBetween = (before: Config, after: Config): ReadonlyArray<SettingChange> => {
  const [old, current] = [settingsOf(before), settingsOf(after)]
  return Object.keys({ ...old, ...current })
    .map((option) => ({ option, from: old[option]?.value, to: current[option]?.value }))
    .filter(({ from, to }) => from !== to)
}

/** Most of a config has the shape of its options. This puts back the parts that do not, and leaves out the sections that it lacks. */
const inUsersTerms = (config: Config): Record<string, unknown> => {
  const { circuitBreaker: breaker, options, retry } = config
  const { backoff = {}, budget } = options.retry ?? {}
  return {
    ...Record.map(options as Record<string, unknown>, (written, name) =>
      written === undefined ? written : config[name as keyof Config]
    ),
    circuitBreaker: breaker && {
      ...breaker,
      window: options.circuitBreaker!.window,
      openFor: { base: breaker.openBase, max: breaker.openMax }
    },
    retry: retry && {
      ...retry,
      backoff: isGroup(backoff) ? decodeOrThrow("backoff", GrowthSchema, backoff) : backoff,
      budget: budget === false ? budget : retry.budget
    }
  }
}

const plain = (value: unknown): Setting["value"] => {
  if (Schedule.isSchedule(value)) return "a Schedule"
  if (Predicate.isFunction(value)) return "a function"
  if (Array.isArray(value)) return value.join(", ")
  // JSON has no Infinity.
  return value === Infinity ? "Infinity" : (value as Setting["value"])
}
