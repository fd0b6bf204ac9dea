/** All that differs between a thread and a process: how it starts, how messages reach it, and how it is stopped. */
import type { Transferable } from "node:worker_threads"
import type { WorkerConfig } from "./options.ts"
import type { ToWorker } from "./protocol.ts"
import type { Worker } from "./Worker.ts"

export interface Isolation {
  start(config: WorkerConfig, listener: Pick<Worker, "receive" | "exited">): Connection
  /** A value as the other side would get it. */
  readonly copy: <A>(value: A, transfer?: ReadonlyArray<Transferable>) => A
}

/** The pool's hold on one thread or process. */
export interface Connection {
  /** Throws if the message cannot be copied. */
  send(message: ToWorker, transfer?: ReadonlyArray<Transferable>): void
  /** How many messages the worker has begun on. It is exact once the worker has exited. */
  taken(): number
  /** Whether the application has to go on running for this worker. It does at first. */
  keepAlive(isNeeded: boolean): void
  kill(): void
}
