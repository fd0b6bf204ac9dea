/** Checks a list of endpoints as a user wrote it. */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type { InvalidOptions } from "../../Errors.ts"
import { invalidOptions } from "../model/errors.ts"
import { leaf, optional, Struct, withDefault } from "../options/Option.ts"
import { decode, type Problem, show } from "../options/problems.ts"
import { integer, number, Text } from "../options/schema.ts"

const MOST_ENDPOINTS = 10_000
const LONGEST_NAME = 512
const MOST_PROBLEMS = 20

const EntrySchema = Struct({
  endpoint: leaf({ kind: "code" }, "a value", Predicate.isNotNullish),
  name: optional(Text),
  tier: withDefault(integer(1), 1),
  weight: withDefault(number(0.001, 1_000_000), 1)
})

export interface Entry {
  readonly endpoint: unknown
  readonly name: string
  readonly tier: number
  readonly weight: number
}

/** Names go into logs and metrics, where the password in a connection string must not. */
const withoutCredentials = (url: string): string => url.replace(/^([a-z][\w+.-]*:\/\/)[^/]*@/i, "$1").split("?")[0]!

const entryOf = (input: unknown): Result.Result<Entry, ReadonlyArray<Problem>> =>
  Result.flatMap(decode(EntrySchema, Predicate.isString(input) ? { endpoint: input } : input), (entry) => {
    const name = entry.name ?? (Predicate.isString(entry.endpoint) ? withoutCredentials(entry.endpoint) : undefined)
    if (name === undefined) {
      return Result.fail([{ path: ["name"], message: "missing; an endpoint that is not a string needs a name" }])
    }
    if (name.trim() !== "" && name.length <= LONGEST_NAME) return Result.succeed({ ...entry, name })
    return Result.fail([{ path: [], message: `expected a name of 1 to ${LONGEST_NAME} characters, got ${show(name)}` }])
  })

export const checkEndpoints = (policy: string, list: unknown): Result.Result<ReadonlyArray<Entry>, InvalidOptions> => {
  const problems: Array<Problem> = []
  const entries: Array<Entry> = []
  const complain = (path: ReadonlyArray<string | number>, message: string): number =>
    problems.push({ path: ["endpoints", ...path.map(String)], message })
  if (!Array.isArray(list)) complain([], `expected a list, got ${list === null ? "null" : typeof list}`)
  else if (list.length > MOST_ENDPOINTS) complain([], `expected at most ${MOST_ENDPOINTS}, got ${list.length}`)
  else {
    const firstWith = new Map<string, number>()
    for (let index = 0; index < list.length && problems.length < MOST_PROBLEMS; index++) {
      const entry = entryOf(list[index])
      if (Result.isFailure(entry)) {
        for (const { message, path } of entry.failure) complain([index, ...path], message)
        continue
      }
      const { name } = entry.success
      const first = firstWith.get(name)
      if (first === undefined) firstWith.set(name, index)
      else complain([index], `${show(name)} is also the name of endpoint ${first}; each needs a name of its own`)
      entries.push(entry.success)
    }
  }
  return problems.length > 0 ? Result.fail(invalidOptions(policy, problems)) : Result.succeed(entries)
}
