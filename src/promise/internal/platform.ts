/** Effect's services for a program that has none of its own. */
import * as Cause from "effect/Cause"
import * as FileSystem from "effect/FileSystem"
import { format } from "effect/Formatter"
import type * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import { CurrentLogAnnotations } from "effect/References"
import * as Stream from "effect/Stream"
import type * as Fs from "node:fs"
import type { LogEntry } from "../Resilience.ts"

/** Well over what `Settings` takes, so that it can tell that a file is too large. */
const MOST_BYTES = 4 * 1024 * 1024

/** All that `Settings` needs. An import of `node:fs` would keep this entry point out of browsers and workerd. */
export const Files: Layer.Layer<FileSystem.FileSystem> = /* @__PURE__ */ FileSystem.layerNoop({
  stream: (path) =>
    Stream.suspend((): Stream.Stream<Uint8Array> => {
      const fs: typeof Fs | undefined = globalThis.process?.getBuiltinModule?.("node:fs")
      if (fs === undefined) return Stream.fail(new Error("this platform has no files") as never)
      const chunks: AsyncIterable<Uint8Array> = fs.createReadStream(path, { end: MOST_BYTES })
      return Stream.fromAsyncIterable(chunks, (error) => error as never)
    })
})

export const loggingTo = (log: (entry: LogEntry) => void): Layer.Layer<never> =>
  Logger.layer([
    Logger.make(({ cause, fiber, logLevel, message }) => {
      const parts = [message, cause.reasons.length > 0 ? Cause.pretty(cause) : []].flat()
      const text = parts.map((part) => (typeof part === "string" ? part : format(part))).join(" ")
      const level = logLevel.toLowerCase() as LogEntry["level"]
      // A logger that throws or rejects has nowhere to be reported, and must not fail a call or end the process.
      const write = async (): Promise<void> =>
        log({ level, message: text, fields: fiber.getRef(CurrentLogAnnotations) })
      write().catch(() => {})
    })
  ])
