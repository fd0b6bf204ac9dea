/** Protects the members of an object that a table names. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { RunOptions } from "../runner/RunOptions.ts"
import type { Runner } from "./handle.ts"

type Method = (...args: Array<unknown>) => unknown
type Calls = Readonly<Record<string, RunOptions | ((...args: Array<unknown>) => RunOptions) | undefined>>

/** Gives a new object. Every member still has the original as its `this`, so a method that calls another takes one slot. */
export const protectAll = (runner: Runner, service: object, calls: Calls): object => {
  const original = service as Record<PropertyKey, unknown>
  const result: Record<PropertyKey, unknown> = {}
  for (const name of namesOf(service)) {
    if (!Object.hasOwn(calls, name) || calls[name as string] === undefined) forward(result, original, name)
  }
  for (const [name, call] of Object.entries(calls)) {
    if (call === undefined) continue
    const protect = (work: unknown, args: Array<unknown>): unknown => {
      const options = typeof call === "function" ? call(...args) : call
      if (Effect.isEffect(work)) return runner.protect(work, options)
      if (Stream.isStream(work)) return runner.protectStream(work, options)
      throw new TypeError(`protectAll: expected ${JSON.stringify(name)} to be, or to return, an Effect or a Stream`)
    }
    const member = original[name]
    result[name] =
      typeof member === "function" && !Effect.isEffect(member)
        ? (...args: Array<unknown>) => protect((member as Method).apply(service, args), args)
        : protect(member, [])
  }
  return result
}

/** Its own, and those of its classes. */
const namesOf = (service: object): ReadonlySet<PropertyKey> => {
  const names = new Set<PropertyKey>()
  for (let owner = service; owner !== null && owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
    for (const name of Reflect.ownKeys(owner)) if (name !== "constructor") names.add(name)
  }
  return names
}

/** A proxy, unlike `bind`, keeps the properties of a function. */
const forward = (result: object, original: Record<PropertyKey, unknown>, name: PropertyKey): void => {
  const onOriginal: ProxyHandler<Method> = { apply: (method, _, args) => method.apply(original, args) }
  Object.defineProperty(result, name, {
    enumerable: true,
    get: () => {
      const member = original[name]
      return typeof member === "function" ? new Proxy(member as Method, onOriginal) : member
    },
    set: (value: unknown) => {
      original[name] = value
    }
  })
}
