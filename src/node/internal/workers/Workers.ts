import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { constVoid } from "effect/Function"
import { Timer } from "../../../internal/kit.ts"
import { WorkerFailed } from "../../WorkerFailed.ts"
import { ambientOf } from "./ambient.ts"
import type { WorkerConfig } from "./options.ts"
import type { Execute } from "./pool.ts"
import { exitOf } from "./protocol.ts"
import { closed, type Job, slowStart, Worker, type WorkerState } from "./Worker.ts"
import type { PoolState, ThreadCounts } from "../../WorkerBulkhead.ts"

/** After a failed load no worker starts for this long. The pause doubles with each failure in a row. */
const FIRST_PAUSE = 1000
const LONGEST_PAUSE = 15_000

type Waiter = (result: Effect.Effect<void, WorkerFailed>) => void

/**
 * Starts, lends and retires workers. The core's bulkhead decides who may have one, so there are never more
 * waiters here than slots. Only a call or a change of settings starts a worker, so no fault can make a loop of it.
 * Effect's `Pool` would not do: its size is fixed when it is made, and the bulkhead's changes with the settings.
 */
export class Workers {
  /** Charges the tenant of a call for a slot, until the function that it returns is called. */
  charge: (caller: Context.Context<never>) => () => void = () => constVoid
  private readonly config: WorkerConfig
  private readonly size: () => number
  private readonly timer: Timer
  private readonly all = new Set<Worker>()
  private readonly waiters = new Set<Waiter>()
  private broken: { readonly failure: WorkerFailed; readonly pause: number; readonly until: number } | undefined
  private lastHeldUpAt = -Infinity
  /** Set once the pool is closing. */
  private whenEmpty: (() => void) | undefined = undefined
  private readonly log: (line: Effect.Effect<void>) => void

  /** `size` reads the bulkhead's. The context supplies the clock and the loggers. */
  constructor(config: WorkerConfig, size: () => number, context: Context.Context<never>) {
    this.config = config
    this.size = size
    this.timer = Timer.of(context)
    this.log = Effect.runForkWith(context)
  }

  /** The oldest that is idle, so that the others can reach their `keepAlive`. */
  lendable(): Worker | undefined {
    for (const worker of this.all) if (worker.state === "idle") return worker
    return undefined
  }

  readonly execute: Execute = (task, request, transfer, delay) => {
    const again = Effect.suspend(() => {
      delay.set(true)
      const waited = Effect.ensuring(
        this.wait,
        Effect.sync(() => delay.set(false))
      )
      return Effect.andThen(waited, this.execute(task, request, transfer, delay))
    })
    return Effect.withFiber((fiber) =>
      Effect.callback((resume) => {
        const worker = this.lendable()
        // Another call took the worker while this fiber was yielding, just past the gate.
        if (worker === undefined) return resume(again)
        const job: Job = {
          heldUp: (isHeldUp) => {
            delay.set(isHeldUp)
            if (isHeldUp) this.lastHeldUpAt = this.timer.now()
          },
          chargeForStart: () => this.charge(fiber.context),
          done: (result) => {
            delay.set(false)
            if (result === "notTaken") resume(again)
            else if (result instanceof WorkerFailed) resume(Exit.fail(result))
            else if (result[0] === "interrupted" && this.isClosed) resume(Exit.fail(closed(this.config)))
            else resume(exitOf(task, result))
          }
        }
        worker.run(job, [ambientOf(fiber), ...request], transfer)
        // The fiber, and with it the slot, lasts until the worker has answered or is gone.
        return Effect.callback<void>((stopped) => {
          if (worker.job !== job) return stopped(Effect.void)
          job.done = (result) => {
            const died = typeof result !== "string" && !(result instanceof WorkerFailed) && result[0] === "defect"
            stopped(died ? (exitOf(task, result) as Exit.Exit<never>) : Effect.void)
          }
          worker.interrupt()
        })
      })
    )
  }

  /** The last time that a call had its slot, and no worker to begin its task. */
  heldUpAt(now: number): number {
    return this.waiters.size > 0 ? now : this.lastHeldUpAt
  }

  state(): PoolState {
    const threads = this.counts()
    const failure = this.isPaused || threads.idle + threads.busy === 0 ? this.broken?.failure : undefined
    return { threads, ...(failure && { loadFailure: failure.message }) }
  }

  /** The bulkhead's size has been set. */
  resize(): void {
    for (const worker of this.all) if (worker.state === "idle" && this.living > this.size()) worker.retire()
    this.grow()
  }

  readonly close = Effect.callback<void>((resume) => {
    this.whenEmpty = () => resume(Effect.void)
    if (this.all.size === 0) this.whenEmpty()
    for (const worker of this.all) worker.retire()
    this.failWaiters(closed(this.config))
  })

  /** The worker has loaded, or has finished a job. */
  freed(worker: Worker, loaded: boolean): void {
    if (loaded) this.broken = undefined
    // A waiter got its slot before the pool shrank, and is still owed a worker.
    const isSpare = this.all.size > this.size() && this.living > this.size() && this.waiters.size === 0
    if (this.isClosed || isSpare) return worker.retire()
    if (this.all.size < this.min && !loaded) this.grow()
    for (const wake of this.waiters) {
      if (this.lendable() === undefined) break
      wake(Effect.void)
    }
  }

  /** The worker has had nothing to do for `keepAlive`. */
  expired(worker: Worker): void {
    if (this.living > this.min) worker.retire()
  }

  /** A worker takes no more jobs, because of what earlier work left behind. */
  spoilt(what: string, error?: unknown): void {
    const message = `A worker of ${JSON.stringify(this.config.name)} is retired, for ${what}`
    this.log(error === undefined ? Effect.logWarning(message) : Effect.logWarning(message, Cause.die(error)))
  }

  /** Called once. `was` is the state in which the worker was lost or told to stop, and `job` what it had begun. */
  gone(worker: Worker, was: WorkerState, failure: WorkerFailed, job: Job | undefined): void {
    this.all.delete(worker)
    if (this.isClosed) return this.all.size === 0 ? this.whenEmpty!() : undefined
    if (was === "starting") return this.failedToLoad(failure)
    // No caller hears of this one.
    if (was === "idle" && failure.reason !== "closed") this.log(Effect.logWarning(failure.message))
    if (was !== "busy" && this.waiters.size === 0) return
    const successor = this.grow(was === "busy" ? 1 : 0)
    if (successor !== undefined) successor.afterStart = job?.chargeForStart()
  }

  /** Ends when a worker is idle, though another call may take it first. */
  readonly wait = Effect.callback<void, WorkerFailed>((resume) => {
    if (this.lendable() !== undefined) return resume(Effect.void)
    if (this.isClosed) return resume(Effect.fail(closed(this.config)))
    if (this.isPaused) return resume(Effect.fail(this.broken!.failure))
    const leave = (): void => {
      this.lastHeldUpAt = this.timer.now()
      this.waiters.delete(waiter)
      clearTimeout(timer)
    }
    const waiter: Waiter = (result) => {
      leave()
      resume(result)
    }
    // A thread that is stuck in a native call while it loads cannot be terminated, and would never tell us so.
    const timer = setTimeout(() => waiter(Effect.fail(slowStart(this.config))), this.config.startTimeout)
    this.waiters.add(waiter)
    this.grow()
    return Effect.sync(leave)
  })

  private counts(): ThreadCounts {
    const counts = { starting: 0, idle: 0, busy: 0, stopping: 0 }
    for (const { state } of this.all) counts[state]++
    return counts
  }

  private get min(): number {
    return Math.min(this.config.minThreads, this.size())
  }

  private get living(): number {
    return this.all.size - this.counts().stopping
  }

  private get isClosed(): boolean {
    return this.whenEmpty !== undefined
  }

  private get isPaused(): boolean {
    return this.broken !== undefined && this.timer.now() < this.broken.until
  }

  /** Starts a worker for each waiter that has none coming, and enough for `minThreads` and the replacements. Returns the last. */
  private grow(replacements = 0): Worker | undefined {
    if (this.isClosed || this.isPaused) return undefined
    let started: Worker | undefined
    const wanted = Math.max(replacements, this.waiters.size - this.counts().starting, this.min - this.living)
    try {
      for (let count = Math.min(wanted, this.size() - this.all.size); count > 0; count--) {
        this.all.add((started = new Worker(this.config, this)))
      }
    } catch (cause) {
      this.failedToLoad(new WorkerFailed({ policy: this.config.name, reason: "load", cause }))
    }
    return started
  }

  private failedToLoad(failure: WorkerFailed): void {
    // Workers that start together fail together, and count as one failure.
    if (!this.isPaused) {
      const pause = this.broken === undefined ? FIRST_PAUSE : Math.min(2 * this.broken.pause, LONGEST_PAUSE)
      this.broken = { failure, pause, until: this.timer.now() + pause }
      this.log(Effect.logError(failure.message))
    }
    this.failWaiters(failure)
  }

  private failWaiters(failure: WorkerFailed): void {
    for (const wake of this.waiters) wake(Effect.fail(failure))
  }
}
