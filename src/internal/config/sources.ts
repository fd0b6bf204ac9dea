/** Remembers where each value in a policy's options came from. */
import type { Options } from "../../Options.ts"
import type { Setting } from "../../Snapshot.ts"
import { isGroup } from "../options/problems.ts"

export type Origin = Pick<Setting, "source" | "file">

/**
 * What was laid over the code, by the path at which it was written. It is kept beside the options, so that they stay
 * as the user wrote them and every kind of policy passes it on without knowing.
 */
const laidOver = new WeakMap<Options, ReadonlyMap<string, Origin>>()

/** Notes that `result` is `overrides`, which came from `origin`, laid over `base`. */
export const noteOrigin = (result: Options, base: Options, overrides: unknown, origin: Origin): void => {
  const origins = new Map(laidOver.get(base))
  for (const path of valuesIn(overrides).keys()) {
    // A single value replaces the whole of a group that stood in its place.
    for (const earlier of origins.keys()) if (earlier.startsWith(`${path}.`)) origins.delete(earlier)
    origins.set(path, origin)
  }
  laidOver.set(result, origins)
}

/** Gives the origin of the option at a path such as `circuitBreaker.openFor.max`. */
export const originsIn = (options: Options): ((path: string) => Origin) => {
  const written = valuesIn(options)
  const origins = laidOver.get(options)
  return (path) => {
    // `openFor: "5 seconds"` sets both `openFor.base` and `openFor.max`.
    const parent = parentOf(path)
    if (!written.has(path) && !written.has(parent)) return { source: "default" }
    return origins?.get(path) ?? origins?.get(parent) ?? { source: "code" }
  }
}

export const parentOf = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf(".")))

/** A bare timeout is its `duration`, and so can stand beside `abandonAfter`. */
export const inFull = (path: string): string => (path === "timeout" ? "timeout.duration" : path)

/** Each single value that is written, by its path. */
export const valuesIn = (value: unknown, path = ""): ReadonlyMap<string, unknown> => {
  if (value === undefined) return new Map()
  if (!isGroup(value)) return new Map([[inFull(path), value]])
  const inside = Object.entries(value).map(([key, inner]) => valuesIn(inner, path === "" ? key : `${path}.${key}`))
  return new Map(inside.flatMap((values) => [...values]))
}
