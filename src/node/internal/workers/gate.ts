import * as Effect from "effect/Effect"
import { BulkheadFull } from "../../../Errors.ts"
import { Blocked, BulkheadGate, type Gate } from "../../../internal/kit.ts"
import type { WorkerConfig } from "./options.ts"

/** What went wrong in an attempt's wait for a worker, if anything did. */
interface Permit {
  failure?: unknown
}

const READY: Permit = {}

/** Holds an attempt that has its slot until a worker is free. That is queueing: the deadline bounds it, not the timeout. */
export const workerGate = (untilReady: () => Effect.Effect<void, unknown> | undefined): Gate<Permit> => ({
  admit: (applicant, held, now) => {
    if (held?.failure !== undefined) return Blocked.refuse(held.failure)
    const ready = untilReady()
    if (ready === undefined) return READY
    const permit: Permit = {}
    const wait = Effect.match(Effect.timeoutOption(ready, applicant.deadlineAt - now), {
      onSuccess: () => undefined,
      onFailure: (failure) => void (permit.failure = failure)
    })
    return Blocked.until(wait, permit)
  }
})

type Admit = BulkheadGate["admit"]

/**
 * A bulkhead whose `maxWait` starts again for a call that queued while the slots were waiting for their workers. A pool
 * that never stops replacing them can add no more than `startTimeout` so.
 */
export const forgivingStarts = (
  { startTimeout }: WorkerConfig,
  heldUpAt: (now: number) => number
): typeof BulkheadGate =>
  class extends BulkheadGate {
    private readonly queued = new WeakMap<object, { readonly first: number; readonly latest: number }>()

    override admit(...[applicant, held, now]: Parameters<Admit>): ReturnType<Admit> {
      const answer = super.admit(applicant, held, now)
      if (!(answer instanceof Blocked)) return answer
      const { first = now, latest = Infinity } = this.queued.get(applicant) ?? {}
      this.queued.set(applicant, { first, latest: now })
      const hasExpired = answer.error instanceof BulkheadFull && answer.error.reason === "waitExpired"
      const isForgiven = hasExpired && heldUpAt(now) > latest && now - first < startTimeout
      return isForgiven ? super.admit(applicant, undefined, now) : answer
    }
  }
