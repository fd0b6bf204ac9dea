/** Single values as people write them in files and variables. A spelling that is accepted here must stay so. */
import * as Duration from "effect/Duration"
import { getOrUndefined } from "effect/Option"
import * as Result from "effect/Result"
import { accepts, fieldsOf, type Leaf, type Option } from "../options/Option.ts"
import { expectation, mismatch, show } from "../options/problems.ts"
import { Tagged } from "./Mapping.ts"

const LONGEST_TEXT = 100

export const NUMBER = String.raw`(?:\d+(?:_\d{3})*(?:\.\d+)?|\.\d+)`

/** The spellings of each unit, and its length in milliseconds. */
export const UNITS: ReadonlyArray<readonly [pattern: string, millis: number]> = [
  ["ns|nanos?|nanoseconds?", 1e-6],
  ["us|µs|μs|micros?|microseconds?", 1e-3],
  ["ms|msecs?|millis?|milliseconds?", 1],
  ["s|secs?|seconds?", 1000],
  ["m|mins?|minutes?", 60_000],
  ["h|hrs?|hours?", 3_600_000],
  ["d|days?", 86_400_000],
  ["w|weeks?", 604_800_000]
]

export const YES = ["true", "yes", "on"]
export const NO = ["false", "no", "off"]

/** The value of the option that `schema` describes, or why `written` is not one. */
export const readValue = (schema: Option<unknown>, written: unknown): Result.Result<unknown, string> => {
  const { leaf } = schema
  if (leaf?.kind === "code" && fieldsOf(schema).size === 0) return Result.fail("this option can be set only in code")
  // Aliases can make a small file's collection endless to print.
  if (typeof written === "object" && written !== null) {
    const kind = Array.isArray(written) ? "a list" : "a mapping"
    const got = written instanceof Tagged ? `a value with the tag ${show(written.tag)}` : kind
    return Result.fail(`expected ${expectation(schema)}, got ${got}`)
  }
  const text = String(written).trim().toLowerCase()
  if (leaf === undefined || text.length > LONGEST_TEXT) return Result.fail(mismatch(schema, written))
  const number = typeof written === "number" ? written : numberOf(text)
  if (leaf.kind === "duration" && Number.isFinite(number) && number > 0) {
    return Result.fail(`${text} needs a unit: write ${text}ms or ${text}s`)
  }
  const value = valueOf(leaf, text, number)
  return value !== undefined && accepts(schema)(value)
    ? Result.succeed(value)
    : Result.fail(mismatch(schema, Number.isNaN(number) ? written : number))
}

const valueOf = (leaf: Leaf, text: string, number: number): unknown => {
  switch (leaf.kind) {
    case "duration":
      return number === 0 ? Duration.zero : durationOf(text)
    case "percent":
      return text.endsWith("%") ? numberOf(text.slice(0, -1).trim()) : number
    case "integer":
    case "number":
      return number
    case "boolean":
      return number === 0 || number === 1 ? number === 1 : flagOf(text)
    // Not 0: a budget of `false` allows every retry, the opposite of what a budget of 0 would mean.
    case "false":
      return flagOf(text)
    default:
      return text
  }
}

const numberOf = (text: string): number =>
  new RegExp(`^[-+]?${NUMBER}$`).test(text) ? Number(text.replaceAll("_", "")) : NaN

const flagOf = (text: string): boolean | undefined =>
  YES.includes(text) ? true : NO.includes(text) ? false : undefined

const durationOf = (text: string): Duration.Duration | undefined => {
  if (text === "infinity") return Duration.infinity
  if (text.startsWith("p")) return getOrUndefined(Duration.fromIso(text.toUpperCase()))
  const parts = [...text.matchAll(new RegExp(String.raw`(${NUMBER})\s*(\p{L}+)\s*`, "guy"))]
  if (parts.length === 0 || parts.map(([part]) => part).join("") !== text) return undefined
  const millis = parts.reduce((sum, [, amount, unit]) => sum + numberOf(amount!) * millisIn(unit!), 0)
  // To the nanosecond, so that 1.1s is 1100 and not a hair above.
  return Number.isNaN(millis) ? undefined : Duration.millis(Number(millis.toFixed(6)))
}

const millisIn = (unit: string): number =>
  UNITS.find(([pattern]) => new RegExp(`^(?:${pattern})$`).test(unit))?.[1] ?? NaN
