// Checks the package as users get it: from a tarball and from a git URL, in empty projects, on Node, Bun and Deno.
import { execFileSync } from "node:child_process"
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { transformSync } from "esbuild"

const root = join(import.meta.dirname, "..", "..")
const scratch = mkdtempSync(join(tmpdir(), "effect-resilience-"))
const { name, version, devDependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))
const readmeExample = /^```ts\n(.*?)^```$/ms.exec(readFileSync(join(root, "README.md"), "utf8"))![1]!

const run = (cwd: string, program: string, ...args: Array<string>) => {
  console.log(`$ ${[program, ...args].join(" ")}`)
  execFileSync(program, args, { cwd, stdio: "inherit", timeout: 600_000 })
}

// The makers' own npm packages. They are large and nothing else needs them, so they are not dev dependencies.
const OTHER_RUNTIMES = [
  { program: "bun", version: "1.5.0", args: ["run", "--no-install"] },
  { program: "deno", version: "2.9.6", args: ["run", "--allow-env", "--allow-read", "--allow-net=127.0.0.1"] }
]

/** The programs that need no peer but Effect, and so should run anywhere. */
const PORTABLE_PROGRAMS = ["readme", "promise", "limits", "http", "redis", "adapters", "testing"]

const tryOnOtherRuntimes = (project: string) => {
  const home = mkdtempSync(join(scratch, "runtimes-"))
  // Without these, Deno looks for a newer release and Bun uploads crash reports.
  Object.assign(process.env, { DENO_NO_UPDATE_CHECK: "1", DO_NOT_TRACK: "1" })
  writeFileSync(join(home, "package.json"), JSON.stringify({ private: true }))
  for (const { program, version, args } of OTHER_RUNTIMES) {
    run(home, "npm", "install", "--loglevel=error", `${program}@${version}`)
    const binary = join(home, "node_modules", ".bin", program)
    for (const each of PORTABLE_PROGRAMS) run(project, binary, ...args, `${each}.mjs`)
  }
}

const tryOut = (source: string) => {
  const project = mkdtempSync(join(scratch, "project-"))
  const install = (...packages: Array<string>) => run(project, "npm", "install", "--loglevel=error", ...packages)
  const peer = (peer: string) => `${peer}@${devDependencies[peer]}`
  writeFileSync(join(project, "package.json"), JSON.stringify({ private: true, type: "module" }))
  writeFileSync(join(project, "readme.mjs"), transformSync(readmeExample, { loader: "ts" }).code)
  cpSync(join(import.meta.dirname, "programs"), project, { recursive: true })

  install(source, peer("effect"))
  for (const program of PORTABLE_PROGRAMS) run(project, "node", `${program}.mjs`)
  const flags = ["--strict", "--declaration", "--skipLibCheck", "--module", "nodenext", "--outDir", "out"]
  run(project, join(root, "node_modules", ".bin", "tsc"), ...flags, "declarations.mts")
  install(peer("@effect/platform-node"))
  for (const program of ["node", "workers"]) run(project, "node", `${program}.mjs`)
  return project
}

try {
  const tarball = join(scratch, `${name}-${version}.tgz`)
  run(root, "npm", "pack", "--loglevel=error", "--pack-destination", scratch)
  run(root, "npx", "publint", "--strict", tarball)
  run(root, "npx", "attw", "--profile", "esm-only", tarball)
  tryOnOtherRuntimes(tryOut(tarball))
  tryOut(`git+${pathToFileURL(root).href}`)
} finally {
  rmSync(scratch, { recursive: true })
}
