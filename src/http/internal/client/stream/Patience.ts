import * as Effect from "effect/Effect"
import type { Timeout } from "../../../../Errors.ts"
import { enclosingOf, limited, type OpenEndedAttempt, timeout } from "../../../../internal/kit.ts"

/** The time limits of a body that is still coming. Only the time spent waiting for it counts, in milliseconds. */
export class Patience {
  /** A limit has run out, but mostly through a stall of this process. */
  isOwnFault = false
  private readonly attempt: OpenEndedAttempt
  private totalLeft = Infinity
  private silenceLeft: number
  private isRenewed = false

  constructor(attempt: OpenEndedAttempt) {
    this.attempt = attempt
    this.silenceLeft = attempt.timeLimit
  }

  keepDeadline(): void {
    this.totalLeft = this.attempt.deadlineAt - this.attempt.timer.now()
  }

  /** Content has come, as opposed to padding. */
  renew(): void {
    this.isRenewed = true
  }

  timed<A, E>(wait: Effect.Effect<A, E>): Effect.Effect<A, E | Timeout> {
    const { attempt } = this
    const { call, timeLimit, timer } = attempt
    if (timeLimit === Infinity) return attempt.watched(wait)
    if (this.isRenewed) this.silenceLeft = timeLimit
    this.isRenewed = false
    const duration = Math.min(this.silenceLeft, this.totalLeft)
    const began = timer.now()
    const stalledBefore = attempt.stalledSoFar()
    const onExpiry = (): Timeout => {
      this.isOwnFault = attempt.stalledSoFar() - stalledBefore > timeLimit / 2
      // The attempt reports a read's timeout itself, when it is judged.
      if (duration === this.silenceLeft) return timeout(call.host.name, "read", timeLimit)
      const error = timeout(call.host.name, "deadline", call.deadline)
      call.report({ _tag: "TimedOut", error })
      return error
    }
    if (duration <= 0) return Effect.fail(onExpiry())
    const { abandonAfter } = call.plan.config.timeout
    const bounded = Effect.withFiber((fiber) =>
      limited(wait, fiber, { kind: "timeout", duration, timer, enclosing: enclosingOf(fiber), abandonAfter, onExpiry })
    )
    return Effect.map(bounded, (value) => {
      const waited = timer.now() - began
      this.silenceLeft -= waited
      this.totalLeft -= waited
      return value
    })
  }
}
