import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Account } from "../collections/Shares.ts"
import { WaitQueue } from "../collections/WaitQueue.ts"
import { tenantIn } from "../model/tenant.ts"
import type { Applicant } from "../runner/Gate.ts"
import { Wait } from "../time/Wait.ts"
import type { Closing } from "./Closing.ts"
import type { Standstill } from "./Standstill.ts"

/** Callers whose work is instant could otherwise follow each other for ever, and starve the event loop. */
const MOST_IN_A_ROW = 1024
/** A standstill is believed once nothing has moved for this many milliseconds. */
const PATIENCE = 1000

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
  private readonly standstill: Standstill
  private readonly closing: Closing
  private isFrontTaken = false
  private isMoving = false
  private frontsWait: Fiber.Fiber<void> | undefined = undefined
  /** The front call's wait while it sits out a refusal, and its alarm for looking whether there is a standstill. */
  private rest: Wait | undefined = undefined
  private alarm: Wait | undefined = undefined

  constructor(standstill: Standstill, closing: Closing) {
    this.closing = closing
    this.standstill = standstill
  }

  /** Once a line has met a standstill, it does not sit out the patience again for each call. */
  get mayOverdraw(): boolean {
    return this.isStuck && !this.isOverdrawn && this.standstill.isReached
  }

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
    this.rest?.withdraw()
    this.alarm?.withdraw()
    if (this.frontsWait !== undefined) this.closing.lines.delete(this)
    this.isFrontTaken = false
    this.frontsWait = this.rest = this.alarm = undefined
    this.moveUp()
  }

  /** A wait for the front call, which `wakeFront` ends early. */
  restUntil(time: number, applicant: Applicant): Effect.Effect<void> {
    this.rest?.withdraw()
    this.rest = new Wait(applicant, this.behind, Math.min(time, applicant.deadlineAt))
    return this.atFront(this.rest.untilOver())
  }

  /** Something has changed that may let the front call in. */
  wakeFront(): void {
    if (this.rest?.result === undefined) this.rest?.grant("now")
  }

  /** Has the front call ask again, whatever it is waiting for. */
  rouseFront(): void {
    this.frontsWait?.interruptUnsafe()
  }

  rouseIfStuck(): void {
    if (this.mayOverdraw) this.rouseFront()
  }

  /** Looks out for a standstill for as long as this call is at the front. */
  watch(applicant: Applicant, now: number): void {
    if (this.alarm === undefined) this.lookLater((this.alarm = new Wait(applicant, this.behind, Infinity)), now)
  }

  /**
   * Wraps each wait of the call at the front, to keep the calls in order. That call leaves the line as it passes the
   * gates, which is before its work starts. Resuming it from inside `moveUp` keeps the next one asleep until then.
   */
  atFront(wait: Effect.Effect<void>): Effect.Effect<void> {
    return Effect.callback((resume) => {
      // The policy may have closed since the gates answered.
      const fiber = Effect.runForkWith(Fiber.getCurrent()!.context)(this.closing.isClosed ? Effect.yieldNow : wait)
      // A wait that is over already must come back through `moveUp` all the same.
      if (fiber.pollUnsafe() !== undefined) return resume(this.isMoving ? Effect.void : this.atFront(Effect.yieldNow))
      this.frontsWait = fiber
      this.closing.lines.add(this)
      fiber.addObserver(() => this.moveUp(() => resume(Effect.void)))
      return Effect.sync(() => fiber.interruptUnsafe())
    })
  }

  private lookLater(alarm: Wait, now: number): void {
    const { standstill } = this
    const { progress } = standstill
    alarm.remind(now + PATIENCE, (later) => {
      this.lookLater(alarm, later)
      this.isStuck ||= standstill.progress === progress && standstill.isReached
      this.rouseIfStuck()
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
