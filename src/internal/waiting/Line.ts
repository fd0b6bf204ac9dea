import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { constTrue } from "effect/Function"
import type { Account } from "../collections/Shares.ts"
import { WaitQueue } from "../collections/WaitQueue.ts"
import { tenantIn } from "../model/tenant.ts"
import type { Applicant } from "../runner/Gate.ts"
import { Wait } from "../time/Wait.ts"

/** Callers whose work is instant could otherwise follow each other for ever, and starve the event loop. */
const MOST_IN_A_ROW = 1024

/**
 * The calls of one priority that have `wait: true`, fairly between tenants and otherwise in order of arrival. Only the one at the front goes to the gates.
 * The rest hold nothing and are not woken, so they cost the same however many they are, and fill no gate's queue.
 */
export class Line {
  /** It has met a standstill, and none of its calls has had a slot of its own since. */
  isStuck = false
  /** One of its calls has gone beyond the limit, and is not finished. */
  isOverdrawn = false
  private readonly behind = new WaitQueue()
  /** The call at the front, while it sits out a refusal. */
  private readonly resting = new WaitQueue()
  private isFrontTaken = false
  private isMoving = false
  private frontsWait: Fiber.Fiber<void> | undefined = undefined

  /** Tenants' use is counted from when a call has to wait. */
  accountOf({ callersContext, goesFirst }: Applicant, now: number): Account | undefined {
    return this.behind.accountOf(tenantIn(callersContext), Number(goesFirst === true), this.isFrontTaken, now)
  }

  /** Returns nothing if the applicant is now at the front. */
  join({ deadlineAt, goesFirst, request, timer }: Applicant, account: Account | undefined): Wait | undefined {
    if (!this.isFrontTaken && this.behind.size === 0) return void (this.isFrontTaken = true)
    const wait = new Wait({ rank: Number(goesFirst === true), cost: 0, timer, request }, this.behind, deadlineAt)
    this.behind.push(wait, account)
    return wait
  }

  leaveFront(): void {
    this.isFrontTaken = false
    this.frontsWait = undefined
    this.moveUp()
  }

  /** A wait for the front call, which `wakeFront` ends early. */
  rest(applicant: Applicant, until: number): Wait {
    const wait = new Wait(applicant, this.resting, Math.min(until, applicant.deadlineAt))
    this.resting.push(wait)
    return wait
  }

  /** Something has changed that may let the front call in. */
  wakeFront(): void {
    if (this.resting.size > 0) this.resting.serve(constTrue)
  }

  /** Has the front call ask again, whatever it is waiting for. */
  rouseFront(): void {
    this.frontsWait?.interruptUnsafe()
  }

  /** An alarm of the front call's own, for `remind`. */
  alarmFor(applicant: Applicant): Wait {
    return new Wait(applicant, this.resting, Infinity)
  }

  /**
   * Wraps each wait of the call at the front, to keep the calls in order. That call leaves the line as it passes the
   * gates, which is before its work starts. Resuming it from inside `moveUp` keeps the next one asleep until then.
   */
  atFront(wait: Effect.Effect<void>): Effect.Effect<void> {
    return Effect.callback((resume) => {
      const fiber = Effect.runForkWith(Fiber.getCurrent()!.context)(wait)
      // A wait that is over already must come back through `moveUp` all the same.
      if (fiber.pollUnsafe() !== undefined) return resume(this.isMoving ? Effect.void : this.atFront(Effect.yieldNow))
      this.frontsWait = fiber
      fiber.addObserver(() => this.moveUp(() => resume(Effect.void)))
      return Effect.sync(() => fiber.interruptUnsafe())
    })
  }

  /** Lets calls through for as long as the gates do. It is a loop, so that the stack stays flat. */
  private moveUp(first?: () => void): void {
    if (this.isMoving) return first?.()
    this.isMoving = true
    try {
      first?.()
      for (let moved = 1; !this.isFrontTaken && this.behind.size > 0; moved++) {
        const next = this.behind.first() as Wait
        this.isFrontTaken = true
        next.grantAfter(moved > MOST_IN_A_ROW ? this.atFront(Effect.yieldNow) : Effect.void)
      }
    } finally {
      this.isMoving = false
    }
  }
}
