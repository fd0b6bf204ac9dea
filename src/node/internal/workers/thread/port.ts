import type { MessagePort, Transferable } from "node:worker_threads"
import type { WorkerConfig } from "../options.ts"
import type { FromWorker, ToWorker } from "../protocol.ts"

/** What a thread is started with. */
export interface Boot {
  /** A channel of our own, so that nothing the module posts to `parentPort` is taken for a reply. */
  readonly port: MessagePort
  /** Memory that both sides see, with the two slots below. */
  readonly shared: Int32Array
  readonly config: WorkerConfig
}

/** Set to 1 after each message to the thread. It only saves time: the port alone would do. */
export const HAS_MESSAGE = 0
/** How many messages the thread has begun on. */
export const TAKEN = 1

/** Throws if the message cannot be sent. */
export const post = (
  port: MessagePort,
  message: ToWorker | FromWorker,
  transfer?: ReadonlyArray<Transferable>
): void => {
  // Node 20 would send a buffer that has been moved before as an empty one. Making a view of it throws.
  transfer?.forEach((item) => item instanceof ArrayBuffer && new Uint8Array(item))
  port.postMessage(message, transfer)
}
