/** A config as an operator reads it: each option's value, defaults included, and where it came from. */
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import type { SettingChange } from "../../Event.ts"
import type { Setting, SettingsInForce } from "../../Snapshot.ts"
import { millisOf, showMillis } from "../model/duration.ts"
import { fieldsOf, type Option } from "../options/Option.ts"
import { GrowthSchema } from "../sections/retry/backoff.ts"
import { decodeOrThrow, isGroup } from "../options/problems.ts"
import { type Config, OptionsSchema } from "./Config.ts"
import { originsIn } from "./sources.ts"

/** Snapshots are read often, and a config never changes. */
const cache = new WeakMap<Config, SettingsInForce>()

export const settingsOf = (config: Config): SettingsInForce => {
  let settings = cache.get(config)
  if (settings === undefined) cache.set(config, (settings = describe(config)))
  return settings
}

/** The options whose values differ. */
export const changesBetween = (before: Config, after: Config): ReadonlyArray<SettingChange> => {
  const [old, current] = [settingsOf(before), settingsOf(after)]
  return Object.keys({ ...old, ...current })
    .map((option) => ({ option, from: old[option]?.value, to: current[option]?.value }))
    .filter(({ from, to }) => from !== to)
}

const describe = (config: Config): SettingsInForce => {
  const originOf = originsIn(config.options)
  const values: Record<string, unknown> = inUsersTerms(config)
  const declared: Record<string, unknown> = { ...config.options }
  const settings = [...fieldsOf(OptionsSchema)]
    .filter(([section]) => declared[section] !== undefined)
    .flatMap(([section, schema]) => valuesUnder(schema, values[section], section))
    .map(([path, value]) => [path, Object.freeze({ value, ...originOf(path) })] as const)
  return Object.freeze(Object.fromEntries(settings))
}

/** Most of a config has the shape of its options. This puts back the parts that do not. */
const inUsersTerms = (config: Config): Record<string, unknown> => {
  const { circuitBreaker: breaker, options, retry } = config
  const { backoff = {}, budget } = options.retry ?? {}
  return {
    ...config,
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

const valuesUnder = (
  schema: Option<unknown>,
  value: unknown,
  path: string
): ReadonlyArray<readonly [path: string, value: Setting["value"]]> => {
  if (value === undefined) return []
  if (!isGroup(value)) return [[path, schema.leaf?.kind === "duration" ? showMillis(millisOf(value)) : plain(value)]]
  return [...fieldsOf(schema)].flatMap(([key, field]) => valuesUnder(field, value[key], `${path}.${key}`))
}

const plain = (value: unknown): Setting["value"] => {
  if (Schedule.isSchedule(value)) return "a Schedule"
  if (Predicate.isFunction(value)) return "a function"
  if (Array.isArray(value)) return value.join(", ")
  // JSON has no Infinity.
  return value === Infinity ? "Infinity" : (value as Setting["value"])
}
