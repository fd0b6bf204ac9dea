import * as Effect from "effect/Effect"
import type { InvalidOptions } from "../../Errors.ts"
import type { Options } from "../../Options.ts"
import { invalidOptions } from "../model/errors.ts"
import { sectionsOf } from "./sections.ts"
import { isGroup, type Problem, show } from "../options/problems.ts"
import { noteOrigin, type Origin } from "./sources.ts"

export const UNDECLARED = "the code does not declare this section, and adding it would change the policy's type"

/** Lays `overrides` over `options`. The result has the same sections, and is still to be validated. */
export const applyOverrides = (
  name: string,
  options: Options,
  overrides: unknown,
  origin: Origin = { source: "reconfigure" }
): Effect.Effect<Options, InvalidOptions> => {
  const problems = isGroup(overrides)
    ? undeclaredSections(options, overrides)
    : [{ path: [], message: `expected an object, got ${show(overrides)}` }]
  return problems.length > 0
    ? Effect.fail(invalidOptions(name, problems))
    : Effect.succeed(overlay(options, overrides, origin))
}

const undeclaredSections = (options: Options, overrides: Options): ReadonlyArray<Problem> =>
  sectionsOf(overrides)
    .filter((section) => options[section] === undefined)
    .map((section) => ({ path: [section], message: UNDECLARED }))

/** `applyOverrides` for overrides that are known to name only declared sections. */
export const overlay = (options: Options, overrides: unknown, origin: Origin): Options => {
  const result = merge(options, overrides, "") as Options
  noteOrigin(result, options, overrides, origin)
  return result
}

export const timeoutGroup = (timeout: unknown): Record<string, unknown> =>
  isGroup(timeout) ? timeout : { duration: timeout }

const merge = (base: unknown, override: unknown, key: string): unknown => {
  if (override === undefined) return base
  // A bare timeout is its `duration`, so setting either half keeps the other.
  if (key === "timeout" && isGroup(base) !== isGroup(override)) {
    return merge(timeoutGroup(base), timeoutGroup(override), key)
  }
  if (!isGroup(override)) return override
  // A fixed open period is both its `base` and its `max`.
  if (key === "openFor" && base !== undefined && !isGroup(base)) return merge({ base, max: base }, override, key)
  // A window is of calls or of time, never both.
  if (key === "window") return Object.values(override).some((value) => value !== undefined) ? override : base
  if (!isGroup(base)) return override
  const merged = Object.entries(override).map(([inner, value]) => [inner, merge(base[inner], value, inner)])
  return { ...base, ...Object.fromEntries(merged) }
}
