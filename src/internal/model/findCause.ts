/** More than any real chain of wrappers. It also ends a chain that loops. */
export const DEEPEST_CAUSE = 8

/** Reads a field of an error that is not ours. It may be a getter that throws, as `this.response.status` can. */
export const fieldOf = (value: unknown, name: PropertyKey): unknown => {
  try {
    return (value as Readonly<Record<PropertyKey, unknown>> | null | undefined)?.[name]
  } catch {
    return undefined
  }
}

/** The error that this one wraps. Stripe, Vercel's AI SDK and Prisma each have a place of their own for it. */
export const causeOf = (error: unknown): unknown =>
  fieldOf(error, "cause") ??
  (fieldOf(error, "raw") === undefined ? undefined : fieldOf(error, "detail")) ??
  fieldOf(error, "lastError") ??
  fieldOf(fieldOf(error, "meta"), "driverAdapterError")

/** The error itself, or the nearest in its chain of causes, that passes the test. */
export const findCause = <Found>(error: unknown, is: (value: unknown) => value is Found): Found | undefined => {
  let next = error
  for (let depth = 0; depth < DEEPEST_CAUSE; depth++) {
    if (is(next)) return next
    next = causeOf(next)
    if (next === undefined) return undefined
  }
  return undefined
}
