/** A worker process gets its parent's flags, loaders above all, but for those listed here. */
import { wordsOf } from "../preloads.ts"

const NOT_INHERITED = [
  // Node would run something other than the worker's program.
  /^-(e|p|pe|i|c)$/,
  /^--(eval|print|input-type|interactive|check|run|entry-url|snapshot-blob|build-snapshot.*)$/,
  /^--(watch.*|test|test-.*|experimental-test-(coverage|isolation))$/,
  // The worker would wait for a debugger, or want the parent's port.
  /^--(inspect.*|debug-port)$/,
  // The variables are in the environment already, and the file may be gone.
  /^--env-file.*$/,
  // The pool sets the worker's memory, and decides what an uncaught exception costs.
  /^--((max|min|initial)-(old-space|semi-space|heap)-size.*|abort-on-uncaught-exception)$/
]

const isInherited = (flag: string): boolean => {
  const name = flag.split("=")[0]!.replaceAll("_", "-")
  return !NOT_INHERITED.some((pattern) => pattern.test(name))
}

/** A word that is not a flag is the value of the one before it, and stays or goes with it. */
export const inheritedFlags = (words: ReadonlyArray<string>): Array<string> => {
  let isKept = true
  return words.filter((word) => {
    const unquoted = word.replaceAll('"', "")
    if (unquoted.startsWith("-")) isKept = isInherited(unquoted)
    return isKept
  })
}

export const inheritedNodeOptions = (text = ""): string => inheritedFlags(wordsOf(text)).join(" ")
