import type { Classify } from "../../Options.ts"
import type { CallConfig } from "../model/CallConfig.ts"
import { ErrorTags, TimeoutSchema } from "../options/call.ts"
import { fieldsOf, type Option, optional, Struct, withDefault } from "../options/Option.ts"
import { callback, Flag, PositiveDuration } from "../options/schema.ts"
import { SECTION_OPTIONS } from "../sections/all.ts"

/** The one statement of a policy's options and their defaults, wherever they come from. */
export const OptionsSchema = Struct({
  deadline: withDefault(PositiveDuration, Infinity),
  ...SECTION_OPTIONS,
  timeout: withDefault(TimeoutSchema, Infinity),
  classify: optional(callback<Classify>()),
  expected: optional(ErrorTags),
  observeOnly: withDefault(Flag, false)
})

/** Valid options with the defaults filled in. Times are in milliseconds, and `Infinity` means no limit. */
export type Config = typeof OptionsSchema.Type & CallConfig

type Leaves = ReadonlyArray<readonly [path: string, option: Option<unknown>]>

const leavesIn = (group: Option<unknown>, prefix: string): Leaves =>
  [...fieldsOf(group)].flatMap(([key, field]): Leaves => [
    ...(field.leaf === undefined ? [] : [[prefix + key, field] as const]),
    ...leavesIn(field, `${prefix}${key}.`)
  ])

/** Every option that can take a single value, by a path such as `circuitBreaker.openFor.max`. */
export const LEAVES = leavesIn(OptionsSchema, "")
