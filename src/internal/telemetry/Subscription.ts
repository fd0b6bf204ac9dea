import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Pull from "effect/Pull"
import type { Event } from "../../Event.ts"

/** A subscriber who is further behind loses the oldest. */
const MOST_UNREAD = 1024

/** The events that one subscriber has yet to read. Effect's `Queue` would add 2 kB to every bundle that has a policy. */
export class Subscription {
  private readonly unread: Array<Event> = []
  private readonly hasNews = Latch.makeUnsafe()
  private hasEnded = false

  readonly take: Pull.Pull<readonly [Event, ...Array<Event>]> = Effect.suspend(() => {
    if (this.unread.length > 0) return Effect.succeed(this.unread.splice(0) as [Event])
    if (this.hasEnded) return Cause.done()
    this.hasNews.closeUnsafe()
    // Events are made inside gates and timers, where the subscriber's code must not run.
    return Effect.andThen(this.hasNews.await, Effect.andThen(Effect.yieldNow, this.take))
  })

  offer(event: Event): void {
    if (this.hasEnded) return
    if (this.unread.push(event) > MOST_UNREAD) this.unread.shift()
    this.hasNews.openUnsafe()
  }

  end(): void {
    this.hasEnded = true
    this.hasNews.openUnsafe()
  }
}
