import { MessageChannel, receiveMessageOnPort } from "node:worker_threads"
import { startThread } from "./flags.ts"
import type { Isolation } from "../isolation.ts"
import { defectReply, type FromWorker } from "../protocol.ts"
import { type Boot, HAS_MESSAGE, post, TAKEN } from "./port.ts"

/** A thread inherits every flag, and under `--input-type` Node refuses to start from a file. It can still import one. */
const entryPoint = (): URL => {
  const source = `import ${JSON.stringify(new URL("./main.js", import.meta.url))}`
  return new URL(`data:text/javascript,${encodeURIComponent(source)}`)
}

const isOutOfMemory = (error: unknown): boolean =>
  (error as NodeJS.ErrnoException | null)?.code === "ERR_WORKER_OUT_OF_MEMORY"

export const threadIsolation: Isolation = {
  copy: (value, transfer = []) => structuredClone(value, { transfer: transfer as Array<ArrayBuffer> }),

  start: (config, listener) => {
    const { port1: port, port2: threadsPort } = new MessageChannel()
    const shared = new Int32Array(new SharedArrayBuffer(2 * Int32Array.BYTES_PER_ELEMENT))
    const thread = startThread(entryPoint(), {
      name: config.name,
      workerData: { port: threadsPort, shared, config } satisfies Boot,
      transferList: [threadsPort],
      // V8 cannot change this later, so it is the limit of a task on top of the most that earlier ones can have left.
      resourceLimits: { maxOldGenerationSizeMb: 2 * config.memoryLimitMb }
    })
    let fatal: { readonly error: unknown } | undefined

    port.on("message", (message: FromWorker) => listener.receive(message)).unref()
    port.on("messageerror", (error) => listener.receive(defectReply(error)))
    thread.on("error", (error) => (fatal = { error }))
    thread.on("exit", (code) => {
      // The news of an exit can overtake the thread's last messages.
      for (let last = receiveMessageOnPort(port); last !== undefined; last = receiveMessageOnPort(port)) {
        listener.receive(last.message as FromWorker)
      }
      if (fatal === undefined) listener.exited("exit", new Error(`exit code ${code}`))
      else listener.exited(isOutOfMemory(fatal.error) ? "outOfMemory" : "crash", fatal.error)
    })

    return {
      send: (message, transfer) => {
        post(port, message, transfer)
        Atomics.store(shared, HAS_MESSAGE, 1)
        Atomics.notify(shared, HAS_MESSAGE)
      },
      taken: () => Atomics.load(shared, TAKEN),
      keepAlive: (isNeeded) => (isNeeded ? thread.ref() : thread.unref()),
      kill: () => void thread.terminate()
    }
  }
}
