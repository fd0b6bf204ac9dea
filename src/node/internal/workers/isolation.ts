/** All that differs between a thread and a process: how it starts, how messages reach it, and how it is stopped. */
import type { Transferable } from "node:worker_threads"
import type { WorkerFailed } from "../../WorkerFailed.ts"
import type { WorkerConfig } from "./options.ts"
import type { FromWorker, ToWorker } from "./protocol.ts"

export interface Isolation {
  start(config: WorkerConfig, listener: Listener): Connection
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

export interface Listener {
  receive(message: FromWorker): void
  /** Called once, after the last message. */
  exited(reason: WorkerFailed["reason"], cause: unknown): void
}
