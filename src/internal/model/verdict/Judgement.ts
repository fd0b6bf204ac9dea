import type { Ending } from "../Ending.ts"

/**
 * Whether an attempt took effect.
 *
 * - `"unknown"`: it may have. Its result does not suggest otherwise.
 * - `"seemsNone"`: its result reads as "nothing happened", as a 429 does. That says nothing of earlier attempts.
 * - `"awaitsEarlier"`: the same, but if an earlier attempt is in doubt, the server is probably still working on that one.
 * - `"none"`: it provably had no effect, so it may be repeated even if it is not idempotent.
 */
export type Applied = "unknown" | "seemsNone" | "awaitsEarlier" | "none"

/** The answers to three separate questions: is the dependency well, is another try worth it, and did this one take effect? */
export interface Judgement {
  readonly ending: Ending
  readonly retry: boolean
  readonly applied: Applied
  /** The least wait before another attempt, in milliseconds. */
  readonly retryAfter: number
  /** A transaction lost a race with another, which is worth `maxAttemptsAtConflict`. */
  readonly lostRace?: boolean
  /**
   * A failure that no request can have caused: no connection, no name, a 502 or a 503. One bad request can cause a 500,
   * a timeout or a lost connection, so for those it is false.
   */
  readonly isDependencysFault: boolean
  /** The answer's HTTP status, or the one that its code stands for, such as 401 for gRPC's `UNAUTHENTICATED`. */
  readonly status: number | undefined
  /** Frees what the attempt's value holds. It is called once the caller can no longer get the value, and perhaps again. */
  readonly drop?: () => void
}

/** Epoch milliseconds, for a wait that is given as a date. */
export type WallClock = { currentTimeMillisUnsafe(): number }

export const isTrouble = (ending: Ending): boolean =>
  ending === "failure" || ending === "overload" || ending === "timeout"

/** The usual answers for an ending, and any that differ. */
export const judged = (ending: Ending, own?: Partial<Omit<Judgement, "ending">>): Judgement => ({
  ending,
  retry: own?.retry ?? isTrouble(ending),
  applied: own?.applied ?? "unknown",
  retryAfter: own?.retryAfter ?? 0,
  isDependencysFault: own?.isDependencysFault ?? false,
  status: own?.status
})

export const SUCCESS = judged("success")
export const IGNORED = judged("ignored")
export const FAILURE = judged("failure")
export const TIMED_OUT = judged("timeout")
export const DEFECT = judged("defect")
export const CANCELLED = judged("cancelled")
export const REFUSED = judged("refused", { applied: "seemsNone" })
