// Earlier releases, built from git.
import { execFileSync, spawnSync } from "node:child_process"
import { mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { join } from "node:path"
import { buildSync } from "esbuild"
import type * as Core from "../src/index.ts"
import type * as Redis from "../src/redis/index.ts"

export const RELEASES = { "0.1.0": "2db5ddf", "0.2.0": "2d7fa65" }

const root = join(import.meta.dirname, "..")

/** True in a shallow clone, or a copy without git. CI must have the history. */
export const lacksHistory =
  !process.env.CI && spawnSync("git", ["cat-file", "-e", RELEASES["0.1.0"]], { cwd: root }).status !== 0

/** A commit's main entry point and `/redis`. It is built inside the checkout, so that it uses the same copy of Effect. */
export const importCommit = async (commit: string): Promise<typeof Core & typeof Redis> => {
  mkdirSync(join(root, "reports"), { recursive: true })
  const folder = mkdtempSync(join(root, "reports", "commit-"))
  try {
    const input = execFileSync("git", ["archive", commit, "src", "tsconfig.json"], { cwd: root, maxBuffer: 1e8 })
    execFileSync("tar", ["-x", "-C", folder], { input })
    const outfile = join(folder, "library.mjs")
    const contents = 'export * from "./src/index.ts"; export * from "./src/redis/index.ts"'
    buildSync({ stdin: { contents, resolveDir: folder }, outfile, bundle: true, format: "esm", packages: "external" })
    return await import(outfile)
  } finally {
    rmSync(folder, { recursive: true })
  }
}
