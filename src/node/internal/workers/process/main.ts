/** The program that each worker process runs. */
import { once } from "node:events"
import { type OnReadOpts, Socket } from "node:net"
import { Worker } from "node:worker_threads"
import type { FromWorker, ToWorker } from "../protocol.ts"
import { CHANNEL_FD, frameOf, frameReader, RECEIPT } from "./frames.ts"
import { killWorker } from "./group.ts"
import type { Boot } from "./isolation.ts"
import {
  blockFor,
  collectGarbage,
  COUNT_KEY,
  heldMb,
  holdsMoreThan,
  IS_BUSY,
  IS_COUNTING,
  liveMb,
  OVERHEAD_MB,
  reportOutOfMemory,
  residentMb,
  type Watch
} from "./memory.ts"

/** About as much as a pipe holds. */
const READ_BYTES = 256 * 1024

// A supervisor may signal every process of the service at once. When a worker ends is for its pool to say.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => {})

const { config, directory, parentPid } = JSON.parse(process.argv.pop()!) as Boot
if (directory !== undefined) process.chdir(directory)
const shared = new Int32Array(new SharedArrayBuffer(3 * Int32Array.BYTES_PER_ELEMENT))

const setBusy = (isBusy: boolean): void => {
  Atomics.store(shared, IS_BUSY, Number(isBusy))
  if (isBusy) Atomics.notify(shared, IS_BUSY)
}

/** It waits to be killed. If it killed itself during a count, Node would print a notice about a debugger. */
const stopOutOfMemory = (): void => {
  reportOutOfMemory()
  blockFor(Infinity)
}

let loadedMb = 0
/** What earlier tasks have left in the worker. It is not held against the next. */
let leftMb = 0

Object.defineProperty(globalThis, Symbol.for(COUNT_KEY), {
  value: () => {
    if (holdsMoreThan(config.memoryLimitMb + leftMb)) stopOutOfMemory()
    Atomics.store(shared, IS_COUNTING, 0)
  }
})

setBusy(true)
const watchdog = new Worker(new URL("./watchdog.js", import.meta.url), {
  workerData: { parentPid, limitMb: config.memoryLimitMb, shared } satisfies Watch,
  // It needs none of the parent's loaders.
  execArgv: [],
  env: {}
})

// Effect is imported only now, so that the signals and the watchdog do not have to wait for it.
const [{ serve }, { defectReply }] = await Promise.all([
  import("../serve.ts"),
  import("../protocol.ts"),
  once(watchdog, "online")
])
watchdog.unref()
Atomics.store(shared, OVERHEAD_MB, Math.max(1, residentMb() - heldMb()))

// The pool sends nothing before `server` is ready.
const read = frameReader<ToWorker>({
  onFrame: () => {
    server.take()
    if (!server.isBusy()) leftMb = Math.max(0, heldMb() - loadedMb)
  },
  onMessage: (message) => {
    if (message !== "interrupt") setBusy(true)
    server.handle(message)
  },
  onBadMessage: (error) => send(defectReply(error)),
  onBroken: stopOutOfMemory
})

const buffer = Buffer.allocUnsafe(READ_BYTES)
const onread: OnReadOpts = {
  buffer,
  callback: (size) => {
    read(buffer.subarray(0, size))
    return true
  }
}
const pipe = new Socket({ fd: CHANNEL_FD, onread })
const poolHasGone = (): void => killWorker(process.pid)
pipe.on("error", poolHasGone).on("end", poolHasGone)

const send = (message: FromWorker): void => {
  pipe.write(frameOf(message))
  if (message[0] !== "strayFault") setBusy(false)
}

const server = await serve(config, {
  send,
  keepAlive: (isNeeded) => (isNeeded ? pipe.ref() : pipe.unref()),
  // The pool has read the last reply, so the pipe has room, and Node writes at once.
  noteTaken: () => pipe.write(RECEIPT),
  heldMb,
  collectGarbage
})
// Garbage in this figure would hide as much of what tasks leave, and the next task would be charged for that.
loadedMb = liveMb()
