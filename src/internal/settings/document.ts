/** Turns a settings file's documents into overrides. */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type { SectionName } from "../../Options.ts"
import { SECTIONS, sectionsOf } from "../config/sections.ts"
import { UNDECLARED } from "../config/overrides.ts"
import { type Problem, show, unknownOption } from "../options/problems.ts"
import { OptionsSchema } from "../config/Config.ts"
import { fieldsOf, type Option } from "../options/Option.ts"
import { isMapping, Mapping } from "./Mapping.ts"
import { isNearMiss, plain } from "./nearMiss.ts"
import type { Declaration, Group, Reading } from "./reading.ts"
import { readValue } from "./values.ts"

export const TOP_KEY = "resilience"

/** Under `resilience`, unless a policy has this name. At the top level it is only a place for anchors. */
const DEFAULTS = "defaults"

/** Far more than any group has options. Aliases could repeat one huge mapping at every place that takes a group. */
const MOST_KEYS = 100

/** It bounds the log, however many policies a file has for other services. */
const MOST_IGNORED = 100

type Path = ReadonlyArray<string>

export interface Document extends Reading {
  /** The `defaults` block, as if it were written for every policy. */
  readonly defaults: Reading["overrides"]
  readonly warnings: ReadonlyArray<string>
}

/** The document that holds our key. */
export const topOf = (documents: ReadonlyArray<unknown>): Result.Result<Group, string> => {
  const tops = documents.filter(isMapping).map((document): Group => Object.fromEntries(document.entries()))
  const ours = tops.filter((top) => TOP_KEY in top)
  if (ours.length === 1) return Result.succeed(ours[0]!)
  if (ours.length > 1) return Result.fail(`has ${ours.length} documents with a "${TOP_KEY}" key; keep one`)
  const fault = documents.every(Predicate.isNull) ? "is empty" : `has no top-level "${TOP_KEY}" key`
  return Result.fail(`${fault}; policies go under "${TOP_KEY}:", or write "${TOP_KEY}: {}" for none`)
}

/** Unless it `isStrict`, it only warns of policies and sections that the code lacks, and that another release may have. */
export const readDocument = (
  file: string,
  top: Group,
  services: ReadonlyArray<Declaration>,
  isStrict: boolean
): Document => {
  const problems: Array<Problem> = []
  const refuse = (path: Path, message: string): undefined => void problems.push({ path, message })
  const warnings: Array<string> = []
  const warn = (message: string): undefined => void warnings.push(`${JSON.stringify(file)}: ${message}`)
  const passOver = (path: Path, message: string): void => {
    if (isStrict) refuse(path, message)
    else if (warnings.length < MOST_IGNORED) warn(`${show(path.join("."))} is ignored: ${message}`)
  }

  const readGroup = (
    schema: Option<unknown>,
    written: Mapping,
    path: Path,
    undeclared: Path = []
  ): Group | undefined => {
    const entries = written.entries(plain)
    if (entries.length > MOST_KEYS) return refuse(path, `has ${entries.length} keys, far more than there are options`)
    const spellings = new Map<string, string>()
    const group: Group = {}
    for (const [key, inner] of entries) {
      const here = [...path, key]
      const [name, field] = [...fieldsOf(schema)].find(([name]) => plain(name) === plain(key)) ?? []
      if (name === undefined) refuse(here, unknownOption(schema))
      else if (spellings.has(name)) refuse(here, `is the same option as ${show(spellings.get(name))}; use one spelling`)
      else if (undeclared.includes(name)) passOver(here, UNDECLARED)
      else {
        spellings.set(name, key)
        const isEmpty = inner === null && (isSection(name) || fieldsOf(field!).size > 0)
        const value = isEmpty ? undefined : readOption(field!, inner, here)
        if (value !== undefined) group[name] = value
      }
    }
    // An empty group would replace a single value of the code's, such as a `Schedule`, with the defaults.
    return Object.keys(group).length === 0 ? undefined : group
  }

  const readOption = (schema: Option<unknown>, written: unknown, path: Path, undeclared?: Path): unknown =>
    isMapping(written) && fieldsOf(schema).size > 0
      ? readGroup(schema, written, path, undeclared)
      : Result.getOrElse(readValue(schema, written), (message) => refuse(path, message))

  const names = [...new Set(services.map(({ policyName }) => policyName))]
  const known = `the policies are ${names.map(show).join(", ")}`
  const overrides = new Map<string, Group>()
  const defaults = new Map<string, Group>()
  const policies = top[TOP_KEY] ?? new Mapping()
  if (!isMapping(policies)) refuse([TOP_KEY], `expected a mapping from policy names to options; ${known}`)
  const listed = new Set<string>()
  for (const [name, written] of isMapping(policies) ? policies.entries() : []) {
    const path = [TOP_KEY, name]
    const read = (undeclared: Path): Group | undefined =>
      readOption(OptionsSchema, written ?? new Mapping(), path, undeclared) as Group | undefined
    // To YAML, 404 and "404" are different keys.
    if (listed.has(name)) refuse(path, "is listed twice")
    else if (names.includes(name)) {
      const group = read(SECTIONS.filter(isUndeclaredIn(services.filter(({ policyName }) => policyName === name))))
      if (group !== undefined) overrides.set(name, group)
    } else if (name === DEFAULTS) {
      const group = read([]) ?? {}
      for (const policy of names) defaults.set(policy, group)
      for (const section of sectionsOf(group).filter(isUndeclaredIn(services))) {
        warn(`${DEFAULTS}.${section} has no effect, since no policy has that section`)
      }
    } else {
      const isSlip =
        !isMapping(written ?? new Mapping()) ||
        isSection(name) ||
        [...names, DEFAULTS].some((other) => isNearMiss(name, other))
      const report = isSlip ? refuse : passOver
      report(path, `unknown policy; ${known}`)
    }
    listed.add(name)
  }

  const isMisplaced = (key: string): boolean => {
    const value = top[key]
    if (key.startsWith(`${TOP_KEY}.`)) return true
    if (!isMapping(value)) return false
    const isExpectedBelow = names.includes(key) ? !overrides.has(key) : key === DEFAULTS && !value.hasAnchor
    return isExpectedBelow && value.entries().some(([key]) => isSection(key))
  }
  const misplaced = Object.keys(top).filter(isMisplaced)
  if (misplaced.length > 0) warn(`${show(misplaced)} is ignored, because it is not nested under "${TOP_KEY}:"`)
  return { origin: { source: "file", file }, overrides, defaults, problems, warnings }
}

const isUndeclaredIn =
  (services: ReadonlyArray<Declaration>) =>
  (section: SectionName): boolean =>
    services.every(({ options }) => options[section] === undefined)

const isSection = (key: string): boolean => SECTIONS.some((section) => plain(section) === plain(key))
