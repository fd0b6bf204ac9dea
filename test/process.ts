import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"

/** Holds up the event loop, as a long computation does. */
export const block = (millis: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, millis)

let gc: (() => void) | undefined

export const collectGarbage = (): void => {
  if (gc === undefined) setFlagsFromString("--expose-gc")
  gc ??= runInNewContext("gc")
  gc!()
}
