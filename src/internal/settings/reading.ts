import * as Struct from "effect/Struct"
import type { Options } from "../../Options.ts"
import { settableIn } from "../config/sections.ts"
import { overlay } from "../config/overrides.ts"
import { type Problem, problemsOf } from "../options/problems.ts"
import { OptionsSchema } from "../config/Config.ts"
import type { Origin } from "../config/sources.ts"

export type Group = Record<string, unknown>

/** What a file or the environment says: the values that could be read, by policy name, and what was wrong. */
export interface Reading {
  readonly origin: Origin
  readonly overrides: ReadonlyMap<string, Group>
  readonly problems: ReadonlyArray<Problem>
}

export interface Declaration {
  readonly policyName: string
  readonly options: Options
  /** Its bulkhead has a queue unless `maxQueue` says otherwise. */
  readonly "~queuesByDefault"?: boolean
  /** Finds what is wrong with options that any other kind of policy would take. */
  readonly "~check"?: ((options: Options) => ReadonlyArray<Problem>) | undefined
}

export interface Resolved {
  readonly options: Options
  /** The part of each reading that was for this service. */
  readonly layers: ReadonlyArray<readonly [overrides: Group, origin: Origin]>
  /** Values that are right alone and wrong together, such as a `max` below its `base`. */
  readonly problems: ReadonlyArray<Problem>
}

/** Lays the readings in order over the code's options. Services that share a name each take their own sections. */
export const optionsAfter = (
  { options: inCode, policyName, "~check": check }: Declaration,
  readings: ReadonlyArray<Reading>
): Resolved => {
  const layers = readings.map(
    ({ origin, overrides }) => [Struct.pick(overrides.get(policyName) ?? {}, settableIn(inCode)), origin] as const
  )
  const options = layers.reduce((under, layer) => overlay(under, ...layer), inCode)
  const problems = problemsOf(OptionsSchema, options)
  return { options, layers, problems: problems.length > 0 ? problems : (check?.(options) ?? []) }
}
