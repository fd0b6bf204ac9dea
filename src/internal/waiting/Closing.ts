import type { BulkheadFull } from "../../Errors.ts"
import { bulkheadFull } from "../model/errors.ts"
import type { Identity } from "../model/refusals.ts"

const byPolicy = new WeakMap<Identity, Closing>()

/** Ends the waits in all of a policy's lines, those of its keys included. Nothing else bounds them. */
export class Closing {
  isClosed = false
  /** The lines whose front call is held up. */
  readonly lines = new Set<{ rouseFront(): void }>()

  static of(policy: Identity): Closing {
    if (!byPolicy.has(policy)) byPolicy.set(policy, new Closing())
    return byPolicy.get(policy)!
  }

  /** Each call is turned away as it comes to the front, which brings up the next. */
  close(): void {
    this.isClosed = true
    for (const line of this.lines) line.rouseFront()
  }
}

/** It has a `reason` that every release can decode, so only its message tells of the closing. */
export const closedWhileWaiting = (policy: string): BulkheadFull =>
  Object.defineProperty(bulkheadFull(policy, 0, "waitExpired"), "message", {
    value: `${JSON.stringify(policy)} was closed before this call's turn came, so the call was never started`
  })
