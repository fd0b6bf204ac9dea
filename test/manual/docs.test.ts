// The programs in the README and the manual. The examples in the source's doc comments are compiled too, if they are
// whole programs: those start with an import.
import { readdirSync, readFileSync } from "node:fs"
import { basename, join } from "node:path"
import { describe, expect, it } from "vitest"
import { blocksIn, brokenPromise, compile, promisesIn, root, run } from "./blocks.ts"

const read = (file: string) => readFileSync(join(root, file), "utf8")

const filesIn = (folder: string, extension: string) =>
  readdirSync(join(root, folder), { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(extension))
    .map((file) => `${folder}/${file}`)

const manual = ["README.md", ...filesIn("docs", ".md")].flatMap((page) => blocksIn(basename(page, ".md"), read(page)))

const examples = filesIn("src", ".ts")
  .flatMap((file) => blocksIn(file.replaceAll(/\W/g, "-"), read(file).replaceAll(/^ *\* ?/gm, "")))
  .filter(({ code }) => code.startsWith("import "))

it("compiles every code block of the manual and every whole example in a doc comment", async () => {
  expect(manual.length).toBeGreaterThan(0)
  expect(examples.length).toBeGreaterThan(0)
  expect(await compile([...manual, ...examples])).toBe("")
})

describe("runs, and prints what it promises:", () => {
  for (const { name, code } of manual.filter(({ runs }) => runs)) {
    it(`block ${name}`, async () => {
      const { stdout, failure } = await run(code)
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
