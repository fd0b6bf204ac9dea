/** Garbage collection on request, for the application's thread or a worker's. */
import { getHeapStatistics, setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"

let collector = globalThis.gc

/** Without `--expose-gc`, the function can be had from a context that is made while that flag is briefly on. */
export const collect = (type: "minor" | "major"): void => {
  if (collector === undefined) {
    setFlagsFromString("--expose-gc")
    collector = runInNewContext("globalThis.gc") as typeof collector
    setFlagsFromString("--no-expose-gc")
  }
  // Node 20 takes any options for a minor collection.
  if (type === "major") collector?.()
  else collector?.({ type })
}

/**
 * V8 can start on the whole heap after 8 MB of new buffers, so a worker stays well below that. A pool's results are in
 * use for longer, and any that outlive two minor collections are left for a major one.
 */
const MOST_PILED_BYTES = { worker: 4 * 2 ** 20, pool: 8 * 2 ** 20 }

let leastBytes = Infinity

/**
 * Call it for each message. The buffers in messages mostly die young, but take no room in the heap, so V8 lets them pile up
 * and then collects the whole heap. A minor collection frees them for a small part of that cost.
 */
export const freeDroppedBuffers = (side: keyof typeof MOST_PILED_BYTES): void => {
  const bytes = getHeapStatistics().external_memory
  leastBytes = Math.min(leastBytes, bytes)
  if (bytes - leastBytes < MOST_PILED_BYTES[side]) return
  collect("minor")
  leastBytes = bytes
}
