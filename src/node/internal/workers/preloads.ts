/** Node looks for `--import` and its like from the directory in which it starts, and an application can leave that. */
import { existsSync } from "node:fs"
import { resolve } from "node:path"

/** Node splits `NODE_OPTIONS` at spaces, except inside double quotes. */
export const wordsOf = (nodeOptions = ""): Array<string> => nodeOptions.match(/(?:[^ "]|"(?:\\.|[^"\\])*")+/g) ?? []

const PRELOAD = /^(-r|--require|--import|--loader|--experimental[-_]loader)(?:=(.*))?$/

/** The flags that the application was started with, with each module to preload passed through `change`. */
export const mapPreloads = (change: (specifier: string, flag: string) => string): Array<string> => {
  const inEnvironment = wordsOf(process.env.NODE_OPTIONS).map((word) => word.replaceAll(/\\(.)|"/g, "$1"))
  return [...inEnvironment, ...process.execArgv].map((word, index, words) => {
    const [, flag, specifier] = PRELOAD.exec(word) ?? []
    if (specifier !== undefined) return `${flag}=${change(specifier, flag!)}`
    const before = words[index - 1] ?? ""
    return PRELOAD.test(before) && !before.includes("=") ? change(word, before) : word
  })
}

const directoryAtLoad = process.cwd()

/** Where the application started, if it has preloads and is now somewhere else. */
export const directoryLeft = (): string | undefined => {
  const specifiers: Array<string> = []
  mapPreloads((specifier) => (specifiers.push(specifier), specifier))
  if (specifiers.length === 0) return undefined
  const files = specifiers.filter((specifier) => specifier.startsWith("."))
  // It may have moved before it loaded this file. The shell's `PWD` then still says where it began.
  const hasFiles = (directory: string): boolean => files.every((file) => existsSync(resolve(directory, file)))
  const { PWD } = process.env
  const start = PWD !== undefined && !hasFiles(directoryAtLoad) && hasFiles(PWD) ? PWD : directoryAtLoad
  return start === process.cwd() || !existsSync(start) ? undefined : start
}
