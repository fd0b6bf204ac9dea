import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Core } from "../../../internal/kit.ts"
import { WorkerFailed } from "../../WorkerFailed.ts"
import { ambientOf } from "./ambient.ts"
import type { Delay } from "./Delay.ts"
import type { WorkerConfig } from "./options.ts"
import type { Executor, MakeExecutor, Transfer } from "./pool.ts"
import { type Converters, exitOf, type Request } from "./protocol.ts"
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
export class Workers implements Executor {
  private readonly core: Core
  private readonly config: WorkerConfig
  private readonly all = new Set<Worker>()
  /** The last one freed is the first lent, so that the others can reach their `keepAlive`. */
  private idle: Array<Worker> = []
  private readonly waiters = new Set<Waiter>()
  private broken: { readonly failure: WorkerFailed; readonly pause: number; readonly until: number } | undefined
  private lastHeldUpAt = -Infinity
  /** Set once the pool is closing. */
  private whenEmpty: (() => void) | undefined = undefined
  private readonly log: (line: Effect.Effect<void>) => void

  constructor(core: Core, config: WorkerConfig, log: (line: Effect.Effect<void>) => void) {
    this.core = core
    this.config = config
    this.log = log
  }

  untilReady(): Effect.Effect<void, WorkerFailed> | undefined {
    return this.lendable() === undefined ? this.wait : undefined
  }

  execute(task: Converters, request: Request, transfer: Transfer, delay: Delay): Effect.Effect<unknown, unknown> {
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
            if (isHeldUp) this.lastHeldUpAt = this.core.timer.now()
          },
          done: (result) => {
            delay.set(false)
            if (result === "notTaken") resume(again)
            else if (result instanceof WorkerFailed) resume(Exit.fail(result))
            else if (result[0] === "interrupted" && this.isClosed) resume(Exit.fail(closed(this.config)))
            else resume(exitOf(task, result))
          }
        }
        worker.run(job, [ambientOf(fiber), ...request], transfer)
        this.idle.pop()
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

  heldUpAt(now: number): number {
    return this.waiters.size > 0 ? now : this.lastHeldUpAt
  }

  state(): PoolState {
    const threads = this.counts()
    const failure = this.isPaused || threads.idle + threads.busy === 0 ? this.broken?.failure : undefined
    return { threads, ...(failure && { loadFailure: failure.message }) }
  }

  resize(): void {
    while (this.lendable() !== undefined && this.living > this.max) this.idle.pop()!.retire()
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
    const isSpare = this.all.size > this.max && this.living > this.max && this.waiters.size === 0
    if (this.isClosed || isSpare) return worker.retire()
    this.idle.push(worker)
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

  /** Called once. `was` is the state in which the worker was lost or told to stop. */
  gone(worker: Worker, was: WorkerState, failure: WorkerFailed): void {
    this.all.delete(worker)
    this.idle = this.idle.filter((other) => other !== worker)
    if (this.isClosed) return this.all.size === 0 ? this.whenEmpty!() : undefined
    if (was === "starting") return this.failedToLoad(failure)
    // No caller hears of this one.
    if (was === "idle" && failure.reason !== "closed") this.log(Effect.logWarning(failure.message))
    if (was === "busy" || this.waiters.size > 0) this.grow(was === "busy" ? 1 : 0)
  }

  private readonly wait = Effect.callback<void, WorkerFailed>((resume) => {
    if (this.lendable() !== undefined) return resume(Effect.void)
    if (this.isClosed) return resume(Effect.fail(closed(this.config)))
    if (this.isPaused) return resume(Effect.fail(this.broken!.failure))
    const leave = (): void => {
      this.lastHeldUpAt = this.core.timer.now()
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

  private get max(): number {
    return this.core.config.bulkhead!.maxConcurrent
  }

  private get min(): number {
    return Math.min(this.config.minThreads, this.max)
  }

  private get living(): number {
    return this.all.size - this.counts().stopping
  }

  private get isClosed(): boolean {
    return this.whenEmpty !== undefined
  }

  private get isPaused(): boolean {
    return this.broken !== undefined && this.core.timer.now() < this.broken.until
  }

  /** A worker that has crashed or is retiring may still be in the list, until it exits. */
  private lendable(): Worker | undefined {
    const { idle } = this
    while (idle.at(-1)?.state === "stopping") idle.pop()
    return idle.at(-1)
  }

  /** Starts a worker for each waiter that has none coming, and enough for `minThreads` and the replacements. */
  private grow(replacements = 0): void {
    if (this.isClosed || this.isPaused) return
    const wanted = Math.max(replacements, this.waiters.size - this.counts().starting, this.min - this.living)
    try {
      for (let count = Math.min(wanted, this.max - this.all.size); count > 0; count--) {
        this.all.add(new Worker(this.config, this))
      }
    } catch (cause) {
      this.failedToLoad(new WorkerFailed({ policy: this.config.name, reason: "load", cause }))
    }
  }

  private failedToLoad(failure: WorkerFailed): void {
    // Workers that start together fail together, and count as one failure.
    if (!this.isPaused) {
      const pause = this.broken === undefined ? FIRST_PAUSE : Math.min(2 * this.broken.pause, LONGEST_PAUSE)
      this.broken = { failure, pause, until: this.core.timer.now() + pause }
      this.log(Effect.logError(failure.message))
    }
    this.failWaiters(failure)
  }

  private failWaiters(failure: WorkerFailed): void {
    for (const wake of this.waiters) wake(Effect.fail(failure))
  }
}

/** Runs handlers on workers that end with the scope. */
export const onWorkers: MakeExecutor = (core, config) =>
  Effect.acquireRelease(
    Effect.map(Effect.context<never>(), (context) => new Workers(core, config, Effect.runForkWith(context))),
    (workers) => workers.close
  )
