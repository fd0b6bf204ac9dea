// Every `ts` block in the README and the manual is a whole program. All are compiled against the built
// package, and all are run except those marked `ts no-run`, which need something outside the repository.
//
// A comment `// => text` promises that the block prints `text` as a whole line, or as several lines that read so
// when joined by spaces. A block's promises must come true in the order in which they are written.
import { execFile } from "node:child_process"
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { promisify } from "node:util"
import { transformSync } from "esbuild"
import { onTestFinished } from "vitest"

export const root = join(import.meta.dirname, "../..")

export const blocksIn = (title: string, markdown: string) =>
  [...markdown.matchAll(/^```ts( no-run)?\n(.*?)^```$/gms)].map((match, index) => ({
    name: `${title}-${index + 1}`,
    runs: match[1] === undefined,
    code: match[2]!
  }))

export const promisesIn = (code: string) => [...code.matchAll(/\/\/ => (.*)$/gm)].map((match) => match[1]!.trim())

/** The first promise in the code that the output does not keep. */
export const brokenPromise = (code: string, output: string) => {
  const lines = output.split("\n").map((line) => line.trim())
  let unread = 0
  const findAndSkip = (promise: string) => {
    for (let first = unread; first < lines.length; first++) {
      for (let end = first + 1; end <= lines.length; end++) {
        const text = lines.slice(first, end).join(" ")
        if (!promise.startsWith(text)) break
        if (text !== promise) continue
        unread = end
        return true
      }
    }
    return false
  }
  return promisesIn(code).find((promise) => !findAndSkip(promise))
}

const { FORCE_COLOR: _, ...env } = process.env

const node = (args: Array<string>) =>
  promisify(execFile)(process.execPath, args, { cwd: root, env, timeout: 50_000 }).then(
    ({ stdout }) => ({ stdout, failure: "" }),
    (error) => ({ stdout: "", failure: `${error.message}\n${error.stdout}` })
  )

/** It is inside the checkout, where the package can be imported by its own name. */
const scratchFolder = () => {
  mkdirSync(join(root, "reports"), { recursive: true })
  const folder = mkdtempSync(join(root, "reports", "blocks-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return folder
}

/** What the compiler objects to. */
export const compile = async (blocks: ReturnType<typeof blocksIn>) => {
  const folder = scratchFolder()
  for (const { name, code } of blocks) writeFileSync(join(folder, `${name}.ts`), code)
  const tsconfig = { extends: "../../tsconfig.json", compilerOptions: { noUnusedLocals: false }, include: ["."] }
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify(tsconfig))
  return (await node(["node_modules/typescript/bin/tsc", "-p", folder])).failure
}

export const run = (code: string) => {
  const file = join(scratchFolder(), "block.mjs")
  writeFileSync(file, transformSync(code, { loader: "ts", target: "node20.19" }).code)
  return node([file])
}
