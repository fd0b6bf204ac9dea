import * as Context from "effect/Context"

/** Whoever answers for the work around a call, such as a server for its handler. */
export interface GivingUpListener {
  /** A call has failed, and repeating it from further out would only add to the dependency's load. */
  gaveUp(failure: unknown): void
}

export const CurrentGivingUpListener = Context.Reference<GivingUpListener | undefined>(
  "effect-resilience/GivingUpListener",
  { defaultValue: () => undefined }
)
