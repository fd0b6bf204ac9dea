import type { Window } from "./Window.ts"

/** Leave for one attempt to run. Every ticket must be handed back with `release`. */
export class Ticket {
  /** Where the result belongs. Each period has its own window, so a result from an earlier one changes nothing. */
  readonly window: Window | undefined
  /** False for a retry or a hedge. */
  readonly isFirst: boolean
  /** Empty if the call has none. */
  readonly tenant: string
  /** Its place in the order of starts. A call that a later gate refuses takes up no place. */
  turn: number
  /** When the call was admitted, then when it started. */
  since: number
  /** Set once the call has been recorded as slow while still running. */
  mark: number | undefined = undefined
  isProbe = false
  started = false
  stuck = false
  previous: Ticket | undefined = undefined
  next: Ticket | undefined = undefined

  constructor(window: Window | undefined, isFirst: boolean, tenant: string, turn: number, now: number) {
    this.window = window
    this.isFirst = isFirst
    this.tenant = tenant
    this.turn = turn
    this.since = now
  }
}
