import * as Predicate from "effect/Predicate"
import type { Options, SectionName } from "../../Options.ts"
import { SECTION_OPTIONS } from "../sections/all.ts"

/** Outermost first. */
export const SECTIONS = ["deadline", ...Object.keys(SECTION_OPTIONS), "timeout"] as ReadonlyArray<SectionName>

export const sectionsOf = (options: Options): ReadonlyArray<SectionName> =>
  SECTIONS.filter((section) => Predicate.hasProperty(options, section) && options[section] !== undefined)

/** What a file or the environment may set: the sections that the code declares, and whether the policy acts at all. */
export const settableIn = (options: Options): ReadonlyArray<SectionName | "observeOnly"> => [
  ...sectionsOf(options),
  "observeOnly"
]
