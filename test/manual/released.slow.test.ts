// The programs in the last release's manual still compile and run.
import { execFileSync } from "node:child_process"
import { basename } from "node:path"
import { describe, expect, it } from "vitest"
import { lacksHistory, RELEASES } from "../releases.ts"
import { blocksIn, brokenPromise, compile, root, run } from "./blocks.ts"

const commit = RELEASES["0.2.0"]

const git = (...args: Array<string>) => execFileSync("git", args, { cwd: root, encoding: "utf8" })

const pages = lacksHistory ? [] : git("ls-tree", "--name-only", commit, "README.md", "docs/").match(/^.*\.md$/gm)!

const blocks = pages.flatMap((page) => blocksIn(basename(page, ".md"), git("show", `${commit}:${page}`)))

/** The changelog's upgrade step, for the one program that shows the default breaker counting attempts. */
const upgraded = (name: string, code: string) =>
  name === "effect-breaker-2" ? code.replace("circuitBreaker: {}", "circuitBreaker: { failurePercent: 99 }") : code

/** A table's columns are as wide as its longest label. */
const unpadded = (text: string) => text.replaceAll(/ +/g, " ")

describe.skipIf(lacksHistory)("the manual of 0.2.0", () => {
  it("compiles", async () => {
    expect(blocks.length).toBeGreaterThan(50)
    expect(await compile(blocks)).toBe("")
  })

  it.for(blocks.filter(({ runs }) => runs))("runs $name, which prints what it promised", async ({ code, name }) => {
    const { stdout, failure } = await run(upgraded(name, code))
    expect(failure).toBe("")
    expect(brokenPromise(unpadded(code), unpadded(stdout)), `it printed:\n${stdout}\n`).toBeUndefined()
  })
})
