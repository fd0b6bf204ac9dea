/** The kinds of value that options take. */
import { millisOf } from "../model/duration.ts"
import { converted, type Fault, leaf, type Option } from "./Option.ts"

/** Decodes to milliseconds. */
export const duration = (expected: string, isValid: (millis: number) => boolean): Option<number> =>
  converted(
    leaf({ kind: "duration" }, expected, (input) => isValid(millisOf(input))),
    millisOf
  )

const isBetween = (input: unknown, minimum: number, maximum: number): boolean =>
  typeof input === "number" && input >= minimum && input <= maximum

export const integer = (minimum: number, maximum = 1_000_000): Option<number> =>
  leaf(
    { kind: "integer", minimum, maximum },
    `a whole number from ${minimum} to ${maximum}`,
    (input) => Number.isInteger(input) && isBetween(input, minimum, maximum)
  )

export const number = (minimum: number, maximum: number): Option<number> =>
  leaf({ kind: "number", minimum, maximum }, `a number from ${minimum} to ${maximum}`, (input) =>
    isBetween(input, minimum, maximum)
  )

export const callback = <F = unknown>(): Option<F> =>
  leaf({ kind: "code" }, "a function", (input) => typeof input === "function")

const EXAMPLE = 'such as "2 seconds"'

export const PositiveDuration = duration(`a duration above zero, ${EXAMPLE}`, (millis) => millis > 0)
export const FinitePositiveDuration = duration(
  `a finite duration above zero, ${EXAMPLE}`,
  (millis) => millis > 0 && millis < Infinity
)
export const AnyDuration = duration(`a duration of zero or more, ${EXAMPLE}`, (millis) => millis >= 0)
export const FiniteDuration = duration(
  `a finite duration of zero or more, ${EXAMPLE}`,
  (millis) => millis >= 0 && millis < Infinity
)
export const Percent = leaf<number>({ kind: "percent" }, "a percentage from 1 to 100", (input) =>
  isBetween(input, 1, 100)
)
export const Flag = leaf<boolean>({ kind: "boolean" }, "true or false", (input) => typeof input === "boolean")
export const Text = /* @__PURE__ */ leaf<string>({ kind: "code" }, "a string", (input) => typeof input === "string")

/** For a value that something else checks. */
export const Unknown = /* @__PURE__ */ leaf({ kind: "code" }, "a value", () => true)

export const baseWithinMax = ({
  base = 0,
  max = Infinity
}: Partial<Record<"base" | "max", number | undefined>>): Fault =>
  base > max ? { option: "max", expected: "at least as long as base" } : undefined
