// Every `ts` block in the README and the manual is a whole program. All are compiled against the built
// package, and all are run except those marked `ts no-run`, which need something outside the repository.
//
// A comment `// => text` promises that the block prints `text` as a whole line, or as several lines that read so
// when joined by spaces. A block's promises must come true in the order in which they are written.
//
// The examples in the source's doc comments are compiled too, if they are whole programs: those start with an import.
import { execFile } from "node:child_process"
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { basename, join } from "node:path"
import { promisify } from "node:util"
import { afterAll, beforeAll, describe, expect, it } from "vitest"

const root = join(import.meta.dirname, "../..")
const scratch = join(root, "reports", `doc-blocks-${process.pid}`)

const read = (file: string) => readFileSync(join(root, file), "utf8")

const filesIn = (folder: string, extension: string) =>
  readdirSync(join(root, folder), { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(extension))
    .map((file) => `${folder}/${file}`)

const blocksIn = (title: string, markdown: string) =>
  [...markdown.matchAll(/^```ts( no-run)?\n(.*?)^```$/gms)].map((match, index) => ({
    name: `${title}-${index + 1}`,
    runs: match[1] === undefined,
    code: match[2]!
  }))

const manual = ["README.md", ...filesIn("docs", ".md")].flatMap((page) => blocksIn(basename(page, ".md"), read(page)))

const examples = filesIn("src", ".ts")
  .flatMap((file) => blocksIn(file.replaceAll(/\W/g, "-"), read(file).replaceAll(/^ *\* ?/gm, "")))
  .filter(({ code }) => code.startsWith("import "))

const promisesIn = (code: string) => [...code.matchAll(/\/\/ => (.*)$/gm)].map((match) => match[1]!.trim())

/** The first promise in the code that the output does not keep. */
const brokenPromise = (code: string, output: string) => {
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

const run = (args: Array<string>) =>
  promisify(execFile)(process.execPath, args, { cwd: root, env, timeout: 50_000 }).then(
    ({ stdout }) => ({ stdout, failure: "" }),
    (error) => ({ stdout: "", failure: `${error.message}\n${error.stdout}` })
  )

beforeAll(() => {
  mkdirSync(scratch, { recursive: true })
  for (const { name, code } of [...manual, ...examples]) writeFileSync(join(scratch, `${name}.ts`), code)
  const tsconfig = { extends: "../../tsconfig.json", compilerOptions: { noUnusedLocals: false }, include: ["."] }
  writeFileSync(join(scratch, "tsconfig.json"), JSON.stringify(tsconfig))
})

afterAll(() => rmSync(scratch, { recursive: true }))

it("compiles every code block of the manual and every whole example in a doc comment", async () => {
  expect(manual.length).toBeGreaterThan(0)
  expect(examples.length).toBeGreaterThan(0)
  expect((await run(["node_modules/typescript/bin/tsc", "-p", scratch])).failure).toBe("")
})

describe("runs, and prints what it promises:", () => {
  for (const { name, code } of manual.filter(({ runs }) => runs)) {
    it(`block ${name}`, async () => {
      const { stdout, failure } = await run(["--import", "tsx", join(scratch, `${name}.ts`)])
      expect(failure).toBe("")
      expect(brokenPromise(code, stdout), `it printed:\n${stdout}\n`).toBeUndefined()
    })
  }
})

it("makes no promise that goes unchecked", () => {
  const commentAfterPrinting = /^.*[cC]onsole\.log.* \/\/ (?!=> ).*$/gm
  const unchecked = manual.flatMap(({ runs, code }) =>
    runs ? (code.match(commentAfterPrinting) ?? []) : promisesIn(code)
  )
  expect(unchecked).toEqual([])
})

it.each([
  ["kept", "a // => 1\nb // => 2", "1\nsomething else\n2\n", undefined],
  ["kept over several lines", "a // => { x: 1, y: 2 }", "{\n  x: 1,\n  y: 2\n}\n", undefined],
  ["with the wrong value", "a // => 1", "2\n", "1"],
  ["with a part of a line", "a // => 1", "10\n0 1\n", "1"],
  ["out of order", "a // => 1\nb // => 2", "2\n1\n", "2"],
  ["made twice and kept once", "a // => 1\nb // => 1", "1\n", "1"],
  ["with no output", "a // => 1", "", "1"]
])("judges a promise %s", (_name, code, output, broken) => {
  expect(brokenPromise(code, output)).toBe(broken)
})
