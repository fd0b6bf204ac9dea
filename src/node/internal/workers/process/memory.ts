/**
 * How a worker process is held to `memoryLimitMb`. V8's own limit leaves out buffers, so the watchdog thread reads the
 * size of the whole process. That size includes garbage, so while it is past the limit the main thread is interrupted
 * to count what is really held. Past a ceiling, the process is ended without that count.
 */
import { writeSync } from "node:fs"
import { getHeapStatistics } from "node:v8"
import { OUT_OF_MEMORY_FD } from "./frames.ts"

/** What the watchdog is started with. */
export interface Watch {
  readonly parentPid: number
  readonly limitMb: number
  /** Memory that both threads see, with the three slots below. */
  readonly shared: Int32Array
}

/** 1 while the worker loads or runs a task. */
export const IS_BUSY = 0
/** 1 from the watchdog's request for a count until the main thread has made it. */
export const IS_COUNTING = 1
/** What Node itself takes, which is not held against the limit. Zero until it has been measured. */
export const OVERHEAD_MB = 2

/** The key of the global function that makes the count. */
export const COUNT_KEY = "effect-resilience/countMemory"

/** Only the inspector can interrupt a busy thread. Node can be built without it, and the permission model forbids it. */
export const CAN_INTERRUPT = process.features.inspector && process.permission === undefined

const MB = 2 ** 20
/** V8's young generation takes three times this. Left alone, it is sized by the machine and can exceed a small limit. */
const SEMI_SPACE_MB = 16
/** V8 lets this much of dropped buffers pile up before it collects them, whatever the limit. */
const GARBAGE_MB = 64
/** Twice V8's largest object. */
const LARGEST_STEP_MB = 2048

/** Room for one task's limit, and as much again for what earlier tasks left, garbage, and memory not yet given back. */
export const ceilingOf = (limitMb: number): number => 2 * limitMb + GARBAGE_MB

/** V8's abort at its own limit looks like any other crash, so that limit is put where the watchdog comes first. */
export const memoryFlags = (limitMb: number): ReadonlyArray<string> => [
  `--max-old-space-size=${CAN_INTERRUPT ? ceilingOf(limitMb) + LARGEST_STEP_MB : 2 * limitMb}`,
  `--max-semi-space-size=${SEMI_SPACE_MB}`,
  "--expose-gc"
]

export const residentMb = (): number => process.memoryUsage.rss() / MB

/** The calling thread's objects and buffers. */
export const heldMb = (): number => {
  const { external_memory, used_heap_size } = getHeapStatistics()
  return (used_heap_size + external_memory) / MB
}

const COLLECTIONS: ReadonlyArray<() => void> = [
  // This one also gives empty pages back to the system. Node 20 takes it for a minor collection.
  () => gc!({ type: "major", flavor: "last-resort" }),
  () => gc!(),
  // Buffers are freed in the background. Any further collection waits for that, and this is the cheapest.
  () => gc!({ type: "minor" })
]

export const collectGarbage = (): void => COLLECTIONS.forEach((collect) => collect())

/** What the worker holds without its garbage. The last resort is left out, since it takes several times as long. */
export const liveMb = (): number => {
  for (const collect of COLLECTIONS.slice(1)) collect()
  return heldMb()
}

/** Collects garbage only for as long as the answer depends on it. */
export const holdsMoreThan = (limitMb: number): boolean => {
  for (const collect of COLLECTIONS) {
    if (heldMb() <= limitMb) return false
    collect()
  }
  return heldMb() > limitMb
}

export const reportOutOfMemory = (): void => {
  try {
    writeSync(OUT_OF_MEMORY_FD, "!")
  } catch {
    // The pool has gone, and the process is about to follow it.
  }
}

const neverNotified = new Int32Array(new SharedArrayBuffer(4))

export const blockFor = (millis: number): void => void Atomics.wait(neverNotified, 0, 0, millis)
