/** The program that each thread runs. */
import { getHeapStatistics } from "node:v8"
import { receiveMessageOnPort, workerData } from "node:worker_threads"
import { collect } from "../garbage.ts"
import { defectReply, type ToWorker } from "../protocol.ts"
import { serve } from "../serve.ts"
import { type Boot, HAS_MESSAGE, post, TAKEN } from "./port.ts"

/** In milliseconds. A wait shorter than the kernel's tick has to reprogram a timer, which costs more than it saves. */
const LINGER = 10

const { config, port, shared } = workerData as Boot

const server = await serve(config, {
  send: (message, transfer) => post(port, message, transfer),
  keepAlive: (isNeeded) => (isNeeded ? port.ref() : port.unref()),
  noteTaken: () => Atomics.add(shared, TAKEN, 1),
  heldMb: () => getHeapStatistics().used_heap_size / 2 ** 20,
  collectGarbage: () => collect("major")
})

/**
 * A turn of the event loop costs as much as a tiny task, so a free thread first waits briefly without one.
 * Its timers and I/O are held up by at most twice `LINGER`.
 */
const next = (until: number): ToWorker | undefined => {
  if (server.isBusy() || performance.now() > until) return undefined
  Atomics.wait(shared, HAS_MESSAGE, 0, LINGER)
  return receiveMessageOnPort(port)?.message as ToWorker | undefined
}

port.on("message", (first: ToWorker) => {
  const until = performance.now() + LINGER
  for (let message: ToWorker | undefined = first; message !== undefined; message = next(until)) {
    Atomics.store(shared, HAS_MESSAGE, 0)
    server.take()
    server.handle(message)
    if (message === "close") return
  }
})
port.on("messageerror", (error) => {
  Atomics.add(shared, TAKEN, 1)
  post(port, defectReply(error))
})
