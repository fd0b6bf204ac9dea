/** Where a timer gets the time and its wake-ups from. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"

export type Cancel = () => void

export interface TimeSource {
  /** Monotonic milliseconds. */
  now(): number
  after(millis: number, run: () => void): Cancel
  /** Runs once the I/O that is ready has had its turn. */
  soon(run: () => void): void
}

/** On workerd a timer ends with the request that set it, and only that request may run its work. */
export const IS_PER_REQUEST: boolean = globalThis.navigator?.userAgent === "Cloudflare-Workers"

const { clearTimeout: clearRealTimeout, setTimeout: setRealTimeout } = globalThis
const setRealImmediate: (run: () => void) => unknown = globalThis.setImmediate ?? setRealTimeout

/** Fake timers may be in place before this module loads. Vitest's and Jest's carry a `clock`, and Node's have another name. */
const wereFake = "clock" in setRealTimeout || setRealTimeout.name !== "setTimeout"
const lasting = IS_PER_REQUEST || wereFake ? undefined : setRealTimeout

/** False where a timer that is set now may be dropped while other calls still depend on it. */
export const timersLast = (): boolean => globalThis.setTimeout === lasting

/** A real timer that keeps no process alive. */
export const inBackground = (millis: number, run: () => void): Cancel => {
  const handle: ReturnType<typeof setTimeout> & { unref?(): unknown } = setRealTimeout(run, millis)
  handle.unref?.()
  return () => clearRealTimeout(handle)
}

/** For a watcher's loop: in real time it keeps no process alive, so a script that has done its work can end. */
export const sleepInBackground = (millis: number): Effect.Effect<void> =>
  Effect.clockWith((clock) =>
    clock === Clock.Clock.defaultValue() && timersLast()
      ? Effect.callback((resume) => Effect.sync(inBackground(millis, () => resume(Effect.void))))
      : clock.sleep(Duration.millis(millis))
  )

/** Goes through an Effect `Clock`, such as a test's or the simulator's. */
export const clockSource = (clock: Clock.Clock, scheduler: Scheduler.Scheduler): TimeSource => {
  // A test clock tracks fibers through its scheduler. The scheduler of `runSync` never lets I/O run.
  const isTracked = scheduler.executionMode === "async"
  const fork = Effect.runForkWith(isTracked ? Context.make(Scheduler.Scheduler, scheduler) : Context.empty())
  return {
    now: () => Number(clock.monotonicTimeNanosUnsafe()) / 1e6,
    after: (millis, run) => {
      const sleeper = fork(Effect.map(clock.sleep(Duration.millis(millis)), run))
      return () => sleeper.interruptUnsafe()
    },
    soon: (run) => void fork(Effect.map(Effect.yieldNow, run))
  }
}

/**
 * Stands in for Effect's default clock, whose monotonic time stays real under fake timers. This one follows whichever
 * timers are installed, and its own wake-ups are always real ones, so that removing fake timers loses none.
 */
export class PlatformSource implements TimeSource {
  private timers: unknown = globalThis.setTimeout
  private reader = performance
  private offset = 0
  private latest = performance.now()

  now(): number {
    if (globalThis.setTimeout !== this.timers) this.followNewTimers()
    this.latest = this.reader.now() + this.offset
    return this.latest
  }

  after(millis: number, run: () => void): Cancel {
    const handle = setRealTimeout(run, millis)
    return () => clearRealTimeout(handle)
  }

  soon(run: () => void): void {
    setRealImmediate(run)
  }

  /** Fake time has a zero of its own. Going on from the latest reading keeps the time from jumping. */
  private followNewTimers(): void {
    this.timers = globalThis.setTimeout
    this.reader = performance
    this.offset = this.latest - this.reader.now()
  }
}
