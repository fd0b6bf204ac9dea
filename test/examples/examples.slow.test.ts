import { execFile } from "node:child_process"
import { readdirSync } from "node:fs"
import { join } from "node:path"
import { promisify } from "node:util"
import { expect, it } from "vitest"

const examples = join(import.meta.dirname, "../..", "examples")

it.each(readdirSync(examples).filter((file) => file.endsWith(".ts")))("%s runs to its end", async (file) => {
  const { stdout } = await promisify(execFile)(process.execPath, ["--import", "tsx", join(examples, file)], {
    timeout: 55_000
  })
  expect(stdout).not.toBe("")
})
