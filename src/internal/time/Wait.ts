import * as Effect from "effect/Effect"
import { Alarm } from "../collections/AlarmHeap.ts"
import type { Account } from "../collections/Shares.ts"
import type { Waiter, WaitQueue } from "../collections/WaitQueue.ts"
import type { PlatformRequest } from "./PlatformRequest.ts"
import type { Timer } from "./Timer.ts"

type WaitResult = "granted" | "displaced" | "expired"

interface Waiting {
  readonly rank: number
  readonly cost: number
  readonly timer: Timer
  readonly request: PlatformRequest | undefined
}

/** A place in a gate's queue, for a limited time. Whoever made it must `withdraw` it if they stop waiting. */
export class Wait extends Alarm implements Waiter {
  readonly rank: number
  readonly cost: number
  /** Set the moment the wait ends, so that a grant is not lost if its fiber is interrupted before it resumes. */
  result: WaitResult | undefined = undefined
  account: Account | undefined = undefined
  previous: Waiter | undefined = undefined
  next: Waiter | undefined = undefined
  private readonly who: Waiting
  private readonly queue: WaitQueue
  private expiresAt: number
  private reminder: { readonly at: number; readonly run: (now: number) => void } | undefined = undefined
  private resume: ((effect: Effect.Effect<void>) => void) | undefined = undefined

  constructor(who: Waiting, queue: WaitQueue, expiresAt: number) {
    super()
    this.who = who
    this.rank = who.rank
    this.cost = who.cost
    this.queue = queue
    this.expiresAt = expiresAt
  }

  /** Succeeds when the wait has a `result`. */
  untilOver(): Effect.Effect<void> {
    return Effect.callback((resume) => {
      if (this.result !== undefined) return resume(Effect.void)
      this.resume = resume
      this.updateAlarm()
    })
  }

  /** Calls `run` at `at`, on this waiter's alarm. On workerd, a gate's own alarm would end with the request that set it. */
  remind(at: number, run: (now: number) => void): void {
    this.reminder = { at, run }
    this.updateAlarm()
  }

  grant(when: "now" | "later"): void {
    this.end("granted", when === "now" ? Effect.void : Effect.yieldNow)
  }

  /** Grants it now, but its fiber goes on only after `pause`. */
  grantAfter(pause: Effect.Effect<void>): void {
    this.end("granted", pause)
  }

  displace(): void {
    this.end("displaced", Effect.void)
  }

  ring(now: number): void {
    const { reminder } = this
    if (this.result !== undefined) return
    if (reminder === undefined || reminder.at > this.expiresAt) return this.end("expired", Effect.void)
    this.reminder = undefined
    this.updateAlarm()
    reminder.run(now)
  }

  withdraw(): void {
    if (!this.queue.remove(this) && this.at === Infinity) return
    this.expiresAt = Infinity
    this.reminder = undefined
    this.updateAlarm()
  }

  private end(result: WaitResult, then: Effect.Effect<void>): void {
    this.result = result
    this.withdraw()
    if (this.who.request === undefined) this.resume?.(then)
    else this.who.request.run(() => this.resume?.(then))
  }

  private updateAlarm(): void {
    if (this.who.request === undefined) this.setAlarm()
    else this.who.request.run(() => this.setAlarm())
  }

  private setAlarm(): void {
    const at = this.result === undefined ? Math.min(this.expiresAt, this.reminder?.at ?? Infinity) : Infinity
    this.who.timer.set(this, at)
  }
}
