import { nextTick } from "node:process"
import { performance } from "node:perf_hooks"
// Not the globals, which a test may fake. One lost turn would hold every request for good.
import { setImmediate, setTimeout } from "node:timers"

/** What shedding needs of the event loop. Times are in milliseconds. */
export interface Loop {
  now(): number
  /** For how long the loop has had nothing to do, in all. */
  idleTime(): number
  /** Runs `task` once this turn's sockets have been read, or if that is past, once the next turn's have. */
  afterReading(task: () => void): void
  /** Runs `task` in this turn, once every promise that can go on has. */
  afterPromises(task: () => void): void
  after(millis: number, task: () => void): void
}

export const nodeLoop: Loop = {
  now: () => performance.now(),
  idleTime: () => performance.eventLoopUtilization().idle,
  afterReading: (task) => void setImmediate(task),
  afterPromises: (task) => void Promise.resolve(task).then(nextTick),
  after: (millis, task) => void setTimeout(task, millis)
}
