/** Reads the facts from an error and the errors inside it. It never throws, whatever their getters do. */
import { groupBy } from "effect/Array"
import * as Duration from "effect/Duration"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { causeOf, DEEPEST_CAUSE, fieldOf } from "../findCause.ts"
import type { Facts, Headers, Meaning, Place, Request, Shape, Test } from "./Facts.ts"
import { DATA } from "./shapes/data.ts"
import { EFFECT } from "./shapes/effect.ts"
import { HTTP } from "./shapes/http.ts"
import { ANY_ERROR } from "./shapes/platform.ts"
import { RPC } from "./shapes/rpc.ts"

/** A message can be as long as the input that it quotes, and the part that tells comes first. */
const LONGEST_CODE = 300

const matches = (value: unknown, pattern: RegExp): boolean =>
  typeof value === "string"
    ? pattern.test(value.slice(0, LONGEST_CODE))
    : typeof value === "number" && pattern.test(`${value}`)

/** Every failure is put to every row, so a test is made into a function once. */
const compile = (test: Test): ((value: unknown) => boolean) => {
  if (typeof test === "string") return (value) => value === test
  if (typeof test === "boolean") return () => true
  if (typeof test === "function") return (value) => valueAt(value, test) === true
  if (test instanceof RegExp) return (value) => matches(value, test)
  const fields = Object.entries(test).map(([name, each]) => ({ name, passes: compile(each) }))
  return (value) => {
    for (const { name, passes } of fields) {
      const field = fieldOf(value, name)
      if (field === undefined || field === null || !passes(field)) return false
    }
    return true
  }
}

/** A shape's test, with the field that it looks at first, and the text or the pattern that it wants there. */
interface Row {
  readonly name: string | undefined
  readonly text: string | undefined
  readonly pattern: string | undefined
  readonly place: number
  readonly fits: (error: object) => boolean
}

const rowOf = ({ has }: Shape, place: number): Row => {
  const [name, test] = Object.entries<Test>(has as never)[0] ?? []
  // One with flags could not be joined with the others.
  const pattern = test instanceof RegExp && test.flags === "" ? test.source : undefined
  return { name, text: typeof test === "string" ? test : undefined, pattern, place, fits: compile(has) }
}

/**
 * Gives the first of these shapes that an error has. Reading a field of an unknown object is the slow part, so one read, and
 * one pattern, rule out nearly all the shapes that begin with that field.
 */
const finderOf = (shapes: ReadonlyArray<Shape>): ((error: object) => Shape | undefined) => {
  const groups = Object.values(groupBy(shapes.map(rowOf), ({ name }) => name ?? "")).map((rows) => {
    const anyPattern = new RegExp(rows.flatMap(({ pattern }) => pattern ?? []).join("|"))
    return { name: rows[0].name, rows, anyPattern }
  })
  return (error) => {
    let first = shapes.length
    for (const { anyPattern, name, rows } of groups) {
      const field = name === undefined ? error : fieldOf(error, name)
      if (field === undefined) continue
      const mayMatch = matches(field, anyPattern)
      for (const { fits, pattern, place, text } of rows) {
        const mayFit = text === undefined ? pattern === undefined || mayMatch : text === field
        if (mayFit && place < first && fits(error)) first = place
      }
    }
    return shapes[first]
  }
}

const clientsShapeOf = /* @__PURE__ */ finderOf([...EFFECT, ...HTTP, ...RPC, ...DATA])
const generalShapeOf = /* @__PURE__ */ finderOf(ANY_ERROR)

/** For an error of no known client. A client's own `isRetryable` misleads: Effect's is false for an SQL outage. */
const USERS_OWN: Shape = { has: true, at: { retry: "isRetryable" } }

/**
 * The innermost error that has a meaning knows best, since wrappers are vague: "Connection error." is given for an outage,
 * and for a header that cannot be sent. For the other facts the outermost goes first, such as a wrapper's `isRetryable`.
 */
export const factsOf = (error: unknown, depth = 0): Facts => {
  if (typeof error !== "object" || error === null || depth === DEEPEST_CAUSE) return {}
  const shape = clientsShapeOf(error) ?? USERS_OWN
  const told = read(error, shape)
  if (told.status !== undefined) return told
  const general = told.meaning === undefined ? generalShapeOf(error) : undefined
  const { meaning, status } = general === undefined ? told : read(error, general)
  const inner = shape.inside === false ? {} : factsOf(valueAt(error, shape.inside ?? causeOf), depth + 1)
  // A client that times out aborts its own request, so an abort inside is how it ended and not why.
  const isOutdone = (inner.meaning ?? inner.status) !== undefined && !(inner.meaning === "aborted" && meaning)
  return {
    meaning: isOutdone ? inner.meaning : meaning,
    status: isOutdone ? inner.status : status,
    headers: told.headers ?? inner.headers,
    body: told.body ?? inner.body,
    request: told.request ?? inner.request,
    wait: told.wait ?? inner.wait,
    retry: told.retry ?? inner.retry,
    seemsUndone: told.seemsUndone ?? inner.seemsUndone
  }
}

const read = (error: object, { at = {}, codes, means, seemsUndone }: Shape): Facts => {
  const status = statusIn(valueAt(error, at.status))
  const wait = valueAt(error, at.wait ?? ownWait)
  const retry = valueAt(error, at.retry)
  return {
    meaning: (codes && meaningOfCode(error, codes)) ?? (status === undefined ? means : undefined),
    status,
    headers: valueAt(valueAt(error, at.headers), headersOf) as Headers | undefined,
    body: valueAt(error, at.body),
    request: valueAt(valueAt(error, at.request), requestOf) as Request | undefined,
    wait: Predicate.isNumber(wait) && wait > 0 ? wait : undefined,
    retry: Predicate.isBoolean(retry) ? retry : undefined,
    seemsUndone
  }
}

/** An error that comes with a 200 is about something else, such as a body that broke off. */
const statusIn = (value: unknown): number | undefined => (Predicate.isNumber(value) && value >= 300 ? value : undefined)

/** Any error can ask for a wait. A bare number is passed over, since nothing says its unit. */
export const ownWait = (error: unknown): number | undefined => {
  const wait = fieldOf(error, "retryAfter") ?? fieldOf(fieldOf(error, "reason"), "retryAfter")
  return Duration.isDuration(wait) ? Duration.toMillis(wait) : undefined
}

export const meaningOfCode = (error: object, codes: NonNullable<Shape["codes"]>): Meaning | undefined => {
  for (const [path, patterns] of Object.entries(codes)) {
    const code = valueAt(error, path)
    const found = Object.entries(patterns).find(([, pattern]) => matches(code, pattern))
    if (found !== undefined) return found[0] as Meaning
  }
  return undefined
}

export const valueAt = (value: unknown, place: Place | undefined): unknown => {
  if (value === undefined || place === undefined) return undefined
  try {
    if (typeof place === "function") return place(value as never)
    return place.includes(".") ? place.split(".").reduce<unknown>(fieldOf, value) : fieldOf(value, place)
  } catch {
    return undefined
  }
}

export const requestOf = ({ headers, method }: Request): Request => ({ method, headers: headersOf(headers) })

/** From a `Headers`, or a plain object whose values need not all be text. */
export const headersOf = (headers: object): Headers =>
  Record.filter(
    (Symbol.iterator in headers ? Object.fromEntries(headers as Iterable<[string, string]>) : headers) as Headers,
    Predicate.isString
  )
