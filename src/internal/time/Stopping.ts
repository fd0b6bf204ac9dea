import { Alarm } from "../collections/AlarmHeap.ts"
import { type Bounds, type Enclosing, workAround } from "./Enclosing.ts"
import type { Timer } from "./Timer.ts"

/** How long a caller waits for interrupted work to clean up, unless told otherwise. */
export const DEFAULT_ABANDON_AFTER = 1000

/** A policy's deadline is a promise to whoever is waiting, so clean-up may stretch it by no more than 100 ms, a late timer included. */
const LONGEST_OVERRUN = 90

/** When a caller who begins to wait for clean-up at `now` stops waiting. `Infinity` waits even past the deadline. */
export const abandonTime = (now: number, abandonAfter: number, deadlineAt: number): number =>
  abandonAfter === Infinity ? Infinity : Math.min(now + abandonAfter, deadlineAt + LONGEST_OVERRUN)

interface Stoppable {
  readonly timer: Timer
  readonly enclosing: Enclosing
  abandonAt(now: number): number
  countLingering(change: number): void
  leftBehind(): void
}

/** Work whose result is decided, and which is not finished. Its caller waits for it until this alarm, and then abandons it. */
export class Stopping extends Alarm {
  isAbandoned = false
  private readonly work: Stoppable
  private isLingering = false
  /** The enclosing work, which keeps its slot until this abandoned work has finished. */
  private holder: Bounds | undefined = undefined

  constructor(work: Stoppable) {
    super()
    this.work = work
    work.timer.set(this, work.abandonAt(work.timer.now()))
  }

  /** Work lingers from when it is told to stop, or is abandoned, until it is finished. */
  setLingering(isLingering: boolean): void {
    if (isLingering !== this.isLingering) this.work.countLingering(isLingering ? 1 : -1)
    this.isLingering = isLingering
  }

  /** The caller waits no longer. */
  ring(): void {
    const { work } = this
    if (this.isAbandoned) return
    this.isAbandoned = true
    work.timer.clear(this)
    this.setLingering(true)
    this.holder = workAround(work.enclosing)[0]
    this.holder?.hold()
    work.leftBehind()
  }

  /** The work is finished, and `giveBack` returns what it took. That comes before the enclosing work may do the same. */
  end(giveBack: () => void): void {
    this.work.timer.clear(this)
    this.setLingering(false)
    giveBack()
    this.holder?.letGo()
  }
}
