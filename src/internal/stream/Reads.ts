import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Pull from "effect/Pull"
import type { Timeout } from "../../Errors.ts"
import type { StreamOptions } from "../../Policy.ts"
import { checkedMillis } from "../runner/RunOptions.ts"
import type { Host } from "../runner/Target.ts"
import { CurrentEnclosing, Enclosing, enclosingOf } from "../time/Enclosing.ts"
import { limited } from "../time/limited.ts"
import type { Chunks, Opened } from "./elements.ts"
import { type Limits, Patience } from "./Patience.ts"
import type { StreamAttempt } from "./StreamAttempt.ts"

export const limitsOf = ({ name, timer }: Host, options: StreamOptions<never>): Limits => {
  const millis = (option: "idleTimeout" | "totalTimeout"): number | undefined => {
    const input = options[option]
    return input === undefined ? undefined : checkedMillis(name, option, input)
  }
  const total = millis("totalTimeout") ?? Infinity
  return { idle: millis("idleTimeout"), total, endsAt: total === Infinity ? Infinity : timer.now() + total }
}

/** The reads of a stream that has started. They are timed, and what they bring decides the attempt's score. */
export class Reads<A, E> {
  private readonly attempt: StreamAttempt
  private readonly limits: Limits
  private readonly fails: ((element: A) => boolean) | undefined
  private readonly patience: Patience

  constructor(attempt: StreamAttempt, limits: Limits, fails: ((element: A) => boolean) | undefined) {
    this.attempt = attempt
    this.limits = limits
    this.fails = fails
    this.patience = new Patience(attempt, limits)
  }

  /** The whole stream for its consumer, beginning with what was held back. */
  after({ held, rest }: Opened<A, E>): Chunks<A, E | Timeout> {
    const first: Chunks<A, never> = Arr.isReadonlyArrayNonEmpty(held) ? Effect.succeed(held) : Cause.done()
    // It made way for a retry, which then was refused or came to nothing.
    const isClosed = !this.attempt.isOpen
    const later = isClosed ? Cause.done() : this.judged(this.timed(rest))
    let next: Chunks<A, E | Timeout> = isClosed ? first : this.judged(first)
    return Effect.suspend(() => {
      const pull = next
      this.attempt.setIdle(undefined)
      next = later
      return pull
    })
  }

  private get readsElements(): boolean {
    return this.fails !== undefined || this.attempt.call.options?.actualCost !== undefined
  }

  private judged<F>(pull: Chunks<A, F>): Chunks<A, F> {
    return Effect.onExitPrimitive(pull, (exit): undefined => {
      this.attempt.setIdle(Fiber.getCurrent())
      this.attempt.setWaiting(false)
      if (!Exit.hasInterrupts(exit)) this.attempt.waitsSince = undefined
      if (Exit.isSuccess(exit)) return this.inspect(exit.value)
      // A consumer that leaves, early or not, has had nothing but good answers.
      if (Pull.isDoneCause(exit.cause) || Cause.hasInterruptsOnly(exit.cause)) return
      this.attempt.judgeRead(exit, this.patience)
    })
  }

  private inspect(chunk: ReadonlyArray<A>): undefined {
    if (!this.readsElements) return
    const { attempt, fails } = this
    for (const element of chunk) {
      attempt.actualCost = attempt.call.actualCostOf(element) ?? attempt.actualCost
      if (attempt.judgement.ending === "success" && fails?.(element)) {
        attempt.judgeRead(Exit.succeed(element), { isOwnFault: false })
      }
    }
  }

  /** Only the wait for the source counts as idle, so a slow consumer causes no such timeout. */
  private timed(pull: Chunks<A, E>): Chunks<A, E | Timeout> {
    const { attempt, patience } = this
    const { timer } = attempt
    const { abandonAfter } = attempt.call.plan.config.timeout
    const { idle } = patience
    const { total } = this.limits
    const onExpiry = (): Timeout => patience.expire()
    return Effect.withFiber((fiber) => {
      const enclosing = new Enclosing(enclosingOf(fiber), attempt)
      attempt.setWaiting(true)
      if (idle === Infinity && total === Infinity) return Effect.provideService(pull, CurrentEnclosing, enclosing)
      const began = timer.now()
      if (idle !== Infinity) attempt.waitsSince = began
      const duration = patience.begin(began)
      if (duration <= 0) return Effect.fail(onExpiry())
      const read = limited(pull, fiber, { timer, enclosing, duration, abandonAfter, kind: "timeout", onExpiry })
      // Every element is content, so only a `totalTimeout` needs to know how long the wait took.
      return total === Infinity ? read : Effect.tap(read, () => Effect.sync(() => patience.end(timer.now(), true)))
    })
  }
}
