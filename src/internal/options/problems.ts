/** Decodes options, and says what is wrong with them. */
import { format } from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schedule from "effect/Schedule"
import type { InvalidOptions } from "../../Errors.ts"
import { isDurationObject } from "../model/duration.ts"
import { invalidOptions } from "../model/errors.ts"
import type { Option } from "./Option.ts"

export type Problem = InvalidOptions["problems"][number]

const LONGEST_VALUE = 80

/** Whether a value is an object of options, as opposed to a duration, a schedule or a scalar. */
export const isGroup = (value: unknown): value is Record<string, unknown> =>
  Predicate.isObject(value) && !isDurationObject(value) && !Schedule.isSchedule(value)

/** The decoded options, or everything wrong with them, each with its path, its value and what is allowed. */
export const decode = <T>(option: Option<T>, input: unknown): Result.Result<T, ReadonlyArray<Problem>> => {
  const problems: Array<Problem> = []
  const decoded = option.read(input, [], problems) as T
  return problems.length > 0 ? Result.fail(problems) : Result.succeed(decoded)
}

export const problemsOf = (option: Option<unknown>, input: unknown): ReadonlyArray<Problem> =>
  Result.match(decode(option, input), { onSuccess: () => [], onFailure: (problems) => problems })

/** The decoded options. Throws `InvalidOptions`, which inside an effect is a defect. */
export const decodeOrThrow = <T>(name: string, option: Option<T>, input: unknown): T =>
  Result.getOrThrowWith(decode(option, input), (problems) => invalidOptions(name, problems))

export const mismatch = (option: Option<unknown>, value: unknown, expected = expectation(option)): string =>
  `expected ${expected}, got ${show(value)}${hint(option, value)}`

export const unknownOption = (group: Option<unknown>): string => `unknown option; ${knownOptions(group)}`

const knownOptions = ({ fields = {} }: Option<unknown>): string =>
  `the options here are ${Object.keys(fields).join(", ")}`

export const expectation = (option: Option<unknown>): string => option.expected ?? `an object (${knownOptions(option)})`

const hint = ({ leaf }: Option<unknown>, value: unknown): string => {
  const isFraction = leaf?.kind === "percent" && typeof value === "number" && value >= 0.01 && value < 1
  return isFraction ? ` (for ${Number((value * 100).toFixed(6))}%, write ${Number((value * 100).toFixed(6))})` : ""
}

export const show = (value: unknown): string => {
  const text = Schedule.isSchedule(value) ? "a Schedule" : format(value).replaceAll("\n", " ")
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}...` : text
}
