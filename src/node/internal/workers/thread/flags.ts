import { createRequire } from "node:module"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { Worker, type WorkerOptions } from "node:worker_threads"
import { directoryLeft, mapPreloads } from "../preloads.ts"

/** A thread inherits the application's flags. It has no directory of its own, so after a move it is given full paths. */
export const startThread = (file: URL, options: WorkerOptions): Worker => {
  const directory = directoryLeft()
  if (directory === undefined) return new Worker(file, options)
  const { resolve } = createRequire(join(directory, "any.js"))
  const flags = mapPreloads((specifier, flag) => {
    if (URL.canParse(specifier)) return specifier
    return flag === "-r" || flag === "--require" ? resolve(specifier) : pathToFileURL(resolve(specifier)).href
  })
  const start = (execArgv: Array<string>): Worker =>
    new Worker(file, { ...options, execArgv, env: { ...process.env, NODE_OPTIONS: "" } })
  try {
    return start(flags)
  } catch (error) {
    // Flags of the whole process, such as V8's, are in force already. Only this error tells which those are.
    const refused = (error as Error).message.split(/[:,] /)
    return start(flags.filter((flag) => !refused.includes(flag)))
  }
}
