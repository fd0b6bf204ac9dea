/**
 * An option checks what the user wrote, and decodes it to what the code uses. Effect's `Schema` could do that, but it
 * would be a fifth of a policy's bundle, and its issues would still have to be put into words.
 */
import type { Simplify } from "effect/Types"
import { expectation, isGroup, mismatch, type Problem, problemsOf, unknownOption } from "./problems.ts"

/** What kind of single value an option takes, for readers of text and for JSON Schema. */
export type Leaf =
  | { readonly kind: "duration" | "percent" | "boolean" | "false" | "code" }
  | { readonly kind: "integer" | "number"; readonly minimum: number; readonly maximum: number }
  | { readonly kind: "word"; readonly words: ReadonlyArray<string> }

type Path = ReadonlyArray<string>
type Fields = Readonly<Record<string, Option<unknown>>>

/** It takes a single value, a group of options, or either, and decodes to `T`. */
export interface Option<T> {
  /** For the compiler only. */
  readonly Type: T
  readonly leaf?: Leaf
  /** For a single value, it completes "expected ..." in an error message. */
  readonly expected?: string
  readonly fields?: Fields
  /** Unset, it is required. */
  readonly ifAbsent?: "omit" | "default"
  /** Adds whatever is wrong to `problems`, and its result then means nothing. */
  readonly read: (input: unknown, path: Path, problems: Array<Problem>) => unknown
}

export interface Optional<T> extends Option<T | undefined> {
  readonly ifAbsent: "omit"
}

/** For options that are right alone and wrong together: what was expected of the group, or of one option in it. */
export type Fault = true | undefined | string | { readonly option: string; readonly expected: string }

type Decoded<F extends Fields> = Simplify<
  { readonly [K in keyof F as F[K] extends Optional<unknown> ? never : K]: F[K]["Type"] } & {
    readonly [K in keyof F as F[K] extends Optional<unknown> ? K : never]?: F[K]["Type"]
  }
>

const make = <T>(option: Omit<Option<T>, "Type">): Option<T> => option as Option<T>

/** An option that takes a single value. */
export const leaf = <T = unknown>(leaf: Leaf, expected: string, isValid: (input: unknown) => boolean): Option<T> => {
  const self: Option<T> = make({
    leaf,
    expected,
    read: (input, path, problems) => (isValid(input) ? input : problems.push({ path, message: mismatch(self, input) }))
  })
  return self
}

export const oneOf = <const Word extends string>(words: ReadonlyArray<Word>, expected: string): Option<Word> =>
  leaf({ kind: "word", words }, expected, (input) => words.includes(input as Word))

/** A group of options, which has no others. */
export const Struct = <F extends Fields>(
  fields: F,
  check?: (group: Decoded<F>) => Fault
): Option<Decoded<F>> & { readonly fields: F } => {
  const self: Option<Decoded<F>> = make({
    fields,
    read: (input, path, problems) => {
      const refuse = (message: string, ...keys: Path): number => problems.push({ path: [...path, ...keys], message })
      if (!isGroup(input)) return refuse(mismatch(self, input))
      const before = problems.length
      const group: Record<string, unknown> = {}
      for (const key of Object.keys(input)) if (!Object.hasOwn(fields, key)) refuse(unknownOption(self), key)
      for (const [key, field] of Object.entries(fields)) {
        if (key in input || field.ifAbsent === "default") group[key] = field.read(input[key], [...path, key], problems)
        else if (field.ifAbsent === undefined) refuse(`missing; expected ${expectation(field)}`, key)
      }
      const fault = problems.length === before ? check?.(group as Decoded<F>) : undefined
      if (typeof fault === "string") refuse(mismatch(self, input, fault))
      else if (typeof fault === "object") refuse(mismatch(self, input[fault.option], fault.expected), fault.option)
      return group
    }
  })
  return self as typeof self & { readonly fields: F }
}

/** A group whose keys the user chooses. */
export const recordOf = <T>(expected: string, each: Option<T>): Option<Readonly<Record<string, T>>> => {
  const keys = leaf<Readonly<Record<string, T>>>({ kind: "code" }, expected, isGroup)
  return {
    ...keys,
    read: (input, path, problems) =>
      isGroup(input)
        ? Object.fromEntries(Object.keys(input).map((key) => [key, each.read(input[key], [...path, key], problems)]))
        : keys.read(input, path, problems)
  }
}

/** A single value or a group. What is wrong with an object is told of the group, and anything else of the value. */
export const either = <A, B>(single: Option<A>, group: Option<B>): Option<A | B> => ({
  ...group,
  ...single,
  read: (input, path, problems) =>
    (isGroup(input) && !accepts(single)(input) ? group : single).read(input, path, problems)
})

/** Decodes further, once `option` has been checked. */
export const converted = <From, To>(option: Option<From>, convert: (value: From) => To): Option<To> =>
  make({
    ...option,
    read: (input, path, problems) => {
      const before = problems.length
      const value = option.read(input, path, problems)
      return problems.length === before ? convert(value as From) : undefined
    }
  })

export const optional = <T>(option: Option<T>): Optional<T> => ({
  ...option,
  ifAbsent: "omit",
  read: (input, path, problems) => (input === undefined ? input : option.read(input, path, problems))
})

/** `fallback` is written as a user would write it. */
export const withDefault = <T>(option: Option<T>, fallback: unknown): Option<T> => ({
  ...option,
  ifAbsent: "default",
  read: (input, path, problems) => option.read(input === undefined ? fallback : input, path, problems)
})

/** Whether a value, as a user wrote it, is valid. */
export const accepts =
  (option: Option<unknown>) =>
  (input: unknown): boolean =>
    problemsOf(option, input).length === 0

/** None for an option that takes only a single value. */
export const fieldsOf = ({ fields = {} }: Option<unknown>): ReadonlyMap<string, Option<unknown>> =>
  new Map(Object.entries(fields))
