import type { Timer } from "../../../internal/kit.ts"

/** Until when a call's task was kept from beginning by the state of its worker. Its `timeout` runs from then. */
export class Delay {
  private readonly timer: Timer
  private isGoingOn = false
  private endedAt = -Infinity

  constructor(timer: Timer) {
    this.timer = timer
  }

  set(isGoingOn: boolean): void {
    if (this.isGoingOn && !isGoingOn) this.endedAt = this.timer.now()
    this.isGoingOn = isGoingOn
  }

  until(now: number): number {
    return this.isGoingOn ? now : this.endedAt
  }
}
