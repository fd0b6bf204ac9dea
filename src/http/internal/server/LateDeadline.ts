import type { Deadline } from "../../../internal/kit.ts"

/** A time limit that starts while the handler runs. It takes effect by bringing the request's deadline forward. */
export class LateDeadline {
  /** In milliseconds. */
  readonly duration: number
  /** Whether the request's deadline is now this one. */
  binds = false
  deadline: Deadline | undefined = undefined

  constructor(duration: number) {
    this.duration = duration
  }

  start(): void {
    this.binds ||= this.deadline?.endWithin(this.duration) === true
  }
}
