/** What every worker does, in a thread or a process: it loads the worker module, and then runs one task at a time. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type { Transferable } from "node:worker_threads"
import type { Module, Tasks } from "../../WorkerTask.ts"
import { runIn } from "./ambient.ts"
import { Blame } from "./Blame.ts"
import { freeDroppedBuffers } from "./garbage.ts"
import { Handlers } from "./Handlers.ts"
import type { WorkerConfig } from "./options.ts"
import { type Dispatch, faultReport, type FromWorker, type ToWorker } from "./protocol.ts"

/** The worker's end of its channel to the pool. */
export interface Channel {
  readonly send: (message: FromWorker, transfer?: ReadonlyArray<Transferable>) => void
  /** Whether listening for messages keeps the worker running. It does at first. */
  readonly keepAlive: (isNeeded: boolean) => void
  /** Adds one to the pool's `Connection.taken`, even if the worker never runs again. */
  readonly noteTaken: () => void
  /** The memory that counts against the limit, with its garbage. */
  readonly heldMb: () => number
  readonly collectGarbage: () => void
}

export interface Server {
  /** A message has begun to arrive. `handle` follows. */
  readonly take: () => void
  readonly handle: (message: ToWorker) => void
  readonly isBusy: () => boolean
}

/** A worker that was kept any nearer to its limit would collect its garbage before every task. */
const NEARLY = 0.9

/** Milliseconds for the sockets that an interrupted task has aborted to close. */
const CLOSING = 10

/** The timers, sockets and requests that this worker is waiting for. */
const countPending = (): number => process.getActiveResourcesInfo().length

/** Resolves once the pool has been told that the worker is ready. */
export const serve = async (config: WorkerConfig, channel: Channel): Promise<Server> => {
  const { collectGarbage, heldMb, keepAlive, noteTaken, send } = channel
  const blame = new Blame({
    onOwnFault: (error) => send(faultReport("crashed", error)),
    onStrayFault: (error) => {
      send(faultReport("strayFault", error))
      // The running task may be waiting for the very callback that threw. With nothing left to run, the worker exits.
      if (blame.isBusy) keepAlive(false)
    }
  })
  const scope = Scope.makeUnsafe()
  const { handlers, services } = await blame.begin(async () => {
    const { default: module } = (await import(config.module)) as { readonly default: Module<Tasks> }
    return {
      handlers: new Handlers(module, config.taskNames),
      services: await Effect.runPromise(Layer.buildWithScope(module.layer ?? Layer.empty, scope))
    }
  })
  blame.end()

  let running: Fiber.Fiber<unknown, unknown> | undefined

  const run = ([ambient, ...request]: Dispatch): void => {
    const answer = (exit: Exit.Exit<unknown, unknown>): void => {
      running = undefined
      handlers.answer(request[0], exit, send)
      blame.end()
      keepAlive(true)
    }
    const work = handlers.start(request)
    if (Exit.isExit(work)) return answer(work)
    const pendingBefore = countPending()
    running = runIn(services, ambient, work)
    running.addObserver((exit) => {
      const hasLeftWork = (): boolean => Exit.hasInterrupts(exit) && countPending() > pendingBefore
      if (!hasLeftWork()) return answer(exit)
      // A promise that ignores its signal would go on, beside its own retry or another caller's task.
      setTimeout(() => {
        if (hasLeftWork()) send(faultReport("strayFault", new Error("an interrupted task did not stop all its work")))
        answer(exit)
      }, CLOSING).unref()
    })
  }

  const close = (): void => void Effect.runFork(Scope.close(scope, Exit.void)).addObserver(() => process.exit())

  /** The last message was answered with `"ready"`, which is a promise to take the next task. */
  let hasPromised = true
  let isFull = false

  send("ready")
  return {
    // Memory is counted now, since the last task's input and output are garbage, and the next one's are not here yet.
    take: () => {
      if (!isFull && !hasPromised && !blame.isBusy && heldMb() > config.memoryLimitMb) {
        collectGarbage()
        isFull = heldMb() > NEARLY * config.memoryLimitMb
        if (isFull) send("full")
      }
      if (!isFull) noteTaken()
      freeDroppedBuffers("worker")
    },
    handle: (message) => {
      hasPromised = message === "probe"
      if (message === "close") close()
      else if (isFull) return
      else if (message === "probe") send("ready")
      else if (message === "interrupt") running?.interruptUnsafe()
      else blame.begin(() => run(message))
    },
    isBusy: () => blame.isBusy
  }
}
