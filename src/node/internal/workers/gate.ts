import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import { Blocked, BulkheadGate, type Core, type Gate } from "../../../internal/kit.ts"
import type { Workers } from "./Workers.ts"

/** What went wrong in an attempt's wait for a worker, if anything did. */
interface Permit {
  failure?: unknown
}

const READY: Permit = {}

/** Holds an attempt that has its slot until a worker is free. That is queueing: the deadline bounds it, not the timeout. */
export const workerGate = (workers: Workers): Gate<Permit> => ({
  admit: (applicant, held, now) => {
    if (held?.failure !== undefined) return Blocked.refuse(held.failure)
    if (workers.lendable() !== undefined) return READY
    const permit: Permit = {}
    const wait = Effect.match(Effect.timeoutOption(workers.wait, applicant.deadlineAt - now), {
      onSuccess: () => undefined,
      onFailure: (failure) => void (permit.failure = failure)
    })
    return Blocked.until(wait, permit)
  }
})

/**
 * `maxWait` starts again for a call that queued while the slots were waiting for their workers. A pool that never stops
 * replacing them can add no more than `startTimeout` so.
 */
export const forgivingStarts = (startTimeout: number, workers: Workers): BulkheadGate["waitsAgain"] => {
  const firstAsked = new WeakMap<object, number>()
  return (applicant, maxWait, now) => {
    if (!firstAsked.has(applicant)) firstAsked.set(applicant, now)
    return now - workers.heldUpAt(now) < maxWait && now - firstAsked.get(applicant)! < startTimeout
  }
}

/** A pool that only observes has no more workers for it, so its calls take turns, however long that takes. */
export const endlessQueue = (core: Core): Gate => {
  const { name, reporter, timer } = core
  const config = () => ({ ...core.config.bulkhead!, maxQueue: Infinity, maxWait: Infinity, adaptive: false })
  const host = { name, timer, report: constVoid, recordQueueTime: constVoid, circuitMoved: constVoid }
  const slots = new BulkheadGate(config(), host)
  reporter.listen((decision) => decision._tag === "Reconfigured" && slots.configure(config()))
  return slots
}
