import * as Effect from "effect/Effect"
import {
  Alarm,
  CurrentEnclosing,
  type Deadline,
  type Enclosing,
  enclosingOf,
  type Timer
} from "../../../internal/kit.ts"

/** A deadline whose time is set while its work runs. It goes inside an ordinary one, and stops the work by expiring that. */
export class LateDeadline extends Alarm implements Deadline {
  readonly timer: Timer
  deadlineAt = Infinity
  enclosing!: Enclosing
  /** In milliseconds. */
  readonly duration: number
  hasExpired = false

  constructor(timer: Timer, duration: number) {
    super()
    this.timer = timer
    this.duration = duration
  }

  get binds(): boolean {
    return this.enclosing.deadline!.binds
  }

  /** The result must run directly inside the ordinary deadline. */
  around<A, E>(work: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.withFiber((fiber) => {
      this.enclosing = enclosingOf(fiber)
      const inside = Effect.provideService(work, CurrentEnclosing, { ...this.enclosing, deadline: this })
      return Effect.ensuring(
        inside,
        Effect.sync(() => this.timer.clear(this))
      )
    })
  }

  start(): void {
    if (this.deadlineAt !== Infinity || !this.binds) return
    this.deadlineAt = this.timer.now() + this.duration
    this.timer.set(this, this.deadlineAt)
  }

  ring(now: number): void {
    this.expire(now)
  }

  expire(now: number): void {
    if (!this.binds) return
    this.hasExpired = true
    this.enclosing.deadline!.expire(now)
  }
}
